import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { HOLD_MS } from "../../../../src/core/limits/hold.ts";
import { appendRateLimitFields } from "../../../../src/core/limits/rate-limit-fields.ts";
import { RefusalCache } from "../../../../src/core/limits/refusal-cache.ts";
import { DAY_MS } from "../../../../src/lib/util/units.ts";
import { limitCostsOf } from "../../../../src/policy/limit-costs.ts";
import { preview, readLimitStates } from "../../../../src/state/tenant/limit-states.ts";
import { applyPatch } from "../../../../src/state/tenant/patch.ts";
import { customize, NO_SETTINGS } from "../../../../src/state/tenant/settings.ts";
import { openTenant } from "../../support/metered-tenant.ts";
import { parseWith } from "../../support/policy.ts";
import "../../support/seed.ts";

const SUBJECT = { tenant: "acme", plan: "free", basePlan: "free", route: "api", path: "/api/a" };
const REQUEST = { ...SUBJECT, method: "POST", cost: 1, lifetimeMs: 1e9, calls: [{}] };
const CREDIT = 'credit = { tokens = "100/total" }';
const DAILY = `daily = { tokens = "100/day", overflow = "credit" }\n${CREDIT}`;
const costing = (tokens) => ({ tokens, spend: 0, basis: "reported" });

function open(limits) {
  const { policy, errors } = parseWith(limits);
  expect(errors).toBeUndefined();
  const tenant = openTenant();
  const plan = policy.plan("free");
  let serial = 0;
  const read = (field, user) => {
    const { limitChecker, nowMs } = tenant.limits;
    const states = readLimitStates(limitChecker, plan.limits, { ...SUBJECT, user }, nowMs);
    return states.map((state) => state[field] ?? 0);
  };
  return Object.assign(tenant, {
    plan,
    read,
    left: (user) => read("remaining", user),
    ask: (more) => tenant.limiter.acquire(policy, { ...REQUEST, ...more }),
    /** Starts a call that holds `tokens`. `end` settles it. */
    call(tokens, more) {
      const hold = { id: `call-${serial++}`, upstream: "api", ifExpired: costing(tokens) };
      const answer = tenant.ask({ calls: [{ reserve: { tokens, spend: 0 } }], hold, ...more });
      const end = (used) =>
        tenant.holds.settle({ id: hold.id, cost: costing(used) }, tenant.limits.nowMs);
      return { ...answer, end };
    },
    pass(ms) {
      tenant.limits.nowMs += ms;
      tenant.holds.expire(tenant.limits.nowMs);
    },
  });
}

