import { AdaptiveLimit } from "./adaptive-limit.ts";
import { Distress } from "./distress.ts";
import { Ramp } from "./ramp.ts";
import type { SlotPool } from "./slot-pool.ts";
import type { Ask, Capacity, Outcome } from "./terms.ts";

/** One answer's `Retry-After` holds up every tenant, so it is believed only this far. */
export const PAUSE_MS_MAX = 5000;
/** With less of the limit in use, trouble is unlikely to be of the gateway's making. */
const LOADED_SHARE = 0.5;

/** How much of its ceiling an upstream is given now: the adaptive limit, the ramp and the pause. */
export class Governor {
  readonly #pool: SlotPool;
  #adaptive: AdaptiveLimit | undefined;
  readonly #ramp: Ramp;
  readonly #distress = new Distress();
  #pauses = false;
  #pausedUntilMs = -Infinity;

  constructor(capacity: Capacity, pool: SlotPool) {
    this.#pool = pool;
    this.#ramp = new Ramp(pool.ceiling);
    this.resize(capacity);
  }

  resize({ isAdaptive, slots, rates, classes }: Capacity): void {
    if (isAdaptive && slots !== undefined)
      (this.#adaptive ??= new AdaptiveLimit(slots)).resize(slots);
    else this.#adaptive = undefined;
    this.#ramp.ceiling = slots ?? Infinity;
    // An upstream with only a breaker has asked for no pacing, so its 429s just pass.
    this.#pauses = isAdaptive && (slots !== undefined || rates.length + classes.length > 0);
  }

  get epoch(): number {
    return this.#adaptive?.epoch ?? 0;
  }

  limit(nowMs: number): number {
    return Math.min(this.#adaptive?.limit ?? Infinity, this.#ramp.limit(nowMs));
  }

  pauseMs(nowMs: number): number {
    // The bound holds though the clock steps back.
    this.#pausedUntilMs = Math.min(this.#pausedUntilMs, nowMs + PAUSE_MS_MAX);
    return Math.max(0, this.#pausedUntilMs - nowMs);
  }

  /** When time alone will next let more through. */
  nextChangeMs(nowMs: number): number {
    return this.pauseMs(nowMs) > 0 ? this.#pausedUntilMs : this.#ramp.nextStepMs(nowMs);
  }

  advance(nowMs: number): void {
    this.#adaptive?.forgetIfIdle(this.#pool.used, nowMs);
  }

  /** The ramp finds the limit afresh, so what the outage taught is dropped. */
  startRamp(nowMs: number): void {
    this.#adaptive?.reset();
    this.#ramp.start(this.#pool.used, nowMs);
  }

  /** `epoch` is the one in which the call was granted. */
  note({ tenant, slots }: Ask, outcome: Outcome, epoch: number, nowMs: number): void {
    const { kind, firstByteMs, retryAfterMs } = outcome;
    const adaptive = epoch === this.epoch ? this.#adaptive : undefined;
    const isLoaded = this.#pool.used >= this.limit(nowMs) * LOADED_SHARE;
    if (kind === "served") {
      this.#distress.noteSuccess(tenant);
      this.#ramp.noteSuccess(slots);
      adaptive?.noteSuccess({ slots, firstByteMs, isLoaded }, nowMs);
    } else if (kind === "throttled" || kind === "overloaded") {
      if (!this.#distress.noteRefusal(tenant, isLoaded, nowMs)) return;
      adaptive?.noteRefusal(nowMs);
      if (this.#pauses && retryAfterMs) this.#pause(retryAfterMs, nowMs);
    }
  }

  #pause(askedMs: number, nowMs: number): void {
    const untilMs = nowMs + Math.min(Math.ceil(askedMs), PAUSE_MS_MAX);
    this.#pausedUntilMs = Math.max(this.#pausedUntilMs, untilMs);
  }
}
