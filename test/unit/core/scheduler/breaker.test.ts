import { describe, expect, test } from "vitest";
import { openScheduler, statesOf, trafficClass } from "../../support/scheduler.ts";

const COOLDOWN_MS = 30_000;
const breaker = { failures: 3, cooldownMs: COOLDOWN_MS };

function fail(rig, count, fields) {
  for (let failed = 0; failed < count; failed++) rig.ask(fields).end("failed");
}

function openTripped(settings) {
  const rig = openScheduler({ breaker, ...settings });
  for (const tenant of ["a", "b", "c"]) fail(rig, 1, { tenant });
  return rig;
}

describe("opening", () => {
  test("takes consecutive failures, and the refusal carries the remaining wait", () => {
    const rig = openScheduler({ breaker });
    fail(rig, 2);
    rig.ask().end();
    fail(rig, 2);
    expect(rig.saved).toEqual([]);
    rig.ask().end("overloaded");
    rig.pass(13_000);
    expect(rig.ask().verdict).toMatchObject({ code: "circuit_open", retryAfterMs: 17_000 });
    expect(rig.saved).toHaveLength(1);
  });

  test.each(["throttled", "unpaid"])("is not caused by %s answers", (kind) => {
    const rig = openScheduler({ breaker });
    for (const call of rig.askMany(10)) call.end(kind);
    expect(rig.status().breaker).toBe("closed");
  });

  test("is caused by answers that break off", () => {
    const rig = openScheduler({ breaker });
    for (let count = 0; count < 3; count++) {
      const call = rig.ask();
      call.report("served");
      call.close({ brokeOff: true });
    }
    expect(rig.status().breaker).toBe("open");
  });

  test("is not reported for one tenant while another succeeds, until that one fails too", () => {
    const rig = openScheduler({ breaker });
    rig.ask({ tenant: "good" }).end();
    fail(rig, 3, { tenant: "bad" });
    expect(rig.status().breaker).toBe("closed");
    fail(rig, 3, { tenant: "good" });
    expect(rig.status().breaker).toBe("open");
  });

  test("is not held off by a success long ago", () => {
    const rig = openScheduler({ breaker });
    rig.ask({ tenant: "good" }).end();
    rig.pass(60_000);
    fail(rig, 3);
    expect(rig.status().breaker).toBe("open");
  });

  test("sheds the waiters", () => {
    const rig = openScheduler({ breaker, slots: 1, classes: [trafficClass("main")] });
    const calls = rig.askMany(5);
    for (const call of calls.slice(0, 3)) call.end("failed");
    expect(statesOf(calls.slice(3))).toEqual(["circuit_open", "circuit_open"]);
    expect(rig.scheduler.nextWakeMs).toBeUndefined();
  });

  test("is not undone by a late success", () => {
    const rig = openScheduler({ breaker });
    const slow = rig.ask();
    fail(rig, 3);
    slow.end();
    expect(rig.status().breaker).toBe("open");
  });

  test("survives a restart, unless the policy has dropped the breaker", () => {
    const [savedBreaker] = openTripped().saved;
    const { verdict } = openScheduler({ breaker }, { savedBreaker }).ask();
    expect(verdict).toMatchObject({ code: "circuit_open", retryAfterMs: COOLDOWN_MS });
    expect(openScheduler({}, { savedBreaker }).ask().state).toBe("granted");
  });
});

describe("probing", () => {
  function openProbing(settings) {
    const rig = openTripped(settings);
    rig.pass(COOLDOWN_MS);
    return { rig, probe: rig.ask() };
  }

  test("lets one call through, whose failure starts another cooldown", () => {
    const { rig, probe } = openProbing();
    expect(statesOf([probe, rig.ask()])).toEqual(["granted", "circuit_open"]);
    expect(rig.status().breaker).toBe("probing");
    probe.end("failed");
    expect(rig.ask().verdict.retryAfterMs).toBe(COOLDOWN_MS);
  });

  test.each([
    ["is answered", (probe) => probe.end()],
    ["is throttled", (probe) => probe.end("throttled")],
    ["is unpaid", (probe) => probe.end("unpaid")],
    ["loses its caller", (probe) => probe.close()],
    ["hangs for a cooldown", (_probe, rig) => rig.pass(COOLDOWN_MS)],
  ])("traffic flows again after a probe that %s", (_how, happen) => {
    const { rig, probe } = openProbing();
    happen(probe, rig);
    expect(rig.ask().end().state).toBe("granted");
    expect(rig.saved.at(-1)).toEqual({ phase: "closed" });
  });

  test("goes ahead though hung calls fill the lowered limit and the rest is reserved", () => {
    const classes = [trafficClass("main"), trafficClass("ops", { reservedSlots: 2, lends: false })];
    const rig = openScheduler({ breaker, slots: 4, isAdaptive: true, classes });
    rig.askMany(2);
    for (let count = 0; count < 3; count++) rig.ask({ className: "ops" }).end("failed");
    const [hung] = rig.running;
    hung.report("overloaded");
    rig.pass(COOLDOWN_MS);
    expect(rig.status()).toMatchObject({ breaker: "open", slotsInUse: 2, limit: 3 });
    expect(rig.ask().state).toBe("granted");
  });

  test("a tenant whose probe failed leaves the next to another", () => {
    const { rig, probe } = openProbing();
    probe.end("failed");
    rig.ask({ tenant: "b" });
    rig.pass(COOLDOWN_MS);
    expect(statesOf([rig.ask(), rig.ask({ tenant: "b" })])).toEqual(["circuit_open", "granted"]);
    rig.granted.at(-1).end();
    fail(rig, 10);
    expect(rig.status().breaker).toBe("closed");
  });

  test("three tenants whose probes fail leave one to a fourth", () => {
    const rig = openTripped();
    const probers = [];
    while (rig.status().breaker !== "closed" && probers.length < 10) {
      rig.ask({ tenant: "good" });
      rig.pass(COOLDOWN_MS);
      for (const tenant of ["a", "b", "c", "good"]) rig.ask({ tenant });
      const [probe] = rig.running;
      probers.push(probe.end(probe.request.tenant === "good" ? "served" : "failed").request.tenant);
    }
    expect(probers).toEqual(["a", "b", "c", "good"]);
  });

  test("after it closes, a backlog is let in by doubling", () => {
    const { rig, probe } = openProbing({ slots: 30, classes: [trafficClass("main")] });
    probe.end();
    rig.askMany(100);
    const rounds = Array.from({ length: 6 }, () => {
      const { size } = rig.running;
      rig.serve(size);
      return size;
    });
    expect(rounds).toEqual([2, 4, 8, 16, 30, 30]);
  });

  test("without classes or slots, the ramp is short and refuses no sequential caller", () => {
    const { rig, probe } = openProbing();
    probe.report("served");
    expect(rig.ask({ slots: 1 }).end().state).toBe("granted");
    probe.close();
    expect(rig.ask({ slots: 9 }).end().state).toBe("granted");
    expect(statesOf(rig.askMany(50))).toContain("overloaded");
    rig.pass(2000);
    expect(statesOf(rig.askMany(500))).not.toContain("overloaded");
  });
});
