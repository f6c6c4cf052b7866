import { expect, test } from "vitest";
import { DAY_MS } from "../../../../src/lib/util/units.ts";
import { holdRequestOf } from "../../../../src/gateway/admission/hold-calls.ts";
import { openTenant } from "../../support/metered-tenant.ts";
import { pricedPolicy, quoteCall } from "../../support/model-call.ts";

const SUBJECT = { tenant: "acme", plan: "free", basePlan: "free", route: "api", path: "/api/a" };
const say = (content) => ({ messages: [{ role: "user", content }] });
const PDF = say([{ type: "file", file: { file_data: "AAAA" } }]);

/** A tenant whose `call` asks for a chat completion, and if that is admitted, settles it at `tokens`. */
function open(limits) {
  const policy = pricedPolicy(limits);
  const tenant = openTenant();
  function call(body, tokens) {
    const quoted = quoteCall(policy, "chat", body);
    const { calls, demand } = quoted;
    const hold = holdRequestOf(quoted, "api");
    const request = { ...SUBJECT, method: "POST", calls, demand, hold, cost: 1, lifetimeMs: 1e9 };
    const answer = tenant.limiter.acquire(policy, request);
    tenant.limiter.settleHold({ id: hold.id, cost: { tokens, basis: "reported" } });
    return answer;
  }
  return { call, limits: tenant.limits };
}

test("an allowance that refills does not let its target be overdrawn again", () => {
  const { call, limits } = open(`daily = { tokens = "10k/day", overflow = "credit" }
    credit = { tokens = "0/total" }`);
  expect(call(PDF, 200_000).kind).toBe("admitted");
  limits.nowMs += DAY_MS;
  expect(call(PDF, 200_000).violations).toMatchObject([{ name: "credit", isBalance: true }]);
  expect(call(say("hi"), 50)).toMatchObject({ kind: "admitted", outputCap: 5000 });
});

test.each(["100k/day", "100k/min"])(
  "a shadow limit of %s neither lowers nor flags a cap that it would only lower",
  (rate) => {
    const { call } = open(`trial = { tokens = "${rate}", mode = "shadow" }`);
    const { outputCap, shadowed } = call({ ...say("hi"), max_tokens: 128_000 }, 99_500);
    expect({ outputCap, shadowed }).toEqual({ outputCap: undefined, shadowed: [] });
    expect(call(say("hi"), 10).shadowed).toEqual(["trial"]);
  },
);

test("a shadow budget does not flag a cap that is above what it has left", () => {
  const { call } = open('trial = { tokens = "100k/day", mode = "shadow" }');
  call(say("hi"), 60_000);
  expect(call({ ...say("hi"), max_tokens: 64_000 }, 10).shadowed).toEqual([]);
});

test("an admission that replaces another takes over its slot and its hold in one step", () => {
  const policy = pricedPolicy(`slots = { concurrent = 1 }
    credit = { tokens = "1500/total" }`);
  const { limiter, charges } = openTenant();
  const calls = [{ reserve: { tokens: 1000, spend: 0 } }];
  function ask(requestId, holdId, replaces?) {
    const hold = { id: holdId, upstream: "api", ifExpired: { tokens: 10, basis: "estimated" } };
    const request = { ...SUBJECT, method: "POST", calls, cost: 1, lifetimeMs: 1e9 };
    return limiter.acquire(policy, { ...request, requestId, hold, replaces });
  }
  const first = ask("a", "first");
  expect(ask("a", "second", { holdId: "first" }).kind).toBe("admitted");
  first.permit.settle({}, undefined, { id: "first" });
  const refusers = ask("b", "newcomer").violations.map(({ name }) => name);
  expect([refusers.toSorted(), charges.size]).toEqual([["credit", "slots"], 0]);
});
