import { expect, test } from "vitest";
import { Scheduler } from "../../../../src/core/scheduler/scheduler.ts";
import { notAdmitted } from "../../../../src/gateway/admission/limit-refusal.ts";
import { MINUTE_MS, openLimitChecker, rateLimit } from "../../support/ledger.ts";
import { pricedPolicy, quoteCall } from "../../support/model-call.ts";
import { SENT } from "../../support/scheduler.ts";

const tokens = (...rate) => ({ ...rateLimit("tokens", ...rate), meter: "tokens" });
const PACE = tokens(200_000, MINUTE_MS);
const BUDGET = tokens(100_000, 0, { algorithm: "balance" });
const used = (amount) => ({ ...SENT, used: { tokens: amount } });
const policy = pricedPolicy();

function openUpstream(limit, classes = []) {
  const capacity = { rates: [limit], isAdaptive: false, refunds: true, classes };
  const [limits, rows] = [openLimitChecker(), new Map()];
  const holdStore = {
    list: () => [...rows.values()],
    add: (hold) => rows.set(hold.id, JSON.parse(JSON.stringify(hold))),
    delete: (id) => rows.delete(id),
  };
  const upstream = {
    limits,
    remaining: () => limits.remaining(limit),
    restart() {
      limits.crash();
      const ports = { limitChecker: limits.limitChecker, holdStore, random: () => 0 };
      upstream.scheduler = new Scheduler(capacity, ports);
    },
    ask: (body, tenant = "a") => {
      const { demand, calls } = quoteCall(policy, "chat", body);
      const request = { tenant, weight: 1, requests: 1, slots: 1, lifetimeMs: MINUTE_MS };
      let verdict;
      const asked = { ...request, demand, reserve: calls[0].reserve };
      const ticket = upstream.scheduler.arrive(asked, limits.nowMs, (given) => (verdict = given));
      return {
        get verdict() {
          return verdict;
        },
        demand,
        close: (closing) => ticket.close(closing, limits.nowMs),
      };
    },
  };
  upstream.restart();
  return upstream;
}

test("one call can use only half of an upstream's pace, so the next still runs", () => {
  const { ask } = openUpstream(PACE);
  const greedy = ask({ n: 20, max_tokens: 128_000 });
  expect(greedy.verdict).toMatchObject({ kind: "granted", outputCap: 5000 });
  greedy.close(used(100_010));
  expect(ask({ max_tokens: 10 }).verdict.kind).toBe("granted");
});

test("an upstream's budget holds the worst case, and says so to a call that must wait", () => {
  const { ask, remaining } = openUpstream(BUDGET);
  const first = ask({ max_tokens: 99_000 });
  const held = first.demand.inputMax + 99_000;
  const { refusal } = notAdmitted(ask({}).verdict, { calls: [] }, "api");
  expect(refusal.fields("r")).toMatchObject({
    code: "budget_held",
    free: 100_000 - held,
    held,
    retry_after_ms: 1000,
  });
  first.close(used(30));
  expect(remaining()).toBe(99_970);
  expect(ask({}).verdict).toMatchObject({ kind: "granted", outputCap: 8192 });
});

test("a restart keeps a hold, which is then settled once by its id", () => {
  const upstream = openUpstream(BUDGET);
  const { verdict, demand } = upstream.ask({ max_tokens: 50_000 });
  upstream.restart();
  expect(upstream.remaining()).toBe(50_000 - demand.inputMax);
  for (const amount of [30, 500])
    upstream.scheduler.settleHold(verdict.holdId, used(amount), upstream.limits.nowMs);
  upstream.restart();
  expect(upstream.remaining()).toBe(99_970);
});

test("a hold that nobody settles ends at its likely cost, and one that was never sent at nothing", () => {
  const upstream = openUpstream(BUDGET);
  const { demand } = upstream.ask({});
  upstream.restart();
  upstream.limits.nowMs += 2 * MINUTE_MS;
  upstream.ask({}).close({ ...SENT, wasSent: false });
  expect(upstream.remaining()).toBe(100_000 - demand.input - 1024);
});

test("other tenants go past a call that waits to run alone, and it runs when they have ended", () => {
  const queue = { name: "", reservedSlots: 0, weight: 1, queueMax: 10, waitMsMax: MINUTE_MS };
  const { ask } = openUpstream(BUDGET, [queue]);
  const content = [{ type: "file", file: { file_data: "AAAA" } }];
  const first = ask({ max_tokens: 10 }, "b");
  const alone = ask({ max_tokens: 10, messages: [{ role: "user", content }] });
  const others = [ask({ max_tokens: 20_000 }, "b"), ask({ max_tokens: 20_000 }, "c")];
  expect(others.map(({ verdict }) => verdict?.kind)).toEqual(["granted", "granted"]);
  for (const call of [first, ...others]) {
    expect(alone.verdict).toBeUndefined();
    call.close(used(20));
  }
  expect(alone.verdict.kind).toBe("granted");
});
