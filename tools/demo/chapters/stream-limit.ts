import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { ErrorEvent, EventSource } from "eventsource";
import { formatSecondsSince } from "../../scripts/lib/format.ts";
import type { Chapter } from "../chapter.ts";
import { watchJob } from "../job-source.ts";

const STREAMS = 4;
const LONG_JOB = { steps: 600, seconds: 60 };
const RETRY_PAUSE_MS = 200;

/** Resolves to nothing once the stream is open, or else to the reason why it is not. */
function refusalOf(source: EventSource): Promise<string | undefined> {
  return Promise.race([
    once(source, "open").then(() => undefined),
    once(source, "error").then(([event]: ErrorEvent[]) => `refused with ${event?.code}`),
  ]);
}

export const streamLimit: Chapter = {
  title: "A fourth stream, on a plan with three",
  async play(stage) {
    const token = await stage.token("viewer");
    const sources: EventSource[] = [];
    function open(): Promise<string | undefined> {
      const source = watchJob(stage.gatewayUrl, token, LONG_JOB);
      sources.push(source);
      return refusalOf(source);
    }

    for (let number = 1; number <= STREAMS; number++) {
      stage.say(`EventSource ${number}: ${(await open()) ?? "open"}`);
    }

    sources[0]?.close();
    const closedMs = performance.now();
    while (await open()) await sleep(RETRY_PAUSE_MS);
    stage.say(`The first one closes, and ${formatSecondsSince(closedMs)} later a new one is open.`);
    for (const source of sources) source.close();
  },
};
