import { describe, expect, test } from "vitest";
import { rankFor } from "../../../../src/core/scheduler/rendezvous.ts";
import { Setbacks } from "../../../../src/core/scheduler/setbacks.ts";
import { crowdedOut } from "../../../../src/core/scheduler/sheds.ts";

describe("the order of a pool's members", () => {
  const TENANTS = Array.from({ length: 6000 }, (_, index) => `tenant-${index}`);
  const poolOf = (weights) =>
    Object.entries<number>(weights).map(([name, weight]) => ({ upstream: { name, weight } }));
  const orderOf = (tenant, pool) => rankFor(tenant, pool).map(({ upstream }) => upstream.name);
  const pool = poolOf({ key1: 1, key2: 2, key3: 3 });

  test("gives each its weight's share of the tenants", () => {
    const firsts = TENANTS.map((tenant) => orderOf(tenant, pool)[0]);
    for (const { upstream } of pool) {
      const share = firsts.filter((name) => name === upstream.name).length / TENANTS.length;
      expect(Math.abs(share - upstream.weight / 6)).toBeLessThan(0.02);
    }
  });

  test("depends neither on how they are listed, nor on which others there are", () => {
    for (const tenant of TENANTS.slice(0, 300)) {
      const rest = orderOf(tenant, pool).filter((name) => name !== "key2");
      expect(orderOf(tenant, poolOf({ key3: 3, key1: 1 }))).toEqual(rest);
    }
  });
});

describe("a member is set back", () => {
  const lastsMs = (note) => {
    const setbacks = new Setbacks();
    note(setbacks);
    let nowMs = 0;
    while (setbacks.has("key", nowMs)) nowMs += 50;
    return nowMs;
  };

  test.each([
    [{ kind: "served" }, false, 0],
    [{ kind: "served", quotas: [{ used: 0.9, resetMs: 2000 }] }, false, 0],
    [{ kind: "served", quotas: [{ used: 1, resetMs: 2000 }] }, true, 2000],
    [{ kind: "throttled", retryAfterMs: 700 }, true, 700],
    [{ kind: "throttled", retryAfterMs: 3_600_000 }, true, 60_000],
    [{ kind: "unpaid" }, true, 5000],
    [{ kind: "failed" }, false, 5000],
    [{ kind: "failed" }, true, 0],
  ])("after %j, with a breaker %s, for %d ms", (outcome, hasBreaker, expectedMs) => {
    expect(lastsMs((it) => it.noteOutcome("key", outcome, hasBreaker, 0))).toBe(expectedMs);
  });

  test("for a moment after a shed that the next request would meet too", () => {
    expect(lastsMs((it) => it.noteShed("key", crowdedOut("full", 9000, true), 0))).toBe(250);
    expect(lastsMs((it) => it.noteShed("key", crowdedOut("full", 9000, false), 0))).toBe(0);
  });
});
