import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { PROMISES } from "../../../tools/chaos/checks/index.ts";
import { SABOTAGE_NAMES, sabotaged, SABOTAGES } from "../../../tools/chaos/sabotage.ts";

const sourceOf = ({ file }) => readFileSync(file, "utf8");

test.each(SABOTAGE_NAMES)("the sabotage %s still applies", (name) => {
  const source = sourceOf(SABOTAGES[name]);
  expect(sabotaged(source, SABOTAGES[name])).not.toBe(source);
});

test("every promise has a sabotage of its own name", () => {
  expect(PROMISES.map((promise) => SABOTAGES[promise]?.promise)).toEqual(PROMISES);
});

test.each([
  ["is gone", "no such code", /0 times, not once/],
  ["is ambiguous", "nowMs", /\d\d times, not once/],
])("a sabotage whose snippet %s fails loudly", (_title, snippet, message) => {
  const { limits } = SABOTAGES;
  expect(() => sabotaged(sourceOf(limits), { ...limits, snippet })).toThrow(message);
});
