import { PROTOCOLS } from "../../src/core/protocols/index.ts";
import type { ProtocolName } from "../../src/core/protocols/protocol.ts";
import type { StreamOptions } from "../../src/core/streams/options.ts";
import { Pipeline, type StreamReport } from "../../src/core/streams/pipeline.ts";
import type { StreamFormat } from "../../src/lib/http/head.ts";

export interface Stream {
  readonly protocol: ProtocolName;
  readonly format: StreamFormat;
  readonly options?: Partial<StreamOptions>;
}

export interface Relayed {
  readonly output: Buffer;
  readonly report: StreamReport;
  /** The most that the pipeline held between two chunks, before any failure. */
  readonly bufferedBytesMax: number;
}

/** No input reaches these bounds. */
const ROOMY: StreamOptions = {
  intervalMs: 500,
  stepPercent: 5,
  bufferBytes: 2 ** 20,
  eventBytesMax: 2 ** 20,
  progressBytesMax: 2 ** 20,
  heartbeatMs: 5000,
  stallMs: 30_000,
  rules: [
    {
      event: "build.progress",
      key: "/build",
      value: "/done",
      total: "/of",
      time: "/at",
      ends: ["passed"],
    },
  ],
  degrade: { eventsPerSecond: Infinity, lagMs: 2000, afterMs: 1000 },
};

/** Puts a whole stream through the gateway's pipeline, with `gapMs` between its chunks. */
export function relayed(
  { protocol, format, options }: Stream,
  chunks: readonly Uint8Array[],
  gapMs = 0,
): Relayed {
  const context = { upstreamPath: "/up/sse", addedPrefix: "/up", strippedPrefix: "/old" };
  const inspector = PROTOCOLS[protocol].createInspector(ROOMY.rules, context);
  const output: Uint8Array[] = [];
  const pipeline = new Pipeline(
    format,
    { ...ROOMY, ...options },
    inspector,
    (bytes) => void output.push(bytes),
  );
  let [nowMs, bufferedBytesMax] = [0, 0];
  for (const chunk of chunks) {
    pipeline.push(chunk, (nowMs += gapMs));
    if (pipeline.failure) break;
    if (nowMs >= (pipeline.nextDueMs ?? Infinity)) pipeline.tick(nowMs);
    bufferedBytesMax = Math.max(bufferedBytesMax, pipeline.bufferedBytes);
  }
  pipeline.finish(nowMs);
  return { output: Buffer.concat(output), report: pipeline.report(), bufferedBytesMax };
}
