import { setBounded } from "../../lib/util/bounded-map.ts";
import {
  Circuit,
  type CallStage,
  type CircuitChange,
  type CircuitPhase,
  type Pass,
} from "./circuit.ts";
import { HELD_TENANTS_MAX, QUORUM } from "./quorum.ts";
import type { BreakerSettings, Outcome } from "./types.ts";

/** How long a tenant's success vouches for the upstream, unless that tenant fails too. */
const WITNESS_MS = 60_000;
const WITNESSES_MAX = 16;
/** The most tenants that are stored with the state, or kept for a failed probe. */
const SUSPECTS_MAX = 16;

/**
 * The breaker's state that survives a restart. A probe in flight does not: the next caller makes
 * another.
 */
export type BreakerState =
  | { readonly phase: "closed" }
  | {
      readonly phase: "open";
      readonly probeAtMs: number;
      /** The tenants for which it is open, if not for all. */
      readonly tenants?: readonly string[];
    };

/** What a call has done to the circuit of all tenants, and to that of its own. */
export interface BreakerChange {
  readonly shared?: CircuitChange;
  readonly own?: CircuitChange;
}

/** How long a tenant must stay away, and whether that is for its own failures alone. */
export interface Lockout {
  readonly waitMs: number;
  readonly isOwn: boolean;
}

/**
 * Stops calls to a failing upstream. A tenant's failures open a circuit of its own, and those of a
 * quorum of tenants the circuit that all share.
 */
export class Breaker {
  /** The breaker's settings. Without them it lets every call through, and learns nothing. */
  settings: BreakerSettings | undefined;
  readonly #save: (state: BreakerState) => void;
  readonly #shared = new Circuit(QUORUM);
  readonly #byTenant = new Map<string, Circuit>();
  readonly #servedAtMs = new Map<string, number>();
  /**
   * Tenants whose own circuit opened while nobody else was being served. For all that is known the
   * upstream is then down, which is how a gateway with one or two tenants hears of an outage.
   */
  readonly #unvouched = new Map<string, Circuit>();
  /** Tenants whose probe of the shared circuit has failed, and whether another has asked since. */
  readonly #failedProbers = new Set<string>();
  #hasFreshProber = false;
  #nextSerial = 0;

  constructor(
    settings: BreakerSettings | undefined,
    saved: BreakerState | undefined,
    save: (state: BreakerState) => void,
  ) {
    this.settings = settings;
    this.#save = save;
    if (saved?.phase !== "open") return;
    if (!saved.tenants) this.#shared.probeAtMs = saved.probeAtMs;
    for (const tenant of saved.tenants ?? []) {
      const circuit = new Circuit(1, saved.probeAtMs);
      this.#byTenant.set(tenant, circuit);
      this.#unvouched.set(tenant, circuit);
    }
  }

