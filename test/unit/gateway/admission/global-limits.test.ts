import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import {
  FLOOD_PAUSE_MS,
  FLOOD_REFUSALS,
  withFloodPause,
} from "../../../../src/gateway/admission/flood-pause.ts";
import { withGlobalLimits } from "../../../../src/gateway/admission/global-limits.ts";
import { withRefundsInOrder } from "../../../../src/gateway/admission/lease-refunds.ts";
import { withLeases } from "../../../../src/gateway/admission/leases.ts";
import { notAdmitted } from "../../../../src/gateway/admission/limit-refusal.ts";
import { FREE_GRANT, refund } from "../../../../src/gateway/admission/limiter.ts";
import { withOnError } from "../../../../src/gateway/admission/on-error.ts";
import { Scope } from "../../../../src/gateway/request/scope.ts";
import { isLeasable } from "../../../../src/policy/lease-scope.ts";
import { parsePolicy } from "../../../../src/policy/load.ts";
import { CALLER, limitStatus, refusedBy } from "../../support/gateway.ts";

const parse = (limits) =>
  parsePolicy(
    `auth = { default_plan = "free", jwt = { secret = "a-development-secret", audience = false } }
    plans.free.limits.rate = { requests = "1000/s" }
    upstreams.main.url = "http://127.0.0.1:1"
    routes = [{ name = "api", path = "/*", upstream = "main" }]
    [limits]
    ${limits}`,
    {},
  );
const plansOf = (limits) => parse(limits).policy.globalPlans;
const RATE = 'all = { requests = "100/s" }';
const BUDGET = 'all = { spend = "10/day" }';
const DESCRIPTOR = { ...CALLER, route: "api", path: "/a", method: "GET", calls: [{}], cost: 1 };
const METERED = { calls: [{ reserve: { tokens: 5, spend: 5 } }], hold: { id: "h" } };
const REFUNDED = [{ requests: 0, tokens: 0, spend: 0 }, { refillFactor: 1 }, true, {}];

const newScope = () => new Scope({ waitUntil() {} });
const requestOf = (descriptor, changes) => ({
  kind: "call",
  hasTenant: true,
  descriptor: { ...DESCRIPTOR, ...descriptor },
  ...changes,
});

function fakeLimiter(changes) {
  const grant = { ...FREE_GRANT, settle: vi.fn(), release: vi.fn(), ...changes };
  return { grant, acquire: vi.fn(async () => grant), foresee: vi.fn() };
}

function open(limits = RATE, [ownGrant, globalGrant] = []) {
  const [own, global] = [fakeLimiter(ownGrant), fakeLimiter(globalGrant)];
  const limiter = withGlobalLimits(own, withOnError(global), plansOf(limits));
  const ask = (descriptor, changes, scope = newScope()) =>
    limiter.acquire(requestOf(descriptor, changes), scope);
  return { own, global, ask, asked: () => global.acquire.mock.lastCall[0].descriptor };
}

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

test.each([
  ["all = { streams = 1 }", "limits.all.streams"],
  ['all = { requests = "1/s", per = "user" }', "limits.all.per"],
  ['all = { requests = "1/s", overflow = "b" }', "limits.all.overflow"],
  ['all = { requests = "1/s", when = { user = "a" } }', "limits.all.when.user"],
  ['all = { requests = "1/s", when = { route = "b" } }', "names no route"],
  ["all = { concurrent = 1, burst = 2 }", "is a count"],
  ["all = {}", "set one of requests, tokens, spend, concurrent,"],
])("the policy refuses %s", (limits, words) => {
  expect(parse(limits).errors.join()).toContain(words);
});

test("a policy without them has no object for them", () => {
  expect(plansOf("")).toBeUndefined();
});

