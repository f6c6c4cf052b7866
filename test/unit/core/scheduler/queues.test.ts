import { describe, expect, test } from "vitest";
import { countOf, openScheduler, statesOf, trafficClass } from "../../support/scheduler.ts";

/** One slot, which is taken. */
function openBusy(settings, ports) {
  const rig = openScheduler({ slots: 1, classes: [trafficClass("main", settings)] }, ports);
  rig.ask({ tenant: "holder" });
  return rig;
}

describe("fair share", () => {
  test("follows the plans' weights", () => {
    const rig = openBusy();
    rig.askMany(50, { tenant: "free" });
    rig.askMany(50, { tenant: "pro", weight: 4 });
    expect(countOf(rig.serve(50), "tenant", "pro")).toBe(40);
  });

  test("counts a heavy call by its cost", () => {
    const rig = openScheduler({ slots: 4, classes: [trafficClass("main")] });
    rig.ask({ tenant: "holder", slots: 4 });
    rig.askMany(40, { tenant: "heavy", slots: 4 });
    rig.askMany(60, { tenant: "light" });
    expect(countOf(rig.serve(50).slice(0, 40), "tenant", "heavy")).toBe(8);
  });

  test("gives a tenant nothing for having been idle", () => {
    const rig = openBusy();
    rig.ask({ tenant: "idle" });
    rig.askMany(70, { tenant: "busy" });
    rig.serve(50);
    rig.askMany(20, { tenant: "idle" });
    expect(countOf(rig.serve(10), "tenant", "idle")).toBe(5);
  });

  test("a full queue drops the newest of the tenant with the most waiting", () => {
    const rig = openBusy({ queueMax: 3 });
    const flood = rig.askMany(4, { tenant: "flood" });
    const quiet = rig.ask({ tenant: "quiet" });
    expect(statesOf(flood)).toEqual(["waiting", "waiting", "overloaded", "overloaded"]);
    expect(flood[3].verdict.isRepeatable).toBe(true);
    expect(quiet.state).toBe("waiting");
  });

  test("among tenants with as many waiting, those already there keep their places", () => {
    const rig = openBusy({ queueMax: 2 });
    const calls = ["a", "b", "c"].map((tenant) => rig.ask({ tenant }));
    expect(statesOf(calls)).toEqual(["waiting", "waiting", "overloaded"]);
  });
});

describe("stale work", () => {
  test("waiters that time out or leave free their places, and are never granted", () => {
    const rig = openBusy({ queueMax: 2 });
    const [late, gone] = [rig.ask({ patienceMs: 100 }), rig.ask()];
    rig.pass(100);
    gone.close({ wasSent: false });
    const next = rig.askMany(2);
    expect(rig.serve(3)).toEqual(next);
    expect(late.verdict).toMatchObject({ code: "queue_timeout", retryAfterMs: 1000 });
    expect(gone.verdicts).toEqual([]);
  });

  test("a waiter past its deadline is not granted though the tick is late", () => {
    const rig = openBusy({ waitMsMax: 500 });
    const waiter = rig.ask();
    rig.durableLimits.nowMs += 501;
    rig.granted[0].end();
    expect(waiter.state).toBe("queue_timeout");
  });

  test("a newer request replaces the waiter with its key, but nothing that runs", () => {
    const rig = openScheduler({ slots: 1, classes: [trafficClass("main", { queueMax: 2 })] });
    const calls = ["k", "k", "other", "k"].map((supersedeKey) => rig.ask({ supersedeKey }));
    expect(statesOf(calls)).toEqual(["granted", "superseded", "waiting", "waiting"]);
    expect(calls[1].verdict.retryAfterMs).toBeUndefined();
  });

  test("a request whose deadline has passed is not granted, though a slot is free", () => {
    expect(openScheduler({ slots: 1 }).ask({ patienceMs: -1 }).state).toBe("queue_timeout");
  });

  /** A queue that has been seen to move once a second, and is now empty. */
  function openMeasured(ports) {
    const rig = openBusy({ waitMsMax: 5500 }, ports);
    rig.askMany(4);
    rig.serve(4, 1000);
    return rig;
  }

  test("with no drain rate measured, a request is queued", () => {
    expect(new Set(statesOf(openBusy({ waitMsMax: 10 }).askMany(100)))).toEqual(
      new Set(["waiting"]),
    );
  });

  test("a request that would wait too long is refused at once, by its own tenant's backlog", () => {
    const rig = openMeasured();
    expect(statesOf(rig.askMany(6))).toEqual([...Array(5).fill("waiting"), "overloaded"]);
    expect(rig.ask({ tenant: "b", patienceMs: 1500 }).verdict).toMatchObject({
      code: "overloaded",
      isRepeatable: false,
    });
    expect(rig.ask({ tenant: "b" }).state).toBe("waiting");
  });

  test.each([
    [0, 5000],
    [0.8, 7000],
  ])("Retry-After is the time to drain, with jitter %d", (random, expectedMs) => {
    const refused = openMeasured({ random: () => random }).askMany(6)[5];
    expect(refused.verdict.retryAfterMs).toBeCloseTo(expectedMs, -1);
  });

  test("an old drain rate refuses nobody", () => {
    const rig = openMeasured();
    expect(rig.ask({ patienceMs: 500 }).state).toBe("overloaded");
    rig.pass(10_000);
    expect(rig.ask({ patienceMs: 500 }).state).toBe("waiting");
  });
});

