import { EventSource } from "eventsource";
import type { Work } from "./upstream/work.ts";

/** Watches a demo job as a browser would: with an `EventSource`, and the token in the query. */
export function watchJob(gatewayUrl: string, token: string, work: Work): EventSource {
  const query = `steps=${work.steps}&seconds=${work.seconds}&access_token=${token}`;
  return new EventSource(`${gatewayUrl}/events/export?${query}`);
}