describe("a request", () => {
  test("can use a lease that all share, whatever keeps it from one of its tenant's", async () => {
    const { ask, asked } = open();
    const calls = [{ rpc: "tools/call", reserve: { tokens: 5, spend: 5 } }];
    await ask({ ...METERED, calls, user: "ann", key: "k", lane: "main/", isStream: true });
    expect(isLeasable(asked())).toBe(true);
    expect(JSON.stringify(asked())).not.toMatch(/acme|ann|free/);
  });

  test("meets only the limits whose conditions hold", async () => {
    const { global, ask, asked } = open('all = { requests = "1/s", when = { plan = "free" } }');
    await ask({ plan: "" });
    await ask({ paidCalls: [{}] });
    await ask({}, { kind: "recheck" });
    expect(global.acquire).not.toHaveBeenCalled();
    await ask();
    expect(asked().plan).toBe("free");
  });

  test("of exempt control messages meets none", async () => {
    const { global, ask } = open(RATE, [{ isExempt: true }]);
    expect((await ask()).isExempt).toBe(true);
    expect(global.acquire).not.toHaveBeenCalled();
  });

  test("is held under its tenant's cap, and sent with the lower of the two", async () => {
    const { ask, asked } = open(BUDGET, [{ outputCap: 500 }, { outputCap: 200 }]);
    const demand = { output: 1000, outputMax: 1000, outputDefault: 1000 };
    expect((await ask({ ...METERED, demand })).outputCap).toBe(200);
    expect(asked()).toMatchObject({ demand: { outputMax: 500 }, hold: { id: "h" } });
  });

  test("for a WebSocket knows from the start that its messages are limited", async () => {
    const { ask } = open(RATE, [{ limitsMessages: true }]);
    expect((await ask({ isSocket: true })).limitsMessages).toBe(true);
  });

  test("is settled at both, and only its tenant learns its ids and its upstream's trouble", async () => {
    const hold = { isInLedger: false, renew: vi.fn() };
    const { own, global, ask } = open(BUDGET, [{}, { hold, limits: [limitStatus("all", 1)] }]);
    const grant = await ask(METERED);
    expect([grant.limits, grant.hold.isInLedger]).toEqual([[], false]);
    grant.hold.renew({ tokens: 1 });
    expect(hold.renew).toHaveBeenCalledWith({ tokens: 1 });
    const ending = [{ spend: 3 }, { refillFactor: 0.5 }, false, { cost: 3, madeIds: {} }];
    await grant.settle(...ending);
    expect(own.grant.settle.mock.calls).toEqual([ending]);
    expect(global.grant.settle.mock.calls).toEqual([
      [{ spend: 3 }, { refillFactor: 1 }, false, { cost: 3 }],
    ]);
  });

  test("is refunded if its client leaves between the two answers", async () => {
    const { own, global, ask } = open();
    global.acquire.mockReturnValue(new Promise(() => {}));
    const scope = newScope();
    void ask({}, {}, scope);
    await vi.advanceTimersByTimeAsync(0);
    scope.abandon();
    expect(own.grant.settle.mock.calls).toEqual([REFUNDED]);
  });

  test("goes by on_error if their object fails", async () => {
    const { own, global, ask } = open();
    global.acquire.mockRejectedValue(new Error("Network connection lost."));
    expect((await ask()).refusal.code).toBe("limiter_unavailable");
    expect(own.grant.settle.mock.calls).toEqual([REFUNDED]);
    const grant = await ask({ keyHash: "confirmed" }, { admitsOnError: true });
    expect([grant.kind, grant.isUnlimited]).toEqual(["granted", undefined]);
  });
});

describe("the order", () => {
  test("leaves a tenant's lease untouched by a refusal, and refunds theirs if it runs out", async () => {
    const { own, global, ask } = open();
    own.foresee.mockReturnValue("granted");
    global.acquire.mockResolvedValueOnce(refusedBy("all"));
    expect((await ask()).kind).toBe("overloaded");
    expect(own.acquire).not.toHaveBeenCalled();

    own.acquire.mockResolvedValue(refusedBy("rate"));
    expect((await ask()).kind).toBe("refused");
    expect(global.grant.settle.mock.calls).toEqual([REFUNDED]);
  });

  test("asks each flooding caller's own limits once a second", async () => {
    const { own, global, ask } = open();
    global.foresee.mockReturnValue("refused");
    global.acquire.mockResolvedValue(refusedBy("all"));
    for (const descriptor of [{}, {}, {}, { tenant: "other" }, { keyHash: "revoked" }])
      await ask(descriptor);
    expect(own.acquire).toHaveBeenCalledTimes(3);
    vi.advanceTimersByTime(1000);
    await ask();
    expect(own.acquire).toHaveBeenCalledTimes(4);
    expect(own.grant.settle).toHaveBeenCalledTimes(4);
  });
});

