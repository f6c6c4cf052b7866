import { describe, expect, test } from "vitest";
import { POOL_KEPT_MS } from "../../../../src/core/limits/lease.ts";
import {
  compileLeaseScope,
  isLeasable,
  NO_CUSTOM_RULES,
} from "../../../../src/policy/lease-scope.ts";
import { AuditLog } from "../../../../src/state/storage/audit-log.ts";
import { openAdmin, operatorOf } from "../../../../src/state/tenant/open-admin.ts";
import { Leases, LEASES_MAX } from "../../../../src/state/tenant/leases.ts";
import { TenantLimiter } from "../../../../src/state/tenant/limiter.ts";
import { OpenStreams } from "../../../../src/state/tenant/open-streams.ts";
import { PARKED_CALLS_MAX } from "../../../../src/state/tenant/parked-calls.ts";
import { CONFIRM_MS_MAX } from "../../../../src/state/tenant/permit.ts";
import { SettingsStore } from "../../../../src/state/tenant/settings-store.ts";
import { openLimitChecker } from "../../support/ledger.ts";
import { parseWith } from "../../support/policy.ts";
import { fakeStore } from "../rig.ts";

const REQUEST = {
  tenant: "acme",
  plan: "free",
  basePlan: "free",
  route: "api",
  path: "/api/a",
  method: "GET",
  requestId: "r",
  calls: [{}],
  cost: 1,
  isStream: false,
  lifetimeMs: 60_000,
};
const DAILY = 'day = { requests = "1000/day" }';
const flush = () => new Promise((resolve) => setImmediate(resolve));

/** A promise's value, in `.value` once it has one. */
function watch(answer) {
  const seen = {};
  void Promise.resolve(answer).then((value) => Object.assign(seen, { isDone: true, value }));
  return seen;
}

/** The real rules of a tenant's object, on a clock that the test moves and storage that outlives `restart`. */
function openTenant(toml) {
  const { policy: plans, errors } = parseWith(`${toml}\n[plans.pro.limits]`);
  expect(errors).toBeUndefined();
  const [limits, store, keys] = [openLimitChecker(), fakeStore(), new Map()];
  let [timers, limiter, coverWrites] = [[], undefined, 0];
  const platform = {
    now: () => limits.nowMs,
    expose: (it) => it,
    sleep: (ms) => new Promise((wake) => timers.push({ atMs: limits.nowMs + ms, wake })),
  };
  const covers = { ...store, put: (key, value) => (coverWrites++, store.put(key, value)) };
  const tenant = {
    plans,
    limits,
    keys,
    store,
    rowsWritten: () => coverWrites + limits.store.writes,
    timerCount: () => timers.length,
    restart: () => {
      limits.crash();
      timers = [];
      const stores = {
        limitChecker: limits.limitChecker,
        leases: new Leases(covers, limits.limitChecker, platform),
        settingsStore: new SettingsStore(store),
        auditLog: new AuditLog(store),
        streams: new OpenStreams(),
        keys: {
          get: (id) => keys.get(id),
          update: (key) => keys.set(key.id, key),
          confirms: (id, hash, nowMs) => hash === "h" && nowMs < keys.get(id).expiresAtMs,
        },
        resetCounters: (key) => limits.forget(key),
      };
      limiter = new TenantLimiter(stores, platform);
      tenant.admin = openAdmin(stores, platform, operatorOf(stores, plans, "acme")).office;
    },
    stepBack: (ms) => {
      limits.nowMs -= ms;
      for (const timer of timers) timer.atMs -= ms;
    },
    pass: async (ms) => {
      const untilMs = limits.nowMs + ms;
      while (timers[0]?.atMs <= untilMs) {
        const timer = timers.shift();
        limits.nowMs = Math.max(limits.nowMs, timer.atMs);
        timer.wake();
        await flush();
      }
      limits.nowMs = untilMs;
      await flush();
    },
    lease: (ask = {}, request = {}) => {
      const usual = { id: "a", used: 0, wanted: 100, slots: 10, perSecond: 100 };
      const rest = { isRenewal: ask.used > 0, customRules: NO_CUSTOM_RULES };
      return limiter.lease(plans, { ...REQUEST, ...request }, { ...usual, ...rest, ...ask });
    },
    end: (used, more) => limiter.endLease({ id: "a", used, running: 0, ...more }),
    adopt: (requestId, id = "a") => limiter.adopt(plans, { ...REQUEST, requestId }, id),
    acquire: (request, mayPark) => limiter.acquire(plans, { ...REQUEST, ...request }, mayPark),
    /** Admits requests until one has to wait or is refused, and returns their number. */
    drain: () => {
      let count = 0;
      while (tenant.acquire().kind === "admitted") count++;
      return count;
    },
    patch: (patch) => tenant.admin.patch({ limits: [], topUps: [], ...patch }),
    state: (index = 0) => tenant.admin.overview().limits[index],
  };
  tenant.restart();
  return tenant;
}

