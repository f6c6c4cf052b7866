import { CHUNK_BYTES } from "./job.ts";

/** A stored body as a stream of known length, fetched a chunk at a time as it is read. */
export function streamChunks(
  bytes: number,
  read: (position: number) => Promise<Uint8Array | undefined>,
): ReadableStream {
  const { readable, writable } = new FixedLengthStream(bytes);
  const writer = writable.getWriter();
  const copy = async (): Promise<void> => {
    for (let position = 0; position * CHUNK_BYTES < bytes; position++) {
      const chunk = await read(position);
      if (!chunk)
        throw new Error(`The stored body ends at ${position * CHUNK_BYTES} of ${bytes} bytes`);
      await writer.write(chunk);
    }
    await writer.close();
  };
  copy()
    .catch((error: unknown) => writer.abort(error))
    .catch(() => {});
  return readable;
}
