import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { RATES_PER_PARTITION_MAX } from "../../../../src/core/limits/multi-rate-counter.ts";
import { limitCost, MINUTE_MS, openLimitChecker, rateLimit } from "../../support/ledger.ts";
import { naiveSpent } from "../../support/naive-limits.ts";

const DAY_MS = 24 * 60 * MINUTE_MS;
const bucket = (amount, periodMs) => rateLimit("rate", amount, periodMs);
const fixed = (amount, periodMs) =>
  rateLimit("rate", amount, periodMs, { algorithm: "fixed-window" });
const sliding = (amount, periodMs) =>
  rateLimit("rate", amount, periodMs, { algorithm: "sliding-window" });
const balance = (amount) => rateLimit("rate", amount, 0, { algorithm: "balance" });

function spent(limit, amount = limit.rate.capacity) {
  const limitChecker = openLimitChecker();
  expect(limitChecker.admits(limitCost(limit, amount))).toBe(true);
  return limitChecker;
}

function restartAfter(limitChecker, ms) {
  limitChecker.nowMs += ms;
  limitChecker.endPausedPrecharges();
  limitChecker.sweep();
  limitChecker.crash();
}

const waitMs = (limitChecker, limit) =>
  limitChecker.decide([limitCost(limit)]).violations?.[0].waitMs ?? 0;
const reserve = (limitChecker, limit, amount) =>
  limitChecker.decide([limitCost(limit, amount)], { refundable: ["requests"] }).openCharges[0]
    .settle;
const stored = (limitChecker) => limitChecker.store.get("requests:rate", "");

describe("a visit to a faster rate", () => {
  test.each([
    ["a day", fixed(20, DAY_MS), bucket(100, 1000)],
    ["a balance", balance(20), bucket(100, 1000)],
    ["a sliding window", sliding(20, DAY_MS), fixed(100, 1000)],
    ["a bucket of the same period", bucket(20, DAY_MS), bucket(2_000_000, DAY_MS)],
  ])("gives %s nothing back, through sweeps and restarts", (_title, slow, fast) => {
    const limitChecker = spent(slow);
    for (let visits = 0; visits < 3; visits++) {
      expect(limitChecker.admits(limitCost(fast))).toBe(true);
      restartAfter(limitChecker, MINUTE_MS);
      expect(limitChecker.admits(limitCost(slow))).toBe(false);
    }
  });

  test("counts towards the slower one, and cannot put it in debt", () => {
    const [slow, fast] = [bucket(10, MINUTE_MS), bucket(1000, 1000)];
    const limitChecker = spent(slow, 2);
    limitChecker.admits(limitCost(fast, 3));
    expect(limitChecker.remaining(slow)).toBe(5);
    limitChecker.admits(limitCost(fast, 900));
    expect(waitMs(limitChecker, slow)).toBe(6000);
  });

  test("leaves a top-up its whole worth", () => {
    const limitChecker = spent(balance(20));
    limitChecker.admits(limitCost(bucket(1000, 1000), 900));
    expect(limitChecker.remaining(balance(30))).toBe(10);
  });

  test("is remembered for a balance however long it lasts", () => {
    const limitChecker = spent(balance(20));
    limitChecker.admits(limitCost(bucket(100, 1000)));
    restartAfter(limitChecker, 400 * DAY_MS);
    limitChecker.admits(limitCost(bucket(100, 1000)));
    expect(limitChecker.remaining(balance(20))).toBe(0);
  });

  test("or to more rates than are kept forgets those that refill soonest", () => {
    const limitChecker = spent(balance(20));
    for (let amount = 100; amount < 130; amount++)
      limitChecker.admits(limitCost(bucket(amount, 1000)));
    expect(stored(limitChecker).earlier).toHaveLength(RATES_PER_PARTITION_MAX - 1);
    restartAfter(limitChecker, 2 * DAY_MS);
    expect(limitChecker.remaining(balance(20))).toBe(0);
  });
});

