import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Jwks, KeysUnavailable } from "../../../src/auth/jwks.ts";
import { jitteredWaitMs } from "../../../src/core/scheduler/sheds.ts";
import { Timers } from "../../../src/gateway/request/timers.ts";
import { ManagementApiLimit } from "../../../src/state/tenant/management-api-limit.ts";
import { limitCost, openLimitChecker, rateLimit } from "../support/ledger.ts";
import { parseWith } from "../support/policy.ts";
import { openScheduler, statesOf } from "../support/scheduler.ts";

beforeEach(() => {
  vi.useFakeTimers();
  // The runtime's own would not follow the fake clock.
  vi.spyOn(AbortSignal, "timeout").mockImplementation((delayMs) => {
    const controller = new AbortController();
    setTimeout(() => controller.abort(), delayMs);
    return controller.signal;
  });
});
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test("a shed request is told a drain time of 40 s at most, and 60 s with all the jitter", () => {
  expect([39_999, 40_000, 40_001].map((ms) => jitteredWaitMs(ms, 0))).toEqual([
    39_999, 40_000, 40_000,
  ]);
  expect(jitteredWaitMs(400_000, 1)).toBe(60_000);
});

test.each([
  [10_000, 11],
  [9999, 10],
])("a leaky bucket of one a second that waits %i ms takes %i at once", (delayMsMax, admitted) => {
  const limit = rateLimit("pace", 1, 1000, { algorithm: "leaky-bucket", delayMsMax });
  const limitChecker = openLimitChecker();
  expect(
    Array.from({ length: 20 }, () => limitChecker.admits(limitCost(limit))).filter(Boolean),
  ).toHaveLength(admitted);
});

test("a class takes 100 waiters, for 30 s", () => {
  const { policy } = parseWith("[upstreams.api.classes.live]");
  const rig = openScheduler({ slots: 1, classes: policy.routes[0].upstream.capacity.classes });
  const [, ...waiters] = rig.askMany(102);
  expect(statesOf(waiters)).toEqual([...Array(100).fill("waiting"), "overloaded"]);
  rig.pass(29_999);
  expect(waiters[0].state).toBe("waiting");
  rig.pass(1);
  expect(waiters[0].state).toBe("queue_timeout");
});

test("the management API takes 200 calls at once, and one more every 5 ms", () => {
  const limit = new ManagementApiLimit();
  const taken = (nowMs) =>
    Array.from({ length: 2000 }, () => limit.take(nowMs)).filter((it) => !it).length;
  expect([0, 4, 5].map(taken)).toEqual([200, 0, 1]);
});

test("each of a request's timers fires on time and once, unless it is cancelled", () => {
  const plan = fc.record({ gapMs: fc.nat(20), delayMs: fc.nat(50), isCancelled: fc.boolean() });
  fc.assert(
    fc.property(fc.array(plan), (plans) => {
      const timers = new Timers();
      const delaysMs = plans.map(() => []);
      for (const [at, { gapMs, delayMs, isCancelled }] of plans.entries()) {
        const setAtMs = Date.now();
        const cancel = timers.after(delayMs, () => delaysMs[at].push(Date.now() - setAtMs));
        if (isCancelled) cancel();
        vi.advanceTimersByTime(gapMs);
      }
      vi.runAllTimers();
      expect(delaysMs).toEqual(plans.map((it) => (it.isCancelled ? [] : [it.delayMs])));
    }),
  );
});

test("a JWKS fetch is given 3 s", async () => {
  const fetch = (_, { signal }) =>
    new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  const jwks = new Jwks("https://id.example.com/jwks.json", {
    fetch,
    nowMs: Date.now,
    onFailure() {},
  });
  const failed = vi.fn();
  jwks.keyFor({ alg: "ES256" }).catch(failed);
  await vi.advanceTimersByTimeAsync(2999);
  expect(failed).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1);
  expect(failed).toHaveBeenCalledWith(expect.any(KeysUnavailable));
});
