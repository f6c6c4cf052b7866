import fc from "fast-check";
import { expect, test } from "vitest";
import { HOLD_MS } from "../../../../src/core/limits/hold.ts";
import { holdRequestOf } from "../../../../src/gateway/admission/hold-calls.ts";
import { readLimitStates } from "../../../../src/state/tenant/limit-states.ts";
import { openTenant } from "../../support/metered-tenant.ts";
import { pricedPolicy, quoteCall } from "../../support/model-call.ts";
import "../../support/seed.ts";

const SUBJECT = { tenant: "acme", plan: "free", basePlan: "free", route: "api", path: "/api/a" };
const [INPUT_NANOS, OUTPUT_NANOS] = [2000, 10_000];
const [CONTEXT_TOKENS, LARGEST_OUTPUT] = [200_000, 128_000];
const RENEWAL_MS = HOLD_MS / 3;
const FILE = { type: "file", file: { file_data: "AAAA" } };

const BUDGETS = [0.05, 0.3, 1, 5].flatMap((amount) =>
  [
    ["", 0],
    ['pace = { tokens = "300k/min" }', 0],
    ['monthly = { spend = "0.2/month", overflow = "credit" }', 0.2e9],
  ].map(([other, allowanceNanos]) => ({
    nanos: amount * 1e9 + allowanceNanos,
    policy: pricedPolicy(`credit = { spend = "${amount}/total" }\n${other}`),
  })),
);

/** What a provider bills for a body, if it uses these shares of all that the body allows. */
function bill({ messages: [{ content }], max_tokens: cap = LARGEST_OUTPUT, n }, shares) {
  const inputMax = typeof content === "string" ? Buffer.byteLength(content) : CONTEXT_TOKENS;
  const input = Math.ceil(inputMax * shares.input);
  const output = Math.ceil(cap * n * shares.output);
  return { input, tokens: input + output, spend: input * INPUT_NANOS + output * OUTPUT_NANOS };
}

const sum = (amounts) => amounts.reduce((total, amount) => total + amount, 0);

const share = fc.constantFrom(1, 1, 0.5, 0.01);
const call = fc.record({
  kind: fc.constant("call"),
  content: fc.constantFrom("hi", "a".repeat(4000), "語".repeat(1000), [FILE]),
  cap: fc.constantFrom(undefined, 16, 1000, 20_000, 128_000),
  n: fc.constantFrom(1, 1, 4),
  shares: fc.record({ input: share, output: share }),
  // The share of its cap that its renewals say it has written, which may be more than it is billed.
  written: fc.constantFrom(0, 0.02, 0.5),
});
const step = fc.oneof(
  { weight: 6, arbitrary: call },
  {
    weight: 3,
    arbitrary: fc.record({ kind: fc.constantFrom("end", "end twice", "leave"), pick: fc.nat() }),
  },
  { weight: 2, arbitrary: fc.record({ kind: fc.constantFrom("restart", "wait") }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constantFrom("lapse", "die"), pick: fc.nat() }) },
);

test("a provider's bill passes the budget by at most one call's unforeseen input", () => {
  const seen = {
    lowered: 0,
    held: 0,
    overdrawn: 0,
    overflowed: 0,
    revived: 0,
    refundedLate: 0,
    chargedLate: 0,
  };
  const steps = fc.array(step, { minLength: 10, maxLength: 40 });

  const property = fc.property(fc.constantFrom(...BUDGETS), steps, ({ nanos, policy }, script) => {
    const tenant = openTenant();
    const running = [];
    let billed = 0;
    let unforeseenMax = 0;
    // An expired hold gives up its room, so the promise leaves out what its expiry did not charge.
    let unheldTotal = 0;
    let owed = 0;

    function start({ content, cap, n, shares, written }) {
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
      const { sent } = quoted.send(answer.outputCap);
      const { input, ...cost } = bill(sent, shares);
      const output = bill(sent, { input: 0, output: written });
      const soFar = {
        tokens: hold.ifExpired.tokens + output.tokens,
        spend: hold.ifExpired.spend + output.spend,
        basis: "estimated",
      };
      billed += cost.spend;
      unforeseenMax = Math.max(unforeseenMax, (input - demand.input) * INPUT_NANOS);
      running.push({
        hold,
        soFar,
        ifExpired: hold.ifExpired,
        permit: answer.permit,
        cost: { ...cost, basis: "reported" },
      });
    }

    function end(kind, pick) {
      const [ended] = running.splice(pick % running.length, 1);
      if (!ended) return;
      owed += ended.cost.spend;
      if (ended.hasLapsed)
        seen[ended.cost.spend < ended.ifExpired.spend ? "refundedLate" : "chargedLate"]++;
      // When a client leaves, the permit may go first. The Worker reads on for the usage.
      if (kind === "leave") ended.permit[Symbol.dispose]();
      const settlement = { id: ended.hold.id, cost: ended.cost };
      tenant.limiter.settleHold(settlement);
      if (kind === "end twice") tenant.limiter.settleHold(settlement);
    }

    function wait(silent) {
      tenant.limits.nowMs += RENEWAL_MS;
      tenant.holds.expire(tenant.limits.nowMs);
      for (const renewed of running.filter((it) => it !== silent)) {
        if (renewed.hasLapsed) seen.revived++;
        renewed.ifExpired = renewed.soFar;
        tenant.holds.renew(renewed.hold.id, renewed.soFar, tenant.limits.nowMs);
      }
    }

    /** Lets one call's hold expire. If its Worker has died, nothing more is heard of it. */
    function lapse(kind, pick) {
      const silent = running[pick % running.length];
      if (!silent) return;
      for (let waitedMs = 0; waitedMs < HOLD_MS; waitedMs += RENEWAL_MS) wait(silent);
      if (!silent.hasLapsed) unheldTotal += Math.max(0, silent.cost.spend - silent.ifExpired.spend);
      silent.hasLapsed = true;
      if (kind !== "die") return;
      running.splice(running.indexOf(silent), 1);
      owed += silent.ifExpired.spend;
    }

    for (const next of script) {
      if (next.kind === "call") start(next);
      else if (next.kind === "restart") tenant.restart();
      else if (next.kind === "wait") wait();
      else if (next.kind === "lapse" || next.kind === "die") lapse(next.kind, next.pick);
      else end(next.kind, next.pick);
    }
    expect(billed).toBeLessThanOrEqual(nanos + unforeseenMax + unheldTotal);
    if (billed > nanos) seen.overdrawn++;

    while (running.length > 0) end("end", 0);
    tenant.restart();
    const { limitChecker, nowMs } = tenant.limits;
    const budgets = policy.plan("free").limits.filter(({ meter }) => meter === "spend");
    const states = readLimitStates(limitChecker, budgets, SUBJECT, nowMs);
    expect(sum(states.map(({ held = 0 }) => held))).toBe(0);
    expect(sum(states.map(({ remaining, debt = 0 }) => remaining - debt))).toBe(nanos - owed);
    expect(sum([...tenant.charges.values()].map(({ spend }) => spend))).toBe(owed);
    if (states.length > 1 && states.every((it) => it.remaining < it.limit)) seen.overflowed++;
  });

  fc.assert(property, { numRuns: Math.ceil(fc.readConfigureGlobal().numRuns / 2) });
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(0);
});
