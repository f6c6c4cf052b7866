import type { Caller } from "../auth/caller.ts";
import { setBounded } from "../lib/util/bounded-map.ts";

export const TENANTS_MAX = 10_000;
const MOVED_KEYS_MAX = 10_000;

/**
 * An isolate's cache of what tenants' objects have last replied. It saves calls, and never decides
 * an admission: the object corrects a stale plan, or a key's stale team.
 */
export class TenantCache {
  readonly #assignedPlans = new Map<string, string>();
  /** The team of each key that has moved since it was made, or "" for none. */
  readonly #keyTeams = new Map<string, string>();
  readonly #deletionsMs = new Map<string, number>();
  readonly #debugsUntilMs = new Map<string, number>();

  setPlan(tenant: string, assignedPlan: string | undefined): void {
    if (assignedPlan === undefined) this.#assignedPlans.delete(tenant);
    else setBounded(this.#assignedPlans, tenant, assignedPlan, TENANTS_MAX);
  }

  setKeyTeam(key: string, team: string): void {
    setBounded(this.#keyTeams, key, team, MOVED_KEYS_MAX);
  }

  /** The caller on the plan that the operator has assigned, and in the team that its key has moved to. */
  withAssignedPlan(claimed: Caller): Caller {
    // A job has no hash, and stays in the team that it was accepted for.
    const team = claimed.keyHash && this.#keyTeams.get(claimed.key ?? "");
    const caller = team === undefined ? claimed : { ...claimed, team: team || undefined };
    const plan = this.#assignedPlans.get(caller.tenant);
    return plan === undefined ? caller : { ...caller, plan };
  }

  setDebug(tenant: string, forMs: number | undefined, nowMs: number): void {
    if (forMs === undefined) this.#debugsUntilMs.delete(tenant);
    else setBounded(this.#debugsUntilMs, tenant, nowMs + forMs, TENANTS_MAX);
  }

  isDebugged(tenant: string | undefined, nowMs: number): boolean {
    return tenant !== undefined && nowMs < (this.#debugsUntilMs.get(tenant) ?? 0);
  }

  /** Notes a deletion, as the requests that it cuts short must not write the tenant's usage anew. */
  setDeleted(tenant: string, nowMs: number): void {
    setBounded(this.#deletionsMs, tenant, nowMs, TENANTS_MAX);
  }

  wasDeletedSince(tenant: string, sinceMs: number): boolean {
    return (this.#deletionsMs.get(tenant) ?? -Infinity) >= sinceMs;
  }
}
