const REFUSAL_CUT = 0.75;
const LATENCY_CUT = 0.85;
/** The lowest that slowness alone takes the limit. */
const LATENCY_LIMIT_MIN = 4;
const GROWTH_SHARE = 0.05;
const GROWTH_INTERVAL_MS = 1000;
/** The wait before the step back up to the limit that was last too much. */
const RETEST_INTERVAL_MS = 5000;
const FORGET_AFTER_IDLE_MS = 60_000;

/** A call that has been answered. */
export interface AnsweredCall {
  readonly slots: number;
  /**
   * The concurrency controller's epoch when it was granted, and the epoch that a cut now would
   * begin.
   */
  readonly epoch: number;
  readonly nextEpoch: number;
  readonly ceiling: number;
}

/** Additive increase and multiplicative decrease, between one slot and the ceiling. */
export class AdaptiveLimit {
  /**
   * The limit on slots, infinite unless it is cut. A new ceiling leaves it alone, as it makes the
   * upstream no healthier.
   */
  limit = Infinity;
  #epoch = 0;
  #tooMuch = Infinity;
  #servedSlots = 0;
  #changedAtMs = -Infinity;
  #activeAtMs = -Infinity;

  /** Whether a call began after the last cut. An earlier one says nothing about the present limit. */
  counts({ epoch }: AnsweredCall): boolean {
    return epoch >= this.#epoch;
  }

  noteRefusal(call: AnsweredCall, nowMs: number): void {
    if (this.counts(call)) this.#cut(call, REFUSAL_CUT, 1, nowMs);
  }

  noteSlowness(call: AnsweredCall, nowMs: number): void {
    if (this.counts(call) && Math.min(this.limit, call.ceiling) > LATENCY_LIMIT_MIN)
      this.#cut(call, LATENCY_CUT, LATENCY_LIMIT_MIN, nowMs);
  }

  /** Raises the limit by one step for each whole round of successes. */
  noteSuccess(call: AnsweredCall, nowMs: number): void {
    this.#activeAtMs = nowMs;
    if (this.limit >= call.ceiling || !this.counts(call)) return;
    this.#servedSlots += call.slots;
    if (this.#servedSlots < this.limit) return;
    const next = this.limit + Math.ceil(this.limit * GROWTH_SHARE);
    const isRetest = this.limit < this.#tooMuch && next >= this.#tooMuch;
    const intervalMs = isRetest ? RETEST_INTERVAL_MS : GROWTH_INTERVAL_MS;
    if (nowMs - this.#changedAtMs >= intervalMs)
      this.#change(next < call.ceiling ? next : Infinity, nowMs);
  }

  /** Lifts the limit after a quiet spell, as without traffic nothing would ever raise it. */
  forgetIfIdle(slotsInUse: number, nowMs: number): void {
    if (slotsInUse > 0) this.#activeAtMs = nowMs;
    else if (nowMs - this.#activeAtMs >= FORGET_AFTER_IDLE_MS) this.limit = Infinity;
  }

  #cut({ ceiling, nextEpoch }: AnsweredCall, factor: number, floor: number, nowMs: number): void {
    this.#tooMuch = Math.min(this.limit, ceiling);
    this.#epoch = nextEpoch;
    this.#change(Math.max(floor, Math.floor(this.#tooMuch * factor)), nowMs);
  }

  #change(limit: number, nowMs: number): void {
    this.limit = limit;
    this.#servedSlots = 0;
    this.#changedAtMs = this.#activeAtMs = nowMs;
  }
}
