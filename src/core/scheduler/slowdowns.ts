import { setBounded } from "../../lib/util/bounded-map.ts";
import { SLOWDOWN_MS } from "../limits/limit-checker.ts";
import type { RefillSignal } from "./types.ts";

export const SLOWED_MODELS_MAX = 16;

/**
 * The models for which one tenant's refill is slowed. A tenant's buckets serve all of its models,
 * so each call sets their pace to that of its own model before it is checked.
 */
export class Slowdowns {
  readonly #byModel = new Map<string, { refillFactor: number; untilMs: number }>();
  /** When the last slowdown of any bucket ends. */
  #lastUntilMs = -Infinity;

  /** Keeps what an upstream has said of a call to `model`. */
  note(model: string | undefined, slowdown: RefillSignal, nowMs: number): void {
    const { refillFactor, slowdownMs = SLOWDOWN_MS } = slowdown;
    if (refillFactor >= 1) return;
    const entry = { refillFactor, untilMs: nowMs + slowdownMs };
    setBounded(this.#byModel, model ?? "", entry, SLOWED_MODELS_MAX);
  }

  /**
   * The pace to set for a call to `model`, or nothing if the buckets are at full speed and stay so.
   * `callersFactor` is what the Worker knows of an upstream that has no object.
   */
  paceOf(
    model: string | undefined,
    nowMs: number,
    callersFactor = 1,
  ): Required<RefillSignal> | undefined {
    const known = this.#byModel.get(model ?? "");
    const pace =
      known && known.untilMs > nowMs && known.refillFactor < callersFactor
        ? { refillFactor: known.refillFactor, slowdownMs: known.untilMs - nowMs }
        : { refillFactor: callersFactor, slowdownMs: SLOWDOWN_MS };
    if (pace.refillFactor < 1) this.#lastUntilMs = nowMs + SLOWDOWN_MS;
    return nowMs < this.#lastUntilMs ? pace : undefined;
  }
}
