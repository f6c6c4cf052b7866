import { describe, expect, test } from "vitest";
import { HELD_TENANTS_MAX } from "../../../../src/core/scheduler/quorum.ts";
import { openScheduler as openGate } from "../../../../tools/simulation/gates.ts";
import { between, percent } from "../../../../tools/simulation/statistics.ts";
import { simulate } from "../../../../tools/simulation/world.ts";
import { openScheduler, statesOf, trafficClass } from "../../support/scheduler.ts";

const COOLDOWN_MS = 30_000;
const breaker = { failures: 5, cooldownMs: COOLDOWN_MS };
const QUEUED = { classes: [trafficClass("main")] };
const WAIT = { retryAfterMs: 2000 };
const openAdaptive = (settings) => openScheduler({ slots: 20, isAdaptive: true, ...settings });
const grantsOf = (calls) => calls.filter(({ state }) => state === "granted").length;

function meet(rig, tenant, count, kind, outcome) {
  for (let met = 0; met < count; met++) rig.ask({ tenant }).end(kind, outcome);
}

describe("failures", () => {
  test("of two tenants hold back those two, and a third's close the upstream to all", () => {
    const rig = openScheduler({ breaker });
    for (const tenant of ["a", "b"]) meet(rig, tenant, 5, "failed");
    expect(rig.ask().verdict).toMatchObject({
      code: "circuit_open",
      reason: expect.stringContaining("This tenant's"),
      retryAfterMs: COOLDOWN_MS,
    });
    expect(rig.ask({ tenant: "c" }).end("failed").state).toBe("granted");
    expect(rig.ask({ tenant: "d" }).state).toBe("circuit_open");
  });

  test("of three tenants close nothing with a success between, or before there are enough", () => {
    const rig = openScheduler({ breaker });
    for (let round = 0; round < 2; round++) {
      for (const tenant of "abcd") meet(rig, tenant, 1, "failed");
      expect(rig.ask({ tenant: "good" }).end().state).toBe("granted");
    }
  });

  test("of a lone tenant are reported and survive a restart, but refuse nobody else", () => {
    const first = openScheduler({ breaker });
    meet(first, "a", 5, "failed");
    const rig = openScheduler({ breaker }, { savedBreaker: first.saved.at(-1) });
    expect([rig.status().breaker, rig.ask().state]).toEqual(["open", "circuit_open"]);
    const others = rig.askMany(50, { tenant: "b" });
    expect(grantsOf(others)).toBe(50);
    others[0].end();
    expect(rig.saved).toEqual([{ phase: "closed" }]);
    expect(rig.ask().state).toBe("circuit_open");
  });

  test("shed their own tenant's waiters only, and its probe then waits its turn", () => {
    const rig = openScheduler({ breaker: { failures: 1, cooldownMs: 1000 }, slots: 1, ...QUEUED });
    meet(rig, "good", 1, "served");
    const [failing, own] = rig.askMany(2);
    const other = rig.ask({ tenant: "good" });
    failing.end("failed");
    expect(statesOf([own, other])).toEqual(["circuit_open", "granted"]);
    rig.pass(1000);
    const probes = rig.askMany(2);
    expect(statesOf(probes)).toEqual(["waiting", "waiting"]);
    other.end();
    expect(statesOf(probes)).toEqual(["granted", "circuit_open"]);
  });

  test("are followed by a ramp for their own tenant only", () => {
    const rig = openScheduler({ breaker, slots: 20 });
    meet(rig, "a", 5, "failed");
    rig.pass(COOLDOWN_MS);
    meet(rig, "a", 1, "served");
    expect(grantsOf(rig.askMany(15, { tenant: "b" }))).toBe(15);
    expect(statesOf(rig.askMany(3))).toEqual(["granted", "granted", "overloaded"]);
  });

  test("of the tenant troubled longest ago are forgotten when the table is full", () => {
    const rig = openScheduler({ breaker: { failures: 1, cooldownMs: COOLDOWN_MS } });
    for (let at = 0; at <= HELD_TENANTS_MAX; at++) {
      meet(rig, `t${at}`, 1, "failed");
      meet(rig, "good", 1, "served");
    }
    const calls = ["t0", "t1"].map((tenant) => rig.ask({ tenant }));
    expect(statesOf(calls)).toEqual(["granted", "circuit_open"]);
  });
});

