import { Hono } from "hono";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { QUIET_MS } from "../../../../src/core/limits/edge-lease.ts";
import { ADOPT_AFTER_MS, LEASE_TERM_MS, POOL_KEPT_MS } from "../../../../src/core/limits/lease.ts";
import { acquire as acquireWork } from "../../../../src/gateway/acquire.ts";
import { createGateway } from "../../../../src/gateway/admission/gateway.ts";
import { LEASE_SCOPES_MAX, withLeases } from "../../../../src/gateway/admission/leases.ts";
import { FREE_GRANT } from "../../../../src/gateway/admission/limiter.ts";
import { createGate } from "../../../../src/gateway/gate.ts";
import { Scope } from "../../../../src/gateway/request/scope.ts";
import { Telemetry } from "../../../../src/gateway/telemetry/telemetry.ts";
import { parsePolicy } from "../../../../src/policy/load.ts";
import { KEY_INVALID } from "../../../../src/state/tenant/rpc.ts";
import { signToken } from "../../../../tools/scripts/lib/tokens.ts";
import { CALLER, limitStatus, refusedBy } from "../../support/gateway.ts";

const { policy } = parsePolicy(
  `auth = { default_plan = "free", jwt = { secret = "a-development-secret", audience = false } }
  plans.free.limits.rate = { requests = "1000/s" }
  plans.free.limits.search = { requests = "100/s", per = "user", when = { path = "/search" } }
  upstreams.main.service = "MAIN"
  routes = [{ name = "api", path = "/*", upstream = "main" }]`,
  { MAIN: { fetch() {} } },
);
const DESCRIPTOR = { ...CALLER, route: "api", path: "/a", method: "GET", calls: [{}], cost: 1 };
const HOT = 20;
const LOST = new Error("Network connection lost.");

const never = () => new Promise(() => {});
const pass = (ms) => vi.advanceTimersByTimeAsync(ms);
const stepClock = (ms) => vi.setSystemTime(Date.now() + ms);

/** An object that grants what is asked, with these changes. */
const granting = (changes) => async (_, ask) => ({
  kind: "leased",
  granted: ask.wanted,
  forMs: LEASE_TERM_MS,
  readings: [limitStatus("rate", 5)],
  ...changes,
});

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** One isolate, before an object whose calls are fakes. */
function openIsolate(lease = granting()) {
  const acquire = vi.fn(async () => FREE_GRANT);
  const permit = { ...FREE_GRANT, settle: vi.fn(), release: vi.fn() };
  const calls = {
    lease: vi.fn(lease),
    end: vi.fn(async () => {}),
    adopt: vi.fn(async () => permit),
  };
  const limiter = withLeases({ acquire }, calls, policy);

  /** Starts a request, and leaves it running. `by` says who decided it. */
  async function start(descriptor, changes) {
    const scope = new Scope({ waitUntil() {} });
    const request = { kind: "call", descriptor: { ...DESCRIPTOR, ...descriptor }, ...changes };
    const answer = await limiter.acquire(request, scope);
    await pass(0);
    return { scope, answer, by: scope.logFields.decided_by ?? "object" };
  }

  /** Sends requests that end at once, and returns who decided each. */
  async function send(count, { gapMs = 0, descriptor = () => ({}) } = {}) {
    const deciders = [];
    for (let at = 0; at < count; at++) {
      const { scope, by } = await start(descriptor(at));
      scope.finish("ok");
      deciders.push(by);
      if (gapMs > 0) await pass(gapMs);
    }
    return deciders;
  }

  const asks = () => calls.lease.mock.calls.map(([, ask]) => ask);
  const ends = () => calls.end.mock.calls.map(([, end]) => end);
  return { limiter, acquire, permit, calls, start, send, asks, ends };
}

async function hotIsolate(lease, descriptor) {
  const isolate = openIsolate(lease);
  await isolate.send(HOT, { descriptor: () => descriptor });
  return isolate;
}