describe("an allowance with an overflow", () => {
  test("pays first, and one call is split between it and its target", () => {
    const tenant = open(DAILY);
    tenant.call(80).end(70);
    expect(tenant.left()).toEqual([30, 100]);
    const split = tenant.call(80);
    expect(tenant.read("held")).toEqual([30, 50]);
    tenant.restart();
    expect(tenant.read("held")).toEqual([30, 50]);
    split.end(45);
    tenant.restart();
    expect([tenant.left(), tenant.read("held")]).toEqual([
      [0, 85],
      [0, 0],
    ]);
  });

  test("is not passed over because other calls hold it, and their holds then move", () => {
    const tenant = open(DAILY);
    const [first, second] = [tenant.call(100), tenant.call(100)];
    second.end(10);
    expect(tenant.read("held")).toEqual([90, 10]);
    first.end(20);
    expect(tenant.left()).toEqual([70, 100]);
  });

  test("refuses for holds, until its own refill, or for want of credit", () => {
    const tenant = open(DAILY);
    const running = tenant.call(150);
    expect(tenant.call(60).violations[0]).toMatchObject({
      waitMs: 1000,
      shortfall: { needed: 60, free: 50, held: 150 },
    });
    running.end(150);
    const { violations } = tenant.call(60);
    expect(violations.map(({ name }) => name)).toEqual(["daily", "credit"]);
    expect(tenant.call(151).violations).toMatchObject([{ name: "credit", isBalance: true }]);
    tenant.pass(violations[0].waitMs);
    expect(tenant.call(60).kind).toBe("admitted");
  });

  test("leaves a debt to its target, where it stays but blocks no later allowance", () => {
    const tenant = open(DAILY);
    tenant.call(200).end(230);
    tenant.pass(DAY_MS);
    expect(tenant.read("debt")).toEqual([0, 30]);
    expect([tenant.call(100).kind, tenant.call(1).kind]).toEqual(["admitted", "refused"]);
  });

  test.for([
    [120, [0, 80]],
    [40, [60, 100]],
    [170, [0, 30]],
  ])("has an expiry's charge of 150 corrected to %i, at the target first", ([used, left]) => {
    const tenant = open(DAILY);
    const late = tenant.call(150);
    tenant.pass(HOLD_MS);
    expect(tenant.left()).toEqual([0, 50]);
    tenant.restart();
    late.end(used);
    expect(tenant.left()).toEqual(left);
  });

  test("charges a shared target once, for what the emptiest allowance cannot cover", () => {
    const tenant = open(
      `each = { tokens = "40/day", per = "user", overflow = "credit" }\n${DAILY}`,
    );
    for (const user of ["ann", "bob"]) tenant.call(50, { user }).end(50);
    expect(tenant.left("ann")).toEqual([0, 20, 80]);
    tenant.call(50, { user: "cy" }).end(50);
    expect(tenant.left("cy")).toEqual([20, 0, 50]);
  });

  test("runs down a chain, and explain shows each part", () => {
    const tenant = open(`first = { tokens = "10/day", overflow = "daily" }\n${DAILY}`);
    const asked = { ...REQUEST, calls: [{ reserve: { tokens: 115, spend: 0 } }] };
    const { limits } = preview(tenant.limits.limitChecker, tenant.plan, asked, tenant.limits.nowMs);
    expect(limits.map(({ cost }) => cost)).toEqual([10, 100, 5]);
    tenant.call(115).end(115);
    expect(tenant.left()).toEqual([0, 0, 95]);
  });

  test("counts requests too, gives back a shed one, and takes a batch whole or not at all", () => {
    const tenant = open(`daily = { requests = "1/day", per = "tool", overflow = "credit" }
      credit = { requests = "1/total" }`);
    const batch = (...tools) => ({ calls: tools.map((tool) => ({ tool })), lane: "queue" });
    expect(tenant.ask(batch("a", "a", "b", "b")).kind).toBe("refused");
    tenant.ask(batch("a", "a", "b")).permit.settle({ requests: 0 });
    expect([1, 2, 3].map(() => tenant.ask().kind)).toEqual(["admitted", "admitted", "refused"]);
  });

  test("is met only where its `when` holds, and stands alone where its target's does not", () => {
    const { plan } = open(`
      daily = { requests = "1/day", when = { tool = ["a", "b"] }, overflow = "credit" }
      credit = { requests = "0/total", when = { tool = ["a", "c"] } }`);
    const met = (tool) =>
      limitCostsOf(plan, { ...REQUEST, calls: [{ tool }] }).map(({ limit }) => limit.name);
    expect(["a", "b", "c"].map(met)).toEqual([["credit"], ["daily"], []]);
  });

  test("tells a client of no empty limit while the other has room", () => {
    const tenant = open(`daily = { requests = "4/day", overflow = "credit" }
      credit = { requests = "2/total" }`);
    const told = Array.from({ length: 6 }, () => {
      const headers = new Headers();
      appendRateLimitFields(headers, tenant.ask().readings);
      return headers
        .get("ratelimit")
        .match(/"\w+";r=\d/g)
        .join(" ");
    });
    expect(told.slice(2)).toEqual([
      '"daily";r=1 "credit";r=2',
      '"credit";r=2',
      '"credit";r=1',
      '"daily";r=0',
    ]);
  });

  test("of one user does not get another refused from the cache", () => {
    const tenant = open(`each = { requests = "1/day", per = "user", overflow = "credit" }
      credit = { requests = "0/total" }`);
    const costsOf = (user) => limitCostsOf(tenant.plan, { ...REQUEST, user });
    const [, refused] = [1, 2].map(() => tenant.ask({ user: "ann" }));
    const cache = new RefusalCache();
    cache.put("acme", "", costsOf("ann"), refused, { sentAtMs: 0, arrivedAtMs: 0 });
    const cached = (user) => cache.get("acme", "", costsOf(user), 1)?.kind;
    expect([cached("ann"), cached("bob")]).toEqual(["refused", undefined]);
  });

  test("never overdraws, and takes no credit while it has room, however calls interleave", () => {
    const step = fc.record({
      kind: fc.constantFrom("call", "call", "end", "restart"),
      user: fc.constantFrom("ann", "bob"),
      size: fc.integer({ min: 1, max: 90 }),
      pick: fc.nat(),
    });
    const property = fc.property(fc.array(step, { minLength: 10, maxLength: 40 }), (script) => {
      const tenant = open(
        `each = { tokens = "60/day", per = "user", overflow = "credit" }\n${CREDIT}`,
      );
      const [running, used] = [[], { ann: 0, bob: 0 }];
      for (const { kind, user, size, pick } of script) {
        if (kind === "restart") tenant.restart();
        if (kind === "call") running.push({ ...tenant.call(size, { user }), user, size });
        const [ended] = kind === "end" ? running.splice(pick % running.length, 1) : [];
        if (ended?.kind !== "admitted") continue;
        ended.end(Math.min(size, ended.size));
        used[ended.user] += Math.min(size, ended.size);
        const beyond = Math.max(0, used.ann - 60) + Math.max(0, used.bob - 60);
        const [, heldOfCredit] = tenant.read("held");
        expect(tenant.left()[1] + heldOfCredit).toBe(100 - beyond);
      }
    });
    fc.assert(property, { numRuns: 40 });
  });
});

