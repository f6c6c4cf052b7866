import { setBounded } from "../limits/bounded-map.ts";

/** For this long, a tenant's success vouches for the upstream, unless that tenant fails too. */
const WITNESS_MS = 60_000;
const WITNESSES_MAX = 16;

/** Consecutive failures, and whether they are the upstream's fault rather than one tenant's. */
export class FailureStreak {
  readonly #threshold: number;
  // Bounded, as `threshold` tenants, or two, are always enough.
  readonly #failures = new Map<string, number>();
  readonly #succeededAtMs = new Map<string, number>();

  constructor(threshold: number) {
    this.#threshold = threshold;
  }

  noteSuccess(tenant: string, nowMs: number): void {
    this.#failures.clear();
    setBounded(this.#succeededAtMs, tenant, nowMs, WITNESSES_MAX);
  }

  /** Returns whether the streak is now long enough. */
  noteFailure(tenant: string, nowMs: number): boolean {
    this.#failures.set(tenant, (this.#failures.get(tenant) ?? 0) + 1);
    this.#succeededAtMs.delete(tenant);
    const hasWitness = [...this.#succeededAtMs.values()].some((atMs) => nowMs - atMs < WITNESS_MS);
    if (hasWitness && this.#failures.size === 1) return false;

    const perTenantMax = hasWitness ? Math.ceil(this.#threshold / 2) : Infinity;
    let counted = 0;
    for (const failures of this.#failures.values()) counted += Math.min(failures, perTenantMax);
    return counted >= this.#threshold;
  }

  clear(): void {
    this.#failures.clear();
    this.#succeededAtMs.clear();
  }
}