describe("a lease", () => {
  test("is not asked for below 20 requests a second", async () => {
    const { send, asks } = openIsolate();
    await send(100, { gapMs: 60 });
    expect(asks()).toEqual([]);
  });

  test("decides all of a steady load, for four calls a second, though each takes 50 ms", async () => {
    const slow = (...call) => new Promise((done) => setTimeout(done, 50, granting()(...call)));
    const { send, asks } = openIsolate(slow);
    await send(400, { gapMs: 5 });
    const before = asks().length;
    expect(new Set(await send(400, { gapMs: 5 }))).toEqual(new Set(["lease"]));
    expect(asks().length - before).toBe(8);
    expect(new Set(asks().map(({ id }) => id)).size).toBe(1);
  });

  test("admits no more than was granted, and counts down in its readings", async () => {
    const { start, calls } = await hotIsolate(granting({ granted: 6 }), { cost: 2 });
    calls.lease.mockImplementation(never);
    const remaining = [];
    for (let at = 0; at < 7; at++)
      remaining.push((await start({ cost: 2 })).answer.limits[0]?.remaining);
    expect(remaining).toEqual([15, 13, 11, 9, 7, 5, undefined]);
  });

  test("is renewed early when half of its block has gone", async () => {
    const { send, asks } = await hotIsolate(granting({ granted: 10 }));
    await send(5);
    expect(asks()).toMatchObject([
      { isRenewal: false, used: 0 },
      { isRenewal: true, used: 5 },
    ]);
  });

  test("is returned once at the end of its term, with what was used", async () => {
    const { send, asks, ends } = await hotIsolate();
    await send(3);
    await pass(LEASE_TERM_MS - 1);
    expect(ends()).toEqual([]);
    await pass(5000);
    expect(ends()).toEqual([{ id: asks()[0].id, used: 3, running: 0 }]);
  });

  test("counts its term from the ask, and the next request returns it if its renewer has died", async () => {
    const late = async (...call) => (stepClock(200), granting({ forMs: 300 })(...call));
    const { send, calls, ends } = await hotIsolate(late);
    calls.lease.mockImplementation(never);
    stepClock(100);
    expect(await send(1)).toEqual(["object"]);
    expect(ends()).toMatchObject([{ used: 0 }]);
  });

  test("stops at once when its renewal is declined, and is not asked for until the object allows", async () => {
    const { send, calls, asks, ends } = await hotIsolate();
    calls.lease.mockResolvedValue({ kind: "declined", retryInMs: 2000 });
    await pass(250);
    expect(await send(2)).toEqual(["lease", "object"]);
    expect(ends()).toMatchObject([{ used: 1 }]);
    await send(199, { gapMs: 10 });
    expect(asks()).toHaveLength(2);
    await send(2, { gapMs: 10 });
    expect(asks()[2]).toMatchObject({ isRenewal: false, used: 0 });
    expect(asks()[2].id).not.toBe(asks()[0].id);
  });

  test("is dropped when its renewer is silent, and a grant that comes after that is given back", async () => {
    const { send, calls, ends } = await hotIsolate();
    const answer = Promise.withResolvers();
    calls.lease.mockReturnValueOnce(answer.promise);
    await pass(250);
    await send(1);
    await pass(250);
    expect(await send(1)).toEqual(["object"]);
    await pass(250);
    await send(1);
    expect(ends()).toMatchObject([{ used: 1 }]);
    answer.resolve(await granting()({}, { wanted: 1000 }));
    await pass(0);
    expect(await send(1)).toEqual(["object"]);
    expect(ends()).toEqual([ends()[0], ends()[0]]);
  });

  test("goes on through one lost renewal, which the next request repeats", async () => {
    const { send, calls, asks, ends } = await hotIsolate();
    calls.lease.mockRejectedValueOnce(LOST);
    await pass(250);
    expect(new Set(await send(100, { gapMs: 10 }))).toEqual(new Set(["lease"]));
    expect(asks().slice(1, 3)).toMatchObject([{ used: 1 }, { used: 2 }]);
    expect(ends()).toEqual([]);
  });

  test("is not lengthened by a lost renewal, and is still returned", async () => {
    const { send, calls, ends } = await hotIsolate();
    calls.lease.mockRejectedValueOnce(LOST);
    await pass(250);
    await send(1);
    await pass(250);
    expect(ends()).toMatchObject([{ used: 1 }]);
  });

  test("ends at the second lost renewal, and a new one follows", async () => {
    const { send, calls, ends } = await hotIsolate();
    calls.lease.mockRejectedValueOnce(LOST).mockRejectedValueOnce(LOST);
    await pass(250);
    expect(await send(3)).toEqual(["lease", "lease", "object"]);
    expect(ends()).toMatchObject([{ used: 2 }]);
    expect((await send(20, { gapMs: 10 })).at(-1)).toBe("lease");
  });

  test("is asked of an object that has no such method only five times in a minute", async () => {
    const { send, calls, asks } = openIsolate(() => Promise.reject(new TypeError("No method")));
    calls.end.mockRejectedValue(new TypeError("No method"));
    expect(new Set(await send(1500, { gapMs: 40 }))).toEqual(new Set(["object"]));
    expect(asks()).toHaveLength(5);
  });

  test("outlives a request whose clock lags, but not a clock that steps back", async () => {
    const { send, calls, ends } = await hotIsolate();
    calls.lease.mockImplementation(never);
    stepClock(-50);
    expect(await send(1)).toEqual(["lease"]);
    stepClock(-60_000);
    expect(await send(1)).toEqual(["object"]);
    expect(ends()).toMatchObject([{ used: 1 }]);
  });

  test.each([
    ["whose clock stood still over a large body", {}, { isClockStale: true }],
    ["that is checked again", {}, { kind: "recheck" }],
    ["whose answer has become a stream", {}, { kind: "stream" }],
    ["that a queue may shed, and refund", { lane: "main/" }, {}],
    ["that falls back", { paidCalls: [{}] }, {}],
  ])("leaves a request %s to the object", async (_, descriptor, changes) => {
    const { start } = await hotIsolate();
    expect((await start(descriptor, changes)).by).toBe("object");
    expect((await start()).by).toBe("lease");
  });
});

