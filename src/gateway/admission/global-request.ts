import { withCap } from "../../core/cost/fit.ts";
import type { Call, Descriptor } from "../../core/limits/descriptor.ts";
import { isMetered } from "../../core/limits/hold.ts";
import { EVERYONE } from "../../lib/util/names.ts";
import { NO_PLAN } from "../../policy/global-plans.ts";
import { limitCostsOf } from "../../policy/limit-costs.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import type { LimitRequest } from "./limiter.ts";

/** Gives a request as `[limits]` sees it, or nothing if it meets none. `outputCap` is what its tenant has left it. */
export type GlobalRequestOf = (
  request: LimitRequest,
  outputCap?: number,
) => LimitRequest | undefined;

/**
 * What the limits do not look at is left out. So all tenants share one lease, and a request can use
 * it though its own tenant's object must be called, as for a stream, a queue or a budget.
 */
export function compileGlobalRequest(plans: PlanCatalog): GlobalRequestOf {
  const everyPlan = plans.plan(NO_PLAN);
  const readsPlan = everyPlan.limits.some(({ when }) => when.plan);
  const readsRpc = everyPlan.limits.some(({ when }) => when.rpc);

  return ({ descriptor: asked, admitsOnError, isClockStale }, outputCap) => {
    const met = limitCostsOf(everyPlan, asked);
    if (met.length === 0) return undefined;
    const isHeld = met.some(({ limit }) => isMetered(limit));
    const callOf = ({ rpc, tool, model, reserve, slotPool }: Call): Call => ({
      rpc: readsRpc ? rpc : undefined,
      tool,
      model,
      reserve: isHeld ? reserve : undefined,
      slotPool,
    });
    const plan = readsPlan ? asked.plan : NO_PLAN;
    const descriptor: Descriptor = {
      requestId: asked.requestId,
      tenant: EVERYONE,
      plan,
      basePlan: plan,
      route: asked.route,
      path: asked.path,
      method: asked.method,
      calls: asked.calls.map(callOf),
      paidCalls: asked.paidCalls?.map(callOf),
      replaces: asked.replaces,
      cost: asked.cost,
      demand: isHeld && asked.demand ? withCap(asked.demand, outputCap) : undefined,
      hold: isHeld ? asked.hold : undefined,
      isStream: false,
      takesNoSlots: asked.takesNoSlots,
      isSubmission: asked.isSubmission && met.some(({ limit }) => limit.meter !== "requests"),
      isRefundable: true,
      lifetimeMs: asked.lifetimeMs,
    };
    return { kind: "call", descriptor, hasTenant: true, admitsOnError, isClockStale };
  };
}
