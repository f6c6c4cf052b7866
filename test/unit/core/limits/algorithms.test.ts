import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ALGORITHM_NAMES } from "../../../../src/core/limits/algorithms/counter.ts";
import { PAUSE_MS } from "../../../../src/core/limits/stored-counter.ts";
import {
  limitCost,
  MINUTE_MS,
  openLimitChecker,
  rateLimit,
  START_MS,
} from "../../support/ledger.ts";
import { naiveDelayMs, naiveRemaining, naiveSpent } from "../../support/naive-limits.ts";

const between = (min, max) => fc.integer({ min, max });
// Round steps land on the edges of windows, and the others beside them.
const stepMs = fc.oneof(between(0, 40), between(0, 3000), fc.constantFrom(250, 500, 999, 1000));

const limits = (algorithm) =>
  fc
    .record({
      amount: fc.oneof(between(1, 12), between(50, 600)),
      periodMs: fc.constantFrom(1000, 3000, MINUTE_MS),
      burst: between(1, 600),
      delayMsMax: fc.constantFrom(0, 700, 5000),
    })
    .map(({ amount, periodMs, burst, delayMsMax }) =>
      rateLimit("rate", amount, periodMs, {
        algorithm,
        capacity: algorithm === "token-bucket" ? burst : amount,
        delayMsMax,
      }),
    );

/** The steps check some millions of things, and `expect` would take most of their time. */
function must(holds, what, actual, expected) {
  if (!holds) throw new Error(`${what}: ${actual}, against ${expected}`);
}
const atMost = (actual, bound, what) => must(actual <= bound, what, actual, bound);
const atLeast = (actual, bound, what) => must(actual >= bound, what, actual, bound);
const equal = (actual, expected, what) => must(actual === expected, what, actual, expected);

/** A limit checker beside the history of what it granted. Every step compares the two. */
class Trial {
  limitChecker = openLimitChecker();
  /** The model's time, which stands still while the clock is behind. */
  latestMs = START_MS;
  granted = [];
  /** What was granted, and the precharges that were open at a crash. */
  grantedOrLost = [];
  open = [];
  /** The bounds, until the history or the time changes. */
  known;

  constructor(limit) {
    this.limit = limit;
    this.rate = limit.rate;
    this.request(1);
  }

  /** The two differ only by lost precharges, and by the sixtieth that a sliding window may be late. */
  bounds() {
    const { rate, latestMs } = this;
    return (this.known ??= {
      least: naiveRemaining(rate, this.grantedOrLost, latestMs, rate.period.ms / 60),
      most: naiveRemaining(rate, this.granted, latestMs),
    });
  }

  check() {
    const { least, most } = this.bounds();
    const remaining = this.limitChecker.remaining(this.limit);
    atMost(remaining, most, "more than the limit is left");
    atLeast(remaining, least, "spend was invented");
  }

  move(ms) {
    this.limitChecker.nowMs += ms;
    this.latestMs = Math.max(this.latestMs, this.limitChecker.nowMs);
    this.known = undefined;
    this.check();
  }

  record(amount, isExcess = false) {
    const charge = { atMs: this.latestMs, amount, isExcess };
    this.granted.push(charge);
    this.grantedOrLost.push(charge);
    this.known = undefined;
    return charge;
  }

  request(cost, isRefundable = false) {
    const { rate, limitChecker, latestMs } = this;
    const { least, most } = this.bounds();
    const needed = rate.algorithm === "leaky-bucket" ? 1 : cost;
    const { writes } = limitChecker.store;
    const refundable = isRefundable ? ["requests"] : [];
    const decision = limitChecker.decide([limitCost(this.limit, cost)], { refundable });

    if (decision.kind === "refused") {
      const { waitMs } = decision.violations[0];
      equal(waitMs === Infinity, cost > rate.capacity, "whether waiting cannot help");
      must(waitMs === Infinity || needed > least, "refused within the limit", needed, least);
      equal(limitChecker.store.writes, writes, "rows written by a refusal");
      return waitMs;
    }
    must(needed <= most && cost <= rate.capacity, "admitted beyond the limit", needed, most);
    atLeast(decision.delayMs, naiveDelayMs(rate, this.granted, latestMs), "too short a delay");
    atMost(decision.delayMs, naiveDelayMs(rate, this.grantedOrLost, latestMs), "too long a delay");
    const charge = this.record(cost);
    for (const { settle } of decision.openCharges) this.open.push({ charge, settle });
    return 0;
  }

  traffic({ count, cost, gapMs, isRefundable }) {
    for (let sent = 0; sent < count; sent++) {
      this.request(cost, isRefundable);
      this.move(gapMs);
    }
  }

