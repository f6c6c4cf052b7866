import { LatencyTrend } from "./latency-trend.ts";

const REFUSAL_CUT = 0.75;
const LATENCY_CUT = 0.85;
/** Slowness alone never takes the limit below this. */
const LATENCY_LIMIT_MIN = 4;
const GROWTH_SHARE = 0.05;
const GROWTH_INTERVAL_MS = 1000;
/** The wait before the step back up to the limit that was last too much. */
const RETEST_INTERVAL_MS = 5000;
const FORGET_AFTER_IDLE_MS = 60_000;

/** Additive increase and multiplicative decrease, between one slot and the ceiling. */
export class AdaptiveLimit {
  #ceiling: number;
  readonly #latency = new LatencyTrend();
  #limit: number;
  #epoch = 0;
  #tooMuch = Infinity;
  #servedSlots = 0;
  #changedAtMs = -Infinity;
  #activeAtMs = -Infinity;

  constructor(ceiling: number) {
    this.#ceiling = ceiling;
    this.#limit = ceiling;
  }

  get limit(): number {
    return this.#limit;
  }

  /** Rises with each cut. Calls that began before a cut say nothing about the limit after it. */
  get epoch(): number {
    return this.#epoch;
  }

  noteRefusal(nowMs: number): void {
    this.#cut(REFUSAL_CUT, 1, nowMs);
  }

  noteSuccess(
    call: { slots: number; firstByteMs?: number; isLoaded: boolean },
    nowMs: number,
  ): void {
    const hasSlowed = call.firstByteMs !== undefined && this.#latency.note(call.firstByteMs);
    if (hasSlowed && call.isLoaded && this.#limit > LATENCY_LIMIT_MIN) {
      this.#cut(LATENCY_CUT, LATENCY_LIMIT_MIN, nowMs);
    } else {
      this.#grow(call.slots, nowMs);
    }
  }

  /** Without traffic nothing would ever raise the limit again. */
  forgetIfIdle(slotsInUse: number, nowMs: number): void {
    if (slotsInUse > 0) this.#activeAtMs = nowMs;
    else if (nowMs - this.#activeAtMs >= FORGET_AFTER_IDLE_MS) this.reset();
  }

  /** A limit that was cut stays cut: a new ceiling does not make the upstream any healthier. */
  resize(ceiling: number): void {
    this.#limit = this.#limit < this.#ceiling ? Math.min(this.#limit, ceiling) : ceiling;
    this.#ceiling = ceiling;
  }

  reset(): void {
    this.#limit = this.#ceiling;
  }

  #cut(factor: number, floor: number, nowMs: number): void {
    this.#tooMuch = this.#limit;
    this.#epoch++;
    this.#change(Math.max(floor, Math.floor(this.#limit * factor)), nowMs);
  }

  /** One step for a whole round of successes. */
  #grow(slots: number, nowMs: number): void {
    this.#servedSlots += slots;
    if (this.#limit >= this.#ceiling || this.#servedSlots < this.#limit) return;
    const next = this.#limit + Math.ceil(this.#limit * GROWTH_SHARE);
    const isRetest = this.#limit < this.#tooMuch && next >= this.#tooMuch;
    const intervalMs = isRetest ? RETEST_INTERVAL_MS : GROWTH_INTERVAL_MS;
    if (nowMs - this.#changedAtMs >= intervalMs) this.#change(next, nowMs);
  }

  #change(limit: number, nowMs: number): void {
    this.#limit = Math.min(this.#ceiling, limit);
    this.#servedSlots = 0;
    this.#changedAtMs = this.#activeAtMs = nowMs;
  }
}