describe("classes", () => {
  const open = (slots, ...classes) => openScheduler({ slots, classes });

  test("idle reserved slots are lent, and go back to their class first", () => {
    const rig = open(
      4,
      trafficClass("bulk", { weight: 9 }),
      trafficClass("chat", { reservedSlots: 3 }),
    );
    rig.askMany(20, { className: "bulk" });
    expect(rig.running.size).toBe(4);
    rig.askMany(5, { className: "chat" });
    expect(countOf(rig.serve(3), "className", "chat")).toBe(3);
  });

  test("slots that are not lent stay free for their class", () => {
    const rig = open(
      4,
      trafficClass("bulk"),
      trafficClass("ops", { reservedSlots: 1, lends: false }),
    );
    rig.askMany(20, { className: "bulk" });
    expect(rig.running.size).toBe(3);
    expect(rig.ask({ className: "ops" }).state).toBe("granted");
    expect(rig.ask({ className: "bulk", slots: 4 }).state).toBe("cost_exceeds_limit");
  });

  test("a class is served though another has reserved and uses every slot", () => {
    const rig = open(2, trafficClass("chat", { reservedSlots: 2 }), trafficClass("bulk"));
    rig.askMany(60, { className: "chat" });
    rig.askMany(60, { className: "bulk" });
    const bulk = countOf(rig.serve(50), "className", "bulk");
    expect(bulk).toBeGreaterThanOrEqual(4);
    expect(bulk).toBeLessThanOrEqual(6);
  });

  test("retries wait below first attempts, and are the first to lose their places", () => {
    const rig = openBusy({ queueMax: 3 });
    const retries = rig.askMany(2, { tenant: "b", isRetry: true });
    const firsts = rig.askMany(2);
    expect(rig.serve(3)).toEqual([...firsts, retries[0]]);
    expect(retries[1].state).toBe("overloaded");
  });

  test("retries take the class named retry, and an unknown class the lightest other", () => {
    const rig = open(
      1,
      trafficClass("retry"),
      trafficClass("a", { weight: 3 }),
      trafficClass("b", { weight: 2 }),
    );
    rig.ask({ className: "a" });
    rig.ask({ className: "a", isRetry: true });
    rig.pass(40);
    rig.ask({ className: "gone" });
    rig.pass(10);
    expect(rig.status().classes).toEqual([
      { name: "retry", slotsInUse: 0, length: 1, oldestWaitMs: 50 },
      { name: "a", slotsInUse: 1, length: 0, oldestWaitMs: 0 },
      { name: "b", slotsInUse: 0, length: 1, oldestWaitMs: 10 },
    ]);
  });
});
