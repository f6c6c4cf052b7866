import { expect, test, vi } from "vitest";
import { readInChunks } from "../../src/core/streams/chunk-reader.ts";

test("a burst is read in large chunks, and the wait after it sets little aside", async () => {
  const { readable, writable } = new IdentityTransformStream();
  const writer = writable.getWriter();
  const reads = vi.spyOn(ReadableStreamBYOBReader.prototype, "read");
  const reader = readInChunks(readable);
  const lengths = [];
  for (const bytes of [100_000, 10]) {
    const written = writer.write(new Uint8Array(bytes));
    for (let left = bytes; left > 0; left -= lengths.at(-1))
      lengths.push((await reader.read()).value.length);
    await written;
  }
  expect(lengths).toEqual([512, 4096, 32_768, 62_624, 10]);
  expect((await reads.mock.results.at(-1).value).value.buffer.byteLength).toBe(2048);
  reads.mockRestore();
});
