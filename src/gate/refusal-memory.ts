import { setBounded } from "../limits/bounded-map.ts";
import type { Refused } from "../limits/ledger.ts";
import type { Demand } from "../limits/limit.ts";
import { RefusalCache, type CallTimes } from "../limits/refusal-cache.ts";
import { controlCostOf } from "../policy/control.ts";
import { demandsOf } from "../policy/demands.ts";
import type { Facts } from "../policy/facts.ts";
import type { Plan } from "../policy/plans.ts";
import { TENANTS_MAX } from "./tenant-memory.ts";

/* The refusals that this isolate repeats without asking an object. Each lapses within a second. */

const refusals = new RefusalCache();
const variances = new Map<string, NonNullable<Plan["varies"]>>();

/** The Worker cannot tell which of a tenant's custom limits apply, so there only a like request gets the same answer. */
function likeness(plan: Plan, facts: Facts): [scope: string, demands: Demand[]] {
  const varies = variances.get(facts.tenant);
  // A refusal says that the object has just confirmed its key, and says nothing of another.
  if (varies === undefined)
    return [`${facts.plan} ${facts.key} ${controlCostOf(facts.calls)}`, demandsOf(plan, facts)];
  const { route, method, user, key, session, ip, calls, paidCalls, isSubmission } = facts;
  const path = varies === "path" ? facts.path : "";
  return [
    JSON.stringify([
      facts.plan,
      route,
      path,
      method,
      user,
      key,
      session,
      ip,
      calls,
      paidCalls,
      isSubmission,
    ]),
    [],
  ];
}

export function recallRefusal(plan: Plan, facts: Facts, nowMs: number): Refused | undefined {
  return refusals.knows(facts.tenant)
    ? refusals.get(facts.tenant, ...likeness(plan, facts), nowMs)
    : undefined;
}

export function rememberRefusal(
  plan: Plan,
  facts: Facts,
  refused: Refused & Pick<Plan, "varies">,
  times: CallTimes,
): void {
  if (refused.varies === undefined) variances.delete(facts.tenant);
  else setBounded(variances, facts.tenant, refused.varies, TENANTS_MAX);
  refusals.put(facts.tenant, ...likeness(plan, facts), refused, times);
}

/** After a change, so that at least this isolate heeds it at once. */
export function forgetRefusals(tenant: string): void {
  refusals.forget(tenant);
}
