import { SocketSender, type SocketMessage } from "../../core/streams/socket-sender.ts";
import { removeHopByHop } from "../../lib/http/hop-by-hop.ts";
import { memoryBudget } from "../../lib/util/byte-budget.ts";
import { MIB } from "../../lib/util/units.ts";
import type { Route } from "../../policy/policy.ts";
import { respond } from "../request/reply.ts";
import { StreamMetrics } from "../telemetry/stream.ts";
import type { Channel } from "./deliver-stream.ts";

const GOING_AWAY = 1001;
const NO_STATUS = 1005;
const ABNORMAL = 1006;
const POLICY_VIOLATION = 1008;
const MESSAGE_TOO_BIG = 1009;
const INTERNAL_ERROR = 1011;
const SERVICE_RESTART = 1012;
const TRY_AGAIN_LATER = 1013;

/** What a side may still send after the close, as it was on its way. */
const LATE_BYTES_MAX = 16 * MIB;

/** Text counts by its characters: encoding it only to measure it would double the work. */
const lengthOf = (message: SocketMessage): number =>
  typeof message === "string" ? message.length : message.byteLength;

/** 1005 and 1006 report how a socket closed, and may not be sent. */
function close(socket: WebSocket, code: number, reason: string): void {
  try {
    if (code === NO_STATUS) socket.close();
    else socket.close(code === ABNORMAL ? INTERNAL_ERROR : code, reason);
  } catch {
    // It is closed already.
  }
}

/** Bridges a WebSocket, so that the request and its slot last until either side closes. */
export function deliverSocket(
  { reply, telemetry, tenant, permit }: Channel,
  response: Response,
  route: Route,
): Response {
  const { webSocket: upstream } = response;
  if (!upstream) throw new Error("The response has no WebSocket");
  const { scope } = reply;
  const { 0: theirs, 1: client } = new WebSocketPair();
  const delivered = { sentBytes: 0 };
  // As on any stream, an event is what the upstream sends.
  const events = { eventsIn: 0, eventsOut: 0 };
  const metrics = new StreamMetrics(telemetry, reply, "websocket", delivered);
  scope.keepRenewing(() => metrics.progress({ ...events }));
  const end = (outcome: string, code: number, reason: string): void => {
    for (const socket of [client, upstream]) close(socket, code, reason);
    if (scope.outcome !== undefined) return;
    metrics.update({ ...events });
    scope.addToLog({ close_code: code });
    scope.finish(outcome);
  };

  for (const [from, to, fault] of [
    [client, upstream, "client_left"],
    [upstream, client, "upstream_broken"],
  ] as const) {
    const sender = new SocketSender(to, route.socket, memoryBudget.share(tenant), (failure) =>
      end(failure, failure === "event_too_large" ? MESSAGE_TOO_BIG : TRY_AGAIN_LATER, failure),
    );
    scope.defer(() => sender.close());
    // Its queue has gone with its connection. A side that only said "close" may still not be reading.
    to.addEventListener("error", () => sender.release());
    to.addEventListener("close", ({ code }) => code === ABNORMAL && sender.release());
    let lateBytes = 0;
    from.binaryType = "arraybuffer";
    from.accept();
    from.addEventListener("message", ({ data }) => {
      const message = data as SocketMessage;
      if (scope.outcome !== undefined) lateBytes += lengthOf(message);
      // Only a listener that throws makes the runtime stop reading, and drop the connection.
      if (lateBytes > LATE_BYTES_MAX)
        throw new Error("A WebSocket went on sending after its close");
      if (from === upstream) events.eventsIn++;
      if (to.readyState !== WebSocket.OPEN || !sender.send(message) || to !== client) return;
      events.eventsOut++;
      delivered.sentBytes += lengthOf(message);
    });
    from.addEventListener("close", ({ code, reason }) => {
      if (code === ABNORMAL) end(fault, code, fault);
      else end("ok", code, reason);
    });
    from.addEventListener("error", () => end(fault, INTERNAL_ERROR, fault));
  }
  // Aborting the upstream's call cuts its connection, and loses a close that it has yet to read.
  scope.cancellation.delayListeners(route.stream.stallMs);
  scope.cancellation.onCancel(() => {
    const reason = scope.interruption ?? "client_left";
    end(reason, GOING_AWAY, reason);
  });

  if (permit) {
    scope.waitUntil(permit.watchSocket((reason) => end(reason, POLICY_VIOLATION, reason)));
    // A restarted object no longer knows the socket, and could not end it for a revoked key.
    scope.keepRenewing(
      () => void permit.renew().catch(() => end("relay_lost", SERVICE_RESTART, "relay_lost")),
    );
  }

  const headers = removeHopByHop(new Headers(response.headers));
  // Each connection has its own handshake.
  for (const name of ["sec-websocket-accept", "sec-websocket-extensions"]) headers.delete(name);
  return respond(reply, new Response(null, { status: 101, headers, webSocket: theirs }));
}
