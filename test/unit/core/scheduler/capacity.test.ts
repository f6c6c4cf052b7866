import { describe, expect, test } from "vitest";
import { MINUTE_MS, rateLimit } from "../../support/ledger.ts";
import { openScheduler, statesOf, trafficClass } from "../../support/scheduler.ts";

const TOKENS = { ...rateLimit("tokens", 600, MINUTE_MS), meter: "tokens" };
const reserving = (tokens) => ({ reserve: { tokens, spend: 0 } });

describe("slots", () => {
  test("without classes, a call over capacity is refused at once, and nothing waits", () => {
    const rig = openScheduler({ slots: 3 });
    const calls = [rig.ask({ slots: 2 }), rig.ask({ slots: 2 }), rig.ask(), rig.ask()];
    expect(statesOf(calls)).toEqual(["granted", "overloaded", "granted", "overloaded"]);
    expect(calls[1].verdict).toMatchObject({ retryAfterMs: 1000, isRepeatable: false });
    expect(calls[3].verdict.isRepeatable).toBe(true);
    expect(rig.scheduler.nextWakeMs).toBeUndefined();
  });

  test("a call that could never fit is not told to return", () => {
    const rig = openScheduler({ slots: 3, rates: [TOKENS] });
    expect(rig.ask({ slots: 4, ...reserving(601) }).verdict).toMatchObject({
      code: "cost_exceeds_limit",
      retryAfterMs: undefined,
      violated: ["tokens", "concurrent"],
    });
  });

  test("a subscription frees its slots once", () => {
    const rig = openScheduler({ slots: 1 });
    const stream = rig.ask();
    stream.releaseSlots();
    expect(rig.ask().state).toBe("granted");
    stream.close();
    stream.close();
    expect(rig.status().slotsInUse).toBe(1);
  });

  test("a slot that is never given back goes to a waiter when its lifetime ends", () => {
    const rig = openScheduler({ slots: 1, classes: [trafficClass("main")] });
    rig.ask({ lifetimeMs: 2000 });
    const waiter = rig.ask();
    rig.pass(5000);
    expect(waiter.verdict).toMatchObject({ kind: "granted", waitedMs: 2000 });
  });
});

describe("rates", () => {
  test("a refusal names the rate and its true wait", () => {
    const rig = openScheduler({ rates: [rateLimit("requests", 2, 5000)] });
    const [, , { verdict }] = rig.askMany(3);
    expect(verdict).toMatchObject({ code: "overloaded", violated: ["requests"] });
    rig.pass(verdict.retryAfterMs - 1);
    expect(rig.ask().state).toBe("overloaded");
    rig.pass(1);
    expect(rig.ask().state).toBe("granted");
  });

  test.each([
    { refunds: true, closing: { used: { tokens: 100 } }, left: 500 },
    { refunds: true, closing: {}, left: 200 },
    { refunds: false, closing: { used: { tokens: 100 } }, left: 200 },
    { refunds: false, closing: { used: { tokens: 500 } }, left: 100 },
    { refunds: false, closing: { wasSent: false }, left: 600 },
  ])("400 of 600, refunds $refunds, closed with $closing, leave $left", (row) => {
    const rig = openScheduler({ rates: [TOKENS], refunds: row.refunds });
    rig.ask(reserving(400)).close(row.closing);
    expect(rig.durableLimits.remaining(TOKENS)).toBe(row.left);
  });

  test("a call that was not sent gives its request back", () => {
    const rig = openScheduler({ rates: [rateLimit("requests", 1, MINUTE_MS)] });
    rig.ask().close({ wasSent: false });
    expect(statesOf(rig.askMany(2))).toEqual(["granted", "overloaded"]);
  });

  test("a refund lets a waiter go before the refill would", () => {
    const rig = openScheduler({ rates: [TOKENS], classes: [trafficClass("main")] });
    const [first, second] = rig.askMany(2, reserving(400));
    expect(second.state).toBe("waiting");
    first.close({ used: { tokens: 10 } });
    expect(second.state).toBe("granted");
  });

  test("a waiter whose refill would come too late is refused at once", () => {
    const rig = openScheduler({ rates: [TOKENS], classes: [trafficClass("main")] });
    const [, late] = rig.askMany(2, reserving(600));
    expect(late.verdict).toMatchObject({ code: "overloaded", retryAfterMs: MINUTE_MS });
  });

  test("a reserved class passes a waiter for tokens, by no more than that one asks for", () => {
    const classes = [
      trafficClass("bulk", { weight: 100, waitMsMax: 5 * MINUTE_MS }),
      trafficClass("ops", { reservedSlots: 5, lends: false }),
    ];
    const rig = openScheduler({ slots: 600, rates: [TOKENS], classes });
    const [, large] = rig.askMany(2, reserving(400));
    const passed = [];
    while (large.state === "waiting") {
      rig.pass(1000);
      passed.push(rig.ask({ className: "ops", ...reserving(10) }).end().state === "granted");
    }
    expect(passed.indexOf(false)).toBe(40);
    expect(large.verdict).toMatchObject({ kind: "granted", waitedMs: MINUTE_MS });
  });

  test("small calls do not take every refill from a large one", () => {
    const classes = [trafficClass("main", { waitMsMax: 5 * MINUTE_MS })];
    const rig = openScheduler({ rates: [TOKENS], classes });
    rig.askMany(100, reserving(10));
    const large = rig.ask({ tenant: "b", ...reserving(300) });
    for (let second = 0; second < 70; second++) {
      rig.askMany(2, reserving(10));
      rig.pass(1000);
    }
    expect(large.state).toBe("granted");
  });
});

test("a verdict's callback may close tickets, and a closed one hears nothing", () => {
  const rig = openScheduler({ slots: 2, classes: [trafficClass("main")] });
  const holder = rig.ask({ slots: 2 });
  rig.scheduler.arrive({ ...holder.request, slots: 1 }, rig.durableLimits.nowMs, () =>
    second.close(),
  );
  const second = rig.ask();
  holder.end();
  expect(second.verdicts).toEqual([]);
  expect(rig.status().slotsInUse).toBe(1);
});
