import { controlCostOf } from "../../core/limits/control.ts";
import type { Descriptor } from "../../core/limits/descriptor.ts";
import type { LimitCost } from "../../core/limits/limit.ts";
import type { RefusalCache } from "../../core/limits/refusal-cache.ts";
import { setBounded } from "../../lib/util/bounded-map.ts";
import { limitCostsOf } from "../../policy/limit-costs.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import type { Plan } from "../../policy/plans.ts";
import { TENANTS_MAX } from "../../runtime/tenant-cache.ts";
import type { Limiter } from "./limiter.ts";

/** Wraps a limiter so that a flood is refused in the Worker. Each cached refusal lapses within a second. */
export function withRefusalCache(inner: Limiter, cache: RefusalCache, plans: PlanCatalog): Limiter {
  /** The tenants that have limits beyond their plan's, and what those can turn on. */
  const variances = new Map<string, NonNullable<Plan["varies"]>>();

  /** What two requests must have in common to get the same answer. */
  function likeness(descriptor: Descriptor): [scope: string, limitCosts: LimitCost[]] {
    const { tenant, plan, key, calls } = descriptor;
    const varies = variances.get(tenant);
    // A refusal says that the object has just confirmed its key, and says nothing of another.
    if (varies === undefined)
      return [`${plan} ${key} ${controlCostOf(calls)}`, limitCostsOf(plans.plan(plan), descriptor)];
    // The Worker cannot tell which of a tenant's custom limits apply, so all must be alike.
    const { route, method, user, team, session, ip, paidCalls, isSubmission } = descriptor;
    const path = varies === "path" ? descriptor.path : "";
    const subject = [plan, user, team, key, session, ip];
    return [JSON.stringify([subject, route, path, method, calls, paidCalls, isSubmission]), []];
  }

  function cachedFor(descriptor: Descriptor, nowMs: number): ReturnType<RefusalCache["get"]> {
    const { tenant } = descriptor;
    return cache.knows(tenant) ? cache.get(tenant, ...likeness(descriptor), nowMs) : undefined;
  }

  return {
    ...inner,
    foresee: (request) =>
      cachedFor(request.descriptor, Date.now()) ? "refused" : inner.foresee?.(request),
    async acquire(request, scope) {
      if (request.kind !== "call") return inner.acquire(request, scope);
      const { descriptor } = request;
      const { tenant } = descriptor;
      const sentAtMs = Date.now();
      const cached = cachedFor(descriptor, sentAtMs);
      if (cached) {
        scope.note({ isKeyConfirmed: true });
        return { ...cached, varies: variances.get(tenant) };
      }
      const answer = await inner.acquire(request, scope);
      if (answer.kind === "stale-plan") cache.forget(tenant);
      if (answer.kind !== "refused" || answer.refusesAgain) return answer;
      if (answer.varies === undefined) variances.delete(tenant);
      else setBounded(variances, tenant, answer.varies, TENANTS_MAX);
      cache.put(tenant, ...likeness(descriptor), answer, { sentAtMs, arrivedAtMs: Date.now() });
      return answer;
    },
  };
}