describe("a lease", () => {
  test.each([
    '"1000/min"',
    '"1000/min", algorithm = "sliding-window"',
    '"1000/day"',
    '"1000/total"',
  ])("of %s is held, and charged as it is reported", (rate) => {
    const { lease, end, state } = openTenant(`rate = { requests = ${rate} }`);
    expect(lease()).toMatchObject({ kind: "leased", granted: 100, forMs: 500 });
    expect(state()).toMatchObject({ remaining: 900, held: 100 });
    for (const _ of ["first", "repeated"])
      expect(lease({ used: 60, wanted: 160 }).granted).toBe(160);
    expect(state()).toMatchObject({ remaining: 840, held: 100 });
    for (const _ of ["first", "repeated"]) end(70);
    expect(lease({ used: 65, wanted: 165 }).kind).toBe("declined");
    expect(state().remaining).toBe(930);
    expect(state().held).toBeUndefined();
  });

  test("does not refill while it is held", async () => {
    const { lease, pass, state } = openTenant('rate = { requests = "1000/s" }');
    lease();
    await pass(700);
    expect(state().remaining).toBe(900);
  });

  test("counts in uses of its request's cost", () => {
    const { lease, end, state } = openTenant(DAILY);
    expect(lease({}, { cost: 7 }).granted).toBe(71);
    end(10);
    expect(state().remaining).toBe(930);
  });

  test("and all others take at most half of what is left", () => {
    const { lease } = openTenant(DAILY);
    expect(lease({ wanted: 400 }).granted).toBe(400);
    expect(lease({ id: "b", wanted: 400 }).granted).toBe(100);
    expect(lease({ id: "c" }).kind).toBe("declined");
  });

  test("is charged whole if it runs out, and a late report gets the rest back", async () => {
    const { lease, end, pass, state } = openTenant(DAILY);
    lease();
    await pass(750);
    expect(state()).toEqual(expect.not.objectContaining({ held: 100 }));
    expect(state().remaining).toBe(900);
    expect(lease({ used: 30 }).kind).toBe("declined");
    for (const _ of ["first", "repeated"]) end(30);
    expect(state().remaining).toBe(970);
  });

  test("gets nothing back that a reset has forgiven", async () => {
    const { lease, end, pass, state, admin, acquire } = openTenant(DAILY);
    lease();
    await pass(750);
    admin.resetLimit("day");
    acquire({ cost: 200 });
    end(0);
    expect(state().remaining).toBe(800);
  });

  test("leaves no timer and no row behind", async () => {
    const { lease, pass, store, timerCount } = openTenant(`${DAILY}\nslots = { concurrent = 40 }`);
    lease();
    expect(store.get("leases")).toBeDefined();
    await pass(750 + POOL_KEPT_MS);
    expect([store.get("leases"), timerCount()]).toEqual([undefined, 0]);
  });

  test("ends in its time though the clock steps back", async () => {
    const { lease, stepBack, patch, pass } = openTenant(DAILY);
    lease();
    stepBack(3_600_000);
    const change = watch(patch({ suspended: true }));
    await pass(1750);
    expect(change.isDone).toBe(true);
  });

  test("writes about two rows a second, however many isolates renew", async () => {
    const { lease, pass, rowsWritten } = openTenant('rate = { requests = "1000000/min" }');
    const renewAll = async (round) => {
      for (let id = 0; id < 25; id++) {
        const ask = { id: `${id}`, used: round * 25, wanted: round * 25 + 75 };
        expect(lease(ask).granted).toBe(ask.wanted);
        await pass(10);
      }
    };
    // The cover is written further ahead as the traffic becomes steady.
    for (let round = 0; round < 5; round++) await renewAll(round);
    const before = rowsWritten();
    for (let round = 5; round < 25; round++) await renewAll(round);
    expect(rowsWritten() - before).toBeLessThanOrEqual(10);
  });

  test("tells how full a budget is, by what was used", () => {
    const { lease, end } = openTenant(DAILY);
    lease({ wanted: 500 });
    expect(lease({ used: 400, wanted: 500 }).budgets).toMatchObject([{ name: "day", used: 400 }]);
    expect(end(450)).toMatchObject([{ name: "day", used: 450 }]);
  });

  test.each([
    'rate = { requests = "1000/s", algorithm = "leaky-bucket" }',
    'rate = { requests = "1000/s", mode = "shadow" }',
    'day = { requests = "1000/day", overflow = "credit" }\ncredit = { requests = "1000/total" }',
  ])("is declined under %s", (toml) => {
    expect(openTenant(toml).lease().kind).toBe("declined");
  });

  test.each([{ suspended: true }, { debug: true }, { plan: "pro" }])(
    "is declined after %o",
    (change) => {
      const { lease, patch } = openTenant(DAILY);
      patch(change);
      expect(lease().kind).toBe("declined");
    },
  );

  test("is declined beyond the bound on their number", () => {
    const { lease } = openTenant("");
    for (let id = 0; id < LEASES_MAX; id++) expect(lease({ id: `${id}` }).kind).toBe("leased");
    expect(lease().kind).toBe("declined");
  });

  test("needs its key's secret, and ends before the key does", async () => {
    const { lease, keys, limits, pass } = openTenant(DAILY);
    keys.set("k", { id: "k", expiresAtMs: limits.nowMs + 600 });
    expect(lease({}, { key: "k", keyHash: "wrong" }).kind).toBe("declined");
    expect(lease({}, { key: "k", keyHash: "h" }).forMs).toBe(350);
    await pass(350);
    expect(lease({ used: 1 }, { key: "k", keyHash: "h" }).kind).toBe("declined");
  });

  test("ends before an override does", () => {
    const { lease, patch, limits } = openTenant(DAILY);
    const override = { name: "day", definition: false, expiresAtMs: limits.nowMs + 400 };
    patch({ limits: [{ name: "day", override }] });
    expect(lease().forMs).toBe(150);
  });
});

