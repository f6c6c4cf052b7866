import type { Dice } from "../dice.ts";
import type { RouteName } from "../policy.ts";
import type { ClientManner, UpstreamManner } from "../record.ts";
import { USERS, type Wish } from "./client.ts";

const ROUTE_WEIGHTS: Partial<Record<RouteName, number>> = {
  plain: 20,
  pooled: 14,
  narrow: 10,
  spared: 4,
  events: 12,
  lines: 4,
  mcp: 10,
  chat: 12,
  socket: 16,
  job: 6,
};

const CLIENT_WEIGHTS: Partial<Record<ClientManner, number>> = {
  well: 86,
  reset: 5,
  close: 3,
  pause: 2,
  trickle: 3,
  oversize: 1,
};

const UPSTREAM_WEIGHTS = {
  well: 86,
  hang: 0.5,
  reset: 2,
  "429": 2,
  "not HTTP": 1,
  rubbish: 2,
  cut: 3,
  freeze: 0.5,
  short: 1.5,
  long: 1.5,
};
const STREAM_WEIGHTS = { ...UPSTREAM_WEIGHTS, cut: 8, "huge event": 4 };

/** On a WebSocket, `cut` drops the connection, and `short` closes without hearing the client out. */
const SOCKET_WEIGHTS = {
  client: { well: 60, reset: 15, close: 10, pause: 8, oversize: 7 },
  upstream: {
    well: 60,
    hang: 0.5,
    reset: 2,
    "429": 2,
    cut: 12,
    short: 10,
    pause: 8,
    "huge event": 7,
  },
};

/** Floods to a reader that has stopped reading. Each moves megabytes. */
export const STALLS: readonly Wish[] = [
  { route: "download", client: "pause", upstream: "flood" },
  { route: "socket", client: "pause", upstream: "flood" },
  { route: "events", isStream: true, client: "pause", upstream: "flood" },
  { route: "socket", client: "flood", upstream: "pause" },
];

/** A busy tenant's next call: any route, and now and then a client or an upstream that misbehaves. */
export function anyWish(dice: Dice): Wish {
  const route = dice.weighted(ROUTE_WEIGHTS);
  const user = dice.chance(0.7) ? USERS[0] : USERS[1];
  if (route === "socket") {
    const { client, upstream } = SOCKET_WEIGHTS;
    return { route, user, client: dice.weighted(client), upstream: dice.weighted(upstream) };
  }

  const mayStream = route === "mcp" || route === "chat";
  const isStream = route === "events" || route === "lines" || (mayStream && dice.chance(0.6));
  const client = dice.weighted(CLIENT_WEIGHTS);
  const lacksBody = route === "events" && (client === "trickle" || client === "oversize");
  const upstream = dice.weighted<UpstreamManner>(isStream ? STREAM_WEIGHTS : UPSTREAM_WEIGHTS);
  return { route, user, isStream, client: lacksBody ? "well" : client, upstream };
}
