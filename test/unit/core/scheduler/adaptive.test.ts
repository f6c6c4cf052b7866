import { describe, expect, test } from "vitest";
import { PAUSE_MS_MAX } from "../../../../src/core/scheduler/throttle.ts";
import { seededRandom } from "../../../../tools/simulation/random.ts";
import { openScheduler, trafficClass } from "../../support/scheduler.ts";

const openAdaptive = (slots, settings) => openScheduler({ slots, isAdaptive: true, ...settings });

/** Keeps every slot busy for `count` answers, and returns the lowest limit seen. */
function lowestLimit(rig, count, firstByteMs) {
  let lowest = Infinity;
  for (let answered = 0; answered < count; answered++) {
    while (rig.ask().state === "granted");
    rig.pass(50);
    const [oldest] = rig.running;
    oldest.end("served", { firstByteMs: firstByteMs() });
    lowest = Math.min(lowest, rig.status().limit);
  }
  return lowest;
}

describe("the adaptive limit", () => {
  test.each([
    ["throttled", 15],
    ["overloaded", 15],
    ["failed", 20],
    ["unpaid", 20],
  ])("after a whole round of %s answers is %i of 20", (kind, limit) => {
    const rig = openAdaptive(20);
    for (const call of rig.askMany(20)) call.end(kind);
    expect(rig.status().limit).toBe(limit);
  });

  test("is off when the policy says so", () => {
    const rig = openScheduler({ slots: 20 });
    rig.ask().end("throttled", { retryAfterMs: 1000 });
    expect(rig.status().limit).toBe(20);
    expect(rig.ask().state).toBe("granted");
  });

  test("stops at one slot, where a larger call still runs, and grows back slowly", () => {
    const rig = openAdaptive(8);
    for (let count = 0; count < 20; count++) rig.ask().end("throttled");
    expect(rig.ask({ slots: 8 }).end().state).toBe("granted");
    lowestLimit(rig, 20, () => 100);
    expect(rig.status().limit).toBe(2);
    lowestLimit(rig, 200, () => 100);
    expect(rig.status().limit).toBe(8);
  });

  test("keeps a slot for a small reservation", () => {
    const classes = [trafficClass("bulk"), trafficClass("ops", { reservedSlots: 1, lends: false })];
    const rig = openAdaptive(30, { classes });
    rig.ask().end("throttled");
    rig.askMany(30);
    expect(rig.running.size).toBe(21);
    expect(rig.ask({ className: "ops" }).state).toBe("granted");
  });

  test("is forgotten after an idle minute", () => {
    const rig = openAdaptive(8);
    rig.ask().end("throttled");
    rig.pass(59_000);
    expect(rig.status().limit).toBe(6);
    rig.pass(1000);
    expect(rig.status().limit).toBe(8);
  });

  test.each([
    ["a few milliseconds", (random) => 1 + 30 * random() ** 4],
    ["a long tail", (random) => 200 / random()],
    ["a mix of quick and slow calls", (random) => (random() < 0.5 ? 10 : 5000)],
  ])("is not cut by the noise of %s", (_noise, draw) => {
    const random = seededRandom(1);
    expect(lowestLimit(openAdaptive(20), 10_000, () => draw(random))).toBe(20);
  });

  test("is cut by a rise in the time to first byte, and recovers if that proves normal", () => {
    const rig = openAdaptive(20);
    lowestLimit(rig, 400, () => 200);
    expect(lowestLimit(rig, 100, () => 1000)).toBeLessThan(20);
    lowestLimit(rig, 1000, () => 1000);
    expect(rig.status().limit).toBe(20);
  });

  test("of a small upstream is not cut by slowness", () => {
    const rig = openAdaptive(4);
    lowestLimit(rig, 400, () => 200);
    expect(lowestLimit(rig, 400, () => 5000)).toBe(4);
  });
});

describe("an upstream's Retry-After", () => {
  test.each([
    [1500, 1500],
    [3_600_000, PAUSE_MS_MAX],
  ])("of %i ms holds waiters for %i", (retryAfterMs, waitedMs) => {
    const rig = openAdaptive(4, { classes: [trafficClass("main")] });
    rig.ask().end("throttled", { retryAfterMs });
    const waiter = rig.ask();
    expect(rig.ask({ patienceMs: 1000 }).state).toBe("overloaded");
    rig.pass(20_000);
    expect(waiter.verdict).toMatchObject({ kind: "granted", waitedMs });
  });

  test("without classes refuses until it is over", () => {
    const rig = openAdaptive(4);
    rig.ask().end("overloaded", { retryAfterMs: 2000 });
    const { verdict } = rig.ask();
    expect(verdict.code).toBe("overloaded");
    rig.pass(verdict.retryAfterMs);
    expect(rig.ask().state).toBe("granted");
  });

  test("pauses nothing on an upstream that has only a breaker", () => {
    const rig = openAdaptive(undefined, { breaker: { failures: 5, cooldownMs: 1000 } });
    rig.ask().end("throttled", { retryAfterMs: 17_000 });
    expect(rig.ask().state).toBe("granted");
  });
});
