import { setBounded } from "../../lib/util/bounded-map.ts";
import { AdaptiveLimit } from "./adaptive-limit.ts";
import { Ramp } from "./ramp.ts";

/**
 * The longest pause. One answer's `Retry-After` holds up calls that it knew nothing of, so it is
 * capped.
 */
export const PAUSE_MS_MAX = 5000;
const PAUSED_MODELS_MAX = 16;
const EVERY_MODEL = "";

/** What holds back the calls of one tenant, or of all: an adaptive limit, a ramp and pauses. */
export class TenantThrottle {
  readonly adaptive = new AdaptiveLimit();
  readonly ramp = new Ramp();
  readonly #pausedUntilMs = new Map<string, number>();

  /** Pauses the calls to a model, or without one to all. */
  pause(model: string | undefined, askedMs: number, nowMs: number): void {
    const key = model ?? EVERY_MODEL;
    const forMs = Math.max(this.#leftMs(key, nowMs), Math.min(Math.ceil(askedMs), PAUSE_MS_MAX));
    setBounded(this.#pausedUntilMs, key, nowMs + forMs, PAUSED_MODELS_MAX);
  }

  pauseMs(model: string | undefined, nowMs: number): number {
    const forAllMs = this.#leftMs(EVERY_MODEL, nowMs);
    return model === undefined ? forAllMs : Math.max(forAllMs, this.#leftMs(model, nowMs));
  }

  /** Starts a ramp. It finds the limit afresh, so what the outage taught is dropped. */
  startRamp(slotsInUse: number, nowMs: number): void {
    this.adaptive.limit = Infinity;
    this.ramp.start(slotsInUse, nowMs);
  }

  #leftMs(key: string, nowMs: number): number {
    const leftMs = (this.#pausedUntilMs.get(key) ?? -Infinity) - nowMs;
    // The bound holds though the clock steps back.
    if (leftMs > PAUSE_MS_MAX) this.#pausedUntilMs.set(key, nowMs + PAUSE_MS_MAX);
    return Math.max(0, Math.min(leftMs, PAUSE_MS_MAX));
  }
}