  settle({ pick, percent }) {
    if (this.open.length === 0) return;
    const [{ charge, settle }] = this.open.splice(pick % this.open.length, 1);
    const used = Math.floor((charge.amount * percent) / 100);
    settle(used, this.limitChecker.nowMs);
    // A window does not take back a debt that has moved on, though a later refund would have spared it.
    const at = this.grantedOrLost.indexOf(charge);
    if (
      this.rate.algorithm.endsWith("window") &&
      this.grantedOrLost.slice(at).some((it) => it.isExcess)
    )
      this.grantedOrLost[at] = { ...charge };
    if (used > charge.amount) this.record(used - charge.amount, true);
    else charge.amount = used;
    this.known = undefined;
  }

  retry(wanted) {
    const cost = Math.min(wanted, this.rate.capacity);
    const waitMs = this.request(cost);
    if (waitMs === 0) return;
    this.move(waitMs - 1);
    equal(this.request(cost), 1, "the wait a millisecond early");
    this.move(1);
    equal(this.request(cost), 0, "the wait after waiting");
  }

  /** A restart forgets how far the clock had got, so it comes when the clock has caught up. */
  crash(downMs) {
    this.limitChecker.nowMs = this.latestMs += downMs;
    const { lease } = this.limitChecker.store.get("requests:rate", "");
    if (lease) {
      atMost(lease.amount, naiveRemaining(this.rate, [], this.latestMs) / 10, "the lease");
      this.grantedOrLost.push({ atMs: this.latestMs, amount: lease.amount });
    }
    this.known = undefined;
    this.limitChecker.crash();
    this.open = [];
  }

  evict() {
    this.move(this.latestMs - this.limitChecker.nowMs + PAUSE_MS);
    this.limitChecker.endPausedPrecharges();
    this.limitChecker.crash();
    this.open = [];
  }
}

const step = (name, argument) => fc.tuple(fc.constant(name), argument);
const costs = fc.oneof(between(1, 3), between(1, 30));
const traffic = step(
  "traffic",
  fc.record({
    count: between(1, 15),
    cost: costs,
    gapMs: between(0, 60),
    isRefundable: fc.boolean(),
  }),
);
const forward = step("move", stepMs);
const backward = step("move", between(-3000, -1));
const settle = step("settle", fc.record({ pick: fc.nat(), percent: between(0, 200) }));
const refund = step("settle", fc.record({ pick: fc.nat(), percent: fc.constant(0) }));
const retry = step("retry", between(1, 600));
const crash = step("crash", stepMs);
const evict = step("evict", fc.constant(undefined));
const script = (...steps) => fc.array(fc.oneof(...steps), { maxLength: 40, size: "max" });

function play(limit, steps) {
  const trial = new Trial(limit);
  for (const [name, argument] of steps) {
    trial[name](argument);
    // These two end in a check of their own.
    if (name !== "move" && name !== "traffic") trial.check();
  }
  return trial;
}