test.each([
  [{ waitMs: 1500, shortfall: { needed: 1, free: 0, held: 7 } }, "overloaded", 1500],
  [{ waitMs: Infinity, isBalance: true }, "overloaded", undefined],
  [{ waitMs: Infinity }, "cost_exceeds_limit", undefined],
])("a refusal for %j is %s, without figures", (lack, code, retryAfterMs) => {
  const violations = [{ name: "all", meter: "tokens", ...lack }];
  const { refusal, limits } = notAdmitted({ kind: "overloaded", violations }, DESCRIPTOR, "main");
  expect([refusal.code, limits]).toEqual([code, []]);
  expect(refusal.details).toEqual({ violated: ["all"], retryAfterMs });
});

test("a flood against a budget is refused in the Worker until it may have room", async () => {
  const object = fakeLimiter();
  const limiter = withFloodPause(object, plansOf(BUDGET));
  const asks = async (spend, scope = newScope()) => {
    const before = object.acquire.mock.calls.length;
    await limiter.acquire(requestOf({ calls: [{ reserve: { tokens: 5, spend } }] }), scope);
    return object.acquire.mock.calls.length > before;
  };
  const running = newScope();
  await asks(5, running);
  const violations = [{ name: "all", meter: "spend", waitMs: 1000 }];
  object.acquire.mockResolvedValue({ kind: "refused", violations });
  for (let at = 0; at < FLOOD_REFUSALS; at++) expect(await asks(5)).toBe(true);
  expect([await asks(5), await asks(6), await asks(4)]).toEqual([false, false, true]);
  vi.advanceTimersByTime(FLOOD_PAUSE_MS);
  expect([await asks(5), await asks(5)]).toEqual([true, false]);
  running.finish("ok");
  expect(await asks(5)).toBe(true);
});

test("a refund waits for the report of its use, but not for one that was lost", async () => {
  const [report, refunded] = [Promise.withResolvers(), vi.fn()];
  const lost = () => new Promise(() => {});
  const calls = withRefundsInOrder({ lease: () => report.promise, end: lost, refund: refunded });
  void calls.lease();
  void calls.refund(DESCRIPTOR, 0);
  await vi.advanceTimersByTimeAsync(100);
  expect(refunded).not.toHaveBeenCalled();
  void calls.end();
  void calls.refund(DESCRIPTOR, 0);
  report.resolve();
  await vi.advanceTimersByTimeAsync(20);
  expect(refunded).toHaveBeenCalledTimes(1);
  await vi.advanceTimersByTimeAsync(500);
  expect(refunded).toHaveBeenCalledTimes(2);
});

test("a leased use is refunded once: in the Worker, or by the object if it has been reported", async () => {
  const calls = {
    lease: vi.fn(async () => ({ kind: "leased", granted: 1000, forMs: 500, readings: [] })),
    end: vi.fn(async () => {}),
    refund: vi.fn(async () => {}),
  };
  const limiter = withLeases(fakeLimiter(), calls, plansOf(RATE));
  const ask = () => limiter.acquire(requestOf({ isRefundable: true }), newScope());
  while (calls.lease.mock.calls.length === 0) await ask();
  await vi.advanceTimersByTimeAsync(0);
  const [unreported, reported] = [await ask(), await ask()];
  await Promise.all([refund(unreported), refund(unreported)]);
  vi.advanceTimersByTime(300);
  await ask();
  await Promise.all([refund(reported), refund(reported)]);
  expect(calls.lease.mock.lastCall[1].used).toBe(2);
  expect(calls.refund.mock.calls.map(([, ageMs]) => ageMs)).toEqual([300]);
});
