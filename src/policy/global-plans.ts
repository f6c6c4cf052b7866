import { compilePlanCatalog, type PlanCatalog } from "./plan-catalog.ts";
import type { PlanLimit } from "./plans.ts";
import type { PolicyConfig } from "./schema.ts";

/** The plan under `[limits]` of callers who have none, and of all callers if no limit asks for theirs. */
export const NO_PLAN = "";

/**
 * `[limits]` as the plans that its object decides by, if it has any. Every plan has the same limits,
 * and so the same counts. The plans' names are there for `when.plan`.
 */
export function compileGlobalPlans({
  limits: written,
  plans,
}: PolicyConfig): PlanCatalog | undefined {
  const entries = Object.entries(written);
  if (entries.length === 0) return undefined;
  const limits = Object.fromEntries(entries.map(([name, it]) => [name, { ...it, per: [] }]));
  const names = [NO_PLAN, ...Object.keys(plans)];
  return compilePlanCatalog({
    plans: Object.fromEntries(names.map((name) => [name, { limits }])),
    tenants: {},
    defaultPlan: NO_PLAN,
  });
}

export function globalLimitsOf(policy: {
  readonly globalPlans?: PlanCatalog;
}): readonly PlanLimit[] {
  return policy.globalPlans?.plan(NO_PLAN).limits ?? [];
}
