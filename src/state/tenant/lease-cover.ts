import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import {
  isRateCost,
  partitionKey,
  type Limit,
  type LimitCost,
  type RateLimit,
} from "../../core/limits/limit.ts";
import type { Database } from "../storage/database.ts";

const KEY = "leases";
/** How far ahead a cover is written at most. */
export const COVER_AHEAD_MS = 1000;
/** How far at least, and how much refill it has to spare. */
const AHEAD_MS_MIN = 100;
const AHEAD_SHARE_OF_FREE = 0.1;

/** The most that all leases can have taken of each partition, beyond what its counter's row has. */
export interface Cover {
  readonly amounts: readonly LimitCost[];
  /** When the last hold will have ended. */
  readonly untilMs: number;
}

export type CoverStorage = Pick<Database, "get" | "put" | "delete">;

/** What all leases hold of one partition. */
export interface Holding extends LimitCost {
  /** The part that a restart has left, for which nothing is written ahead. */
  readonly inherited: number;
}

/** A limit without the policy's part of it, which cannot be stored. */
function plain(limit: Limit): Limit {
  const { name, shadow, account } = limit;
  return "rate" in limit
    ? { name, shadow, account, meter: limit.meter, rate: limit.rate }
    : { name, shadow, account, meter: limit.meter, slots: limit.slots };
}

/**
 * The one row that stands for all of an object's leases after a restart. It is written before a grant
 * leaves, and with some room to spare, so most grants and reports write nothing.
 */
export class LeaseCover {
  readonly #storage: CoverStorage;
  readonly #limitChecker: LimitChecker;
  /** What the row has of each partition, less what has been charged in memory since. */
  readonly #left = new Map<string, number>();
  #untilMs: number | undefined;
  #writtenAtMs = -Infinity;

  constructor(storage: CoverStorage, limitChecker: LimitChecker) {
    this.#storage = storage;
    this.#limitChecker = limitChecker;
  }

  get isStored(): boolean {
    return this.#untilMs !== undefined;
  }

  /** Reads what the object's last instance left. */
  read(): Cover | undefined {
    const cover = this.#storage.get<Cover>(KEY);
    if (cover) this.#remember(cover);
    return cover;
  }

  covers(holdings: readonly LimitCost[], untilMs: number): boolean {
    return (
      untilMs <= (this.#untilMs ?? -Infinity) &&
      holdings.every((it) => it.amount <= (this.#left.get(partitionKey(it)) ?? 0))
    );
  }

  /** Charges in memory what was held. The row stands for it until the counters are written. */
  charge(costs: readonly LimitCost<RateLimit>[], atMs: number): void {
    this.#limitChecker.chargeUnwritten(costs, atMs, () => {});
    for (const cost of costs) {
      const key = partitionKey(cost);
      this.#left.set(key, (this.#left.get(key) ?? 0) - cost.amount);
    }
  }

  /** Writes the counters, and a cover for what is held now and will soon be. */
  writeAhead(
    holdings: readonly Holding[],
    untilMs: number,
    inheritedUntilMs: number,
    nowMs: number,
  ): void {
    const amounts = holdings.map((it) => ({ ...it, amount: it.amount + this.#spare(it, nowMs) }));
    // Where its amounts run out sooner, more time would only prolong the hold after a restart.
    const aheadMs = Math.max(AHEAD_MS_MIN, 2 * (nowMs - this.#writtenAtMs));
    this.#writtenAtMs = nowMs;
    this.write(amounts, Math.max(untilMs + Math.min(aheadMs, COVER_AHEAD_MS), inheritedUntilMs));
  }

  /** Writes the counters, and a cover for just `holdings`. */
  write(holdings: readonly LimitCost[], untilMs: number): void {
    const amounts = holdings
      .filter(({ amount }) => amount > 0)
      .map(({ limit, partition, amount }) => ({ limit: plain(limit), partition, amount }));
    this.#limitChecker.writeCounters();
    this.#storage.put(KEY, { amounts, untilMs });
    this.#remember({ amounts, untilMs });
  }

  /** Writes the counters, and deletes the row. */
  delete(): void {
    if (!this.isStored) return;
    this.#limitChecker.writeCounters();
    this.#storage.delete(KEY);
    this.#left.clear();
    this.#untilMs = undefined;
  }

  /** A crash is charged this too, so it is at most a tenth of what is free and a moment's refill. */
  #spare(holding: Holding, nowMs: number): number {
    if (!isRateCost(holding)) return 0;
    const { algorithm, amount, period } = holding.limit.rate;
    const refill = algorithm === "balance" ? 0 : (amount * AHEAD_MS_MIN) / period.ms;
    const free = Math.max(0, this.#limitChecker.leasable(holding, nowMs) ?? 0);
    const soon = 2 * (holding.amount - holding.inherited);
    return Math.floor(Math.min(soon, free * AHEAD_SHARE_OF_FREE + refill));
  }

  #remember({ amounts, untilMs }: Cover): void {
    this.#left.clear();
    for (const cost of amounts) this.#left.set(partitionKey(cost), cost.amount);
    this.#untilMs = untilMs;
  }
}
