import fc from "fast-check";
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";
import { expect, test } from "vitest";
import { estimateTokens } from "../../../../../src/core/protocols/llm/estimate.ts";
import { sampleTexts } from "../../../../../tools/bench/texts.ts";

test.each(sampleTexts("held-out"))(
  "$kind is estimated at most 10% under and 50% over o200k_base",
  ({ text }) => {
    const ratio = estimateTokens(text) / countTokens(text);
    expect(ratio).toBeGreaterThanOrEqual(0.9);
    expect(ratio).toBeLessThanOrEqual(1.5);
  },
);

test("no text is no tokens", () => {
  expect(estimateTokens("")).toBe(0);
});

test.each(["a", "A", "7", " ", "\n", "!", "ї", "水", "🌵", "\ud800"])(
  "a long run of %j is not counted as one word",
  (character) => {
    expect(estimateTokens(character.repeat(10_000))).toBeGreaterThan(500);
  },
);

test("the estimate is a whole number that more text never lowers", () => {
  const text = fc.oneof(fc.string(), fc.string({ unit: "binary" }));
  fc.assert(
    fc.property(text, text, (start, rest) => {
      expect(estimateTokens(start)).toSatisfy(Number.isInteger);
      expect(estimateTokens(start + rest)).toBeGreaterThanOrEqual(estimateTokens(start));
    }),
  );
});