describe("a lease's scope", () => {
  test("takes in users and paths that no limit tells apart, and no others", async () => {
    const { send, start } = openIsolate();
    const descriptor = (at) => ({ user: `u${at}`, path: `/items/${at}`, method: "POST" });
    expect((await send(HOT + 1, { descriptor })).at(-1)).toBe("lease");
    for (const other of [{ path: "/search" }, { tenant: "other" }, { cost: 2 }])
      expect((await start(other)).by).toBe("object");
  });

  test("vouches for a key only to those who have its secret", async () => {
    const { start } = await hotIsolate(granting(), { key: "k", keyHash: "right" });
    expect((await start({ key: "k", keyHash: "wrong" })).by).toBe("object");
    const { by, scope } = await start({ key: "k", keyHash: "right" });
    expect([by, scope.notes.isKeyConfirmed]).toEqual(["lease", true]);
  });

  test("is never opened for a caller that the object denies", async () => {
    const { send, acquire, asks } = openIsolate();
    acquire.mockResolvedValue(KEY_INVALID);
    await send(100, { descriptor: () => ({ key: "k", keyHash: "wrong" }) });
    expect(asks()).toEqual([]);
  });

  test("follows the tenant's own limits once the object has told of them", async () => {
    const customRules = JSON.stringify([{ per: ["user"], when: {} }]);
    const strict = async (descriptor, ask) =>
      ask.customRules === customRules
        ? granting()(descriptor, ask)
        : { kind: "declined", retryInMs: 0, customRules };
    const { send, start } = await hotIsolate(strict, { user: "ann" });
    await send(HOT, { descriptor: () => ({ user: "ann" }) });
    expect((await start({ user: "ann", path: "/new" })).by).toBe("lease");
    expect((await start({ user: "bob" })).by).toBe("object");
  });

  test("is not kept if its name is too long", async () => {
    const { asks } = await hotIsolate(granting(), { path: "/search", user: "\u0001".repeat(256) });
    expect(asks()).toEqual([]);
  });

  test("is forgotten among too many others, and its lease is still returned", async () => {
    const { send, ends } = await hotIsolate();
    await send(2);
    await send(LEASE_SCOPES_MAX, { descriptor: (at) => ({ tenant: `t${at}` }) });
    expect(await send(1)).toEqual(["object"]);
    await pass(LEASE_TERM_MS);
    expect(ends()).toMatchObject([{ used: 2 }]);
  });
});

