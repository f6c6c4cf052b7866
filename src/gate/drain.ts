import { MIB } from "../policy/units.ts";

export const DRAIN_BYTES_MAX = 4 * MIB;
const DRAIN_MS_MAX = 1000;

/**
 * Discards a small body that nobody has read. The runtime would otherwise close the connection
 * after the answer, without saying so, and fail the client's next request.
 */
export async function drainUnread({ body, bodyUsed, headers }: Request): Promise<void> {
  if (!body || bodyUsed || Number(headers.get("content-length")) > DRAIN_BYTES_MAX) return;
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
