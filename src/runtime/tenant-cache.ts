import type { Caller } from "../auth/caller.ts";
import { setBounded } from "../lib/util/bounded-map.ts";

export const TENANTS_MAX = 10_000;

/**
 * An isolate's cache of what tenants' objects have last replied. It saves calls, and never decides
 * an admission: the object corrects a stale plan.
 */
export class TenantCache {
  readonly #assignedPlans = new Map<string, string>();
  readonly #deletionsMs = new Map<string, number>();
  readonly #debugsUntilMs = new Map<string, number>();

  setPlan(tenant: string, assignedPlan: string | undefined): void {
    if (assignedPlan === undefined) this.#assignedPlans.delete(tenant);
    else setBounded(this.#assignedPlans, tenant, assignedPlan, TENANTS_MAX);
  }

  withAssignedPlan(caller: Caller): Caller {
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
