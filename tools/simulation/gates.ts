import { CounterCache, type CounterStore } from "../../src/core/limits/counter-cache.ts";
import { LimitChecker } from "../../src/core/limits/limit-checker.ts";
import { Scheduler } from "../../src/core/scheduler/scheduler.ts";
import type { Capacity, Outcome, SlotRequest } from "../../src/core/scheduler/types.ts";
import type { Clock } from "./clock.ts";
import type { Random } from "./random.ts";

/** Starts the call, which ends by `finish`. */
type Send = (finish: (outcome: Outcome) => void) => void;

/** What stands between the callers and the provider. */
export interface Gate {
  /** `send` is never called for an ask that is shed. */
  enter(ask: SlotRequest, send: Send): void;
  readonly waiting: number;
}

export type OpenGate = (capacity: Capacity, clock: Clock, random: Random) => Gate;

/** Nothing restarts in a simulation, so the accounts' memory is enough. */
const NO_STORE: CounterStore = {
  list: () => [],
  get: () => undefined,
  put() {},
  count: () => 0,
  deleteFull() {},
  deleteLimit() {},
};

/** The real scheduler, woken only when it asks to be. */
export const openScheduler: OpenGate = (capacity, clock, random) => {
  const limitChecker = new LimitChecker(new CounterCache(NO_STORE));
  const ports = { limitChecker, random, savedBreaker: undefined, saveBreaker() {} };
  const scheduler = new Scheduler(capacity, ports);
  let cancelWake: (() => void) | undefined;

  function rearm(): void {
    cancelWake?.();
    if (scheduler.nextWakeMs === undefined) return;
    cancelWake = clock.at(scheduler.nextWakeMs, () => {
      scheduler.tick(clock.nowMs);
      rearm();
    });
  }

  return {
    enter(ask, send) {
      const ticket = scheduler.arrive(ask, clock.nowMs, ({ kind }) => {
        if (kind === "shed") return;
        send((outcome) => {
          ticket.report(outcome, clock.nowMs);
          ticket.close({ wasSent: true, used: {}, brokeOff: false }, clock.nowMs);
          rearm();
        });
      });
      rearm();
    },
    get waiting() {
      return scheduler.status(clock.nowMs).classes.reduce((sum, { length }) => sum + length, 0);
    },
  };
};

/** The same ceiling on calls in flight, behind one queue that refuses nobody. */
export const openFifo: OpenGate = ({ slots = Infinity }) => {
  const arrivals: Send[] = [];
  let started = 0;
  let running = 0;

  function dispatch(): void {
    while (running < slots && started < arrivals.length) {
      running++;
      arrivals[started++]?.(() => {
        running--;
        dispatch();
      });
    }
  }

  return {
    enter(_ask, send) {
      arrivals.push(send);
      dispatch();
    },
    get waiting() {
      return arrivals.length - started;
    },
  };
};
