import { EventEmitter, once } from "node:events";
import { createServer, request } from "node:http";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { throwawayPolicy } from "../../scripts/lib/local-policy.ts";
import { listenOnLoopback } from "../../scripts/lib/loopback.ts";
import { signToken } from "../../scripts/lib/tokens.ts";
import { startIsolate, type Isolate } from "./isolate.ts";
import { bodyOf, memoryPolicy, pathOf, type Scenario } from "./scenarios.ts";

const PIECE_BYTES = 64 * 1024;
const SAMPLE_INTERVAL_MS = 5;
const PATIENCE_MS = 90_000;

export interface Measurement {
  readonly bodyBytes: number;
  /** For each body: `forwarded`, a status, `reset` or `stuck`. */
  readonly verdicts: readonly string[];
  /** The most that one client wrote before its verdict, the sockets' buffers included. */
  readonly sentBytesMax: number;
  readonly ms: number;
  /** The highest sample, garbage included. */
  readonly peakBytes: number;
  /** What survives a collection while the upstream has yet to answer. */
  readonly heldBytes: number;
}

function* pieces(bytes: Buffer, repeats: number): Generator<Buffer> {
  for (let round = 0; round < repeats; round++) {
    for (let at = 0; at < bytes.length; at += PIECE_BYTES)
      yield bytes.subarray(at, at + PIECE_BYTES);
  }
}

async function peakDuring(isolate: Isolate, work: Promise<unknown>): Promise<number> {
  const samples: number[] = [];
  const done = work.then(() => true);
  do samples.push(await isolate.usedBytes());
  while (!(await Promise.race([done, sleep(SAMPLE_INTERVAL_MS, false)])));
  return Math.max(...samples, await isolate.usedBytes());
}

/** Sends a scenario's bodies at once to a new gateway, whose upstream reads them and never answers. */
export async function flood(scenario: Scenario): Promise<Measurement> {
  const arrivals = new EventEmitter().setMaxListeners(0);
  const upstream = createServer((incoming) =>
    incoming.resume().on("end", () => arrivals.emit(String(incoming.headers["body-serial"]))),
  );
  const { policy, vars } = throwawayPolicy(memoryPolicy(await listenOnLoopback(upstream, 0)));
  const isolate = await startIsolate(vars);
  const { bytes, repeats } = bodyOf(scenario);
  const bodyBytes = bytes.length * repeats;
  let sentBytesMax = 0;

  async function send(serial: number): Promise<string> {
    const token = await signToken(policy, { tenant: `tenant-${serial % scenario.tenants}` });
    const headers = {
      authorization: `Bearer ${token}`,
      "content-type": "application/json",
      "body-serial": serial,
      ...(scenario.isChunked ? {} : { "content-length": bodyBytes }),
    };
    const outgoing = request(isolate.url + pathOf(scenario), { method: "POST", headers });
    // Once it has its answer, a request no longer hears of a reset.
    outgoing.on("socket", (socket) => socket.on("error", () => {}));
    Readable.from(pieces(bytes, repeats)).pipe(outgoing);
    const verdict = await new Promise<string>((resolve) => {
      outgoing.on("response", (response) => resolve(String(response.resume().statusCode)));
      outgoing.on("error", () => resolve("reset"));
      arrivals.once(String(serial), () => resolve("forwarded"));
      setTimeout(resolve, PATIENCE_MS, "stuck").unref();
    });
    sentBytesMax = Math.max(sentBytesMax, outgoing.socket?.bytesWritten ?? 0);
    return verdict;
  }

  const startMs = performance.now();
  const sending = Promise.all(Array.from({ length: scenario.bodies }, (_, serial) => send(serial)));
  const peakBytes = await peakDuring(isolate, sending);
  const ms = performance.now() - startMs;
  const heldBytes = await isolate.liveBytes();
  await isolate.stop();
  upstream.closeAllConnections();
  await once(upstream.close(), "close");
  return { bodyBytes, verdicts: await sending, sentBytesMax, ms, peakBytes, heldBytes };
}
