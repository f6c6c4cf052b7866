import { Pieces, toText } from "../util/bytes.ts";

export interface BodyStart {
  readonly text: string;
  /**
   * Whether `text` is all of the body, and not the start of one that was longer, broke off or was
   * given up on.
   */
  readonly isWhole: boolean;
}

/** Reads up to `bytesMax` of a response, or what has come when `signal` aborts, and drops the rest. */
export async function readBodyStart(
  { body }: Response,
  bytesMax: number,
  signal: AbortSignal,
): Promise<BodyStart> {
  if (!body) return { text: "", isWhole: true };
  const reader = (body as ReadableStream<Uint8Array>).getReader();
  const stop = (): void => void reader.cancel().catch(() => {});
  signal.addEventListener("abort", stop);
  const pieces = new Pieces();
  let isWhole = false;
  while (pieces.length <= bytesMax && !signal.aborted) {
    const next = await reader.read().catch(() => undefined);
    isWhole = next?.done === true && !signal.aborted;
    if (!next || next.done) break;
    pieces.add(next.value);
  }
  signal.removeEventListener("abort", stop);
  if (!isWhole) stop();
  return { text: toText(pieces.take().subarray(0, bytesMax)), isWhole };
}

/** A copy of a response with another body, which is not compressed. */
export function withBody(
  { status, statusText, headers: old }: Response,
  body: Uint8Array,
): Response {
  const headers = new Headers(old);
  for (const name of ["content-encoding", "transfer-encoding", "etag"]) headers.delete(name);
  headers.set("content-length", String(body.length));
  return new Response(body, { status, statusText, headers });
}
