import { expect, test } from "vitest";
import { costNanos, toNanos } from "../../../../src/core/cost/money.ts";
import { readUsageReport } from "../../../../src/core/cost/usage-report.ts";
import { parseSpendRate } from "../../../../src/policy/units.ts";

const kinds = (input, cached, cacheWrite, output) => ({ input, cached, cacheWrite, output });

test("each kind of token has its price, and the sum is rounded up once", () => {
  const price = kinds(...[2.5, 0.25, 3.125, 10].map(toNanos));
  expect(costNanos(kinds(1000, 4000, 8, 50), price)).toBe(2_500_000 + 1_000_000 + 25_000 + 500_000);
  expect(costNanos(kinds(1, 1, 0, 0), kinds(toNanos(0.0001), toNanos(0.0001), 0, 0))).toBe(1);
});

test.each([
  ["0.1/day", 100_000_000],
  ["$1.1 / month", 1_100_000_000],
  ["1.5k/total", 1_500_000_000_000],
])("%s is %i nanos", (text, nanos) => {
  expect(parseSpendRate(text).amount).toBe(nanos);
});

test.each([
  ["tokens=1200, spend=0.03", { tokens: 1200, spend: 30_000_000 }, false],
  [" Spend = 3e-05 ", { spend: 30_000 }, false],
  ["tokens=-5, spend=1", { spend: 1_000_000_000 }, true],
  ["tokens=1.5", {}, true],
  ["tokens=, spend=NaN", {}, true],
  ["tokens=1e99", {}, true],
  ["tokens=1,200", undefined, true],
])("the report %j gives %j", (report, reported, hadBadFigure) => {
  expect(readUsageReport(report)).toEqual({ reported, hadBadFigure });
});
