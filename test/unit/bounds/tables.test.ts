import { SignJWT } from "jose";
import { describe, expect, test, vi } from "vitest";
import { Identifier } from "../../../src/auth/identify.ts";
import { VerifiedCache } from "../../../src/auth/verified-cache.ts";
import { createCounter } from "../../../src/core/limits/algorithms/index.ts";
import { RefusalCache } from "../../../src/core/limits/refusal-cache.ts";
import { Breaker } from "../../../src/core/scheduler/breaker.ts";
import { RetryBudget } from "../../../src/core/scheduler/retry-budget.ts";
import { tenantObject } from "../../../src/runtime/objects.ts";
import {
  PLAIN_LINES,
  PROGRESS_LINES,
  REFUSAL_LINES,
  Sampler,
} from "../../../src/runtime/sampler.ts";
import { TenantCache } from "../../../src/runtime/tenant-cache.ts";
import { limitCost, MINUTE_MS, openLimitChecker, rateLimit } from "../support/ledger.ts";
import { parseWith, SECRETS } from "../support/policy.ts";

const names = (count, prefix = "t") => Array.from({ length: count }, (_, at) => `${prefix}${at}`);

test("an isolate remembers the assigned plans of 10,000 tenants", () => {
  const cache = new TenantCache();
  const planOf = (tenant) => cache.withAssignedPlan({ tenant, plan: "free" }).plan;
  for (const tenant of names(10_000)) cache.setPlan(tenant, "pro");
  expect(planOf("t0")).toBe("pro");
  cache.setPlan("newcomer", "pro");
  expect(["t0", "t1", "newcomer"].map(planOf)).toEqual(["free", "pro", "pro"]);
});

test.each([
  [15, false],
  [16, true],
])("after %i later successes, a breaker has forgotten a tenant's: %s", (others, isForgotten) => {
  const breaker = new Breaker({ failures: 100, cooldownMs: 1000 }, undefined, () => {});
  const meet = (tenant, kind) => breaker.noteAnswer(breaker.letThrough(tenant, 0), kind, 0);
  for (const tenant of ["witness", ...names(others)]) meet(tenant, "served");
  for (const tenant of names(others)) meet(tenant, "failed");
  // A 429 ends the shared streak. While a witness is known, one tenant's failures are not reported.
  meet("t0", "throttled");
  for (let count = 0; count < 100; count++) meet("t0", "failed");
  expect(breaker.phase).toBe(isForgotten ? "open" : "closed");
});

test.each([
  [255, false],
  [256, true],
])("after %i other tenants' calls, one's retries are forgotten: %s", (others, isForgotten) => {
  const budget = new RetryBudget();
  while (budget.takeRetry(0, "greedy"));
  for (const tenant of names(others)) budget.noteFirstAttempt(0, tenant);
  expect(budget.takeRetry(0, "greedy")).toBe(isForgotten);
});

test.each([
  [512, 0],
  [513, 1],
])("with %i idle partitions in memory, one is read from storage %i times", (count, reads) => {
  const limit = rateLimit("rate", 5, MINUTE_MS);
  const limitChecker = openLimitChecker();
  for (const user of names(count)) limitChecker.admits(limitCost(limit, 1, user));
  const get = vi.spyOn(limitChecker.store, "get");
  expect(limitChecker.remaining(limit, "t0")).toBe(4);
  expect(get).toHaveBeenCalledTimes(reads);
});

test.each([
  [1000, 60],
  [999, 30],
  [100, 60],
])("a minute's sliding window that is charged every %i ms has %i entries", (gapMs, entries) => {
  const { rate } = rateLimit("rate", 1000, MINUTE_MS, { algorithm: "sliding-window" });
  const counter = createCounter(rate, 0);
  for (let charges = 0; charges < Math.floor(MINUTE_MS / gapMs); charges++) {
    counter.advance(charges * gapMs);
    counter.charge(1);
  }
  expect(counter.state()).toHaveLength(entries);
});

test("a refusal is cached under a key of 512 characters, and no longer one", () => {
  const refused = {
    kind: "refused",
    readings: [],
    violations: [{ name: "rate", meter: "requests", waitMs: 500 }],
  };
  const isCached = (keyChars) => {
    const cache = new RefusalCache();
    cache.put("acme", "p".repeat(keyChars - '["",[]]'.length), [], refused, {
      sentAtMs: 0,
      arrivedAtMs: 0,
    });
    return cache.knows("acme");
  };
  expect([512, 513].map(isCached)).toEqual([true, false]);
});

test("an isolate remembers the object ids of 4,096 tenants", () => {
  const TENANT = { idFromName: vi.fn((name) => ({ name })), get: (id) => id };
  const isRemembered = (tenant) => {
    TENANT.idFromName.mockClear();
    expect(tenantObject({ TENANT }, tenant).name).toBe(tenant);
    return TENANT.idFromName.mock.calls.length === 0;
  };
  names(4096).forEach(isRemembered);
  expect(["t0", "newcomer", "t0"].map(isRemembered)).toEqual([true, false, false]);
});

describe("an isolate remembers as verified", () => {
  test("2,048 credentials", () => {
    const cache = new VerifiedCache();
    for (const credential of names(2048)) cache.set(credential, true, 0);
    expect(cache.get("t0", 0)).toBe(true);
    cache.set("newcomer", true, 0);
    expect([cache.get("t0", 0), cache.get("t1", 0)]).toEqual([undefined, true]);
  });

  test("a token until it expires, and no longer", async () => {
    const { policy } = parseWith("");
    const token = await new SignJWT({ tenant_id: "acme", aud: "gateway", exp: 1000 })
      .setProtectedHeader({ alg: "HS256" })
      .sign(new TextEncoder().encode(SECRETS.JWT_SECRET));
    const head = { headers: new Headers({ authorization: `Bearer ${token}` }) };
    const warm = new Identifier(policy, {});
    const statuses = new Set();
    for (let nowMs = 990_000; nowMs < 1_100_000; nowMs += 500) {
      const { status } = await new Identifier(policy, {}).identify(head, {}, nowMs);
      expect((await warm.identify(head, {}, nowMs)).status).toBe(status);
      statuses.add(status);
    }
    expect([...statuses]).toEqual([undefined, 401]);
  });

  test.each([
    [4096, 9999, true],
    [4097, 0, undefined],
    [4096, 10_000, undefined],
  ])("a credential of %i characters after %i ms: %s", (chars, nowMs, expected) => {
    const cache = new VerifiedCache();
    cache.set("c".repeat(chars), true, 0);
    expect(cache.get("c".repeat(chars), nowMs)).toBe(expected);
  });
});

test.each([
  ["refusals", 5, 100, REFUSAL_LINES],
  ["progress", 5, 100, PROGRESS_LINES],
  ["plain requests", 50, 200, PLAIN_LINES],
])(
  "a second's log has, of %s, %i lines for a tenant and %i for all",
  (_, perTenant, inAll, allowance) => {
    const linesOf = (tenants) => {
      const sampler = new Sampler("skipped", allowance);
      return tenants.filter((tenant) => sampler.shouldLog(tenant, 0)).length;
    };
    expect([linesOf(names(1000).fill("noisy")), linesOf(names(1000))]).toEqual([perTenant, inAll]);
  },
);
