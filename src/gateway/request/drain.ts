import { declaredLength } from "../../lib/http/head.ts";
import { KIB, MIB } from "../../lib/util/units.ts";
import { inBackground, type Background } from "./scope.ts";

export const DRAIN_BYTES_MAX = 4 * MIB;
const DRAIN_MS_MAX = 1000;
/** A body this small has nearly always come with its headers, and one read costs far less than a stream. */
const SMALL_BYTES_MAX = 16 * KIB;
/** If it has not, the answer goes ahead. */
const SMALL_WAIT_MS = 50;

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

/** Whether `work` ends in time, well or badly. */
function endsWithin(work: Promise<unknown>, durationMs: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, durationMs, false);
    const end = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    work.then(end, end);
  });
}

/** Sends an answer at once, but for its end. */
async function endingAfter(
  drained: Promise<unknown>,
  answer: Response,
  background: Background,
): Promise<Response> {
  if (!answer.body) return drained.then(() => answer);
  const bytes = await answer.bytes();
  const { readable, writable } = new FixedLengthStream(bytes.length);
  const writer = writable.getWriter();
  const written = Promise.all([writer.write(bytes), drained]).then(() => writer.close());
  inBackground(background, written);
  return new Response(readable, answer);
}

/**
 * Ends the gateway's own answer only when an unread body has been discarded, if that is not too large.
 * The runtime would otherwise close the connection unannounced, and fail the client's next request.
 */
export async function withBodyDrained(
  request: Request,
  answer: Response,
  background: Background,
): Promise<Response> {
  const { body } = request;
  if (!body || request.bodyUsed) return answer;
  const bytes = declaredLength(request.headers);
  if (bytes === 0 || (bytes ?? 0) > DRAIN_BYTES_MAX) return answer;
  if (bytes === undefined || bytes > SMALL_BYTES_MAX)
    return endingAfter(discard(body), answer, background);

  const read = request.arrayBuffer();
  if (await endsWithin(read, SMALL_WAIT_MS)) return answer;
  return endingAfter(endsWithin(read, DRAIN_MS_MAX - SMALL_WAIT_MS), answer, background);
}