describe("a new rate", () => {
  test("starts used up at worst, and its wait is true across a restart", () => {
    const limitChecker = spent(fixed(1_000_000, DAY_MS));
    expect(waitMs(limitChecker, bucket(1, MINUTE_MS))).toBe(MINUTE_MS);
    restartAfter(limitChecker, MINUTE_MS - 1);
    expect(waitMs(limitChecker, bucket(1, MINUTE_MS))).toBe(1);
    restartAfter(limitChecker, 1);
    expect(waitMs(limitChecker, bucket(1, MINUTE_MS))).toBe(0);
  });

  test("does not count what it would have refilled since the last charge", () => {
    const limitChecker = spent(balance(1000));
    restartAfter(limitChecker, 1000);
    expect([bucket(5, 1000), fixed(100, DAY_MS)].map((it) => limitChecker.remaining(it))).toEqual([
      5, 0,
    ]);
    limitChecker.nowMs += DAY_MS;
    expect(limitChecker.remaining(fixed(100, DAY_MS))).toBe(100);
  });

  test("takes over from a rate before the last", () => {
    const limitChecker = spent(fixed(100, DAY_MS));
    waitMs(limitChecker, bucket(5, 1000));
    restartAfter(limitChecker, MINUTE_MS);
    expect(limitChecker.remaining(sliding(150, DAY_MS))).toBe(50);
  });

  test("takes over a bucket's debt, and does not make its wait longer", () => {
    const waitUnder = (limit) => {
      const limitChecker = openLimitChecker();
      reserve(limitChecker, bucket(60, MINUTE_MS), 60)(660, limitChecker.nowMs);
      return waitMs(limitChecker, limit);
    };
    const limits = [60, 120, 6].map((amount) => bucket(amount, MINUTE_MS));
    expect(limits.map(waitUnder)).toEqual([601_000, 270_500, 610_000]);
  });

  test("is stored once, and then two plans' refusals write nothing", () => {
    const limits = [fixed(5, DAY_MS), bucket(5, MINUTE_MS)];
    const limitChecker = spent(limits[0]);
    for (const limit of [...limits, ...limits, ...limits]) waitMs(limitChecker, limit);
    expect(limitChecker.store.writes).toBe(2);
  });

  test("is alone in the record once the old one has refilled, and a day has passed", () => {
    const limitChecker = spent(bucket(5, MINUTE_MS));
    limitChecker.admits(limitCost(balance(100)));
    restartAfter(limitChecker, DAY_MS);
    limitChecker.admits(limitCost(balance(100)));
    expect(stored(limitChecker)).toEqual({
      rate: balance(100).rate,
      atMs: limitChecker.nowMs,
      state: 7,
    });
  });
});

test.each([
  [0, 90, 190],
  [30, 60, 160],
  [85, 5, 105],
  [150, 0, 40],
])("a call in flight that uses %i settles under both rates", (used, oldLeft, newLeft) => {
  const [old, next] = [fixed(100, DAY_MS), balance(200)];
  const limitChecker = spent(old, 10);
  const settle = reserve(limitChecker, old, 80);
  limitChecker.admits(limitCost(next, 0));
  settle(used, limitChecker.nowMs);
  restartAfter(limitChecker, 1000);
  expect([old, next].map((it) => limitChecker.remaining(it))).toEqual([oldLeft, newLeft]);
});

test("however rates alternate, each admits no more than it would alone", () => {
  const limit = fc
    .tuple(
      fc.constantFrom(bucket, fixed, sliding),
      fc.constantFrom(3, 60, 400),
      fc.constantFrom(1000, MINUTE_MS),
    )
    .map(([make, amount, periodMs]) => make(amount, periodMs));
  const step = fc.record({
    pick: fc.nat(),
    calls: fc.integer({ min: 1, max: 8 }),
    cost: fc.integer({ min: 1, max: 12 }),
    gapMs: fc.oneof(fc.nat(30), fc.nat(4000)),
    settles: fc.nat(8),
    upset: fc.constantFrom("endPausedPrecharges", "endPausedPrecharges", "sweep", "crash"),
  });
  const limits = fc.array(limit, { minLength: 2, maxLength: 4 });
  fc.assert(
    fc.property(limits, fc.array(step, { maxLength: 30, size: "max" }), (plans, steps) => {
      const limitChecker = openLimitChecker();
      const granted = plans.map(() => []);
      let open = [];
      return steps.every(({ pick, calls, cost, gapMs, settles, upset }) => {
        const [plan, charges] = [plans[pick % plans.length], granted[pick % plans.length]];
        limitChecker.nowMs += gapMs;
        limitChecker[upset]();
        if (upset === "crash") open = [];
        for (const { charge, settle } of open.splice(0, settles)) {
          charge.amount = Math.floor(charge.amount / 2);
          settle(charge.amount, limitChecker.nowMs);
        }
        for (let call = 0; call < calls; call++) {
          const decision = limitChecker.decide([limitCost(plan, cost)], {
            refundable: ["requests"],
          });
          if (decision.kind === "refused") break;
          charges.push({ atMs: limitChecker.nowMs, amount: cost });
          open.push({ charge: charges.at(-1), settle: decision.openCharges[0].settle });
        }
        const { capacity } = plan.rate;
        return (
          limitChecker.remaining(plan) <=
          capacity - naiveSpent(plan.rate, charges, limitChecker.nowMs)
        );
      });
    }),
  );
});
