import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { CONTROL_BURST } from "../../../../src/core/limits/control-allowance.ts";
import { RefusalCache } from "../../../../src/core/limits/refusal-cache.ts";
import {
  FREE_GRANT,
  STALE_PLAN,
  withCurrentPlan,
} from "../../../../src/gateway/admission/limiter.ts";
import { withOnError } from "../../../../src/gateway/admission/on-error.ts";
import { withRefusalCache } from "../../../../src/gateway/admission/refusal-cache.ts";
import { withTenantless } from "../../../../src/gateway/admission/tenantless.ts";
import { Scope } from "../../../../src/gateway/request/scope.ts";
import { KEY_INVALID } from "../../../../src/state/tenant/rpc.ts";
import { CALLER, refusedBy, SHED } from "../../support/gateway.ts";
import { parseWith } from "../../support/policy.ts";

const DESCRIPTOR = { ...CALLER, route: "api", path: "/api/a", method: "GET", calls: [{}], cost: 1 };

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** A wrapper around a limiter that always answers, or throws, `answer`. */
function wrapped(wrap, answer = FREE_GRANT) {
  const inner = vi.fn(() =>
    answer instanceof Error ? Promise.reject(answer) : Promise.resolve(answer),
  );
  const limiter = wrap({ acquire: inner });
  const scope = new Scope({ waitUntil() {} });
  const acquire = (descriptor, request) =>
    limiter.acquire(
      { kind: "call", hasTenant: true, descriptor: { ...DESCRIPTOR, ...descriptor }, ...request },
      scope,
    );
  return { inner, scope, acquire };
}

describe("on_error", () => {
  const LOST = new Error("Network connection lost.");
  const OVERLOADED = Object.assign(new Error("Overloaded."), { overloaded: true });

  test.each([
    ["by default", LOST, false, {}, "limiter_unavailable"],
    ["an API key, even where it admits", LOST, true, { keyHash: "h" }, "limiter_unavailable"],
    ["at an overloaded object, even where it admits", OVERLOADED, true, {}, "overloaded"],
  ])("refuses %s", async (_, error, admitsOnError, descriptor, code) => {
    const { acquire, scope } = wrapped(withOnError, error);
    const answer = await acquire(descriptor, { admitsOnError });
    expect(answer).toMatchObject({ kind: "unavailable", refusal: { code, status: 503 } });
    expect(scope.notes).toEqual({});
  });

  test("admits without limits, and notes why", async () => {
    const { acquire, scope } = wrapped(withOnError, LOST);
    const answer = await acquire({}, { admitsOnError: true });
    expect(answer).toMatchObject({ kind: "granted", isUnlimited: true, limits: [] });
    expect(scope.notes).toEqual({ isUnlimited: true });
    expect(scope.logFields.cause).toContain(LOST.message);
  });

  test.each([refusedBy("rate"), KEY_INVALID])("never admits what was $kind", async (answer) => {
    expect(await wrapped(withOnError, answer).acquire({}, { admitsOnError: true })).toBe(answer);
  });
});

