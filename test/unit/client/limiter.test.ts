import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { createLimiter } from "../../../src/client/index.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const HELD = { id: "slh_1", ttl_ms: 30_000, metered: true, request_id: "r", limits: [] };
const unreachable = () => Promise.reject(new TypeError("fetch failed"));
const refusal = (status, code) => Response.json({ code, request_id: "r" }, { status });

/** A limiter whose gateway answers each verb as `answers` says at that moment. */
function open(acquired = HELD) {
  const calls = { acquire: [], renew: [], settle: [] };
  const answers = {
    acquire: () => Response.json(acquired),
    renew: () => Response.json({ ttl_ms: 30_000 }),
    settle: () => Response.json({ counted: true }),
  };
  const fetch = async (url, init) => {
    const verb = url.split("/").at(-1);
    calls[verb].push(JSON.parse(init.body));
    return answers[verb](init);
  };
  const onUnsettled = vi.fn();
  const limiter = createLimiter({ url: "http://127.0.0.1/", token: "t", fetch, onUnsettled });
  return {
    calls,
    answers,
    onUnsettled,
    limiter,
    acquire: (work) => limiter.acquire({ tenant: "a", ...work }),
  };
}

test("a permit renews itself until it is settled, once, with its last figures", async () => {
  const { calls, acquire } = open();
  const permit = await acquire({ waitMs: 5, ttlMs: 30_000 });
  expect(calls.acquire).toEqual([{ tenant: "a", wait_ms: 5, ttl: "30000ms" }]);
  await vi.advanceTimersByTimeAsync(65_000);
  permit.reportUsage({ tokens: 1, spend: 2 });
  permit.reportUsage({ tokens: 3 });
  expect(() => permit.reportUsage({ tokens: -1 })).toThrow(RangeError);
  permit.fail();
  await Promise.all([permit.settle(), permit[Symbol.asyncDispose]()]);
  await vi.advanceTimersByTimeAsync(65_000);
  expect(calls.renew).toHaveLength(6);
  expect(calls.settle).toEqual([{ tokens: 3, spend: 2, failed: true }]);
  expect(permit.signal.aborted).toBe(false);
});

test("a permit that holds nothing makes no further call, and takes no report", async () => {
  const { calls, acquire } = open({ metered: false, limits: [] });
  const permit = await acquire();
  expect(() => permit.reportUsage({ tokens: 1 })).toThrow("give it a reserve");
  await vi.advanceTimersByTimeAsync(65_000);
  await permit.settle();
  expect(calls).toMatchObject({ renew: [], settle: [] });
});

test.each([
  ["fails", unreachable],
  ["is 503", () => refusal(503, "limiter_unavailable")],
  ["hangs", ({ signal }) => new Promise((_, reject) => signal.addEventListener("abort", reject))],
])("if renewal %s, the hold is lost only when it runs out", async (_, broken) => {
  const { answers, acquire } = open();
  const { signal } = await acquire();
  const { renew } = answers;
  answers.renew = broken;
  await vi.advanceTimersByTimeAsync(19_500);
  answers.renew = renew;
  await vi.advanceTimersByTimeAsync(2000);
  answers.renew = broken;
  await vi.advanceTimersByTimeAsync(27_000);
  expect(signal.aborted).toBe(false);
  await vi.advanceTimersByTimeAsync(3000);
  expect(signal.reason.message).toBe("The hold has expired.");
});

test("a hold that the gateway will not renew is lost at once, and is still settled", async () => {
  const { answers, calls, acquire } = open();
  const permit = await acquire();
  answers.renew = () => refusal(404, "not_found");
  await vi.advanceTimersByTimeAsync(10_500);
  expect(permit.signal.reason.code).toBe("not_found");
  await permit.settle();
  expect(calls.settle).toHaveLength(1);
});

test("a settlement is retried through an outage, and one that never arrives is reported", async () => {
  const { answers, onUnsettled, acquire } = open();
  const { settle } = answers;
  const [first, second] = [await acquire(), await acquire()];
  answers.settle = unreachable;
  setTimeout(() => (answers.settle = settle), 5000);
  await Promise.all([first.settle(), vi.advanceTimersByTimeAsync(20_000)]);
  expect(onUnsettled).not.toHaveBeenCalled();

  answers.settle = unreachable;
  second.reportUsage({ tokens: 7 });
  await Promise.all([second.settle(), vi.advanceTimersByTimeAsync(40_000)]);
  expect(onUnsettled.mock.calls).toMatchObject([
    [{ name: "TypeError" }, { id: "slh_1", tokens: 7 }],
  ]);
});

test("an acquire is never sent twice", async () => {
  const { answers, calls, acquire } = open();
  answers.acquire = unreachable;
  await expect(acquire()).rejects.toThrow("fetch failed");
  answers.acquire = () => new Response("Bad gateway", { status: 502 });
  await expect(acquire()).rejects.toThrow("502");
  expect(calls.acquire).toHaveLength(2);
});

test("a hold that is granted after its caller gave up is settled as unused", async () => {
  const { answers, calls, limiter } = open();
  answers.acquire = () => new Promise((grant) => setTimeout(grant, 1000, Response.json(HELD)));
  const leaving = new AbortController();
  const asking = limiter.acquire({ tenant: "a" }, leaving);
  leaving.abort();
  await expect(asking).rejects.toMatchObject({ name: "AbortError" });
  await vi.advanceTimersByTimeAsync(1000);
  expect(calls.settle).toEqual([{ unused: true, failed: false }]);
});