describe.each(["throttled", "overloaded"])("answers that are %s", (kind) => {
  test("cut the limits of the two tenants that meet them, and no other's", () => {
    const rig = openAdaptive();
    for (const tenant of ["a", "b"]) meet(rig, tenant, 20, kind);
    const own = rig.askMany(2);
    expect(statesOf(own)).toEqual(["granted", "overloaded"]);
    expect(own[1].verdict.reason).toContain("this tenant's");
    expect(grantsOf(rig.askMany(20, { tenant: "good" }))).toBe(19);
  });

  test("pause their own tenant, whose waiters others pass", () => {
    const rig = openAdaptive(QUEUED);
    meet(rig, "a", 1, kind, WAIT);
    const calls = [rig.ask(), rig.ask({ tenant: "good" })];
    expect(statesOf(calls)).toEqual(["waiting", "granted"]);
    rig.pass(5000);
    expect(calls[0].verdict).toMatchObject({ kind: "granted", waitedMs: 2000 });
  });

  test("pause and cut for all once three tenants have met them", () => {
    const rig = openAdaptive();
    for (const tenant of "abc") meet(rig, tenant, 1, kind, WAIT);
    expect(rig.ask({ tenant: "d" }).state).toBe("overloaded");
    expect(rig.status().limit).toBe(15);
  });

  test("for one model leave another model alone, whoever meets them", () => {
    const rig = openAdaptive();
    rig.ask({ model: "small" }).end();
    for (const tenant of "abc") rig.ask({ tenant, model: "big" }).end(kind, WAIT);
    expect(rig.ask({ tenant: "d", model: "big" }).verdict).toMatchObject({ model: "big" });
    expect(rig.ask({ model: "small" }).state).toBe("granted");
    expect(rig.status().limit).toBe(20);
  });
});

test("the slow queue of a throttled tenant gets nobody else refused", () => {
  const rig = openAdaptive({ classes: [trafficClass("main", { waitMsMax: 60_000 })] });
  meet(rig, "good", 1, "served");
  meet(rig, "a", 20, "throttled");
  rig.askMany(50);
  for (let count = 0; count < 8; count++) {
    rig.pass(5000);
    [...rig.running][0].end("throttled");
  }
  const calls = rig.askMany(30, { tenant: "good", patienceMs: 1000 });
  expect(new Set(statesOf(calls))).toEqual(new Set(["granted", "waiting"]));
});

test("a throttled tenant keeps its class's reserved slot", () => {
  const ops = trafficClass("ops", { reservedSlots: 2, lends: false });
  const rig = openAdaptive({ classes: [trafficClass("bulk"), ops] });
  meet(rig, "good", 1, "served");
  meet(rig, "a", 2, "throttled");
  expect(grantsOf(rig.askMany(20))).toBe(11);
  expect(rig.ask({ className: "ops" }).state).toBe("granted");
});

test.each([
  [["a"], false],
  [["a", "b", "c"], true],
])("slow answers to %j lower the limit for all: %s", (tenants, isShared) => {
  const rig = openAdaptive();
  rig.askMany(12, { tenant: "good" });
  for (let at = 0; at < 100; at++) {
    const firstByteMs = at < 60 ? 100 : 5000;
    rig.ask({ tenant: tenants[at % tenants.length] }).end("served", { firstByteMs });
  }
  expect(rig.status().limit).toBe(isShared ? 17 : 20);
});

test.each([2, 3, 50])(
  "a provider that %i tenants overload is relieved, and still used",
  (count) => {
    const flows = Array.from({ length: count }, (_, at) => ({
      tenant: `t${at}`,
      perSecond: 30 / count,
    }));
    const world = { durationMs: 120_000, flows, providerSlotsAt: () => 10 };
    const calls = between(simulate(world, openGate, 1).calls, 30_000, 120_000);
    const throttled = percent(calls, ({ kind }) => kind === "throttled");
    const servedPerSecond = calls.filter(({ kind }) => kind === "served").length / 90;
    expect(throttled).toBeLessThan(10);
    expect(servedPerSecond).toBeGreaterThan(8.5);
  },
);
