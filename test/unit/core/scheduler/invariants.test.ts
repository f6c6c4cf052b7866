import fc from "fast-check";
import { expect, test } from "vitest";
import { Heap } from "../../../../src/lib/util/heap.ts";
import { rateLimit } from "../../support/ledger.ts";
import { openScheduler, trafficClass } from "../../support/scheduler.ts";

const upTo = (min, max) => fc.integer({ min, max });
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const classSettings = fc.record({
  reservedSlots: upTo(0, 2),
  weight: upTo(1, 5),
  queueMax: upTo(0, 8),
  waitMsMax: upTo(1, 5000),
  lends: fc.boolean(),
});

/** `spare` slots beyond those that the classes reserve. */
function capacityOf(settings, spare) {
  const classes = settings.map((each, index) => trafficClass(`c${index}`, each));
  const reserved = classes.reduce((sum, { reservedSlots }) => sum + reservedSlots, 0);
  return { classes, slots: Math.max(1, reserved + spare) };
}

const requests = fc.record({
  tenant: fc.constantFrom("a", "b", "c"),
  className: fc.constantFrom("c0", "c1", "c2"),
  model: fc.constantFrom("m", "m", "n", undefined),
  weight: upTo(1, 3),
  slots: fc.constantFrom(1, 1, 1, 2, 3),
  isRetry: fc.constantFrom(false, false, false, true),
  patienceMs: maybe(upTo(0, 3000)),
  supersedeKey: maybe(fc.constantFrom("x", "y", undefined)),
});
const kinds = fc.constantFrom("served", "served", "throttled", "unpaid", "overloaded", "failed");
const steps = fc.oneof(
  { weight: 4, arbitrary: fc.record({ request: requests }) },
  { weight: 2, arbitrary: fc.record({ end: fc.nat(), kinds, retryAfterMs: maybe(upTo(0, 900)) }) },
  fc.record({ close: fc.nat(), brokeOff: fc.boolean() }),
  fc.record({ passMs: upTo(0, 1500) }),
);
const policies = fc.record({
  terms: fc.array(classSettings, { maxLength: 3 }),
  spare: upTo(0, 4),
  isAdaptive: fc.boolean(),
  breaker: maybe(fc.record({ failures: upTo(1, 4), cooldownMs: upTo(1, 2000) })),
  perSecond: maybe(upTo(1, 6)),
});

function take(step, rig, calls) {
  if (step.request) {
    calls.push(rig.ask(step.request));
  } else if (step.kinds) {
    const running = [...rig.running];
    running[step.end % running.length]?.end(step.kinds, { retryAfterMs: step.retryAfterMs });
  } else if (step.passMs !== undefined) {
    rig.pass(step.passMs);
  } else if (calls.length > 0) {
    const call = calls[step.close % calls.length];
    call.hasLeft ||= call.state === "waiting";
    call.close({ brokeOff: step.brokeOff });
  }
}

test("whatever happens, bounds hold, each request gets one verdict and nothing leaks", () => {
  const histories = fc.array(steps, { maxLength: 150, size: "max" });
  fc.assert(
    fc.property(policies, histories, ({ terms: settings, spare, perSecond, ...rest }, history) => {
      const { classes, slots } = capacityOf(settings, spare);
      const rates = perSecond ? [rateLimit("requests", perSecond, 1000)] : [];
      const rig = openScheduler({ classes, slots, rates, ...rest });
      const calls = [];

      for (const step of history) {
        const grantsBefore = rig.granted.length;
        take(step, rig, calls);
        const status = rig.status();
        const held = [...rig.running].reduce((sum, { request }) => sum + request.slots, 0);
        expect(status.slotsInUse).toBe(held);
        expect(held).toBeLessThanOrEqual(slots);
        // Only a probe, or a call that is larger than what a lowered limit leaves, may pass that limit.
        if (step.request && rig.granted.length > grantsBefore && status.breaker === "closed") {
          expect(held - rig.granted.at(-1).request.slots).toBeLessThan(status.limit);
        }

        const waiting = calls.filter(({ state, hasLeft }) => state === "waiting" && !hasLeft);
        expect(status.classes.reduce((sum, { length }) => sum + length, 0)).toBe(waiting.length);
        expect(rig.scheduler.nextWakeMs !== undefined).toBe(waiting.length > 0);
        for (const [index, { length, oldestWaitMs }] of status.classes.entries()) {
          expect(length).toBeLessThanOrEqual(classes[index].queueMax);
          expect(oldestWaitMs).toBeLessThan(classes[index].waitMsMax);
        }
      }

      rig.pass(5000);
      for (const call of calls) call.close();
      expect(rig.status().slotsInUse).toBe(0);
      expect(rig.scheduler.nextWakeMs).toBeUndefined();
      for (const { request, verdict, verdicts, hasLeft, state } of calls) {
        expect(verdicts).toHaveLength(hasLeft ? 0 : 1);
        expect(verdict?.waitedMs ?? 0).toBeLessThanOrEqual(request.patienceMs ?? 5000);
        const mayReturn = ["overloaded", "queue_timeout", "circuit_open"].includes(state);
        expect(Number.isInteger(verdict?.retryAfterMs) && verdict.retryAfterMs > 0).toBe(mayReturn);
      }
    }),
  );
});

test("a request of any class and size is served, though small ones keep every class saturated", () => {
  const someClasses = fc.array(classSettings, { minLength: 1, maxLength: 3 });
  fc.assert(
    fc.property(someClasses, upTo(0, 4), fc.nat(), fc.nat(), (settings, spare, pick, size) => {
      const roomy = settings.map((each) => ({ ...each, queueMax: 100 }));
      const { classes, slots } = capacityOf(roomy, spare);
      const rig = openScheduler({ classes, slots });
      for (const { name } of classes) rig.askMany(slots + 5, { className: name });

      const own = classes[pick % classes.length];
      const unlent = classes.filter((other) => other !== own && !other.lends);
      const reach = unlent.reduce((left, { reservedSlots }) => left - reservedSlots, slots);
      fc.pre(reach > 0);
      const large = rig.ask({ tenant: "large", className: own.name, slots: 1 + (size % reach) });
      for (let round = 0; round < 1000 && large.state === "waiting"; round++) {
        for (const { request } of rig.serve(1)) rig.ask({ className: request.className });
      }
      expect(large.state).toBe("granted");
    }),
  );
});

test("the heap's first item is the least, after any additions, moves and removals", () => {
  const changes = fc.array(fc.tuple(upTo(0, 30), maybe(upTo(0, 99))), {
    maxLength: 200,
    size: "max",
  });
  fc.assert(
    fc.property(changes, (history) => {
      const keys = new Map();
      const heap = new Heap((a, b) => keys.get(a) - keys.get(b));
      for (const [item, key] of history) {
        if (key === undefined) {
          heap.delete(item);
          keys.delete(item);
        } else {
          keys.set(item, key);
          heap.set(item);
        }
        expect(keys.get(heap.first) ?? Infinity).toBe(Math.min(...keys.values()));
      }
    }),
  );
});
