export const ALGORITHM_NAMES = [
  "token-bucket",
  "sliding-window",
  "fixed-window",
  "leaky-bucket",
] as const;
/** An algorithm's name. A policy picks `balance` by the period `total`. */
export type AlgorithmName = (typeof ALGORITHM_NAMES)[number] | "balance";

export interface Period {
  /**
   * The period's length. A month counts as 30 days, except in a fixed window, which follows the
   * calendar. `total` is 0.
   */
  readonly ms: number;
  readonly months?: number;
}

export interface Rate {
  readonly algorithm: AlgorithmName;
  readonly amount: number;
  readonly period: Period;
  /** The most that can be spent at once. It differs from `amount` only in a token bucket. */
  readonly capacity: number;
  /** The longest that a leaky bucket delays a request. */
  readonly delayMsMax: number;
}

/** A refill below the rate, while an upstream's quota is short. It is not stored. */
export interface Slowdown {
  /** Thousandths of the rate. */
  readonly permille: number;
  readonly untilMs: number;
}

/** Closes a refundable charge, giving back up to `amount` of it. Returns what came back. */
export type Refund = (amount: number) => number;

/**
 * What one partition has spent under one algorithm.
 *
 * Time enters through `advance` alone and never runs backwards: every other method answers as of
 * `atMs`. A clock that steps back therefore pauses the refill and gives nothing twice.
 */
export abstract class Counter<State = unknown> {
  /**
   * The rate that it counts under. It may be replaced by a rate under which spend comes back in the
   * same way.
   */
  rate: Rate;
  atMs: number;
  /** The slowdown in force. Only buckets heed it, as a window has no pace to slow. */
  slowdown: Slowdown | undefined;

  constructor(rate: Rate, atMs: number) {
    this.rate = rate;
    this.atMs = atMs;
  }

  advance(nowMs: number): void {
    if (nowMs <= this.atMs) return;
    this.elapse(nowMs);
    this.atMs = nowMs;
    if (this.slowdown && nowMs >= this.slowdown.untilMs) this.slowdown = undefined;
  }

  remaining(): number {
    return Math.max(0, this.rate.capacity - this.spent());
  }

  /** What was spent beyond the capacity, and must be waited off or paid before anything fits. */
  debt(): number {
    return Math.max(0, this.spent() - this.rate.capacity);
  }

  /** How long a request that is admitted now must be held back. */
  delayMs(): number {
    return 0;
  }

  /** The last moment at which a charge still counts together with one made now. */
  windowEndMs(): number {
    return Infinity;
  }

  abstract spent(): number;
  /** The wait until `cost` fits: 0 if it fits now. `cost` is at most the capacity. */
  abstract waitMs(cost: number): number;
  /** When everything spent so far will have come back. */
  abstract fullAtMs(): number;
  /** Spends `amount`. It never refuses: what exceeds the capacity is debt. */
  abstract charge(amount: number): void;
  /** Spends `amount`, and returns its refund, which must be called exactly once. */
  abstract chargeRefundable(amount: number): Refund;
  /** Takes back `amount` of a charge made at `chargedAtMs`, less what may have come back since. */
  abstract giveBack(amount: number, chargedAtMs: number): void;
  /** The counter's state as plain JSON, which `restore` takes back. */
  abstract state(): State;
  abstract restore(state: State): void;

  /** Lets the time from `atMs` to `nowMs` pass. */
  protected abstract elapse(nowMs: number): void;
}
