import { describe, expect, test } from "vitest";
import { writeRate } from "../../../../src/policy/write-rate.ts";
import {
  applyChange,
  NO_OVERRIDES,
  overriddenCapacity,
} from "../../../../src/state/upstream/overrides.ts";
import { MINUTE_MS, rateLimit } from "../../support/ledger.ts";
import { openScheduler, statesOf, trafficClass } from "../../support/scheduler.ts";

const tokens = (amount) => ({ ...rateLimit("tokens", amount, MINUTE_MS), meter: "tokens" });
const reserving = (amount) => ({ reserve: { tokens: amount, spend: 0 } });
const QUEUED = { classes: [trafficClass("live", { queueMax: 2, waitMsMax: 10_000 })] };
const BREAKER = { breaker: { failures: 2, cooldownMs: 1000 } };
const BY_THE_OPERATOR = { reason: "The operator has paused the upstream.", retryAfterMs: 5000 };

describe("the operator's pause", () => {
  test("lets calls finish, holds waiters without a busy timer, and releases them in order", () => {
    const rig = openScheduler({ slots: 1, ...QUEUED });
    const [running, first] = rig.askMany(2);
    rig.halt(true);
    const second = rig.ask();
    running.end();
    rig.pass(9000);
    expect(statesOf([first, second])).toEqual(["waiting", "waiting"]);
    expect(rig.scheduler.nextWakeMs).toBe(rig.durableLimits.nowMs + 1000);
    rig.halt(false);
    expect(statesOf([first, second])).toEqual(["granted", "waiting"]);
  });

  test("is named to those who find the queue full, or wait in vain", () => {
    const rig = openScheduler(QUEUED);
    rig.halt(true);
    const [waiter, , extra] = rig.askMany(3);
    expect(extra.verdict).toMatchObject({ code: "overloaded", ...BY_THE_OPERATOR });
    rig.pass(10_000);
    expect(waiter.verdict).toMatchObject({ code: "queue_timeout", ...BY_THE_OPERATOR });
  });

  test("without classes refuses at once, whatever the size, and charges nothing", () => {
    const rig = openScheduler({ slots: 4, rates: [tokens(100)] });
    rig.halt(true);
    const { verdict } = rig.ask({ slots: 2, ...reserving(100) });
    expect(verdict).toMatchObject({ isRepeatable: true, ...BY_THE_OPERATOR });
    rig.halt(false);
    expect(rig.ask(reserving(100)).state).toBe("granted");
  });

  test("holds back the breaker's probe too", () => {
    const rig = openScheduler(BREAKER, { savedBreaker: { phase: "open", probeAtMs: 0 } });
    rig.halt(true);
    expect(rig.ask().verdict).toMatchObject(BY_THE_OPERATOR);
    expect(rig.status().breaker).toBe("open");
  });
});

describe.each([true, false])("a change of slots, where adaptive is %s", (isAdaptive) => {
  test("upwards lets waiters in at once", () => {
    const rig = openScheduler({ slots: 1, isAdaptive, ...QUEUED });
    const calls = rig.askMany(3);
    rig.resize({ slots: 2 });
    expect(statesOf(calls)).toEqual(["granted", "granted", "waiting"]);
  });

  test.each([3, undefined])("down from %s lets none in until enough have ended", (slots) => {
    const rig = openScheduler({ slots, isAdaptive, ...QUEUED });
    rig.askMany(3);
    rig.resize({ slots: 1 });
    const waiter = rig.ask();
    expect(rig.status()).toMatchObject({ slotsInUse: 3, limit: 1 });
    expect(rig.serve(2)).toEqual([]);
    expect(rig.serve(1)).toEqual([waiter]);
  });

  test("to none lifts the bound", () => {
    const rig = openScheduler({ slots: 1, isAdaptive, ...QUEUED });
    rig.askMany(3);
    rig.resize({ slots: undefined });
    expect(rig.status()).toMatchObject({ slotsInUse: 3, limit: undefined });
  });
});

