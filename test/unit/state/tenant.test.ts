import { describe, expect, test, vi } from "vitest";
import { AuditLog } from "../../../src/state/storage/audit-log.ts";
import { openAdmin, operatorOf } from "../../../src/state/tenant/open-admin.ts";
import { Leases } from "../../../src/state/tenant/leases.ts";
import { TenantLimiter } from "../../../src/state/tenant/limiter.ts";
import { OpenStreams } from "../../../src/state/tenant/open-streams.ts";
import { SettingsStore } from "../../../src/state/tenant/settings-store.ts";
import { parseWith } from "../support/policy.ts";
import { fakePlatform, fakeStore } from "./rig.ts";

const SUBJECT = { tenant: "acme", plan: "free", basePlan: "free" };
const REQUEST = { ...SUBJECT, route: "api", path: "/api/a", method: "GET", requestId: "r" };
const RESERVING = { calls: [{ reserve: { tokens: 600, spend: 0 } }] };

function openTenant(limits) {
  const { policy: plans, errors } = parseWith(`${limits}\n[plans.pro.limits]`);
  expect(errors).toBeUndefined();
  const [platform, store, keys] = [fakePlatform(), fakeStore(), new Map()];
  const stores = {
    limitChecker: platform.limitChecker,
    leases: new Leases(store, platform.limitChecker, platform),
    settingsStore: new SettingsStore(store),
    auditLog: new AuditLog(store),
    streams: new OpenStreams(),
    keys: {
      get: (id) => keys.get(id),
      teamOf: () => "",
      add: (key) => keys.set(key.id, key),
      confirms: (id, _, nowMs) => nowMs < keys.get(id).expiresAtMs,
    },
    resetCounters: (key) => platform.counters.forget(key),
  };
  const limiter = new TenantLimiter(stores, platform);
  const adminOf = (caller) => openAdmin(stores, platform, caller).office;
  const operator = adminOf(operatorOf(stores, plans, "acme"));
  return {
    platform,
    store,
    limiter,
    operator,
    adminOfKey: (key) => adminOf({ plans, subject: { ...SUBJECT, key }, actor: `key:${key}` }),
    patch: (patch) => operator.patch({ limits: [], topUps: [], ...patch }),
    acquire: (more) =>
      limiter.acquire(plans, { ...REQUEST, calls: [{}], cost: 1, lifetimeMs: 60_000, ...more }),
  };
}

function watchSocket(permit) {
  const close = Object.assign(vi.fn(), { dup: () => close, [Symbol.dispose]() {} });
  permit.watchSocket(close);
  return close;
}

describe("admission", () => {
  test("gives no permit when nothing is held, and refuses until the limit refills", () => {
    const { acquire, platform } = openTenant('rate = { requests = "1/min" }');
    expect(acquire()).not.toHaveProperty("permit");
    expect(acquire().violations).toMatchObject([{ name: "rate", waitMs: 60_000 }]);
    platform.nowMs += 60_000;
    expect(acquire().kind).toBe("admitted");
  });

  test("frees a plain call's slot once, however its permit ends", () => {
    const { acquire } = openTenant("slots = { concurrent = 1 }");
    const { permit } = acquire();
    expect(acquire().kind).toBe("refused");
    permit.settle({});
    expect(acquire().kind).toBe("admitted");
    permit[Symbol.dispose]();
    expect(acquire().kind).toBe("refused");
  });

  test("charges a Worker that asks for no hold what it used, or else its reservation", () => {
    const { acquire, operator } = openTenant('daily = { tokens = "1000/day" }');
    expect(acquire(RESERVING).permit.settle({ tokens: 100 })).toMatchObject([{ used: 100 }]);
    acquire(RESERVING).permit[Symbol.dispose]();
    expect(operator.overview().limits).toMatchObject([{ remaining: 300 }]);
  });

  test("refunds a request that its upstream shed, and repeats that refusal for a moment", () => {
    const { acquire, platform } = openTenant('rate = { requests = "1/min" }');
    const shed = { kind: "shed", code: "overloaded", retryAfterMs: 1000, isRepeatable: true };
    acquire({ lane: "api" }).permit.settle({ requests: 0 }, { shed, refillFactor: 1 });
    expect(acquire({ lane: "api" })).toEqual(shed);
    platform.nowMs += 250;
    expect(acquire({ lane: "api" }).kind).toBe("admitted");
  });

  test("corrects a Worker that goes by the wrong plan", () => {
    const { acquire, patch } = openTenant("");
    patch({ plan: "pro" });
    expect(acquire()).toEqual({ kind: "reassigned", assignedPlan: "pro" });
  });

  test("closes a socket at its next renewal once its key has expired", () => {
    const { acquire, operator, platform } = openTenant("slots = { concurrent = 1 }");
    operator.addKey({ id: "k", expiresAtMs: platform.nowMs + 1000 }, "hash");
    const { permit } = acquire({ key: "k", keyHash: "hash" });
    const close = watchSocket(permit);
    permit.renew();
    expect(close).not.toHaveBeenCalled();
    platform.nowMs += 1000;
    permit.renew();
    expect(close).toHaveBeenCalledExactlyOnceWith("revoked");
    expect(acquire().kind).toBe("admitted");
  });
});

describe("management", () => {
  test("of a suspension closes streams, lets the tenant only read, and is audited", () => {
    const { acquire, patch, limiter, store } = openTenant("slots = { concurrent = 1 }");
    const close = watchSocket(acquire().permit);
    patch({ suspended: true });
    expect(close).toHaveBeenCalledExactlyOnceWith("suspended");
    expect(acquire().code).toBe("suspended");
    expect(limiter.takeApiCall(SUBJECT, "write").code).toBe("suspended");
    expect(limiter.takeApiCall(SUBJECT, "read")).toBeUndefined();
    expect(store.audited()).toMatchObject([{ actor: "operator", action: "tenant.suspended" }]);
  });

  test.each([
    [undefined, undefined, undefined],
    [undefined, 7, 7],
    [5, undefined, 5],
    [5, 7, 5],
    [5, 3, 3],
  ])("lets a key that expires at %s, and asks for %s, make one for %s", (makers, wanted, given) => {
    const { operator, adminOfKey } = openTenant("");
    operator.addKey({ id: "maker", expiresAtMs: makers }, "hash");
    const made = adminOfKey("maker").addKey({ id: "made", expiresAtMs: wanted }, "hash");
    expect(made).toMatchObject({ expiresAtMs: given, createdBy: "key:maker" });
  });

  test("resets a limit, and audits what it had left", () => {
    const { acquire, operator, store } = openTenant('rate = { requests = "2/min" }');
    expect(acquire().kind).toBe("admitted");
    operator.resetLimit("rate");
    expect(store.audited()).toMatchObject([{ before: { remaining: 1 }, after: { remaining: 2 } }]);
  });
});
