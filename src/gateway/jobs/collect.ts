import { PROTOCOLS } from "../../core/protocols/index.ts";
import { UNPREFIXED } from "../../core/protocols/protocol.ts";
import { readEvent } from "../../core/streams/event.ts";
import { Framer } from "../../core/streams/framing.ts";
import { streamFormatOf } from "../../lib/http/head.ts";
import { Pieces } from "../../lib/util/bytes.ts";
import { parseJson } from "../../lib/util/json.ts";
import type { Route } from "../../policy/policy.ts";
import {
  CHUNK_BYTES,
  JOB_BODY_BYTES_MAX,
  type JobProgress,
  type JobResult,
} from "../../state/jobs/job.ts";

/** Each note of progress is a subrequest, of which an attempt has few. After these, they are paced. */
const UNPACED_NOTES_MAX = 300;
const NOTE_INTERVAL_MS = 2000;

/** Each says whether the run is still wanted. */
export interface ResultSink {
  writeChunk(position: number, bytes: Uint8Array): Promise<boolean>;
  noteProgress(progress: JobProgress): Promise<boolean>;
}

export type Collected =
  | { readonly kind: "whole"; readonly result: JobResult }
  | { readonly kind: "too-large" | "broken" | "unwanted" };

/** Gives the latest progress in each piece of a stream, by the route's own rules. */
function progressReader(
  route: Route,
  headers: Headers,
): (bytes: Uint8Array) => JobProgress | undefined {
  const format = streamFormatOf(headers.get("content-type"));
  if (format === undefined) return () => undefined;
  const framer = new Framer(format);
  const inspector = PROTOCOLS[route.protocol].createInspector(route.stream.rules, UNPREFIXED);
  return (bytes) => {
    let latest: JobProgress | undefined;
    for (const block of framer.push(bytes).filter(({ kind }) => kind === "event")) {
      const verdict = inspector.inspect(readEvent(block.bytes, format));
      if (verdict.kind !== "progress") continue;
      // The relay keeps a stage as JSON.
      const stage = parseJson(verdict.stage ?? "");
      latest = {
        percent: verdict.percent,
        stage: typeof stage === "string" ? stage : verdict.stage,
      };
    }
    return latest;
  };
}

/** Moves an answer into storage a chunk at a time, so that no attempt holds a whole result. */
export async function collect(
  { status, headers, body }: Response,
  route: Route,
  sink: ResultSink,
): Promise<Collected> {
  if (Number(headers.get("content-length")) > JOB_BODY_BYTES_MAX && body)
    return { kind: "too-large" };
  const progressIn = progressReader(route, headers);
  const pending = new Pieces();
  const reader = (body as ReadableStream<Uint8Array> | null)?.getReader();
  let bytes = 0;
  let position = 0;
  let notes = 0;
  let notedAtMs = 0;

  while (reader) {
    const next = await reader.read().catch(() => undefined);
    if (!next) return { kind: "broken" };
    if (next.done) break;
    bytes += next.value.length;
    if (bytes > JOB_BODY_BYTES_MAX) return { kind: "too-large" };

    pending.add(next.value);
    while (pending.length >= CHUNK_BYTES) {
      const gathered = pending.take();
      pending.add(gathered.subarray(CHUNK_BYTES));
      if (!(await sink.writeChunk(position++, gathered.slice(0, CHUNK_BYTES))))
        return { kind: "unwanted" };
    }
    const progress = progressIn(next.value);
    if (!progress || (notes >= UNPACED_NOTES_MAX && Date.now() - notedAtMs < NOTE_INTERVAL_MS))
      continue;
    notes++;
    notedAtMs = Date.now();
    if (!(await sink.noteProgress(progress))) return { kind: "unwanted" };
  }

  if (pending.length > 0 && !(await sink.writeChunk(position, pending.take().slice())))
    return { kind: "unwanted" };
  return {
    kind: "whole",
    result: { status, contentType: headers.get("content-type")?.slice(0, 256), bytes },
  };
}
