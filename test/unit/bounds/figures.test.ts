import { expect, onTestFinished, test, vi } from "vitest";
import { readUsageReport } from "../../../src/core/cost/usage-report.ts";
import { PROTOCOLS } from "../../../src/core/protocols/index.ts";
import { cursorAt, opaqueCursor } from "../../../src/gateway/api/opaque-cursor.ts";
import { readJsonBody } from "../../../src/lib/http/json-body.ts";
import { parseJson } from "../../../src/lib/util/json.ts";
import { MIB } from "../../../src/lib/util/units.ts";
import { encode } from "../support/streams.ts";

const headers = new Headers();
const read = (text) => readJsonBody(encode(text), headers);

/** The status of the refusal, or 200. */
function statusOf(protocol, path, value) {
  const head = { method: "POST", url: new URL(path, "http://gateway"), headers };
  return PROTOCOLS[protocol].describe(head, read(JSON.stringify(value)), path).status ?? 200;
}

const chat = (fields) => statusOf("openai", "/v1/chat/completions", { model: "m", ...fields });
const ping = (id) => ({ jsonrpc: "2.0", id, method: "ping" });

test.each([
  ["a JSON-RPC id's length", 1024, (chars) => statusOf("mcp", "/", ping("i".repeat(chars)))],
  [
    "an MCP batch",
    100,
    (length) =>
      statusOf(
        "mcp",
        "/",
        Array.from({ length }, (_, id) => ping(id)),
      ),
  ],
  ["an output cap", 10_000_000, (cap) => chat({ max_tokens: cap })],
  ["the number of choices", 128, (n) => chat({ n })],
])("%s may be %i, and no more", (_, most, statusAt) => {
  expect([most, most + 1, 10 * most].map(statusAt)).toEqual([200, 400, 400]);
});

test("an output cap may be 1, and no less", () => {
  expect([1, 0].map((cap) => chat({ max_tokens: cap }))).toEqual([200, 400]);
});

test("a body is parsed whole up to 1 MiB, and above that without its strings of over 2 KiB", () => {
  const isKept = (bodyBytes, stringBytes) => {
    const text = "x".repeat(stringBytes);
    return read(`"${text}"`.padEnd(bodyBytes)).value === text;
  };
  expect([isKept(MIB, 2049), isKept(MIB + 1, 2048), isKept(MIB + 1, 2049)]).toEqual([
    true,
    true,
    false,
  ]);
});

test.each(['\\"', "\\\\", "\\u6c34", "\\ud83d\\ude00", "水", "😀", "\\x", "\\u12", "\t"])(
  "a long string of %j reads as JSON.parse reads it, wherever its pieces are cut",
  (unit) => {
    for (let shift = 0; shift < 12; shift++) {
      const text = `"${"a".repeat(shift)}${unit.repeat(70_000 / unit.length)}"`;
      const { value, abridged } = read(text.padEnd(MIB + 1));
      expect(abridged && [...abridged.expand(value)].join("")).toBe(parseJson(text));
    }
  },
);

test("a body may have 8 MiB of JSON apart from its long strings, and not a byte more", () => {
  expect(read("[0]".padEnd(8 * MIB)).value).toEqual([0]);
  expect(read("[0]".padEnd(8 * MIB + 1)).status).toBe(413);
});

test("each long string counts as 1,040 bytes of those 8 MiB", () => {
  const statusAt = (bytes) => read(`"${"x".repeat(MIB)}"`.padEnd(bytes)).status;
  expect([9 * MIB - 1040, 9 * MIB - 1039].map(statusAt)).toEqual([undefined, 413]);
});

test.each([
  ["nesting", "[".repeat(10 * 256)],
  ["values", `[${"0,".repeat(3_000_000)}`],
  ["JSON apart from long strings", `[${'"short string",'.repeat(2 * MIB)}`],
])("a body with %s far beyond the bound is refused before it is parsed", (_, text) => {
  const parse = vi.spyOn(JSON, "parse");
  onTestFinished(() => parse.mockRestore());
  expect(read(text).status).toBe(413);
  expect(parse).not.toHaveBeenCalled();
});

test("a cursor may have 16,384 characters, and no more", () => {
  const cursors = [12_282, 12_283, 122_820].map((chars) => cursorAt([0, "n".repeat(chars)]));
  expect(cursors[0]).toHaveLength(16_384);
  expect(cursors.map((it) => opaqueCursor.safeParse(it).success)).toEqual([true, false, false]);
});

test.each([
  ["tokens=1000000000", "tokens=1000000001", { tokens: 1e9 }],
  ["spend=4000000", "spend=4000000.00000001", { spend: 4e15 }],
])("the report %s counts, and %s does not", (inside, outside, reported) => {
  expect(readUsageReport(inside)).toEqual({ reported, hadBadFigure: false });
  expect(readUsageReport(outside)).toEqual({ reported: {}, hadBadFigure: true });
});

test("a plain reply's usage may have 256 KiB, and not a byte more", () => {
  const inputAt = (bytes) => {
    const scanner = PROTOCOLS.openai.createBodyScanner();
    scanner.push(encode(`{"usage":${'{"prompt_tokens":5'.padEnd(bytes - 1)}}}`));
    return scanner.observedUsage().usage?.input;
  };
  expect([256 * 1024, 256 * 1024 + 1].map(inputAt)).toEqual([5, undefined]);
});
