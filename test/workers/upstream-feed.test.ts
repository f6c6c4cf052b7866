import { expect, test } from "vitest";
import { readResponse } from "../../src/core/streams/chunk-reader.ts";
import { UpstreamFeed } from "../../src/gateway/proxy/upstream-feed.ts";
import { toBytes } from "../../src/lib/util/bytes.ts";

const EVENTS = Array.from({ length: 20 }, (_, at) => `data: é${at}\n\n`);

function feedOf(chunks, end = (controller) => controller.close()) {
  const pull = (controller) =>
    chunks.length > 0 ? controller.enqueue(chunks.shift()) : end(controller);
  return new UpstreamFeed(
    readResponse(new Response(new ReadableStream({ pull }, { highWaterMark: 0 }))),
  );
}

test.each([
  ["a Uint8Array", toBytes],
  ["an ArrayBuffer", (text) => toBytes(text).buffer],
  ["a DataView", (text) => new DataView(toBytes(`-${text}`).buffer, 1)],
  ["a string", (text) => text],
])("a burst arrives unchanged when each chunk is %s", async (_, toChunk) => {
  const feed = feedOf(EVENTS.map((text) => toChunk(text)));
  expect(await new Response(feed.readable).text()).toBe(EVENTS.join(""));
  expect(feed.isBroken).toBe(false);
});

test("what was gathered before the upstream broke still arrives", async () => {
  const feed = feedOf(EVENTS.map(toBytes), (controller) => controller.error(new Error("reset")));
  expect(await new Response(feed.readable).text()).toBe(EVENTS.join(""));
  expect(feed.isBroken).toBe(true);
});
