import type { Caller } from "../auth/caller.ts";
import { setBounded } from "../lib/util/bounded-map.ts";
import { isAnonymous } from "../lib/util/names.ts";
import type { PlanCatalog } from "../policy/plan-catalog.ts";
import type { Env } from "./env.ts";
import { askTenant } from "./objects.ts";

/*
 * What this isolate remembers of tenants' objects. It saves calls, and is never the last word on an
 * admission: the object corrects a wrong plan.
 */
export const TENANTS_MAX = 10_000;
const PLAN_GUESSES_MAX = 3;

const assignedPlans = new Map<string, string>();
const deletionsMs = new Map<string, number>();
const debugsUntilMs = new Map<string, number>();

/** A request was routed by a plan that is not the tenant's. Nothing has been charged or sent. */
export class PlanChanged extends Error {}

export function notePlan(tenant: string, assignedPlan: string | undefined): void {
  if (assignedPlan === undefined) assignedPlans.delete(tenant);
  else setBounded(assignedPlans, tenant, assignedPlan, TENANTS_MAX);
}

export function withAssignedPlan(caller: Caller): Caller {
  const plan = assignedPlans.get(caller.tenant);
  return plan === undefined ? caller : { ...caller, plan };
}

/** Before a refusal that rests on the plan alone, and that the object would so never hear of. */
export async function confirmPlan(
  env: Env,
  plans: PlanCatalog,
  caller: Caller | undefined,
): Promise<void> {
  if (!caller || isAnonymous(caller.tenant)) return;
  const assigned = await askTenant(env, plans, caller.tenant, (stub, ref) =>
    stub.assignedPlan(ref),
  ).catch(() => caller.plan);
  if ((assigned ?? caller.basePlan) === caller.plan) return;
  notePlan(caller.tenant, assigned);
  throw new PlanChanged();
}

/** Only the object knows of an operator's assignment, so a request goes by the last one heard of, and starts again if that was wrong. */
export async function underRightPlan<Result>(work: () => Promise<Result>): Promise<Result> {
  for (let guess = 1; ; guess++) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof PlanChanged) || guess === PLAN_GUESSES_MAX) throw error;
    }
  }
}

export function noteDebug(tenant: string, forMs: number | undefined, nowMs: number): void {
  if (forMs === undefined) debugsUntilMs.delete(tenant);
  else setBounded(debugsUntilMs, tenant, nowMs + forMs, TENANTS_MAX);
}

export function isDebugged(tenant: string | undefined, nowMs: number): boolean {
  return tenant !== undefined && nowMs < (debugsUntilMs.get(tenant) ?? 0);
}

/** The requests that a deletion cuts short must not write the tenant's usage anew. */
export function noteDeletion(tenant: string, nowMs: number): void {
  setBounded(deletionsMs, tenant, nowMs, TENANTS_MAX);
}

export function wasDeletedSince(tenant: string, sinceMs: number): boolean {
  return (deletionsMs.get(tenant) ?? -Infinity) >= sinceMs;
}
