import { Scheduler } from "../../../src/core/scheduler/scheduler.ts";
import { openLimitChecker, START_MS } from "./ledger.ts";

export const trafficClass = (name, settings = {}) => ({
  name,
  reservedSlots: 0,
  weight: 1,
  queueMax: 100,
  waitMsMax: 30_000,
  lends: true,
  ...settings,
});

export const SENT = { wasSent: true, used: {}, brokeOff: false };

/** The real scheduler and limit checker, on a clock that the test holds. */
export function openScheduler(settings = {}, { savedBreaker, random = () => 0 } = {}) {
  const capacity = { rates: [], isAdaptive: false, refunds: true, classes: [], ...settings };
  const durableLimits = openLimitChecker();
  const saved = [];
  const scheduler = new Scheduler(capacity, {
    limitChecker: durableLimits,
    random,
    savedBreaker,
    saveBreaker: (state) => saved.push(JSON.parse(JSON.stringify(state))),
  });

  const rig = {
    scheduler,
    durableLimits,
    saved,
    /** Every call that was granted, in order. */
    granted: [],
    /** Those of them that have not ended. */
    running: new Set(),
    status: () => scheduler.status(durableLimits.nowMs),
    elapsedMs: () => durableLimits.nowMs - START_MS,
    halt: (isHalted) => scheduler.setHalted(isHalted, durableLimits.nowMs),
    resize: (change) => scheduler.resize({ ...capacity, ...change }, durableLimits.nowMs),

    ask(fields = {}) {
      const request = {
        tenant: "a",
        weight: 1,
        className: capacity.classes[0]?.name,
        requests: 1,
        slots: 1,
        isRetry: false,
        lifetimeMs: 3_600_000,
        ...fields,
      };
      const call = {
        request,
        verdicts: [],
        /** `waiting`, `granted` or the code that it was shed with. */
        get state() {
          return this.verdict?.code ?? this.verdict?.kind ?? "waiting";
        },
        get verdict() {
          return this.verdicts[0];
        },
        report: (kind, outcome) => ticket.report({ kind, ...outcome }, durableLimits.nowMs),
        releaseSlots: () => ticket.releaseSlots(durableLimits.nowMs),
        close(closing) {
          rig.running.delete(call);
          ticket.close({ ...SENT, ...closing }, durableLimits.nowMs);
        },
        end(kind = "served", outcome = {}) {
          call.report(kind, outcome);
          call.close();
          return call;
        },
      };
      const ticket = scheduler.arrive(request, durableLimits.nowMs, (verdict) => {
        call.verdicts.push(verdict);
        if (verdict.kind !== "granted") return;
        rig.granted.push(call);
        rig.running.add(call);
      });
      return call;
    },

    askMany: (count, fields) => Array.from({ length: count }, () => rig.ask(fields)),

    /** Lets time pass, and ticks only when the scheduler has asked for it. */
    pass(ms) {
      const untilMs = durableLimits.nowMs + ms;
      while (scheduler.nextWakeMs <= untilMs) {
        if (scheduler.nextWakeMs <= durableLimits.nowMs)
          throw new Error("A wake-up is not in the future");
        durableLimits.nowMs = scheduler.nextWakeMs;
        scheduler.tick(durableLimits.nowMs);
      }
      durableLimits.nowMs = untilMs;
    },

    /** Ends the oldest running call `count` times, `everyMs` apart. Returns what that let in. */
    serve(count, everyMs = 0) {
      const before = rig.granted.length;
      for (let served = 0; served < count; served++) {
        rig.pass(everyMs);
        const [oldest] = rig.running;
        oldest.end();
      }
      return rig.granted.slice(before);
    },
  };
  return rig;
}

export const statesOf = (calls) => calls.map(({ state }) => state);

export const countOf = (calls, field, value) =>
  calls.filter(({ request }) => request[field] === value).length;
