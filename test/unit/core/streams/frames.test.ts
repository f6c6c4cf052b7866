import fc from "fast-check";
import { assert, expect, test } from "vitest";
import {
  eventsFrame,
  FrameReader,
  packInFrame,
  reportFrame,
} from "../../../../src/core/streams/frames.ts";
import { BATCH_BYTES, Outbox } from "../../../../src/core/streams/outbox.ts";
import { everyCut } from "../../support/streams.ts";

const report = { eventsIn: 3, eventsOut: 2, oversized: 0, answered: ["é", 1] };
const payloads = fc.array(fc.uint8Array({ maxLength: 12 }), { maxLength: 4 });
const toWire = (frames) => Uint8Array.from(Buffer.concat(frames));

test("frames read the same under every cut of the bytes", () => {
  fc.assert(
    fc.property(payloads, (events) => {
      const wire = toWire([...events.map((bytes) => eventsFrame([bytes])), reportFrame(report)]);
      const expected = events.map((bytes) => ({ kind: "events", bytes }));
      for (const chunks of everyCut(wire)) {
        const reader = new FrameReader();
        const frames = chunks.flatMap((chunk) => reader.push(chunk));
        assert.deepEqual(frames, [...expected, { kind: "report", report }]);
      }
    }),
  );
});

test("the outbox knows since when its oldest event has waited", () => {
  const outbox = new Outbox(packInFrame);
  [BATCH_BYTES, 1, 1].forEach((size, nowMs) => outbox.add(new Uint8Array(size), nowMs));
  for (const sinceMs of [0, 1, undefined]) {
    expect(outbox.sinceMs).toBe(sinceMs);
    outbox.take();
  }
});

test("small events that wait do not keep more than 96 KiB of the chunks that they came in", () => {
  const outbox = new Outbox(packInFrame);
  for (const chunkBytes of [96 * 1024 - 2, 2, 2]) {
    const chunk = new Uint8Array(chunkBytes);
    for (const at of [0, 1]) outbox.add(chunk.subarray(at, at + 1), 0);
  }
  const frames = new FrameReader().push(
    toWire([outbox.take()?.bytes, outbox.take()?.bytes ?? Buffer.of()]),
  );
  expect(frames.map(({ bytes }) => bytes.length)).toEqual([4, 2]);
});

test("a frame that is cut off yields nothing", () => {
  const wire = eventsFrame([new Uint8Array(300)]);
  for (let length = 0; length < wire.length; length++) {
    expect(new FrameReader().push(wire.slice(0, length))).toEqual([]);
  }
});

test("the outbox fills a frame to its bound, in order, and keeps each event in one frame", () => {
  const outbox = new Outbox(packInFrame);
  const sizes = [BATCH_BYTES - 1, 1, 1, 30 * BATCH_BYTES, 2];
  const events = sizes.map((size, index) => new Uint8Array(size).fill(index));
  for (const event of events) outbox.add(event, 0);
  expect(outbox.bytes).toBeGreaterThanOrEqual(31 * BATCH_BYTES + 3);

  const taken = [];
  const reader = new FrameReader();
  for (let write = outbox.take()?.bytes; write; write = outbox.take()?.bytes) {
    taken.push(...reader.push(write).map(({ bytes }) => bytes));
  }
  expect(taken.map(({ length }) => length)).toEqual([BATCH_BYTES, 1, 30 * BATCH_BYTES, 2]);
  expect(Buffer.concat(taken).equals(Buffer.concat(events))).toBe(true);
  expect(outbox.bytes).toBe(0);
});
