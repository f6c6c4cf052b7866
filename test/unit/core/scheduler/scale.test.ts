import { expect, test } from "vitest";
import { scaleVerdictOf } from "../../../../src/core/scheduler/scale.ts";
import { openScheduler, trafficClass } from "../../support/scheduler.ts";

/** The real scheduler, with one class. `verdict` gives its verdict and reason, as in "hold steady". */
function open(slots, settings) {
  const classes = [trafficClass("live", settings)];
  const rig = openScheduler({ slots, classes });
  function verdict(change) {
    const signals = rig.scheduler.signals.recent(rig.durableLimits.nowMs);
    const scale = scaleVerdictOf({ ...rig.status(), isPaused: false, signals, ...change }, classes);
    return `${scale.verdict} ${scale.reason}`;
  }
  return { ...rig, verdict };
}

test("an upstream is idle 10 s after its last arrival, and never with a call in flight", () => {
  const rig = open(2);
  expect(rig.verdict()).toBe("down idle");
  rig.ask().end();
  rig.pass(9999);
  expect(rig.verdict()).toBe("hold steady");
  rig.pass(1);
  expect(rig.verdict()).toBe("down idle");
  rig.ask();
  rig.pass(60_000);
  expect(rig.verdict()).toBe("hold steady");
});

test.for([
  ["as many waiters as slots", 100, 4],
  ["half of its places taken", 4, 2],
])("a queue is long with %s", ([, queueMax, waiters]) => {
  const rig = open(4, { queueMax });
  rig.askMany(4 + waiters - 1);
  expect(rig.verdict()).toBe("hold steady");
  rig.ask();
  expect(rig.verdict()).toBe("up queue_long");
});

test.for([
  ["5 s", 30_000, 5000],
  ["half of its class's wait", 2000, 1000],
])("a queue is old after %s", ([, waitMsMax, oldMs]) => {
  const rig = open(4, { waitMsMax });
  rig.askMany(5);
  rig.pass(oldMs - 1);
  expect(rig.verdict()).toBe("hold steady");
  rig.pass(1);
  expect(rig.verdict()).toBe("up queue_old");
});

test("shedding asks for workers for 10 s", () => {
  const rig = open(1, { queueMax: 0 });
  expect(rig.askMany(2)[1].state).toBe("overloaded");
  rig.pass(9999);
  expect(rig.verdict()).toBe("up shedding");
  rig.pass(1);
  expect(rig.verdict()).toBe("hold steady");
});

test("a 429 holds for 10 s, and then the queue speaks again", () => {
  const rig = open(1);
  rig.askMany(5)[0].end("throttled");
  rig.pass(9999);
  expect(rig.verdict()).toBe("hold throttled");
  rig.pass(1);
  expect(rig.verdict()).toBe("up queue_old");
});

test("each bottleneck outranks the next, and all of them a long queue", () => {
  const rig = open(1);
  rig.askMany(5);
  const evidence = {};
  for (const [change, expected] of [
    [{ quotaUsed: 0.79 }, "up queue_long"],
    [{ quotaUsed: 0.8 }, "hold quota"],
    [{ signals: new Set(["throttled"]) }, "hold throttled"],
    [{ breaker: "probing" }, "hold breaker"],
    [{ isPaused: true }, "hold paused"],
  ])
    expect(rig.verdict(Object.assign(evidence, change))).toBe(expected);
});
