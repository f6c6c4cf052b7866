import { bytesOf, piecesOf, type Chunk } from "../../lib/util/bytes.ts";

const READ_BYTES_MIN = 512;
/**
 * The largest buffer for a read that may have to wait, and so be set aside for as long as the
 * stream idles.
 */
const WAITING_BYTES_MAX = 2 * 1024;
const READ_BYTES_MAX = 64 * 1024;

export type ChunkReader = Pick<ReadableStreamDefaultReader<Uint8Array>, "read" | "cancel">;

/**
 * Reads one of the runtime's own streams in chunks that follow its pace. A default reader takes
 * 4 KiB at a time, which is too little for a burst and too much to set aside for each idle stream.
 */
export function readInChunks(stream: ReadableStream<Uint8Array>): ChunkReader {
  const reader = stream.getReader({ mode: "byob" });
  let bytes = READ_BYTES_MIN;
  let burstBytes = 0;
  let lastBurstBytes = 0;
  return {
    async read() {
      const next = await reader.read(new Uint8Array(bytes));
      const length = next.value?.length ?? 0;
      burstBytes += length;
      // A full buffer says that more is there.
      if (length === bytes) {
        bytes = Math.min(Math.max(8 * bytes, 2 * lastBurstBytes), READ_BYTES_MAX);
      } else {
        bytes = Math.min(Math.max(2 * burstBytes, READ_BYTES_MIN), WAITING_BYTES_MAX);
        [lastBurstBytes, burstBytes] = [burstBytes, 0];
      }
      return next;
    },
    cancel: () => reader.cancel(),
  };
}

/** Reads a stream that a script fills, which may enqueue text, or a whole body at once. */
function readInPieces(stream: ReadableStream<Chunk>): ChunkReader {
  const reader = stream.getReader();
  let pieces: Uint8Array[] = [];
  return {
    async read() {
      for (;;) {
        const value = pieces.shift();
        if (value) return { done: false, value };
        const next = await reader.read();
        if (next.done) return { done: true, value: undefined };
        pieces = piecesOf(bytesOf(next.value), READ_BYTES_MAX);
      }
    },
    cancel: () => reader.cancel(),
  };
}

/** Reads a response's body, in chunks of at most 64 KiB. */
export function readResponse(response: Response): ChunkReader {
  const body = (response.body ?? new Blob([]).stream()) as ReadableStream<Uint8Array>;
  // Only a fetched response has an address, and only its body is sure to be the runtime's own.
  return response.url === "" ? readInPieces(body) : readInChunks(body);
}