describe("a change of capacity", () => {
  test("does not undo a cut that the upstream's refusals caused", () => {
    const rig = openScheduler({ slots: 8, isAdaptive: true });
    const calls = Array.from({ length: 8 }, (_, at) => rig.ask({ tenant: `t${at}` }));
    for (const call of calls) call.report("throttled");
    expect(rig.status().limit).toBe(6);
    rig.resize({ slots: 100 });
    expect(rig.status().limit).toBe(6);
    rig.resize({ slots: 2 });
    expect(rig.status().limit).toBe(2);
  });

  test("sheds a waiter that no longer fits, so that those behind it go on", () => {
    const rig = openScheduler({ slots: 4, ...QUEUED });
    const calls = [rig.ask(), rig.ask({ slots: 4 }), rig.ask()];
    rig.resize({ slots: 2 });
    expect(statesOf(calls)).toEqual(["granted", "cost_exceeds_limit", "granted"]);
  });

  test("keeps what was spent, and refunds a call that was in flight", () => {
    const rig = openScheduler({ rates: [tokens(100)] });
    const call = rig.ask(reserving(80));
    rig.resize({ rates: [tokens(200)] });
    expect(rig.durableLimits.remaining(tokens(200))).toBe(120);
    call.close({ used: { tokens: 30 } });
    expect(rig.durableLimits.remaining(tokens(200))).toBe(170);
  });

  test("slows the refill from that moment, even if a crash follows", () => {
    const rig = openScheduler({ rates: [tokens(600)] });
    rig.ask(reserving(60)).end();
    rig.resize({ rates: [tokens(60)] });
    rig.durableLimits.crash();
    rig.pass(10_000);
    expect(rig.durableLimits.remaining(tokens(60))).toBe(10);
  });
});

test("a reset closes the breaker for good, and earlier calls cannot open it again", () => {
  const rig = openScheduler(BREAKER);
  const calls = ["a", "b", "c", "d", "e", "f"].map((tenant) => rig.ask({ tenant }));
  for (const call of calls.slice(0, 3)) call.end("failed");
  expect(rig.status().breaker).toBe("open");
  rig.scheduler.resetBreaker(rig.durableLimits.nowMs);
  for (const call of calls.slice(3)) call.end("failed");
  expect(rig.saved.at(-1)).toEqual({ phase: "closed" });
  expect(rig.ask().state).toBe("granted");
});

describe("an override", () => {
  const POLICY = { rates: [], slots: 10, classes: [trafficClass("live", { reservedSlots: 4 })] };

  test("changes only the members that are named, and null restores one or all", () => {
    const first = applyChange(NO_OVERRIDES, { capacity: { concurrent: 0, tokens: "5/s" } });
    const second = applyChange(first, { capacity: { tokens: null, spend: "1/day" } });
    expect(second.capacity).toEqual({ concurrent: 0, spend: "1/day" });
    expect(applyChange(second, { isPaused: true }).capacity).toEqual(second.capacity);
    expect(applyChange(second, { capacity: null })).toEqual(NO_OVERRIDES);
  });

  test("covers the slots that a later policy reserves", () => {
    expect(overriddenCapacity(POLICY, { concurrent: 2 }).slots).toBe(4);
  });

  test.each([
    ["requests", "1000/min"],
    ["requests", "5/1500ms"],
    ["requests", "0/10s"],
    ["tokens", "200k/h"],
    ["tokens", "2M/30day"],
    ["spend", "50/month"],
    ["spend", "0/3month"],
    ["spend", "1.2340/day"],
    ["spend", "0.000000001/total"],
  ])("of %s is written back as %s", (meter, text) => {
    expect(overriddenCapacity(POLICY, { [meter]: text }).rates.map(writeRate)).toEqual([text]);
  });
});
