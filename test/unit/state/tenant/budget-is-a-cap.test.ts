import fc from "fast-check";
import { expect, test } from "vitest";
import { HOLD_MS } from "../../../../src/core/limits/hold.ts";
import { holdRequestOf } from "../../../../src/gateway/admission/hold-calls.ts";
import { openTenant } from "../../support/metered-tenant.ts";
import { pricedPolicy, quoteCall } from "../../support/model-call.ts";
import "../../support/seed.ts";

const SUBJECT = { tenant: "acme", plan: "free", basePlan: "free", route: "api", path: "/api/a" };
const [INPUT_NANOS, OUTPUT_NANOS] = [2000, 10_000];
const [CONTEXT_TOKENS, LARGEST_OUTPUT] = [200_000, 128_000];
const RENEWAL_MS = HOLD_MS / 3;
const FILE = { type: "file", file: { file_data: "AAAA" } };

const BUDGETS = [0.05, 0.3, 1, 5].flatMap((amount) =>
  ["", 'pace = { tokens = "300k/min" }'].map((pace) => ({
    nanos: amount * 1e9,
    policy: pricedPolicy(`credit = { spend = "${amount}/total" }\n${pace}`),
  })),
);

/** What a provider bills for a body, if it uses these shares of all that the body allows. */
function bill({ messages: [{ content }], max_tokens: cap = LARGEST_OUTPUT, n }, shares) {
  const inputMax = typeof content === "string" ? Buffer.byteLength(content) : CONTEXT_TOKENS;
  const input = Math.ceil(inputMax * shares.input);
  const output = Math.ceil(cap * n * shares.output);
  return { input, tokens: input + output, spend: input * INPUT_NANOS + output * OUTPUT_NANOS };
}

const share = fc.constantFrom(1, 1, 0.5, 0.01);
const call = fc.record({
  kind: fc.constant("call"),
  content: fc.constantFrom("hi", "a".repeat(4000), "語".repeat(1000), [FILE]),
  cap: fc.constantFrom(undefined, 16, 1000, 20_000, 128_000),
  n: fc.constantFrom(1, 1, 4),
  shares: fc.record({ input: share, output: share }),
});
const step = fc.oneof(
  { weight: 6, arbitrary: call },
  {
    weight: 3,
    arbitrary: fc.record({ kind: fc.constantFrom("end", "end twice", "leave"), pick: fc.nat() }),
  },
  { weight: 2, arbitrary: fc.record({ kind: fc.constantFrom("restart", "wait") }) },
);

test("a provider's bill passes the budget by at most one call's unforeseen input", () => {
  const seen = { lowered: 0, held: 0, overdrawn: 0 };
  const steps = fc.array(step, { minLength: 10, maxLength: 40 });

  const property = fc.property(fc.constantFrom(...BUDGETS), steps, ({ nanos, policy }, script) => {
    const tenant = openTenant();
    const running = [];
    let billed = 0;
    let unforeseenMax = 0;

    function start({ content, cap, n, shares }) {
      const quoted = quoteCall(policy, "chat", {
        messages: [{ role: "user", content }],
        max_tokens: cap,
        n,
      });
      const { calls, demand } = quoted;
      const hold = holdRequestOf(quoted, "api");
      const descriptor = {
        ...SUBJECT,
        method: "POST",
        calls,
        demand,
        hold,
        cost: 1,
        lifetimeMs: 1e9,
      };
      const answer = tenant.limiter.acquire(policy, descriptor);
      if (answer.kind !== "admitted") {
        const [{ shortfall, waitMs }] = answer.violations;
        if (shortfall && waitMs < Infinity) seen.held++;
        return;
      }
      if (answer.outputCap) seen.lowered++;
      const { input, ...cost } = bill(quoted.send(answer.outputCap).sent, shares);
      billed += cost.spend;
      unforeseenMax = Math.max(unforeseenMax, (input - demand.input) * INPUT_NANOS);
      running.push({ hold, permit: answer.permit, cost: { ...cost, basis: "reported" } });
    }

    function end(kind, pick) {
      const [ended] = running.splice(pick % running.length, 1);
      if (!ended) return;
      // When a client leaves, the permit may go first. The Worker reads on for the usage.
      if (kind === "leave") ended.permit[Symbol.dispose]();
      const settlement = { id: ended.hold.id, cost: ended.cost };
      tenant.limiter.settleHold(settlement);
      if (kind === "end twice") tenant.limiter.settleHold(settlement);
    }

    function wait() {
      tenant.limits.nowMs += RENEWAL_MS;
      tenant.holds.expire(tenant.limits.nowMs);
      for (const { hold } of running)
        tenant.holds.renew(hold.id, hold.ifExpired, tenant.limits.nowMs);
    }

    for (const next of script) {
      if (next.kind === "call") start(next);
      else if (next.kind === "restart") tenant.restart();
      else if (next.kind === "wait") wait();
      else end(next.kind, next.pick);
    }
    expect(billed).toBeLessThanOrEqual(nanos + unforeseenMax);
    if (billed > nanos) seen.overdrawn++;

    while (running.length > 0) end("end", 0);
    tenant.restart();
    const [credit] = policy.plan("free").limits;
    expect(tenant.limits.remaining(credit)).toBe(Math.max(0, nanos - billed));
  });

  fc.assert(property);
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(0);
});
