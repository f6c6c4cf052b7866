import { controlCostOf } from "../../core/limits/control.ts";
import type { Descriptor } from "../../core/limits/descriptor.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";
import type { LimitCost } from "../../core/limits/limit.ts";
import { RefusalCache, type CallTimes } from "../../core/limits/refusal-cache.ts";
import { setBounded } from "../../lib/util/bounded-map.ts";
import { limitCostsOf } from "../../policy/limit-costs.ts";
import type { Plan } from "../../policy/plans.ts";
import { TENANTS_MAX } from "../../runtime/tenant-cache.ts";

/* The refusals that this isolate repeats without asking an object. Each lapses within a second. */

const refusals = new RefusalCache();
const variances = new Map<string, NonNullable<Plan["varies"]>>();

/** The Worker cannot tell which of a tenant's custom limits apply, so there only a like request gets the same answer. */
function likeness(plan: Plan, descriptor: Descriptor): [scope: string, limitCosts: LimitCost[]] {
  const varies = variances.get(descriptor.tenant);
  // A refusal says that the object has just confirmed its key, and says nothing of another.
  if (varies === undefined)
    return [
      `${descriptor.plan} ${descriptor.key} ${controlCostOf(descriptor.calls)}`,
      limitCostsOf(plan, descriptor),
    ];
  const { route, method, user, key, session, ip, calls, paidCalls, isSubmission } = descriptor;
  const path = varies === "path" ? descriptor.path : "";
  return [
    JSON.stringify([
      descriptor.plan,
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

export function recallRefusal(
  plan: Plan,
  descriptor: Descriptor,
  nowMs: number,
): Refused | undefined {
  return refusals.knows(descriptor.tenant)
    ? refusals.get(descriptor.tenant, ...likeness(plan, descriptor), nowMs)
    : undefined;
}

export function rememberRefusal(
  plan: Plan,
  descriptor: Descriptor,
  refused: Refused & Pick<Plan, "varies">,
  times: CallTimes,
): void {
  if (refused.varies === undefined) variances.delete(descriptor.tenant);
  else setBounded(variances, descriptor.tenant, refused.varies, TENANTS_MAX);
  refusals.put(descriptor.tenant, ...likeness(plan, descriptor), refused, times);
}

/** After a change, so that at least this isolate heeds it at once. */
export function forgetRefusals(tenant: string): void {
  refusals.forget(tenant);
}
