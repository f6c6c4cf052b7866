import fc from "fast-check";
import { assert, describe, expect, test } from "vitest";
import { readEvent } from "../../../../src/core/streams/event.ts";
import { Framer } from "../../../../src/core/streams/framing.ts";
import { decode, encode, everyCut, naiveSse, openPipeline } from "../../support/streams.ts";

const BOM = "\uFEFF";
// U+FEFE begins with the same two bytes as the BOM.
const LINES = [
  "",
  "",
  "data: é€😀",
  "data:x",
  "data:  y",
  "data",
  "event: e",
  "id: 1",
  ": note",
  ":",
  "\uFEFE",
  `${BOM}data: z`,
];

const texts = (lineEnds) =>
  fc
    .tuple(
      fc.constantFrom("", BOM),
      fc.array(fc.tuple(fc.constantFrom(...LINES), fc.constantFrom(...lineEnds)), {
        maxLength: 12,
      }),
      fc.constantFrom("", "data: cut"),
    )
    .map((parts) => parts.flat(2).join(""));

function frame(format, chunks) {
  const framer = new Framer(format);
  const blocks = [];
  for (const { kind, bytes } of chunks.flatMap((chunk) => framer.push(chunk))) {
    if (kind === "tail") blocks.at(-1).text += decode(bytes);
    else blocks.push({ kind, text: decode(bytes) });
  }
  return { blocks, rest: decode(framer.finish()) };
}

function framesAs(format, lineEnds, parse) {
  fc.assert(
    fc.property(texts(lineEnds), (text) => {
      const body = text.replace(/^\uFEFF/, "");
      const blocks = parse(body).map(({ kind, text }) => ({ kind, text }));
      const rest = body.slice(blocks.map((block) => block.text).join("").length);
      for (const chunks of everyCut(encode(text))) {
        assert.deepEqual(frame(format, chunks), { blocks, rest });
      }
    }),
  );
}

describe("under every cut of the bytes", () => {
  test.each([
    ["LF", ["\n"]],
    ["CRLF", ["\r\n"]],
    ["CR", ["\r"]],
    ["mixed line ends", ["\n", "\r\n", "\r"]],
  ])("SSE with %s is framed as its grammar says", (_, lineEnds) => {
    framesAs("sse", lineEnds, naiveSse);
  });

  test("NDJSON is framed at line feeds alone", () => {
    framesAs("ndjson", ["\n", "\r\n", "\r"], (body) =>
      (body.match(/[^\n]*\n/g) ?? []).map((text) => ({
        kind: text === "\n" ? "filler" : "event",
        text,
      })),
    );
  });

  test("an event of max_event passes, and one of a byte more ends the stream", () => {
    const eventOf = (bytes) => `data: ${"x".repeat(bytes - 8)}\n\n`;
    for (const chunks of everyCut(encode(eventOf(64) + eventOf(65) + eventOf(10)))) {
      const { pipeline, sent } = openPipeline({ eventBytesMax: 64 });
      for (const chunk of chunks) pipeline.push(chunk, 0);
      pipeline.finish(0);
      expect([sent(), pipeline.failure]).toEqual([eventOf(64), "event_too_large"]);
    }
  });
});

test("an event's name and data are read as a browser reads them", () => {
  fc.assert(
    fc.property(texts(["\n", "\r\n", "\r"]), (text) => {
      for (const block of naiveSse(`${text}\n\n`)) {
        const { name, data } = readEvent(encode(block.text), "sse");
        expect({ name, data }).toEqual({ name: block.name, data: block.data });
      }
    }),
  );
});

test("an event that arrives in thousands of pieces comes out whole", () => {
  const text = `data: ${"aé😀".repeat(500)}\n\n`;
  const bytes = Array.from(encode(text), (byte) => Uint8Array.of(byte));
  expect(frame("sse", bytes).blocks).toEqual([{ kind: "event", text }]);
});

test("an event that never ends fails as soon as it is too large", () => {
  const { pipeline, push } = openPipeline({ eventBytesMax: 64 });
  push("x".repeat(64));
  expect(pipeline.failure).toBeUndefined();
  push("x");
  expect(pipeline.failure).toBe("event_too_large");
});

test.each([
  ["sse", "data: 1\n\ndata: 2\n", "data: 1\n\n", "upstream_broken"],
  ["sse", "data: 1\n\n: pin", "data: 1\n\n", undefined],
  ["ndjson", '{}\n{"a":1}', '{}\n{"a":1}', undefined],
  ["ndjson", '{}\n{"a":', "{}\n", "upstream_broken"],
  ["ndjson", "{}\n12", "{}\n", "upstream_broken"],
])("%s that closes after %j delivers %j, with failure %s", (format, text, delivered, failure) => {
  const { pipeline, push, sent } = openPipeline({ format });
  push(text);
  pipeline.finish(0);
  expect([sent(), pipeline.failure]).toEqual([delivered, failure]);
});