describe.each(ALGORITHM_NAMES)("%s", (algorithm) => {
  const agrees = (...steps) =>
    fc.assert(
      fc.property(limits(algorithm), script(...steps), (limit, it) => void play(limit, it)),
    );

  test("agrees with a naive model through clock steps and evictions", () => {
    agrees(traffic, forward, backward, evict);
  });

  test("treats a refund as a smaller charge, and an excess as debt", () => {
    agrees(traffic, forward, backward, settle, refund, evict);
  });

  test("gains nothing from a crash, and loses at most one precharge", () => {
    agrees(traffic, traffic, forward, backward, settle, refund, crash);
  });

  test("gains nothing from a crash just after a precharge was spent late, or in the next window", () => {
    const limit = rateLimit("rate", 200, 1000, { algorithm, delayMsMax: 1000 });
    const burst = (count) => ["traffic", { count, cost: 1, gapMs: 0 }];
    const counts = between(1, 8);
    fc.assert(
      fc.property(
        between(0, 999),
        counts,
        between(0, 999),
        counts,
        (startMs, first, gapMs, late) => {
          const lease = [["move", startMs], burst(4 + first)];
          play(limit, [
            ...lease,
            ["move", gapMs],
            burst(late),
            ["crash", 0],
            ["move", 1000 - gapMs],
          ]);
        },
      ),
    );
  });

  test("names a wait that is true to the millisecond", () => {
    agrees(traffic, forward, backward, settle, crash, retry);
  });

  test("names the same wait after a crash with nothing left", () => {
    fc.assert(
      fc.property(limits(algorithm), (limit) => {
        const limitChecker = openLimitChecker();
        let admitted = 0;
        while (admitted <= 5000 && limitChecker.admits(limitCost(limit))) admitted++;
        expect(admitted).toBe(naiveRemaining(limit.rate, [], START_MS));
        const before = limitChecker.decide([limitCost(limit)]);
        limitChecker.crash();
        expect(limitChecker.decide([limitCost(limit)])).toEqual(before);
      }),
    );
  });

  test("gives nothing back when it restarts with the clock behind", () => {
    const limit = rateLimit("rate", 1, MINUTE_MS, { algorithm });
    const limitChecker = openLimitChecker();
    expect(limitChecker.admits(limitCost(limit))).toBe(true);
    limitChecker.nowMs -= 5 * MINUTE_MS;
    limitChecker.crash();
    limitChecker.sweep();
    expect(limitChecker.decide([limitCost(limit)]).violations[0].waitMs).toBe(6 * MINUTE_MS);
  });

  test("is swept only when nothing is spent", () => {
    const steps = script(traffic, forward, settle);
    fc.assert(
      fc.property(limits(algorithm), steps, stepMs, (limit, it, downMs) => {
        const trial = play(limit, it);
        trial.crash(downMs);
        trial.limitChecker.sweep();
        trial.check();
        trial.move(60 * MINUTE_MS * trial.granted.length);
        trial.limitChecker.sweep();
        expect(trial.limitChecker.store.rows.size).toBe(0);
      }),
    );
  });

  test("keeps what was spent when its amount, period or algorithm changes", () => {
    const changes = fc.constantFrom("token-bucket", "sliding-window", "fixed-window").chain(limits);
    const steps = script(traffic, forward, settle, evict);
    fc.assert(
      fc.property(limits(algorithm), steps, changes, fc.boolean(), (limit, it, next, isDeploy) => {
        const trial = play(limit, it);
        if (isDeploy) trial.evict();
        const left = (charges, lateMs) =>
          next.rate.capacity - naiveSpent(limit.rate, charges, trial.latestMs, lateMs);
        const remaining = trial.limitChecker.remaining(next);
        expect(remaining).toBeLessThanOrEqual(Math.max(0, left(trial.granted, 0)));
        expect(remaining).toBeGreaterThanOrEqual(
          left(trial.grantedOrLost, limit.rate.period.ms / 60),
        );
      }),
    );
  });

  test("with an amount of zero refuses for ever", () => {
    const limit = rateLimit("rate", 0, 1000, { algorithm });
    expect(openLimitChecker().decide([limitCost(limit)])).toMatchObject({
      violations: [{ waitMs: Infinity }],
      readings: [{ remaining: 0 }],
    });
  });
});

test("a limit that becomes a leaky bucket queues behind what was spent", () => {
  const limitChecker = openLimitChecker();
  limitChecker.decide([limitCost(rateLimit("rate", 10, 1000), 4)]);
  const paced = rateLimit("rate", 2, 1000, { algorithm: "leaky-bucket", delayMsMax: 5000 });
  expect(limitChecker.decide([limitCost(paced)]).delayMs).toBe(2000);
});

test.each([
  [1, "2028-02-10T12:00Z", "2028-03-01"],
  [1, "2030-12-31T23:59:59.999Z", "2031-01-01"],
  [3, "2030-04-01T00:00Z", "2030-07-01"],
])("a window of %i months that is spent at %s opens on %s", (months, spentAt, opensAt) => {
  const period = { ms: months * 30 * 24 * 60 * MINUTE_MS, months };
  const limit = rateLimit("rate", 1, period.ms, { algorithm: "fixed-window", period });
  const limitChecker = openLimitChecker({ nowMs: Date.parse(spentAt) });
  limitChecker.decide([limitCost(limit)]);
  limitChecker.nowMs += limitChecker.decide([limitCost(limit)]).violations[0].waitMs;
  expect(limitChecker.nowMs).toBe(Date.parse(opensAt));
  expect(limitChecker.admits(limitCost(limit))).toBe(true);
});

test("a sliding window's record stays small under any traffic", () => {
  const limit = rateLimit("rate", 1e6, MINUTE_MS, { algorithm: "sliding-window" });
  const limitChecker = openLimitChecker();
  for (; limitChecker.nowMs < START_MS + 3 * MINUTE_MS; limitChecker.nowMs += 20)
    limitChecker.admits(limitCost(limit));
  expect(limitChecker.store.get("requests:rate", "").state.length).toBeLessThanOrEqual(62);
});

test("a refund of less than a token does not make a crash cost more than its precharge", () => {
  const trial = new Trial(rateLimit("rate", 100, MINUTE_MS));
  trial.move(MINUTE_MS);
  trial.request(1, true);
  trial.move(450);
  trial.traffic({ count: 4, cost: 1, gapMs: 0 });
  trial.move(300);
  trial.settle({ pick: 0, percent: 0 });
  trial.crash(0);
  trial.move(300);
  expect(trial.limitChecker.remaining(trial.limit)).toBeGreaterThanOrEqual(trial.bounds().least);
});
