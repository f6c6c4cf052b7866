import { expect, test } from "vitest";
import { wholePercent } from "../../../src/console/format.ts";

test("a gauge with n of 100 left shows n%, and one that is nearly full shows 99%", () => {
  for (let left = 0; left <= 100; left++) expect(wholePercent(left / 100)).toBe(left);
  expect(wholePercent(199.999999999 / 200)).toBe(99);
});
