import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { TenantState } from "../../durable-objects/tenant-state.ts";
import { compileLeaseScope, NO_CUSTOM_RULES } from "../../src/policy/lease-scope.ts";
import { compilePlanCatalog } from "../../src/policy/plan-catalog.ts";
import { TenantLimiter } from "../../src/state/tenant/limiter.ts";
import { defineOwnLimit } from "../../src/state/tenant/own-limits.ts";
import { CUSTOM_LIMITS_MAX } from "../../src/state/tenant/settings.ts";
import {
  LIMITS_PER_TARGET_MAX,
  TARGETED_LIMITS_MAX,
} from "../../src/state/tenant/targeted-limits.ts";
import { countRows, takeRows } from "../../tools/workers/row-counter.ts";

const plans = compilePlanCatalog({ plans: { open: { limits: {} } }, tenants: {} });
const platform = { now: () => Date.now(), expose: (it) => it };
const SUBJECT = { tenant: "acme", plan: "open", basePlan: "open" };
const REQUEST = { ...SUBJECT, route: "api", path: "/", method: "GET", calls: [{}], cost: 1 };
const ASK = {
  id: "a",
  used: 0,
  wanted: 10,
  slots: 0,
  perSecond: 100,
  customRules: NO_CUSTOM_RULES,
};
const forTeam = (team, when) => ({ requests: "100/day", when: { team, ...when } });

// The objects share this isolate, and so its clock. Far in the future, no alarm fires by itself.
beforeEach(() => vi.setSystemTime("2100-01-01"));
afterEach(() => vi.useRealTimers());

/** Gives each of `count` teams a limit, and runs `work` on the state as a woken object would find it. */
function withTeams(count, work, whenOf = () => ({})) {
  return runInDurableObject(env.TENANT.getByName(crypto.randomUUID()), async (_, ctx) => {
    const before = new TenantState(ctx, {});
    for (let at = 0; at < count; at++)
      defineOwnLimit(before, `l${at}`, forTeam(`t${at}`, whenOf(at)));
    const state = new TenantState(ctx, {});
    const result = await work(state, new TenantLimiter(state, platform), ctx);
    await ctx.storage.deleteAlarm();
    return result;
  });
}

/** The function by which a Worker would name its leases' scopes, once the object has told it the rules. */
function learnScopes(limiter) {
  const { customRules } = limiter.lease(plans, REQUEST, ASK);
  const scopeOf = compileLeaseScope(plans.plan("open"), customRules);
  return (facts) => scopeOf({ ...REQUEST, ...facts });
}

test("a decision and a change touch as many rows among a thousand limits as among ten", async () => {
  const workOf = (count) =>
    withTeams(count, async (state, limiter, ctx) => {
      countRows(ctx);
      const { readings } = limiter.acquire(plans, { ...REQUEST, team: "t5", user: "ann" });
      const decision = await takeRows().json();
      expect(defineOwnLimit(state, "l6", forTeam("t7"))).toHaveLength(1);
      const { limits } = state.settingsStore.planOf(plans, { ...SUBJECT, team: "t7" }, 0);
      const change = await takeRows().json();
      return { readings, decision, change, matched: limits.map(({ name }) => name) };
    });
  const few = await workOf(10);
  expect(few).toMatchObject({ readings: [{ name: "l5", remaining: 99 }], matched: ["l6", "l7"] });
  expect(few.decision.read).toBeGreaterThan(0);
  expect(await workOf(TARGETED_LIMITS_MAX)).toEqual(few);
});

test("a full tenant refuses one limit more, may still replace one, and gets leases", () =>
  withTeams(TARGETED_LIMITS_MAX, (state, limiter) => {
    expect(defineOwnLimit(state, "more", forTeam("new"))).toMatchObject({
      code: "conflict",
      message: expect.stringContaining("at most 1000 own limits"),
    });
    expect(defineOwnLimit(state, "l0", forTeam("new"))).toHaveLength(1);
    // A limit that comes to name a pattern frees its place.
    expect(defineOwnLimit(state, "l1", forTeam("x*"))).toHaveLength(1);
    expect(defineOwnLimit(state, "more", forTeam("new"))).toHaveLength(1);
    expect(defineOwnLimit(state, "l1", forTeam("t1"))).toMatchObject({ code: "conflict" });

    const scope = learnScopes(limiter);
    expect(scope({ team: "t2" })).not.toBe(scope({ team: "t3" }));
    expect(scope({ team: "t2", user: "ann", path: "/a" })).toBe(scope({ team: "t2" }));
  }));

test("a lease is charged to its team's limit, and none goes to a key's former team", () =>
  withTeams(TARGETED_LIMITS_MAX, ({ keys }, limiter) => {
    keys.add({ id: "k", team: "t1" }, "hash", 0);
    const inTeam = (team) => ({ ...REQUEST, key: "k", keyHash: "hash", team, keyTeam: team });
    const { customRules } = limiter.lease(plans, inTeam("t1"), ASK);
    const lease = (team) => limiter.lease(plans, inTeam(team), { ...ASK, id: team, customRules });
    expect(lease("t2").kind).toBe("declined");
    expect(lease("t1")).toMatchObject({ kind: "leased", granted: 10 });
    expect(limiter.acquire(plans, inTeam("t1")).readings).toMatchObject([
      { name: "l1", remaining: 89 },
    ]);
  }));

test("callers whom none of a few limits names share a lease", () =>
  withTeams(3, (_, limiter) => {
    const scope = learnScopes(limiter);
    expect(scope({ team: "a" })).toBe(scope({ team: "b" }));
    expect(new Set(["a", "t0", "t1"].map((team) => scope({ team }))).size).toBe(3);
  }));

test("limits that all differ in their paths still get leases, which tell paths apart", () =>
  withTeams(
    200,
    (_, limiter) => {
      const scope = learnScopes(limiter);
      expect(scope({ team: "t1", path: "/p1" })).not.toBe(scope({ team: "t1", path: "/p2" }));
      expect(scope({ team: "t1", path: "/p1" })).not.toBe(scope({ team: "t2", path: "/p1" }));
    },
    (at) => ({ path: `/p${at}` }),
  ));

test("no caller can be given more limits than a decision has time for", () =>
  withTeams(0, (state) => {
    for (const [team, max] of [
      ["red", LIMITS_PER_TARGET_MAX],
      ["r*", CUSTOM_LIMITS_MAX],
    ]) {
      const define = (at) => defineOwnLimit(state, `l${max}-${at}`, forTeam(team));
      for (let at = 0; at < max; at++) expect(define(at)).toHaveLength(1);
      expect(define(max).message).toContain(`at most ${max} own limits`);
    }
  }));
