import { expect, test } from "vitest";
import { compareStream } from "../../../tools/chaos/checks/compare-stream.ts";

const TEXTS = {
  A: "data: first\n\n",
  1: "data: 10%\n\n",
  2: "data: 20%\n\n",
  B: "data: second\n\n",
  H: "data: usage\n\n",
  Z: "data: done\n\n",
  p: ": ping\n",
  e: 'event: system.error\ndata: {"code":"relay_lost","request_id":"r"}\n\n',
  s: "data: sec",
  x: "data: First\n\n",
};
const SENT = [
  { text: TEXTS.A },
  { text: TEXTS[1], key: "job" },
  { text: TEXTS[2], key: "job" },
  { text: TEXTS.B },
  { text: TEXTS.H, isWithheld: true },
  { text: TEXTS.Z, ends: "job" },
];
const compare = (letters, isWhole = true) =>
  compareStream(
    SENT,
    letters.replace(/./g, (letter) => TEXTS[letter]),
    "sse",
    isWhole,
  );

test.each([
  ["all of it", "A12BZ"],
  ["conflated progress", "A2BZ"],
  ["overtaken progress", "A1B2Z"],
  ["heartbeats", "pApp2BZp"],
])("a stream is complete with %s", (_title, letters) => {
  expect(compare(letters)).toMatchObject({ flaw: undefined, isComplete: true, losslessEvents: 3 });
});

test.each([
  ["a lost event", "A2Z", /in place of/],
  ["swapped events", "BA2Z", /in place of/],
  ["a repeated event", "AA2BZ", /in place of/],
  ["a changed byte", "x2BZ", /in place of/],
  ["an event that only the gateway asked for", "A2BHZ", /in place of/],
  ["an event behind the error", "AeB", /in place of/],
  ["progress that goes back", "A21BZ", /stale/],
  ["progress behind its ending", "A2BZ2", /stale/],
  ["no latest progress", "A1BZ", /without its latest/],
  ["half an event", "As", /part of an event/],
])("a stream is flawed by %s", (_title, letters, flaw) => {
  expect(compare(letters).flaw).toMatch(flaw);
});

test("a stream that stops early is incomplete, and has its error's code if there was one", () => {
  expect(compare("A1e")).toMatchObject({
    flaw: undefined,
    isComplete: false,
    errorCode: "relay_lost",
  });
  expect(compare("A1")).toMatchObject({ flaw: undefined, isComplete: false, errorCode: undefined });
});

test("a connection that broke may end in half an event", () => {
  expect(compare("As", false).flaw).toBeUndefined();
});

test("NDJSON's heartbeats are spaces before a line", () => {
  const sent = [{ text: "{}\n" }, { text: "[]\n" }];
  expect(compareStream(sent, " {}\n  []\n ", "ndjson", true)).toMatchObject({
    flaw: undefined,
    isComplete: true,
  });
});
