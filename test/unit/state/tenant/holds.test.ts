import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { CounterCache } from "../../../../src/core/limits/counter-cache.ts";
import { HOLD_MS } from "../../../../src/core/limits/hold.ts";
import { LimitChecker } from "../../../../src/core/limits/limit-checker.ts";
import { limitKey } from "../../../../src/core/limits/limit.ts";
import { RefusalCache } from "../../../../src/core/limits/refusal-cache.ts";
import { DAY_MS } from "../../../../src/lib/util/units.ts";
import { readBudgetUses } from "../../../../src/state/tenant/budget-use.ts";
import { Holds } from "../../../../src/state/tenant/holds.ts";
import {
  limitCost,
  MINUTE_MS,
  openLimitChecker,
  rateLimit,
  START_MS,
} from "../../support/ledger.ts";

const tokens = (amount, periodMs, algorithm, name = "limit") => ({
  ...rateLimit(name, amount, periodMs, { algorithm }),
  meter: "tokens",
});
const BALANCE = tokens(1000, 0, "balance");
const DAILY = tokens(1000, DAY_MS, "fixed-window");
const PACES = ["token-bucket", "sliding-window", "fixed-window"];
const cost = (amount) => ({ tokens: amount, basis: "reported" });

/** Keeps holds as JSON, so that nothing in memory survives a restart. */
class MemoryTable {
  rows = new Map();
  expired = new Map();
  writes = 0;

  listUnexpired = () => [...this.rows.values()].map((json) => JSON.parse(json));
  listExpired = () => [...this.expired.values()].map((json) => JSON.parse(json));
  put = (hold) => void (this.writes++, this.rows.set(hold.id, JSON.stringify(hold)));
  delete = (id) => void (this.writes += Number(this.rows.delete(id)));
  putExpired = (hold) => void this.expired.set(hold.id, JSON.stringify(hold));
  isEmpty = () => this.rows.size + this.expired.size === 0;

  takeExpired(id) {
    const json = this.expired.get(id);
    this.expired.delete(id);
    return json && JSON.parse(json);
  }

  deleteExpired(beforeMs) {
    for (const [id, json] of this.expired)
      if (JSON.parse(json).expiresAtMs < beforeMs) this.expired.delete(id);
  }
}

/** Real holds and limits, on storage and a clock that the test holds. */
class Books {
  nowMs = START_MS;
  store = openLimitChecker().store;
  table = new MemoryTable();
  charges = new Map();
  wakeBy = vi.fn();

  constructor(...limits) {
    this.limits = limits;
    this.restart();
  }

  restart() {
    const ledger = { record: (charge) => this.charges.set(charge.id, charge) };
    this.counters = new CounterCache(this.store);
    this.limitChecker = new LimitChecker(this.counters);
    this.holds = new Holds(this.table, this.limitChecker, ledger, this.wakeBy);
  }

  /** Asks for a hold of `amount` in each limit, which costs 10 if it expires. */
  open(id, amount) {
    this.holds.expire(this.nowMs);
    const limitCosts = this.limits.map((limit) => limitCost(limit, amount));
    const decision = this.limitChecker.decide(limitCosts, { holds: true }, this.nowMs);
    if (decision.kind === "admitted")
      this.holds.open(decision.held, { id, tokens: 10, basis: "estimated" }, this.nowMs);
    return decision;
  }

  renew = (id, amount) => this.holds.renew(id, cost(amount), this.nowMs);
  settle = (id, amount) => this.holds.settle({ id, cost: cost(amount) }, this.nowMs);
  billed = () => [...this.charges.values()].reduce((sum, charge) => sum + charge.tokens, 0);

  reset(limit) {
    this.holds.noteReset(limitKey(limit), this.nowMs);
    this.counters.forget(limitKey(limit));
  }

  spend(id, amount) {
    expect(this.open(id, 1).kind).toBe("admitted");
    this.settle(id, amount);
  }

