import fc from "fast-check";
import { expect, test } from "vitest";
import { Settlement } from "../../../../src/core/limits/settlement.ts";
import { limitCost, MINUTE_MS, openLimitChecker, rateLimit } from "../../support/ledger.ts";

const AMOUNT = 100_000;
const tokenLimit = (algorithm, periodMs) => ({
  ...rateLimit("budget", AMOUNT, periodMs, { algorithm }),
  meter: "tokens",
});

function reserve(durableLimits, limit, amount, whole = amount) {
  const decision = durableLimits.decide([limitCost(limit, amount)], { refundable: ["tokens"] });
  return decision.kind === "admitted" && new Settlement(decision.openCharges, { tokens: whole });
}

const step = fc.oneof(
  { weight: 6, arbitrary: fc.record({ reserve: fc.integer({ min: 1, max: 9000 }) }) },
  { weight: 5, arbitrary: fc.record({ pick: fc.nat(), used: fc.nat(12_000) }) },
  fc.record({ pick: fc.nat() }),
  fc.record({ crash: fc.constant(true) }),
  { weight: 2, arbitrary: fc.record({ waitMs: fc.oneof(fc.nat(600), fc.nat(MINUTE_MS)) }) },
);

test.each([
  ["fixed-window", MINUTE_MS],
  ["balance", 0],
])("a %s holds the sum of what was settled and what is still reserved", (algorithm, periodMs) => {
  const limit = tokenLimit(algorithm, periodMs);
  fc.assert(
    fc.property(fc.array(step, { minLength: 20, maxLength: 120 }), (steps) => {
      const durableLimits = openLimitChecker();
      const windowNow = () => (periodMs === 0 ? 0 : Math.floor(durableLimits.nowMs / periodMs));
      const entries = [];
      const enter = (amount) => entries[entries.push({ window: windowNow(), amount }) - 1];
      const expected = () =>
        entries
          .filter(({ window }) => window === windowNow())
          .reduce((sum, it) => sum + it.amount, 0);
      let open = [];

      for (const { reserve: amount, pick, used, crash, waitMs } of steps) {
        if (amount) {
          const settlement = reserve(durableLimits, limit, amount);
          expect(Boolean(settlement)).toBe(expected() + amount <= AMOUNT);
          if (settlement) open.push({ settlement, entry: enter(amount) });
        } else if (pick !== undefined && open.length > 0) {
          const [{ settlement, entry }] = open.splice(pick % open.length, 1);
          // Without a figure the request was abandoned. A second settlement must do nothing.
          settlement.settle({ tokens: used }, durableLimits.nowMs);
          settlement.settle({ tokens: 0 }, durableLimits.nowMs);
          if (used > entry.amount) enter(used - entry.amount);
          else entry.amount = used ?? entry.amount;
        } else if (crash) {
          const before = durableLimits.remaining(limit);
          const lease = durableLimits.store.get("tokens:budget", "")?.lease?.amount ?? 0;
          durableLimits.crash();
          open = [];
          const lost = before - durableLimits.remaining(limit);
          expect(lost).toBeGreaterThanOrEqual(0);
          expect(lost).toBeLessThanOrEqual(lease);
          enter(lost);
        } else if (waitMs) {
          durableLimits.nowMs += waitMs;
          durableLimits.endPausedPrecharges();
        }
        expect(durableLimits.remaining(limit)).toBe(Math.max(0, AMOUNT - expected()));
      }
    }),
  );
});

test("a limit that met a quarter of a batch pays for a quarter of it", () => {
  const durableLimits = openLimitChecker();
  const limit = tokenLimit("balance", 0);
  reserve(durableLimits, limit, 100, 400).settle({ tokens: 200 }, durableLimits.nowMs);
  expect(durableLimits.remaining(limit)).toBe(AMOUNT - 50);
});

test("a balance outlasts any wait, and grows when its amount is raised", () => {
  const durableLimits = openLimitChecker();
  const limit = tokenLimit("balance", 0);
  reserve(durableLimits, limit, AMOUNT).settle({ tokens: AMOUNT + 30 }, durableLimits.nowMs);
  durableLimits.nowMs += 1e12;
  durableLimits.sweep();
  expect(durableLimits.decide([limitCost(limit)]).violations).toMatchObject([{ isBalance: true }]);
  const rate = { ...limit.rate, amount: AMOUNT + 100, capacity: AMOUNT + 100 };
  expect(durableLimits.remaining({ ...limit, rate })).toBe(70);
});
