import { partitionKey, type CountLimit, type CountMeter, type Demand } from "./limit.ts";

/** The slots that one request holds. Each is freed once, however often it is asked. */
export interface Holding {
  /** Frees the slots of one meter, or all of them. */
  release(meter?: CountMeter): void;
}

/** Counts of requests in flight. They live in memory, as the requests do. */
export class Slots {
  readonly #taken = new Map<string, number>();
  readonly #deadlinesMs = new Map<Holding, number>();
  #earliestDeadlineMs = Infinity;

  remaining(demand: Demand<CountLimit>): number {
    return Math.max(0, demand.limit.slots - (this.#taken.get(partitionKey(demand)) ?? 0));
  }

  /** Each holding has its own deadline, so other traffic cannot keep a lost slot alive. */
  take(demands: readonly Demand<CountLimit>[], deadlineMs: number): Holding {
    let held = demands;
    const holding: Holding = {
      release: (meter) => {
        const kept = held.filter(({ limit }) => meter !== undefined && limit.meter !== meter);
        for (const demand of held) if (!kept.includes(demand)) this.#add(demand, -demand.amount);
        held = kept;
        if (held.length === 0) this.#deadlinesMs.delete(holding);
      },
    };
    for (const demand of demands) this.#add(demand, demand.amount);
    this.#deadlinesMs.set(holding, deadlineMs);
    this.#earliestDeadlineMs = Math.min(this.#earliestDeadlineMs, deadlineMs);
    return holding;
  }

  releaseOverdue(nowMs: number): void {
    if (nowMs < this.#earliestDeadlineMs) return;
    this.#earliestDeadlineMs = Infinity;
    for (const [holding, deadlineMs] of this.#deadlinesMs) {
      if (deadlineMs <= nowMs) holding.release();
      else this.#earliestDeadlineMs = Math.min(this.#earliestDeadlineMs, deadlineMs);
    }
  }

  #add(demand: Demand, amount: number): void {
    const key = partitionKey(demand);
    const taken = (this.#taken.get(key) ?? 0) + amount;
    if (taken < 0) throw new Error(`More slots of ${demand.limit.name} were freed than taken`);
    if (taken === 0) this.#taken.delete(key);
    else this.#taken.set(key, taken);
  }
}