describe("a pool", () => {
  const pooled = (slots) => hotIsolate(granting({ slots }));

  test("reuses its slots, and leaves a request that finds none to the object", async () => {
    const { start } = await pooled(2);
    const running = [await start(), await start(), await start()];
    expect(running.map(({ by }) => by)).toEqual(["lease", "lease", "object"]);
    running[0].answer.release("streams");
    expect((await start()).by).toBe("object");
    running[0].answer.release("concurrent");
    running[0].scope.finish("ok");
    expect([(await start()).by, (await start()).by]).toEqual(["lease", "object"]);
  });

  test("asks for more as soon as it is full", async () => {
    const { start, asks } = await hotIsolate((it, ask) => granting({ slots: ask.slots })(it, ask));
    for (let at = 0; at < 30; at++) expect((await start()).by).toBe("lease");
    expect(asks().map(({ slots }) => slots)).toEqual([8, 16, 32]);
  });

  test("is given back again when its last request has left", async () => {
    const { start, calls, ends } = await pooled(4);
    await pass(100);
    const running = [await start(), await start()];
    await pass(LEASE_TERM_MS - 100);
    for (const { scope } of running) scope.finish("ok");
    expect(ends().map((it) => it.running)).toEqual([2, 0]);
    expect(calls.adopt).not.toHaveBeenCalled();
  });

  test("loses the slot of a long request for good, which then has a permit", async () => {
    const { start, send, permit } = await pooled(1);
    const { answer, scope } = await start();
    expect(new Set(await send(70, { gapMs: 10 }))).toEqual(new Set(["object"]));
    await pass(60_000);
    expect(scope.interruption).toBeUndefined();
    answer.release("concurrent");
    answer.settle({}, { refillFactor: 1 }, true);
    expect(permit.release).toHaveBeenCalledWith("concurrent");
    expect(permit.settle).toHaveBeenCalledWith({}, { refillFactor: 1 }, true);
  });

  test("counts a request that has ended until its adoption is answered, and gives that permit up", async () => {
    const { start, calls, permit, ends } = await pooled(1);
    const adoption = Promise.withResolvers();
    calls.adopt.mockReturnValue(adoption.promise);
    const { scope } = await start();
    await pass(ADOPT_AFTER_MS);
    scope.finish("ok");
    expect(ends().map((it) => it.running)).toEqual([1]);
    adoption.resolve(permit);
    await pass(0);
    expect(ends().map((it) => it.running)).toEqual([1, 0]);
    expect(permit.settle).toHaveBeenCalledOnce();
  });

  test("ends a request whose adoption is refused", async () => {
    const { start, calls } = await pooled(1);
    calls.adopt.mockResolvedValue(refusedBy("inflight"));
    const { scope } = await start();
    await pass(ADOPT_AFTER_MS);
    expect(scope.interruption).toBe("limiter_unavailable");
  });

  test.each([
    ["is never answered", never, false, "limiter_unavailable"],
    ["keeps failing", () => Promise.reject(LOST), false, "limiter_unavailable"],
    ["is never answered, under on_error = admit", never, true, undefined],
  ])(
    "decides before it lapses on a request whose adoption %s",
    async (_, adopt, admitsOnError, end) => {
      const { start, calls } = await pooled(1);
      calls.adopt.mockImplementation(adopt);
      const { scope } = await start({}, { admitsOnError });
      await pass(POOL_KEPT_MS);
      expect(scope.interruption).toBeUndefined();
      await pass(LEASE_TERM_MS - 1);
      expect([scope.interruption, scope.notes.isUnlimited ?? false]).toEqual([end, admitsOnError]);
    },
  );

  test.each([
    ["restarted", LOST],
    ["was overloaded", Object.assign(new Error("Overloaded."), { overloaded: true })],
  ])("has a request adopted by an object that %s at the first try", async (_, error) => {
    const { start, calls } = await pooled(1);
    calls.adopt.mockRejectedValueOnce(error);
    const { scope } = await start();
    await pass(60_000);
    expect(calls.adopt).toHaveBeenCalledTimes(2);
    expect(scope.interruption).toBeUndefined();
  });

  test("is replaced when a request was dropped without its clean-up", async () => {
    const { start, send, ends } = await pooled(1);
    (await start()).scope.timers.stop();
    const deciders = await send(250, { gapMs: 10 });
    expect([deciders[150], deciders.at(-1)]).toEqual(["object", "lease"]);
    expect(ends()).toMatchObject([{ running: 1 }]);
  });
});