  status(limit = this.limits[0]) {
    this.holds.expire(this.nowMs);
    return { held: 0, debt: 0, ...this.limitChecker.read([limitCost(limit, 0)], this.nowMs)[0] };
  }
}

describe("a hold", () => {
  test("outlives a restart, and settles once", () => {
    const books = new Books(BALANCE);
    books.open("a", 600);
    books.restart();
    expect(books.status()).toMatchObject({ remaining: 400, held: 600 });
    books.settle("a", 50);
    books.settle("a", 70);
    books.restart();
    books.settle("a", 90);
    expect(books.status()).toMatchObject({ remaining: 950, held: 0 });
    expect(books.billed()).toBe(50);
  });

  test.each(PACES)("does not refill in a %s", (algorithm) => {
    const books = new Books(tokens(1000, 1000, algorithm));
    books.open("a", 600);
    books.nowMs += HOLD_MS - 1;
    expect(books.open("b", 401).violations[0].waitMs).toBeLessThanOrEqual(1000);
    expect(books.open("b", 400).kind).toBe("admitted");
  });

  test("spaces the calls behind it in a leaky bucket", () => {
    const limit = tokens(1000, 1000, "leaky-bucket");
    const books = new Books({ ...limit, rate: { ...limit.rate, delayMsMax: 1000 } });
    expect(["a", "b", "c"].map((id) => books.open(id, 600).delayMs)).toEqual([0, 600, undefined]);
  });

  test("leaves no charge for a call that was never sent", () => {
    const books = new Books(BALANCE);
    books.open("a", 600);
    books.holds.settle({ id: "a" }, books.nowMs);
    expect([books.status().remaining, books.charges.size, books.table.isEmpty()]).toEqual([
      1000,
      0,
      true,
    ]);
  });

  test("costs what its last renewal said when it expires, and asks for an alarm", () => {
    const books = new Books(BALANCE);
    books.open("a", 600);
    expect(books.wakeBy).toHaveBeenCalledExactlyOnceWith(START_MS + HOLD_MS);
    books.nowMs += 10_000;
    books.renew("a", 25);
    expect(books.holds.sweep(START_MS + HOLD_MS)).toBe(books.nowMs + HOLD_MS);
    books.restart();
    books.nowMs += HOLD_MS;
    expect(books.status()).toMatchObject({ remaining: 975, held: 0 });
    expect(books.charges.get("a")).toMatchObject({ tokens: 25, isProvisional: true });
  });

  test.each([0, 4, 300])("that has expired is corrected to %i, once", (used) => {
    for (const limit of [BALANCE, DAILY, ...PACES.map((it) => tokens(1000, DAY_MS, it))]) {
      const books = new Books(limit);
      books.open("a", 600);
      books.nowMs += HOLD_MS;
      expect(books.status().remaining).toBe(990);
      books.restart();
      books.settle("a", used);
      books.settle("a", used + 1);
      books.restart();
      expect([books.status().remaining, books.billed()]).toEqual([1000 - used, used]);
      expect(books.charges.get("a").isProvisional).toBeUndefined();
    }
  });

  test("that has expired takes its room again when it is renewed", () => {
    const books = new Books(BALANCE);
    books.open("a", 600);
    books.nowMs += HOLD_MS;
    books.status();
    books.renew("a", 30);
    expect(books.status()).toMatchObject({ remaining: 400, held: 590 });
    books.nowMs += HOLD_MS;
    expect([books.status().remaining, books.billed()]).toEqual([970, 30]);
  });

  test.each([
    ["fixed-window", 500],
    ["sliding-window", 500],
    ["balance", 505],
  ])("that expires twice gets back only what a %s still counts", (algorithm, spent) => {
    const books = new Books(tokens(1000, algorithm === "balance" ? 0 : MINUTE_MS, algorithm));
    books.open("a", 600);
    books.renew("a", 300);
    books.nowMs += 2 * MINUTE_MS;
    books.status();
    books.renew("a", 320);
    books.nowMs += HOLD_MS;
    books.spend("b", 500);
    books.restart();
    books.settle("a", 5);
    expect([books.status().remaining, books.billed()]).toEqual([1000 - spent, 505]);
  });

  test("is forgotten a day after it has expired", () => {
    const books = new Books(BALANCE);
    books.open("a", 600);
    const dueAtMs = books.holds.sweep(START_MS + HOLD_MS + 1);
    expect(dueAtMs).toBe(START_MS + HOLD_MS + 1 + DAY_MS);
    expect(books.holds.sweep(dueAtMs)).toBeUndefined();
  });

  test("is charged after its limit's reset, and what was settled before is not", () => {
    const books = new Books(BALANCE);
    books.spend("a", 100);
    books.spend("b", 100);
    books.open("c", 600);
    books.counters.forget("tokens:limit");
    books.restart();
    books.settle("c", 5);
    expect(books.status().remaining).toBe(995);
  });
});

