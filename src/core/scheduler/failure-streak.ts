/** Failures with no success between, and the tenants that met them. */
export class FailureStreak {
  readonly #tenantsNeeded: number;
  readonly #tenants = new Set<string>();
  #failures = 0;

  constructor(tenantsNeeded: number) {
    this.#tenantsNeeded = tenantsNeeded;
  }

  /**
   * Counts a failure, and returns whether the streak is now long enough, and has reached enough
   * tenants.
   */
  noteFailure(tenant: string, failuresNeeded: number): boolean {
    if (this.#tenants.size < this.#tenantsNeeded) this.#tenants.add(tenant);
    return ++this.#failures >= failuresNeeded && this.#tenants.size >= this.#tenantsNeeded;
  }

  clear(): void {
    this.#failures = 0;
    if (this.#tenants.size > 0) this.#tenants.clear();
  }
}
