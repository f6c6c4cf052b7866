import fc from "fast-check";
import { expect, test } from "vitest";
import {
  CACHED_REFUSALS_PER_TENANT_MAX,
  CACHED_TENANTS_MAX,
  RefusalCache,
} from "../../../../src/core/limits/refusal-cache.ts";
import {
  countLimit,
  limitCost,
  MINUTE_MS,
  openLimitChecker,
  rateLimit,
} from "../../support/ledger.ts";

const limit = rateLimit("rate", 1, MINUTE_MS);
const limitCosts = [limitCost(limit)];
const AT_ONCE = { sentAtMs: 0, arrivedAtMs: 0 };
const refusal = (waitMs, meter = "requests") => ({
  kind: "refused",
  readings: [],
  violations: [{ name: "rate", meter, waitMs }],
});

test("never refuses what the limit checker would admit, and never names too short a wait", () => {
  const periodMs = fc.integer({ min: 100, max: 3000 });
  const lagMs = fc.nat(300);
  fc.assert(
    fc.property(periodMs, periodMs, lagMs, lagMs, fc.nat(1000), (a, b, outMs, backMs, laterMs) => {
      const both = [limitCost(rateLimit("a", 1, a)), limitCost(rateLimit("b", 1, b))];
      const limitChecker = openLimitChecker();
      limitChecker.decide(both);
      const refused = limitChecker.decide(both);
      const times = {
        sentAtMs: limitChecker.nowMs - outMs,
        arrivedAtMs: limitChecker.nowMs + backMs,
      };
      const cache = new RefusalCache();
      cache.put("acme", "free", both, refused, times);

      limitChecker.nowMs = times.arrivedAtMs + laterMs;
      const cached = cache.get("acme", "free", both, limitChecker.nowMs);
      fc.pre(cached !== undefined);
      expect(limitChecker.admits(...both)).toBe(false);
      limitChecker.nowMs += cached.violations[0].waitMs;
      expect(limitChecker.admits(...both)).toBe(true);
    }),
  );
});

test.each([
  [400, 400],
  [MINUTE_MS, 1000],
  [Infinity, 1000],
])("keeps a wait of %d ms until %d ms after the call was sent", (waitMs, lifetimeMs) => {
  const cache = new RefusalCache();
  cache.put("acme", "free", limitCosts, refusal(waitMs), { sentAtMs: 0, arrivedAtMs: 99 });
  expect(cache.get("acme", "free", limitCosts, lifetimeMs - 1)).toMatchObject(
    refusal(waitMs - (lifetimeMs - 100)),
  );
  expect(cache.get("acme", "free", limitCosts, lifetimeMs)).toBeUndefined();
  expect(cache.knows("acme")).toBe(false);
});

test.each([
  ["tenant", "other", "free", limitCosts, 0],
  ["plan", "acme", "pro", limitCosts, 0],
  ["cost", "acme", "free", [limitCost(limit, 2)], 0],
  ["partition", "acme", "free", [limitCost(limit, 1, "ann")], 0],
  ["set of rates", "acme", "free", [...limitCosts, limitCost(rateLimit("search", 1, 1000))], 0],
  ["clock, which stepped back", "acme", "free", limitCosts, -1],
])("says nothing for another %s", (_, ...question) => {
  const cache = new RefusalCache();
  cache.put("acme", "free", limitCosts, refusal(500), AT_ONCE);
  expect(cache.get(...question)).toBeUndefined();
  expect(
    cache.get("acme", "free", [...limitCosts, limitCost(countLimit("slots", 1))], 0),
  ).toBeDefined();
});

test("never repeats a refusal for want of slots", () => {
  const cache = new RefusalCache();
  cache.put("acme", "free", limitCosts, refusal(1000, "concurrent"), AT_ONCE);
  expect(cache.get("acme", "free", limitCosts, 0)).toBeUndefined();
});

test("forgets the oldest tenant beyond its bound", () => {
  const cache = new RefusalCache();
  const put = (tenant) => cache.put(tenant, "free", limitCosts, refusal(500), AT_ONCE);
  for (let index = 0; index < CACHED_TENANTS_MAX; index++) put(`t${index}`);
  expect(cache.knows("t0")).toBe(true);
  put("one more");
  expect([cache.knows("t0"), cache.knows("t1")]).toEqual([false, true]);
});

test("a tenant with many refusals pushes out only its own oldest", () => {
  const cache = new RefusalCache();
  const put = (tenant, cost) =>
    cache.put(tenant, "free", [limitCost(limit, cost)], refusal(500), AT_ONCE);
  const has = (tenant, cost) =>
    cache.get(tenant, "free", [limitCost(limit, cost)], 0) !== undefined;
  put("quiet", 1);
  for (let cost = 1; cost <= CACHED_REFUSALS_PER_TENANT_MAX; cost++) put("noisy", cost);
  expect(has("noisy", 1)).toBe(true);
  put("noisy", 1000);
  expect([has("noisy", 1), has("noisy", 2), has("quiet", 1)]).toEqual([false, true, true]);
});

test("a refusal speaks for another size of reservation only if the budget had room for it", () => {
  const budget = { ...rateLimit("budget", 100, 10 * MINUTE_MS), meter: "tokens" };
  const asking = (tokens) => [limitCost(limit), limitCost(budget, tokens)];
  const limitChecker = openLimitChecker();
  limitChecker.decide(asking(60));
  const cache = new RefusalCache();
  const waitMs = (tokens) => cache.get("acme", "free", asking(tokens), 0)?.violations[0].waitMs;

  cache.put("acme", "free", asking(30), limitChecker.decide(asking(30)), AT_ONCE);
  expect([10, 30, 31].map(waitMs)).toEqual([MINUTE_MS, MINUTE_MS, undefined]);
  cache.put("acme", "free", asking(90), limitChecker.decide(asking(90)), AT_ONCE);
  expect([10, 90].map(waitMs)).toEqual([undefined, 5 * MINUTE_MS]);
});
