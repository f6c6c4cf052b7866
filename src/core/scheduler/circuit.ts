import type { BreakerSettings } from "./types.ts";

/**
 * The wait that is named during a probe. Nobody knows when that will be answered, so it is only a
 * pace.
 */
export const PROBE_RETRY_MS = 1000;

export type CircuitPhase = "closed" | "open" | "probing";
export type CircuitChange = "opened" | "closed" | undefined;

/**
 * One call that the breaker let through. Its serial tells a late answer from a fresh one, so that
 * it cannot undo a newer state.
 */
export interface Pass {
  readonly tenant: string;
  readonly serial: number;
}

export type CallStage = "answer" | "ending";

/** What a call has shown: at its headers, or at the end of an answer that began well. */
export interface CircuitReport {
  readonly pass: Pass;
  readonly stage: CallStage;
  readonly hasFailed: boolean;
  /** The serial that the next call will get. */
  readonly nextSerial: number;
}

/** Failures with no success between, and the tenants that met them. */
interface FailureStreak {
  failures: number;
  readonly tenants: Set<string>;
}

/** The breaker's three phases, for the calls of one tenant or of all. */
export class Circuit {
  /** When the next probe is due. Absent while the circuit is closed. */
  probeAtMs: number | undefined;
  readonly #tenantsNeeded: number;
  // Endings have their own streak, as each answer that breaks off began as a success.
  #streaks: Partial<Record<CallStage, FailureStreak>> = {};
  #firstSerial = 0;
  #probe: { readonly pass: Pass; readonly untilMs: number } | undefined;

  constructor(tenantsNeeded: number, probeAtMs?: number) {
    this.probeAtMs = probeAtMs;
    this.#tenantsNeeded = tenantsNeeded;
  }

  get phase(): CircuitPhase {
    if (this.probeAtMs === undefined) return "closed";
    return this.#probe ? "probing" : "open";
  }

  /** How long a caller must stay away. At 0, unless the circuit is closed, its call is the probe. */
  waitMs({ cooldownMs }: BreakerSettings, nowMs: number, extraMs = 0): number {
    if (this.probeAtMs === undefined) return 0;
    if (this.#probe) return Math.max(0, Math.min(PROBE_RETRY_MS, this.#probe.untilMs - nowMs));
    // The cooldown was shortened, or the clock has stepped back.
    this.probeAtMs = Math.min(this.probeAtMs, nowMs + cooldownMs);
    return Math.max(0, this.probeAtMs + extraMs - nowMs);
  }

  /**
   * Makes the call the probe, if the circuit is open. A probe that is not answered within a
   * cooldown no longer holds up the next.
   */
  letThrough(pass: Pass, { cooldownMs }: BreakerSettings, nowMs: number): void {
    if (this.probeAtMs !== undefined) this.#probe = { pass, untilMs: nowMs + cooldownMs };
  }

  /** Whether the call began after the circuit last opened or closed. */
  counts({ serial }: Pass): boolean {
    return serial >= this.#firstSerial;
  }

  note(report: CircuitReport, settings: BreakerSettings, nowMs: number): CircuitChange {
    const { pass, stage, hasFailed, nextSerial } = report;
    const isOpen = this.probeAtMs !== undefined;
    if (!this.counts(pass) || (isOpen && stage === "ending")) return undefined;
    if (hasFailed) {
      if (!isOpen && !this.#extendStreak(report, settings)) return undefined;
      this.enter(nowMs + settings.cooldownMs, nextSerial);
      return "opened";
    }
    this.#streaks[stage] = undefined;
    if (!isOpen) return undefined;
    this.enter(undefined, nextSerial);
    return "closed";
  }

  /** Drops a call that has shown nothing. If it was the probe, the next caller may make another. */
  abandon(pass: Pass): void {
    if (this.#probe?.pass === pass) this.#probe = undefined;
  }

  /** Opens or closes the circuit. Failures so far, and of calls still in flight, are forgotten. */
  enter(probeAtMs: number | undefined, nextSerial: number): void {
    this.probeAtMs = probeAtMs;
    this.#firstSerial = nextSerial;
    this.#probe = undefined;
    this.#streaks = {};
  }

  /**
   * Counts a failure, and returns whether the streak is now long enough, and has reached enough
   * tenants.
   */
  #extendStreak({ pass, stage }: CircuitReport, settings: BreakerSettings): boolean {
    const streak = (this.#streaks[stage] ??= { failures: 0, tenants: new Set() });
    if (streak.tenants.size < this.#tenantsNeeded) streak.tenants.add(pass.tenant);
    return ++streak.failures >= settings.failures && streak.tenants.size >= this.#tenantsNeeded;
  }
}