describe("a budget", () => {
  test.each([BALANCE, DAILY])("tells a refusal for holds from one for spend", (limit) => {
    const books = new Books(limit);
    books.spend("a", 300);
    books.open("b", 600);
    const [held] = books.open("c", 700).violations;
    expect(held).toEqual({
      name: "limit",
      meter: "tokens",
      waitMs: 1000,
      shortfall: { needed: 700, free: 100, held: 600 },
    });
    expect(books.open("c", 701).violations[0].waitMs).toBe(limit === DAILY ? DAY_MS : Infinity);
  });

  test("counts neither holds nor their refusals towards an alert", () => {
    const books = new Books(DAILY);
    books.spend("a", 50);
    books.open("b", 900);
    const { violations } = books.open("c", 900);
    const uses = readBudgetUses(books.limitChecker, [limitCost(DAILY)], violations, books.nowMs);
    expect(uses).toMatchObject([{ used: 50, hasRefused: false }]);
  });

  test.each([BALANCE, tokens(1000, MINUTE_MS, "token-bucket")])(
    "or pace that holds fill is left out of a cached refusal",
    (limit) => {
      const books = new Books(limit, rateLimit("rate", 900, 100));
      books.open("a", 900);
      const refused = books.open("b", 900);
      const cache = new RefusalCache();
      cache.put("acme", "", [], refused, { sentAtMs: 0, arrivedAtMs: 0 });
      expect(refused.violations).toHaveLength(2);
      expect(cache.get("acme", "", [], 0).violations).toMatchObject([
        { name: "rate", waitMs: 100 },
      ]);
    },
  );
});

describe("debt", () => {
  test.each(PACES)("in a %s is waited off, across restarts", (algorithm) => {
    const books = new Books(tokens(1000, MINUTE_MS, algorithm));
    books.spend("a", 1e9 + 500);
    expect(books.status()).toMatchObject({ remaining: 0, debt: 1e9 - 500 });
    const { waitMs } = books.open("b", 500).violations[0];
    expect(waitMs).toBe(1e6 * MINUTE_MS);
    books.nowMs += waitMs - 1;
    books.counters.sweep(books.nowMs);
    books.restart();
    expect(books.open("b", 500).kind).toBe("refused");
    books.nowMs += 1;
    expect(books.status()).toMatchObject({ remaining: 500, debt: 0 });
  });

  test("follows the calendar's months", () => {
    const monthly = tokens(1000, 30 * DAY_MS, "fixed-window");
    const books = new Books({
      ...monthly,
      rate: { ...monthly.rate, period: { ms: 30 * DAY_MS, months: 1 } },
    });
    books.spend("a", 2500);
    books.nowMs += books.open("b", 1).violations[0].waitMs;
    expect([books.nowMs, books.status().remaining]).toEqual([Date.UTC(2030, 2, 1), 500]);
  });

  test.each(["fixed-window", "sliding-window"])("does not come of lowering a %s", (algorithm) => {
    const books = new Books(tokens(1000, MINUTE_MS, algorithm));
    books.spend("a", 900);
    books.limits = [tokens(100, MINUTE_MS, algorithm)];
    expect(books.open("b", 100).violations[0].waitMs).toBe(MINUTE_MS);
    expect(books.status().debt).toBe(0);
    books.nowMs += MINUTE_MS;
    expect(books.status().remaining).toBe(100);
  });
});