describe("a scope", () => {
  const scopeOf = (plans, rules, request) =>
    compileLeaseScope(plans.plan("free"), rules)({ ...REQUEST, ...request });

  test("ignores what no limit looks at", () => {
    const { plans } = openTenant(`${DAILY}\nmoney = { tokens = "9/day", per = "user" }`);
    const scope = (request) => scopeOf(plans, NO_CUSTOM_RULES, request);
    expect(scope({ user: "bo", path: "/api/b", method: "POST" })).toBe(scope({}));
    for (const other of [{ cost: 2 }, { keyHash: "h" }, { plan: "pro" }])
      expect(scope(other)).not.toBe(scope({}));
  });

  test("follows a tenant's own limits, which the object tells the isolate", () => {
    const { plans, admin, lease, acquire } = openTenant(DAILY);
    admin.putOwnLimit("each", { requests: "20/day", per: "user", when: { path: "/api/x/*" } });
    const { kind, customRules } = lease();
    expect(kind).toBe("declined");
    const scope = (user, path) => scopeOf(plans, customRules, { user, path });
    expect(scope("al", "/api/x/1")).toBe(scope("al", "/api/x/2"));
    expect(scope("al", "/api/x/1")).not.toBe(scope("bo", "/api/x/1"));
    expect(scope("al", "/api/1")).toBe(scope("bo", "/api/2"));
    expect(lease({ customRules }, { user: "al", path: "/api/x/1" }).granted).toBe(10);
    expect(acquire({ user: "bo", path: "/api/x/1", cost: 20 }).kind).toBe("admitted");
  });

  test.each([
    { isStream: true },
    { isSubmission: true },
    { lane: "api" },
    { calls: [{}, {}] },
    { calls: [{ rpc: "tools/call" }] },
    { calls: [{ reserve: { tokens: 1, spend: 0 } }] },
  ])("has no request with %o", (request) => {
    expect(isLeasable({ ...REQUEST, ...request })).toBe(false);
  });
});