describe("a ration", () => {
  const ration = { renewInMs: 100, refused: refusedBy("rate", 100) };

  test("refuses what it does not cover, and is not renewed before its time", async () => {
    const { send, asks } = await hotIsolate(granting({ granted: 2, ration }));
    expect(await send(4)).toEqual(["lease", "lease", "ration", "ration"]);
    await pass(99);
    await send(1);
    expect(asks()).toHaveLength(1);
    await pass(1);
    await send(1);
    expect(asks()[1]).toMatchObject({ used: 2 });
  });

  test("of a window is renewed when it runs low, and refuses nothing while the traffic fits", async () => {
    const fitting = { ...ration, renewAtRest: 1, fits: true };
    const { send, calls, asks } = await hotIsolate(granting({ granted: 5, ration: fitting }));
    calls.lease.mockImplementation(never);
    expect((await send(6)).slice(4)).toEqual(["lease", "object"]);
    expect(asks()).toMatchObject([{ used: 0 }, { used: 4 }]);
  });

  test("repeats a renewal that is held up, once, and ignores the first one's answer", async () => {
    const { send, calls, asks } = await hotIsolate(granting({ granted: 0, ration }));
    const heldUp = Promise.withResolvers();
    calls.lease.mockReturnValueOnce(heldUp.promise).mockImplementation(never);
    await send(40, { gapMs: 10 });
    expect(asks()).toHaveLength(3);
    heldUp.resolve(await granting({ ration })({}, { wanted: 1000 }));
    await pass(0);
    expect(await send(1)).toEqual(["ration"]);
  });

  test("names a wait after which it no longer refuses", async () => {
    const { start, send } = await hotIsolate(granting({ granted: 0, ration }));
    const { answer } = await start();
    await pass(answer.violations[0].waitMs);
    expect(await send(1)).toEqual(["object"]);
  });

  test("leaves callers who have waited to the object, though an empty ration has come since", async () => {
    const { start, send, calls } = await hotIsolate(granting({ granted: 0, ration }));
    await send(10, { gapMs: 10 });
    calls.lease.mockImplementationOnce(granting({ granted: 0, ration })).mockImplementation(never);
    expect((await start()).by).toBe("ration");
    await pass(QUIET_MS);
    expect(await send(2)).toEqual(["object", "object"]);
  });

  test("keeps a longer wait as it is", async () => {
    const slow = { renewInMs: 350, refused: refusedBy("rate", 60_000) };
    const { start } = await hotIsolate(granting({ granted: 0, ration: slow }));
    expect((await start()).answer).toMatchObject(slow.refused);
  });

  test("does not lapse between renewals, though the object is far away", async () => {
    const grant = granting({ granted: 0, ration: { ...ration, renewInMs: 350 } });
    const far = (...call) => new Promise((done) => setTimeout(done, 150, grant(...call)));
    const { send } = await hotIsolate(far);
    await send(15, { gapMs: 10 });
    expect(new Set(await send(200, { gapMs: 10 }))).toEqual(new Set(["ration"]));
  });

  test("lets its refusal be repeated until a renewal is due, and counts the repeats as traffic", async () => {
    const { start, send, asks } = await hotIsolate(granting({ granted: 0, ration }));
    const { refusesAgain } = (await start()).answer;
    await pass(50);
    for (let at = 0; at < 498; at++) expect(refusesAgain(Date.now())).toBe(true);
    await pass(50);
    expect(refusesAgain(Date.now())).toBe(false);
    await send(1);
    expect(asks()[1].perSecond).toBe(5000);
  });
});

function gatewayOf(limiter) {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  return { ...createGateway(policy, new Telemetry({})), limiter };
}

test("the app's own work is decided by the object, as the clock stands still while the app computes", async () => {
  const { limiter, acquire } = openIsolate();
  const gateway = gatewayOf(limiter);
  for (let at = 0; at < 2 * HOT; at++) {
    const permit = await acquireWork(gateway, { waitUntil() {} }, { tenant: "acme", route: "api" });
    await permit[Symbol.asyncDispose]();
  }
  expect(acquire).toHaveBeenCalledTimes(2 * HOT);
});

test.each([
  ["POST", "false"],
  ["GET", null],
])("a %s that loses its slot at the upstream has x-should-retry: %s", async (method, advice) => {
  const { limiter, calls } = openIsolate(granting({ slots: 8 }));
  calls.adopt.mockRejectedValue(LOST);
  const gateway = gatewayOf(limiter);
  const counted = vi.spyOn(gateway.telemetry.usage, "add");
  const arrival = Promise.withResolvers();
  function fetch(input, init) {
    const { url, signal } = new Request(input, init);
    if (url.endsWith("/quick")) return new Response(null, { status: 204 });
    arrival.resolve();
    return new Promise((_, fail) => (init?.signal ?? signal).addEventListener("abort", fail));
  }
  const app = new Hono().use(
    createGate(() => gateway, {}),
    (c) => c.get("sluiceForward")(),
  );
  const headers = { authorization: `Bearer ${await signToken(policy, { tenant: "acme" })}` };
  const send = (path) =>
    app.request(path, { method, headers }, { MAIN: { fetch } }, { waitUntil() {} });
  for (let at = 0; at < HOT; at++) await send("/quick");

  const answer = send("/slow");
  await arrival.promise;
  await pass(LEASE_TERM_MS + POOL_KEPT_MS);
  const response = await answer;
  expect(await response.json()).toMatchObject({ status: 503, code: "limiter_unavailable" });
  expect(response.headers.get("x-should-retry")).toBe(advice);
  expect(counted).toHaveBeenCalledTimes(HOT + 1);
  expect(counted.mock.lastCall[0]).toMatchObject({ refusedBy: undefined, isSuccess: false });
});