test("steady calls write three rows each, however many limits they meet", () => {
  const books = new Books(...["a", "b", "c", "d"].map((name) => tokens(1e9, 0, "balance", name)));
  for (let call = 0; call < 1000; call++, books.nowMs += 10) books.spend(String(call), 7);
  expect(books.table.writes + books.store.writes).toBeLessThan(3100);
  books.restart();
  expect(books.limits.map((limit) => books.status(limit).remaining)).toEqual(
    Array(4).fill(1e9 - 7000),
  );
});

test("the charges add up to what the limits lost, whatever expires, repeats or restarts", () => {
  const limits = [tokens(1e5, 0, "balance", "a"), tokens(1e5, DAY_MS, "fixed-window", "b")];
  const action = fc.constantFrom(
    "open",
    "open",
    "settle",
    "settle",
    "renew",
    "wait",
    "restart",
    "change",
  );
  const steps = fc.array(fc.tuple(action, fc.nat(3), fc.nat(500)), { maxLength: 60, size: "max" });
  fc.assert(
    fc.property(steps, (script) => {
      const books = new Books(...limits);
      let calls = 0;
      for (const [name, back, amount] of script) {
        const id = String(calls - back);
        if (name === "open") books.open(String(++calls), amount);
        else if (name === "wait") books.nowMs += amount * 5 ** back;
        else if (name === "restart") books.restart();
        // A rate that comes into force writes its counter between two batches.
        else if (name === "change")
          books.limitChecker.decide(
            [limitCost(tokens(1e5, (back + 2) * DAY_MS, "sliding-window", "b"), 0)],
            {},
            books.nowMs,
          );
        else books[name](id, amount);
        for (const { remaining, held } of limits.map((limit) => books.status(limit)))
          if (1e5 - remaining - held !== books.billed()) return false;
      }
      return true;
    }),
  );
});

test.each([
  ["stays expired", undefined],
  ["is renewed before the reset", "before"],
  ["is renewed after the reset, and expires again", "after"],
])("a late refund takes nothing from the spend since a reset, if its hold %s", (_, renewal) => {
  const other = tokens(1000, 0, "balance", "other");
  const books = new Books(DAILY, other);
  const lapse = () => books.holds.expire((books.nowMs += HOLD_MS));
  books.open("late", 500);
  books.renew("late", 300);
  lapse();
  if (renewal === "before") books.renew("late", 300);
  books.reset(DAILY);
  books.restart();
  books.spend("newer", 400);
  if (renewal === "after") {
    books.renew("late", 350);
    lapse();
  }
  books.settle("late", 100);
  expect([DAILY, other].map((limit) => books.status(limit).remaining)).toEqual([600, 500]);
});

test.each([BALANCE, DAILY, ...PACES.map((algorithm) => tokens(1000, DAY_MS, algorithm))])(
  "a reset of one partition of a $rate.algorithm lasts through a restart, and leaves the others",
  (limit) => {
    const books = new Books(limit);
    const costOf = (partition, amount) => ({ limit, partition, amount });
    for (const id of ["ann", "bob"]) {
      const { held } = books.limitChecker.decide([costOf(id, 1)], { holds: true }, books.nowMs);
      books.holds.open(held, { id, tokens: 10, basis: "estimated" }, books.nowMs);
    }
    // The second settlement is in memory and in its hold's row, but not yet in the counter's.
    books.settle("bob", 300);
    books.settle("ann", 400);
    books.holds.noteReset(limitKey(limit), books.nowMs, "ann");
    books.limitChecker.reset(limit, "ann", books.nowMs);
    const remaining = (id) => books.limitChecker.read([costOf(id, 0)], books.nowMs)[0].remaining;
    expect(["ann", "bob"].map(remaining)).toEqual([1000, 700]);
    books.restart();
    expect(["ann", "bob"].map(remaining)).toEqual([1000, 700]);
  },
);
