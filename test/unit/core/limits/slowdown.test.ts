import fc from "fast-check";
import { expect, test } from "vitest";
import { SLOWDOWN_MS } from "../../../../src/core/limits/limit-checker.ts";
import { limitCost, MINUTE_MS, openLimitChecker, rateLimit } from "../../support/ledger.ts";

function emptied(limit, factor) {
  const durableLimits = openLimitChecker();
  durableLimits.decide([limitCost(limit, limit.rate.capacity)]);
  durableLimits.slow([limitCost(limit)], factor);
  return durableLimits;
}

test("a slowed bucket refills at its factor, and at its own rate once the signal lapses", () => {
  const limit = rateLimit("rate", 600, MINUTE_MS);
  const durableLimits = emptied(limit, 0.25);
  durableLimits.nowMs += SLOWDOWN_MS + 2000;
  expect(durableLimits.remaining(limit)).toBe(25 + 20);
});

test("the wait of a slowed bucket is true to the millisecond", () => {
  fc.assert(
    fc.property(
      fc.integer({ min: 2, max: 5000 }),
      fc.integer({ min: 100, max: 999 }),
      (amount, permille) => {
        const limit = rateLimit("rate", amount, 1000);
        const [{ waitMs }] = emptied(limit, permille / 1000).decide([limitCost(limit)]).violations;
        const admitsAfter = (ms) => {
          const durableLimits = emptied(limit, permille / 1000);
          durableLimits.nowMs += ms;
          return durableLimits.admits(limitCost(limit));
        };
        expect([admitsAfter(waitMs - 1), admitsAfter(waitMs)]).toEqual([false, true]);
      },
    ),
  );
});