describe("a faulty overflow", () => {
  const allowance = (more = "") => `a = { tokens = "1/day", overflow = "b"${more} }\n`;

  test.for([
    [allowance(), '"b" names no limit of the plan'],
    [`${allowance()}b = { spend = "0/total" }`, '"b" counts spend, and not tokens'],
    [`${allowance()}b = { tokens = "0/total", overflow = "a" }`, "makes a circle (a → b → a)"],
    ['a = { tokens = "1/day", overflow = "a" }', "makes a circle (a → a)"],
    [`${allowance(', mode = "shadow"')}b = { tokens = "0/total" }`, '"b" has another mode'],
    ['a = { concurrent = 1, overflow = "b" }\nb = { concurrent = 1 }', "needs an amount"],
  ])("%j is an error in the policy", ([limits, message]) => {
    expect(parseWith(limits).errors.join("\n")).toContain(`limits.a.overflow: ${message}`);
  });

  test("is reported in the plan that drops an inherited target", () => {
    const { errors } = parseWith(`${DAILY}\n[plans.pro]\nextends = "free"\nlimits.credit = false`);
    expect(errors).toEqual([
      expect.stringContaining("pro.limits.credit: is the overflow of daily"),
    ]);
  });

  test("is refused in an override, and an override that names none keeps the plan's", () => {
    const { plan } = open(DAILY);
    const plansUnder = (settings) => ({ likeliest: customize(plan, settings, 0), others: [] });
    const override = (name, definition) =>
      applyPatch(
        NO_SETTINGS,
        { limits: [{ name, override: { name, definition } }], topUps: [] },
        plansUnder,
        0,
      );
    expect(override("daily", { tokens: "5/day", overflow: "gone" }).message).toMatch(/names no/);
    expect(override("credit", { spend: "5/total" }).message).toMatch(/counts spend/);
    const { limits } = plansUnder(override("daily", { tokens: "500/day" })).likeliest;
    expect(limits.at(-1)).toMatchObject({ name: "daily", overflow: "credit" });
  });
});
