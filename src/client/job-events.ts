import { readEvent, type StreamEvent } from "../core/streams/event.ts";
import { Framer } from "../core/streams/framing.ts";
import { streamFormatOf } from "../lib/http/head.ts";
import type { JobView } from "../state/jobs/view.ts";
import type { Fetch } from "./fetch.ts";

/**
 * The longest silence on a stream: six default heartbeats. A dead connection, or a proxy that
 * buffers, gives no other sign.
 */
const SILENCE_MS_MAX = 30_000;

/**
 * A job as the API shows it.
 *
 * @example
 * const job: Job = await followJob(address, { headers });
 * if (job.status !== "completed") console.log(job.last_error?.message);
 */
export type Job = JobView;

/**
 * A job's status, and how far its upstream says that it has got.
 *
 * @example
 * const onProgress = ({ status, percent = 0 }: JobProgress) => console.log(status, percent);
 * await runJob(url, { body, onProgress });
 */
export interface JobProgress {
  readonly status: Job["status"];
  readonly percent?: number;
  readonly stage?: string;
}

/**
 * Yields the events at an address. It ends, without an error, if the stream is refused, breaks or
 * falls silent.
 */
async function* eventsAt(url: string, send: Fetch, init: RequestInit): AsyncGenerator<StreamEvent> {
  const connection = new AbortController();
  const hangUp = (): void => connection.abort();
  let watchdog = setTimeout(hangUp, SILENCE_MS_MAX);
  init.signal?.addEventListener("abort", hangUp);
  try {
    const headers = new Headers(init.headers);
    headers.set("accept", "text/event-stream");
    const response = await send(url, { ...init, headers, signal: connection.signal });
    if (!response.body || streamFormatOf(response.headers.get("content-type")) !== "sse") return;
    const reader = response.body.getReader();
    const framer = new Framer("sse");
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      clearTimeout(watchdog);
      watchdog = setTimeout(hangUp, SILENCE_MS_MAX);
      for (const { kind, bytes } of framer.push(chunk.value)) {
        if (kind === "event") yield readEvent(bytes, "sse");
      }
    }
  } catch {
    // Polling takes over, and reports whatever is still wrong.
  } finally {
    clearTimeout(watchdog);
    init.signal?.removeEventListener("abort", hangUp);
    hangUp();
  }
}

/** Follows a job's stream to the finished job, or says how soon to start polling instead. */
export async function listen(
  address: string,
  send: Fetch,
  init: RequestInit,
  onProgress: (progress: JobProgress) => void,
): Promise<{ readonly job: Job } | { readonly pollAfterMs?: number }> {
  for await (const { name = "message", json } of eventsAt(`${address}/events`, send, init)) {
    switch (name) {
      case "job.progress":
        onProgress(json as JobProgress);
        break;
      case "job.completed":
      case "job.failed":
      case "job.canceled": {
        const { jobId: _, ...job } = json as Job & { jobId: string };
        return { job };
      }
      case "system.overloaded":
        return { pollAfterMs: (json as { poll_after_ms: number }).poll_after_ms };
    }
  }
  return {};
}
