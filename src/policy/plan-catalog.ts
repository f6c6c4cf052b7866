import { fingerprint } from "../lib/util/fingerprint.ts";
import { compilePatternTable } from "../lib/util/pattern.ts";
import { compilePlans, type Plan } from "./plans.ts";
import type { PolicyConfig } from "./schema.ts";

/** The part of a policy that a tenant's object decides by. It is plain data, so that it can be sent there. */
export interface PlanSource extends Pick<PolicyConfig, "plans" | "tenants"> {
  readonly defaultPlan: string | undefined;
}

/** A policy's plans, and which tenant is on which. */
export interface PlanCatalog {
  readonly planSource: PlanSource;
  /** A fingerprint of `planSource`. */
  readonly plansVersion: string;
  readonly planNames: readonly string[];
  /**
   * Names a tenant's plan: by the `[tenants]` table, else the claim if it names a plan, else the
   * default plan.
   */
  planNameFor(tenant: string, claimed?: string): string;
  /** The plan that the `[tenants]` table gives a tenant, if any. */
  listedPlan(tenant: string): string | undefined;
  /**
   * Finds a plan by name. A key or a job may name a plan that the policy no longer has. It gets the
   * default plan.
   */
  plan(name: string): Plan;
}

export function compilePlanCatalog(planSource: PlanSource): PlanCatalog {
  const plans = compilePlans(planSource.plans);
  const listedPlan = compilePatternTable(planSource.tenants);

  const plan = (name = ""): Plan => {
    const found = plans.get(name) ?? plans.get(planSource.defaultPlan ?? "");
    if (!found) throw new Error(`The policy has no plan named ${name}, and no default plan`);
    return found;
  };
  return {
    planSource,
    plansVersion: fingerprint(planSource),
    planNames: [...plans.keys()],
    plan,
    listedPlan,
    planNameFor: (tenant, claimed) => listedPlan(tenant) ?? plan(claimed).name,
  };
}