describe("a refusal while leases are out", () => {
  test("waits, stops renewals, and becomes an admission if enough comes back", async () => {
    const { lease, end, acquire, pass } = openTenant(DAILY);
    lease();
    acquire({ cost: 900 });
    const [first, second] = [watch(acquire()), watch(acquire())];
    expect(lease({ used: 50, wanted: 100 }).kind).toBe("declined");
    await pass(10);
    expect(first.isDone).toBeUndefined();
    end(99);
    await pass(0);
    expect(first.value.kind).toBe("admitted");
    expect(second.value.violations).toMatchObject([{ waitMs: 86_400_000 - 10 }]);
  });

  test("waits no longer than the hold of a silent isolate", async () => {
    const { lease, acquire, pass } = openTenant(DAILY);
    lease();
    const answer = watch(acquire({ cost: 901 }));
    await pass(749);
    expect(answer.isDone).toBeUndefined();
    await pass(1);
    expect(answer.value.kind).toBe("refused");
  });

  test("does not wait if it could never fit", () => {
    const { lease, acquire } = openTenant(DAILY);
    lease();
    expect(acquire({ cost: 1001 }).violations).toMatchObject([{ waitMs: Infinity }]);
  });

  test("names only the holds' term when too many wait, and raises no alert", () => {
    const { lease, acquire } = openTenant(DAILY);
    lease();
    for (let count = 0; count < PARKED_CALLS_MAX; count++)
      expect(acquire({ cost: 901 })).toBeInstanceOf(Promise);
    expect(acquire({ cost: 901 })).toMatchObject({
      violations: [{ waitMs: 750 }],
      budgets: [{ hasRefused: false }],
    });
  });
});

describe("a change", () => {
  test("is made and answered when the last lease is back, in the order of asking", async () => {
    const { lease, end, patch, pass, admin } = openTenant(DAILY);
    lease();
    const changes = [false, true].map((suspended) => watch(patch({ suspended })));
    expect(lease({ used: 1 }).kind).toBe("declined");
    expect(lease({ id: "b" }).kind).toBe("declined");
    await pass(100);
    expect(changes).toEqual([{}, {}]);
    end(2);
    await pass(0);
    expect(changes).toMatchObject([{ isDone: true }, { isDone: true }]);
    expect(admin.overview().isSuspended).toBe(true);
  });

  test("that resets a limit forgives what leases had used", async () => {
    const { lease, end, admin, state } = openTenant(DAILY);
    lease();
    const reset = admin.resetLimit("day");
    end(80);
    await reset;
    expect(state().remaining).toBe(1000);
  });

  test("that fails leaves the next one to be made", async () => {
    const { lease, end, admin, patch } = openTenant(DAILY);
    lease();
    const [broken, next] = [admin.patch({}), patch({ suspended: true })];
    end(0);
    await expect(broken).rejects.toThrow(TypeError);
    await next;
    expect(admin.overview().isSuspended).toBe(true);
  });

  test("that is made as an ask arrives, before a late timer, holds for that ask", async () => {
    const { lease, patch, limits } = openTenant(DAILY);
    lease();
    const change = patch({ suspended: true });
    limits.nowMs += 750;
    expect(lease({ id: "b" }).kind).toBe("declined");
    await change;
  });

  test("is not what a reading is, which neither waits nor stops renewals", () => {
    const { lease, state } = openTenant(DAILY);
    lease();
    expect(state().held).toBe(100);
    expect(lease({ used: 1 }).kind).toBe("leased");
  });
});

test("a tenant whose custom rules are too long for isolates to keep gets no lease", () => {
  const { lease, admin } = openTenant(DAILY);
  const define = (name) =>
    admin.putOwnLimit(name, { requests: "5/s", when: { path: `/${name.repeat(1500)}` } });
  for (const name of ["a", "b"]) define(name);
  expect(lease()).toMatchObject({ retryInMs: 0, customRules: expect.stringContaining("/bbb") });
  define("c");
  expect(lease()).toEqual({ kind: "declined", retryInMs: 2000 });
});

test("a refusal by an own limit leaves alone the leases on a plan's limit of the same name", () => {
  const { lease, acquire, admin } = openTenant('rate = { requests = "1000/s" }');
  admin.putOwnLimit("rate", { requests: "1/day", when: { path: "/export" } });
  const { customRules } = lease();
  lease({ customRules });
  acquire({ path: "/export" });
  expect(acquire({ path: "/export" })).toMatchObject({ kind: "refused" });
  expect(lease({ customRules, used: 1 }).kind).toBe("leased");
});