describe("the refusal cache", () => {
  const { policy } = parseWith('rate = { requests = "10/min" }');
  const cached = (answer) =>
    wrapped((inner) => withRefusalCache(inner, new RefusalCache(), policy), answer);

  test.each([
    [500, 500],
    [60_000, 1000],
  ])("repeats a wait of %i ms for %i ms, counting it down", async (waitMs, keptMs) => {
    const { acquire, inner, scope } = cached(refusedBy("rate", waitMs));
    await acquire();
    vi.advanceTimersByTime(keptMs - 1);
    expect((await acquire()).violations).toMatchObject([{ waitMs: waitMs - keptMs + 1 }]);
    expect([inner.mock.calls.length, scope.notes.isKeyConfirmed]).toEqual([1, true]);
    vi.advanceTimersByTime(1);
    await acquire();
    expect(inner).toHaveBeenCalledTimes(2);
  });

  test.each([
    ["another tenant", undefined, { tenant: "other" }, 2],
    ["another key", undefined, { key: "other" }, 2],
    ["a cancellation", undefined, { calls: [{ controlCost: 1 }] }, 2],
    ["another user, under the plan's limits", undefined, { user: "bob" }, 1],
    ["another user, under custom limits", "caller", { user: "bob" }, 2],
    ["another path, under custom limits", "caller", { path: "/api/b" }, 1],
    ["another path, under custom limits by path", "path", { path: "/api/b" }, 2],
  ])("asks about %s as it must", async (_, varies, other, calls) => {
    const { acquire, inner } = cached({ ...refusedBy("rate"), varies });
    await acquire();
    await acquire(other);
    expect(inner).toHaveBeenCalledTimes(calls);
  });

  test.each(["stream", "recheck"])("does not answer for a %s", async (kind) => {
    const { acquire, inner } = cached(refusedBy("rate"));
    await acquire();
    await acquire({}, { kind });
    expect(inner).toHaveBeenCalledTimes(2);
  });

  test.each([FREE_GRANT, KEY_INVALID, SHED, STALE_PLAN])(
    "keeps nothing of $kind",
    async (answer) => {
      const { acquire, inner } = cached(answer);
      expect([await acquire(), await acquire()]).toEqual([answer, answer]);
      expect(inner).toHaveBeenCalledTimes(2);
    },
  );

  test("never has one request wait for another's call", async () => {
    const { acquire, inner } = cached(refusedBy("rate"));
    inner.mockReturnValueOnce(new Promise(() => {}));
    void acquire();
    expect((await acquire()).kind).toBe("refused");
  });
});

describe("callers without a tenant", () => {
  const CANCEL = { calls: [{ controlCost: 1 }] };
  const CALL = { calls: [{ rpc: "tools/call" }] };

  function openTenantless() {
    const { acquire, inner } = wrapped(withTenantless);
    const ask = (descriptor, kind = "call") =>
      acquire({ lane: "api/live", ...descriptor }, { kind, hasTenant: false });
    async function countExempt(more) {
      let count = 0;
      while (count < 100 && (await ask({ ...CANCEL, ...more })).isExempt) count++;
      return count;
    }
    return { acquire, inner, ask, countExempt };
  }

  test("reach no object, as others do", async () => {
    const { acquire, inner, ask } = openTenantless();
    for (const kind of ["call", "stream", "recheck"])
      expect((await ask({}, kind)).kind).toBe("granted");
    expect(inner).not.toHaveBeenCalled();
    await acquire();
    expect(inner).toHaveBeenCalledOnce();
  });

  test("meet a shed again for a moment, in that queue alone and not for a cancellation", async () => {
    const { ask } = openTenantless();
    (await ask()).settle({ requests: 0 }, { shed: { ...SHED, isRepeatable: true } });
    const answers = [await ask(), await ask({ lane: "api/batch" }), await ask(CANCEL)];
    expect(answers.map(({ kind }) => kind)).toEqual(["shed", "granted", "granted"]);
    vi.advanceTimersByTime(250);
    expect((await ask()).kind).toBe("granted");
  });

  test.each([
    ["was sent", undefined, 2],
    ["was refunded", 0, 0],
  ])(
    "earn cancellations by a call only if it was sent: one that %s",
    async (_, requests, earned) => {
      const { ask, countExempt } = openTenantless();
      (await ask(CALL)).settle({ requests }, {});
      expect(await countExempt()).toBe(CONTROL_BURST + earned);
    },
  );

  test("share one allowance among an upstream's classes", async () => {
    const { countExempt } = openTenantless();
    const counts = [];
    for (const lane of ["api/live", "api/batch", "other/live"])
      counts.push(await countExempt({ lane }));
    expect(counts).toEqual([CONTROL_BURST, 0, CONTROL_BURST]);
  });
});

describe("work that finds its plan stale", () => {
  test("runs again until it does not", async () => {
    const work = vi.fn(async () => "done");
    work.mockResolvedValueOnce(STALE_PLAN).mockResolvedValueOnce(STALE_PLAN);
    expect([await withCurrentPlan(work), work.mock.calls.length]).toEqual(["done", 3]);
  });

  test("fails after the third time", async () => {
    const work = vi.fn(async () => STALE_PLAN);
    await expect(withCurrentPlan(work)).rejects.toThrow("The tenant's plan kept changing");
    expect(work).toHaveBeenCalledTimes(3);
  });
});