  /** The upstream's health, as the operator is told it. */
  get phase(): CircuitPhase {
    if (!this.settings) return "closed";
    if (this.#shared.phase !== "closed" || this.#unvouched.size === 0) return this.#shared.phase;
    const circuits = [...this.#unvouched.values()];
    return circuits.some(({ phase }) => phase === "probing") ? "probing" : "open";
  }

  /** Whether the tenant's next call probes an upstream that seems to be down. */
  isDownFor(tenant: string): boolean {
    if (!this.settings) return false;
    return this.#shared.phase !== "closed" || this.#unvouched.has(tenant);
  }

  /** The tenant's lockout, or `undefined` if it may call. */
  lockoutOf(tenant: string, nowMs: number): Lockout | undefined {
    const { settings } = this;
    if (!settings) return undefined;
    const ownMs = this.#byTenant.get(tenant)?.waitMs(settings, nowMs) ?? 0;
    const yieldMs = this.#yields(tenant) ? settings.cooldownMs : 0;
    const waitMs = Math.max(ownMs, this.#shared.waitMs(settings, nowMs, yieldMs));
    return waitMs > 0 ? { waitMs, isOwn: this.#shared.phase === "closed" } : undefined;
  }

  letThrough(tenant: string, nowMs: number): Pass {
    const pass = { tenant, serial: this.#nextSerial++ };
    if (!this.settings) return pass;
    this.#shared.letThrough(pass, this.settings, nowMs);
    this.#byTenant.get(tenant)?.letThrough(pass, this.settings, nowMs);
    return pass;
  }

  isProbing(tenant: string): boolean {
    return this.#byTenant.get(tenant)?.phase === "probing";
  }

  noteAnswer(pass: Pass, kind: Outcome["kind"], nowMs: number): BreakerChange {
    if (kind === "unpaid") return this.abandon(pass);
    return this.#note(pass, "answer", kind === "failed" || kind === "overloaded", nowMs);
  }

  /** Notes the end of an answer that began well. */
  noteEnding(pass: Pass, brokeOff: boolean, nowMs: number): BreakerChange {
    return this.#note(pass, "ending", brokeOff, nowMs);
  }

  /** Drops a call that has shown nothing. If it was a probe, the next caller may make another. */
  abandon(pass: Pass): BreakerChange {
    this.#shared.abandon(pass);
    this.#byTenant.get(pass.tenant)?.abandon(pass);
    return {};
  }

  /** Closes every circuit without a probe. Returns whether the upstream had seemed to be down. */
  reset(): boolean {
    const wasOpen = this.phase !== "closed";
    this.#shared.enter(undefined, this.#nextSerial);
    for (const table of [this.#byTenant, this.#unvouched, this.#failedProbers]) table.clear();
    this.#saveState();
    return wasOpen;
  }

  #note(pass: Pass, stage: CallStage, hasFailed: boolean, nowMs: number): BreakerChange {
    const { settings } = this;
    if (!settings || !this.#shared.counts(pass)) return this.abandon(pass);
    const { tenant } = pass;
    const circuit = this.#byTenant.get(tenant) ?? (hasFailed ? new Circuit(1) : undefined);
    if (circuit && hasFailed) setBounded(this.#byTenant, tenant, circuit, HELD_TENANTS_MAX);

    const report = { pass, stage, hasFailed, nextSerial: this.#nextSerial };
    const isFresh = circuit?.counts(pass) ?? true;
    if (this.#shared.phase !== "closed" && stage === "answer") this.#noteProber(tenant, hasFailed);
    const own = circuit?.note(report, settings, nowMs);
    const shared = this.#shared.note(report, settings, nowMs);

    const suspectsBefore = this.#unvouched.size;
    if (hasFailed) {
      this.#servedAtMs.delete(tenant);
    } else if (isFresh && stage === "answer") {
      setBounded(this.#servedAtMs, tenant, nowMs, WITNESSES_MAX);
      if (suspectsBefore > 0) this.#unvouched.clear();
    }
    const isUnvouched = circuit && own === "opened" && !this.#hasWitness(nowMs);
    if (isUnvouched) setBounded(this.#unvouched, tenant, circuit, SUSPECTS_MAX);
    if (shared || isUnvouched || this.#unvouched.size !== suspectsBefore) this.#saveState();
    return { shared, own };
  }

  #hasWitness(nowMs: number): boolean {
    return [...this.#servedAtMs.values()].some((atMs) => nowMs - atMs < WITNESS_MS);
  }

  /**
   * Whether a tenant leaves the probe to others. Otherwise busy ones whose own calls fail would
   * take every probe.
   */
  #yields(tenant: string): boolean {
    if (this.#failedProbers.has(tenant)) return this.#hasFreshProber;
    this.#hasFreshProber = true;
    return false;
  }

  #noteProber(tenant: string, hasFailed: boolean): void {
    const probers = this.#failedProbers;
    if (!hasFailed || probers.has(tenant) || probers.size >= SUSPECTS_MAX) probers.clear();
    if (hasFailed) probers.add(tenant);
    this.#hasFreshProber = false;
  }

  #saveState(): void {
    const { probeAtMs } = this.#shared;
    if (probeAtMs !== undefined) return this.#save({ phase: "open", probeAtMs });
    if (this.#unvouched.size === 0) return this.#save({ phase: "closed" });
    this.#save({
      phase: "open",
      probeAtMs: Math.max(...[...this.#unvouched.values()].map((it) => it.probeAtMs ?? 0)),
      tenants: [...this.#unvouched.keys()],
    });
  }
}
