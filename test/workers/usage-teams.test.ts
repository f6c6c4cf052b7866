import { expect, test } from "vitest";
import { noCounts, OTHER } from "../../src/state/usage/counts.ts";
import { linesOf, periodOf, sumPeriods } from "../../src/state/usage/period.ts";

const counts = (requests) => ({ ...noCounts(), requests });
const shown = (lines) => lines.map((it) => [...it.names, it.counts.requests]);

test("usage that was stored before teams is that of no team", () => {
  const breakdown = { route: [["api", counts(3)]], user: [[OTHER, counts(3)]], all: null };
  const old = { startMs: 0, total: counts(3), breakdown };
  const later = periodOf(60_000, [
    { names: ["api", "", "", "ann", ""], counts: counts(1) },
    { names: ["api", "", "", "ann", "", "red"], counts: counts(2) },
  ]);
  const [hour] = sumPeriods("hour", [old, later]);
  expect(shown(linesOf([hour.breakdown], "team", []))).toEqual([
    ["", 4],
    ["red", 2],
  ]);
  expect(shown(linesOf([later.breakdown], "user", ["team"]))).toEqual([
    ["ann", "", 1],
    ["ann", "red", 2],
  ]);
});