describe("a pool of slots", () => {
  const SLOTS = "slots = { concurrent = 4 }";

  test("is at most half, and a request takes its slot along into a permit", () => {
    const { lease, adopt, state, end } = openTenant(SLOTS);
    expect(lease().slots).toBe(2);
    const { permit } = adopt("one");
    expect(state()).toMatchObject({ remaining: 2, held: 1 });
    end(1);
    expect(state().remaining).toBe(3);
    permit[Symbol.dispose]();
    expect(state().remaining).toBe(4);
  });

  test("gives a slot up once, though `adopt` is repeated", () => {
    const { lease, adopt, state } = openTenant(SLOTS);
    lease();
    adopt("one").permit[Symbol.dispose]();
    adopt("one");
    expect(state()).toMatchObject({ remaining: 2, held: 1 });
  });

  test("forgets an adoption that can no longer be repeated, however long its lease lasts", async () => {
    const tenant = openTenant(SLOTS);
    for (let used = 0; used < 100; used++) {
      tenant.lease({ used, wanted: used + 10, slots: used + 2 });
      tenant.adopt(`request ${used}`).permit[Symbol.dispose]();
      await tenant.pass(250);
    }
    // Only a request that is not remembered takes a second slot out of the pool.
    tenant.adopt("request 80").permit[Symbol.dispose]();
    expect(tenant.state().held).toBe(1);
    tenant.adopt("request 0").permit[Symbol.dispose]();
    expect(tenant.state().held).toBeUndefined();
  });

  test("keeps the slots of running requests, for which a refusal waits", async () => {
    const { lease, end, acquire, pass } = openTenant(SLOTS);
    lease();
    end(2, { running: 2 });
    const answer = watch(acquire({ cost: 3 }));
    await pass(100);
    expect(answer.isDone).toBeUndefined();
    end(2);
    await pass(0);
    expect(answer.value.kind).toBe("admitted");
  });

  test.each([
    ["is taken back from a Worker that has died", false, 4],
    ["stays with a Worker that confirms it", true, 1],
  ])("that comes back to a parked call %s", async (_, isAlive, remaining) => {
    const { lease, end, acquire, pass, state } = openTenant(SLOTS);
    lease();
    const parked = acquire({ cost: 3 });
    end(0);
    const { permit, mustConfirm } = await parked;
    expect([mustConfirm, state().remaining]).toEqual([true, 1]);
    if (isAlive) permit.confirm();
    await pass(CONFIRM_MS_MAX);
    expect([permit.confirm(), state().remaining]).toEqual([isAlive, remaining]);
    permit[Symbol.dispose]();
    expect(state().remaining).toBe(4);
  });

  test("is not waited for by a Worker that cannot confirm a permit", () => {
    const { lease, acquire } = openTenant(SLOTS);
    lease();
    expect(acquire({ cost: 3 }, false).kind).toBe("refused");
    expect(acquire({ cost: 2 }).mustConfirm).toBeUndefined();
  });

  test("lapses if its isolate dies, and a late `adopt` then needs a free slot", async () => {
    const { lease, drain, adopt, pass } = openTenant(SLOTS);
    lease();
    await pass(750 + POOL_KEPT_MS - 1);
    expect(drain()).toBe(2);
    await pass(1);
    expect(adopt("one").kind).toBe("admitted");
    expect(drain()).toBe(1);
    expect(adopt("two").kind).toBe("refused");
  });
});

