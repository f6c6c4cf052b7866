import { FailureStreak } from "./failure-streak.ts";
import type { Capacity, Outcome } from "./terms.ts";

/** Nobody knows when a probe will be answered, so this is a pace for asking again. */
export const PROBE_RETRY_MS = 1000;

/** What survives a restart. A probe in flight does not: the next caller makes another. */
export type BreakerState =
  | { readonly phase: "closed" }
  | { readonly phase: "open"; readonly probeAtMs: number };

export type BreakerPhase = BreakerState["phase"] | "probing";
export type BreakerChange = "opened" | "closed" | undefined;

/** Ties a call to the state that let it through, so that a late answer cannot undo a newer one. */
export interface Pass {
  readonly tenant: string;
  readonly generation: number;
}

/** Stops calls to a failing upstream. Without settings it never opens. */
export class Breaker {
  readonly #settings: Capacity["breaker"];
  readonly #save: (state: BreakerState) => void;
  readonly #answers: FailureStreak;
  // Apart from the answers, as each answer that breaks off began as a success.
  readonly #endings: FailureStreak;
  #state: BreakerState;
  #generation = 0;
  #probe: { readonly pass: Pass; readonly untilMs: number } | undefined;
  #failedProber: { readonly tenant: string; hasRivals: boolean } | undefined;

  constructor(
    settings: Capacity["breaker"],
    saved: BreakerState | undefined,
    save: (state: BreakerState) => void,
  ) {
    this.#settings = settings;
    this.#save = save;
    this.#state = settings && saved ? saved : { phase: "closed" };
    this.#answers = new FailureStreak(settings?.failures ?? 0);
    this.#endings = new FailureStreak(settings?.failures ?? 0);
  }

  get phase(): BreakerPhase {
    return this.#probe ? "probing" : this.#state.phase;
  }

  get #cooldownMs(): number {
    return this.#settings?.cooldownMs ?? 0;
  }

  /** How long the tenant must stay away. At 0, unless the breaker is closed, its call is the probe. */
  waitMs(tenant: string, nowMs: number): number {
    if (this.#state.phase === "closed") return 0;
    if (this.#probe) return Math.max(0, Math.min(PROBE_RETRY_MS, this.#probe.untilMs - nowMs));
    // The cooldown was shortened, or the clock has stepped back.
    if (this.#state.probeAtMs > nowMs + this.#cooldownMs) {
      this.#state = { phase: "open", probeAtMs: nowMs + this.#cooldownMs };
    }
    return Math.max(0, this.#state.probeAtMs + this.#yieldMs(tenant) - nowMs);
  }

  /** A probe that is not answered within a cooldown no longer holds up the next. */
  letThrough(tenant: string, nowMs: number): Pass {
    const pass = { tenant, generation: this.#generation };
    if (this.#state.phase === "open") this.#probe = { pass, untilMs: nowMs + this.#cooldownMs };
    return pass;
  }

  noteAnswer(pass: Pass, kind: Outcome["kind"], nowMs: number): BreakerChange {
    if (!this.#counts(pass)) return undefined;
    if (kind === "unpaid") return this.abandon(pass);
    const hasFailed = kind === "failed" || kind === "overloaded";
    if (this.#state.phase === "closed") return this.#note(this.#answers, pass, hasFailed, nowMs);

    this.#failedProber = hasFailed ? { tenant: pass.tenant, hasRivals: false } : undefined;
    if (hasFailed) return this.#open(nowMs);
    this.#enter({ phase: "closed" });
    this.#answers.noteSuccess(pass.tenant, nowMs);
    return "closed";
  }

  /** For an answer that began well. */
  noteEnding(pass: Pass, brokeOff: boolean, nowMs: number): BreakerChange {
    if (!this.#counts(pass) || this.#state.phase === "open") return undefined;
    return this.#note(this.#endings, pass, brokeOff, nowMs);
  }

  /** The call has shown nothing. If it was the probe, the next caller may make another. */
  abandon(pass: Pass): undefined {
    if (this.#probe?.pass === pass) this.#probe = undefined;
  }

  /** Closes it without a probe. Failures so far, and of calls still in flight, are forgotten. */
  reset(): BreakerChange {
    const wasOpen = this.#state.phase === "open";
    this.#failedProber = undefined;
    this.#enter({ phase: "closed" });
    return wasOpen ? "closed" : undefined;
  }

  #counts({ generation }: Pass): boolean {
    return this.#settings !== undefined && generation === this.#generation;
  }

  /** One busy tenant whose own calls fail would otherwise take every probe. */
  #yieldMs(tenant: string): number {
    const prober = this.#failedProber;
    if (!prober) return 0;
    prober.hasRivals ||= prober.tenant !== tenant;
    const yields = prober.tenant === tenant && prober.hasRivals;
    return yields ? this.#cooldownMs : 0;
  }

  #note(streak: FailureStreak, { tenant }: Pass, hasFailed: boolean, nowMs: number): BreakerChange {
    if (!hasFailed) streak.noteSuccess(tenant, nowMs);
    return hasFailed && streak.noteFailure(tenant, nowMs) ? this.#open(nowMs) : undefined;
  }

  #open(nowMs: number): BreakerChange {
    this.#enter({ phase: "open", probeAtMs: nowMs + this.#cooldownMs });
    return "opened";
  }

  #enter(state: BreakerState): void {
    this.#state = state;
    this.#generation++;
    this.#probe = undefined;
    this.#answers.clear();
    this.#endings.clear();
    this.#save(state);
  }
}
