import { declaredLength } from "../../lib/http/head.ts";
import { MIB } from "../../lib/util/units.ts";
import type { Scope } from "./scope.ts";

export const DRAIN_BYTES_MAX = 4 * MIB;
const DRAIN_MS_MAX = 1000;

async function discard(body: ReadableStream): Promise<void> {
  const reader = (body as ReadableStream<Uint8Array>).getReader();
  const timer = setTimeout(() => void reader.cancel().catch(() => {}), DRAIN_MS_MAX);
  try {
    for (let bytes = 0; bytes <= DRAIN_BYTES_MAX;) {
      const { done, value } = await reader.read();
      if (done) break;
      bytes += value.length;
    }
  } catch {
    // The client gave up, or took too long.
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Sends the gateway's own answer at once, and ends it when a small unread body has been discarded.
 * The runtime would otherwise close the connection unannounced, and fail the client's next request.
 */
export async function withBodyDrained(
  request: Request,
  answer: Response,
  scope: Scope,
): Promise<Response> {
  const { body, bodyUsed, headers } = request;
  const declaredBytes = declaredLength(headers) ?? 1;
  if (!body || bodyUsed || declaredBytes === 0 || declaredBytes > DRAIN_BYTES_MAX) return answer;

  const drained = discard(body);
  if (!answer.body) return drained.then(() => answer);
  const bytes = await answer.bytes();
  const { readable, writable } = new FixedLengthStream(bytes.length);
  const writer = writable.getWriter();
  scope.waitUntil(Promise.all([writer.write(bytes), drained]).then(() => writer.close()));
  return new Response(readable, answer);
}
