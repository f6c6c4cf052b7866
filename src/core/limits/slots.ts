import { partitionKey, type CountLimit, type CountMeter, type LimitCost } from "./limit.ts";

/** The slots that one request holds. Each is freed once, however often it is asked. */
export interface SlotHold {
  /** The slots that it still has. */
  readonly taken: readonly LimitCost<CountLimit>[];
  /** Frees the slots of one meter, or all of them. */
  release(meter?: CountMeter): void;
}

/** Counts of requests in flight. They live in memory, as the requests do. */
export class Slots {
  readonly #taken = new Map<string, number>();
  readonly #deadlinesMs = new Map<SlotHold, number>();
  #earliestDeadlineMs = Infinity;

  /** The slots in use, by `partitionKey`. */
  get taken(): ReadonlyMap<string, number> {
    return this.#taken;
  }

  remaining(limitCost: LimitCost<CountLimit>): number {
    return Math.max(0, limitCost.limit.slots - (this.#taken.get(partitionKey(limitCost)) ?? 0));
  }

  /**
   * Takes a request's slots. Each hold has its own deadline, so other traffic cannot keep a lost
   * slot alive.
   */
  take(limitCosts: readonly LimitCost<CountLimit>[], deadlineMs: number): SlotHold {
    const hold = {
      taken: limitCosts,
      release: (meter?: CountMeter): void => {
        const kept = hold.taken.filter(({ limit }) => meter !== undefined && limit.meter !== meter);
        for (const limitCost of hold.taken)
          if (!kept.includes(limitCost)) this.#add(limitCost, -limitCost.amount);
        hold.taken = kept;
        if (kept.length === 0) this.#deadlinesMs.delete(hold);
      },
    };
    for (const limitCost of limitCosts) this.#add(limitCost, limitCost.amount);
    this.#deadlinesMs.set(hold, deadlineMs);
    this.#earliestDeadlineMs = Math.min(this.#earliestDeadlineMs, deadlineMs);
    return hold;
  }

  releaseOverdue(nowMs: number): void {
    if (nowMs < this.#earliestDeadlineMs) return;
    this.#earliestDeadlineMs = Infinity;
    for (const [hold, deadlineMs] of this.#deadlinesMs) {
      if (deadlineMs <= nowMs) hold.release();
      else this.#earliestDeadlineMs = Math.min(this.#earliestDeadlineMs, deadlineMs);
    }
  }

  #add(limitCost: LimitCost, amount: number): void {
    const key = partitionKey(limitCost);
    const taken = (this.#taken.get(key) ?? 0) + amount;
    if (taken < 0) throw new Error(`More slots of ${limitCost.limit.name} were freed than taken`);
    if (taken === 0) this.#taken.delete(key);
    else this.#taken.set(key, taken);
  }
}
