import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { formatCount } from "../../scripts/lib/format.ts";
import { GATEWAY } from "../../workerd/bundle.ts";
import type { Memory } from "../../workerd/inspector.ts";
import { startRuntime, type Runtime } from "../../workerd/runtime.ts";
import { losslessEvent } from "../harness/events.ts";
import { PIPE } from "../harness/programs.ts";
import { StreamStage, type Stream } from "../harness/stream-stage.ts";
import { markdownTable } from "../table.ts";
import type { Findings, Settings } from "./part.ts";

const OWN_KIB_MAX = 16;
const WARM_UP_STREAMS = 50;
/** Past two heartbeats and the first renewal of each permit. */
const IDLE_MS = 12_000;
const POLL_MS = 50;

const limitsSchema = z.object({
  limits: z.array(z.object({ meter: z.string(), limit: z.number(), remaining: z.number() })),
});

interface Crowd {
  readonly streams: Stream[];
  readonly perStream: Memory;
}

async function openMany(stage: StreamStage, url: string, count: number): Promise<Stream[]> {
  const streams: Stream[] = [];
  while (streams.length < count) {
    const stream = await stage.open(url);
    await stream.carry(losslessEvent(0));
    streams.push(stream);
  }
  return streams;
}

/** Opens the streams, lets them idle, and weighs them. */
async function gather(
  stage: StreamStage,
  runtime: Runtime,
  count: number,
  idleMs: number,
): Promise<Crowd> {
  for (const stream of await openMany(stage, runtime.url, WARM_UP_STREAMS)) await stream.end();
  const inspector = await runtime.inspect();
  const before = await inspector.liveMemory();
  const streams = await openMany(stage, runtime.url, count);
  await sleep(idleMs);
  const after = await inspector.liveMemory();
  const grown = (kind: keyof Memory): number => (after[kind] - before[kind]) / count;
  return {
    streams,
    perStream: { heapBytes: grown("heapBytes"), bufferBytes: grown("bufferBytes") },
  };
}

async function countLive(streams: Stream[]): Promise<number> {
  const carried = await Promise.allSettled(streams.map((stream) => stream.carry(losslessEvent(1))));
  return carried.filter(({ status }) => status === "fulfilled").length;
}

async function countSlotsHeld({ token }: StreamStage, url: string): Promise<number> {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(new URL("/_sluice/v1/limits", url), { headers });
  return limitsSchema
    .parse(await response.json())
    .limits.filter(({ meter }) => meter === "streams" || meter === "concurrent")
    .reduce((held, { limit, remaining }) => held + limit - remaining, 0);
}

/** The time until no slot is held and no upstream connection is open, or infinity if that never comes. */
async function timeFreeing(stage: StreamStage, url: string, streams: Stream[]): Promise<number> {
  // A polite close is the slow case: the runtime notices it only by writing.
  for (const { client } of streams) client.destroy();
  const closedAtMs = performance.now();
  while (
    streams.some((stream) => stream.isUpstreamOpen) ||
    (await countSlotsHeld(stage, url)) > 0
  ) {
    if (performance.now() - closedAtMs > 6 * stage.setup.heartbeatMs) return Infinity;
    await sleep(POLL_MS);
  }
  return performance.now() - closedAtMs;
}

async function weighPipe(stage: StreamStage, count: number): Promise<Memory> {
  await using pipe = await startRuntime(PIPE, stage.setup.vars, { isInspected: true });
  const { streams, perStream } = await gather(stage, pipe, count, 0);
  await Promise.all(streams.map((stream) => stream.end()));
  return perStream;
}

export async function measureStreams({ streams: count }: Settings): Promise<Findings> {
  const stage = await StreamStage.start();
  const piped = await weighPipe(stage, count);
  await using gateway = await startRuntime(GATEWAY, stage.setup.vars, { isInspected: true });
  const { streams, perStream } = await gather(stage, gateway, count, IDLE_MS);
  const live = await countLive(streams);
  const held = await countSlotsHeld(stage, gateway.url);
  if (held !== live) throw new Error(`${live} streams are live, but ${held} slots are held`);
  const freedMs = await timeFreeing(stage, gateway.url, streams);

  const inKib = (bytes: number): string => (bytes / 1024).toFixed(1);
  const toRow = (title: string, memory: Memory): string[] => [
    title,
    inKib(memory.heapBytes),
    inKib(memory.bufferBytes),
  ];
  const ownBytes = perStream.heapBytes - piped.heapBytes;
  const freedMsMax = 2 * stage.setup.heartbeatMs;
  return {
    tables: [
      markdownTable(
        ["One idle stream", "Heap, KiB", "Buffers outside the heap, KiB"],
        [toRow("Sluicegate, Worker and object together", perStream), toRow("The pipe", piped)],
      ),
    ],
    verdicts: [
      {
        work: `Of ${formatCount(count)} idle streams on one tenant, still live`,
        figure: formatCount(live),
        target: "all",
        isMet: live === count,
      },
      {
        work: "Heap of an idle stream, above the pipe's",
        figure: `${inKib(ownBytes)} KiB`,
        target: `under ${OWN_KIB_MAX} KiB`,
        isMet: ownBytes < OWN_KIB_MAX * 1024,
      },
      {
        work: "All of them freed, after their clients close",
        figure: `${(freedMs / 1000).toFixed(1)} s`,
        target: `two heartbeats, ${freedMsMax / 1000} s`,
        isMet: freedMs <= freedMsMax,
      },
    ],
  };
}