describe("an object that restarts under a live isolate", () => {
  test("keeps the hold as a hold, so that a bucket does not refill it early", async () => {
    const { lease, restart, pass, state } = openTenant('rate = { requests = "1000/s" }');
    lease();
    restart();
    await pass(700);
    expect(state().held).toBeGreaterThanOrEqual(100);
    expect(lease({ used: 5 }).kind).toBe("declined");
  });

  test("charges all that was reported or held, and at most a tenth of the rest, across two restarts", async () => {
    const { lease, restart, pass, drain } = openTenant(DAILY);
    lease();
    lease({ used: 50, wanted: 150 });
    restart();
    await pass(100);
    lease({ id: "b" });
    restart();
    await pass(2000);
    const left = drain();
    expect(left).toBeLessThanOrEqual(750);
    expect(left).toBeGreaterThanOrEqual(900 * 0.9 * 0.9 - 100);
  });

  test("owes nothing for a cover that was larger than the limit", async () => {
    const { lease, restart, pass, acquire } = openTenant(
      'rate = { requests = "1000/s", burst = 100 }',
    );
    lease();
    restart();
    const answer = watch(acquire());
    await pass(1750);
    expect(answer.value.violations).toMatchObject([{ waitMs: 1 }]);
  });

  test("makes a change wait until the isolate's term is over", async () => {
    const tenant = openTenant("");
    tenant.lease();
    tenant.restart();
    const change = watch(tenant.patch({ suspended: true }));
    await tenant.pass(750);
    expect(change.isDone).toBeUndefined();
    await tenant.pass(1000);
    expect(change.isDone).toBe(true);
  });

  test("keeps the pools, and adopts what runs on them", async () => {
    const { lease, restart, drain, adopt, pass, state } = openTenant("slots = { concurrent = 4 }");
    lease();
    restart();
    expect(drain()).toBe(2);
    adopt("one").permit[Symbol.dispose]();
    await pass(1750 + POOL_KEPT_MS);
    expect(drain()).toBe(2);
    expect(state().held).toBeUndefined();
  });

  test("has lost nothing if the leases were back", () => {
    const { lease, end, restart, drain } = openTenant(DAILY);
    lease();
    end(40);
    restart();
    expect(drain()).toBe(960);
  });
});

describe("a ration", () => {
  const FAST = 'rate = { requests = "1000/s" }';
  const FLOOD = { wanted: 1500, perSecond: 2000 };

  test("shares out the refill of a limit that has refused, and nobody waits for it", async () => {
    const { lease, drain, pass, acquire } = openTenant(FAST);
    drain();
    await pass(100);
    const { granted, ration } = lease(FLOOD);
    expect(granted).toBe(100);
    expect(ration).toMatchObject({
      renewInMs: 25,
      refused: { violations: [{ name: "rate", waitMs: 25 }], readings: [{ remaining: 0 }] },
    });
    expect(acquire().kind).toBe("refused");
  });

  test("goes on after a restart, as soon as the asks show the flood", async () => {
    const { lease, drain, pass, restart } = openTenant(FAST);
    drain();
    await pass(100);
    lease(FLOOD);
    restart();
    const ask = (id) => lease({ id, wanted: 900, perSecond: 1200 });
    expect(ask("b").kind).toBe("declined");
    expect(ask("c").ration).toBeDefined();
  });

  test("leaves alone the reading of an own limit of the same name", async () => {
    const { lease, drain, pass, admin } = openTenant(FAST);
    admin.putOwnLimit("rate", { requests: "100000/day" });
    drain();
    await pass(100);
    const { violations, readings } = lease(FLOOD).ration.refused;
    expect(violations).toHaveLength(1);
    expect(readings.map(({ remaining }) => remaining)).toEqual([0, 98_900]);
  });

  test("is not for light traffic", async () => {
    const { lease, drain, pass } = openTenant(FAST);
    drain();
    await pass(100);
    expect(lease({ perSecond: 150 }).kind).toBe("declined");
  });

  test("ends when the traffic fits the limit again", async () => {
    const { lease, drain, pass } = openTenant(FAST);
    drain();
    expect(lease(FLOOD).ration).toBeDefined();
    await pass(700);
    expect(lease({ ...FLOOD, isRenewal: true }).ration).toBeDefined();
    await pass(700);
    expect(lease({ isRenewal: true, perSecond: 900 })).toMatchObject({ ration: undefined });
  });

  test("of a slow limit is empty, and has the exact wait", () => {
    const { lease, drain } = openTenant(DAILY);
    drain();
    expect(lease(FLOOD)).toMatchObject({
      granted: 0,
      ration: { refused: { violations: [{ waitMs: 86_400_000 }] } },
    });
  });

  test("is never of a slow limit that has anything left", () => {
    const { lease, acquire } = openTenant(DAILY);
    acquire({ cost: 990 });
    acquire({ cost: 11 });
    expect(lease(FLOOD).kind).toBe("declined");
  });
});
