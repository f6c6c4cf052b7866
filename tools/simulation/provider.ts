import type { Outcome } from "../../src/core/scheduler/types.ts";
import type { Clock } from "./clock.ts";
import type { Random } from "./random.ts";

export const PROVIDER_SLOTS = 20;
const SERVICE_MS_MIN = 500;
const SERVICE_MS_MAX = 1500;
const REFUSAL_MS = 20;
const TIMEOUT_MS = 2000;

export interface Behaviour {
  /** Beyond its slots it answers 429. With none it is dead. */
  readonly providerSlotsAt?: (atMs: number) => number;
  /** Whether, when dead, it resets each call at once. Otherwise calls time out. */
  readonly resets?: boolean;
}

/** Takes a second a call on average, so it serves as many a second as it has slots. */
export class Provider {
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #behaviour: Behaviour;
  #working = 0;

  constructor(clock: Clock, random: Random, behaviour: Behaviour) {
    this.#clock = clock;
    this.#random = random;
    this.#behaviour = behaviour;
  }

  call(answer: (outcome: Outcome) => void): void {
    const clock = this.#clock;
    const slots = this.#behaviour.providerSlotsAt?.(clock.nowMs) ?? PROVIDER_SLOTS;
    if (slots === 0 && this.#behaviour.resets) {
      clock.at(clock.nowMs + REFUSAL_MS, () => answer({ kind: "failed" }));
    } else if (slots === 0) {
      clock.at(clock.nowMs + TIMEOUT_MS, () => answer({ kind: "overloaded" }));
    } else if (this.#working >= slots) {
      clock.at(clock.nowMs + REFUSAL_MS, () => answer({ kind: "throttled" }));
    } else {
      const firstByteMs = SERVICE_MS_MIN + this.#random() * (SERVICE_MS_MAX - SERVICE_MS_MIN);
      this.#working++;
      clock.at(clock.nowMs + firstByteMs, () => {
        this.#working--;
        answer({ kind: "served", firstByteMs });
      });
    }
  }
}
