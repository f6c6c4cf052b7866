import type { Cost } from "../core/cost/observed-usage.ts";
import { isControl } from "../core/limits/control.ts";
import type { Call, Descriptor, Subject } from "../core/limits/descriptor.ts";
import { partitionKey, WHOLE, type LimitCost } from "../core/limits/limit.ts";
import { withAllowances } from "../core/limits/overflow.ts";
import type { Plan, PlanLimit } from "./plans.ts";

/**
 * A call's partition of a limit. Callers who lack a value share the partition that has `null` in
 * its place.
 */
export function partitionOf({ per, meter }: PlanLimit, subject: Subject, call: Call): string {
  const values = per.map((by) => (by === "tool" || by === "model" ? call[by] : subject[by]));
  if (call.slotPool && (meter === "streams" || meter === "concurrent")) values.push(call.slotPool);
  // A server may answer a cancellation with a brief stream, just when calls hold every slot.
  if (meter === "streams" && call.rpc !== undefined && isControl(call)) values.push("control");
  return values.length === 0 ? WHOLE : JSON.stringify(values);
}

function amountOf(
  { meter, when }: PlanLimit,
  descriptor: Descriptor,
  call: Call,
): number | undefined {
  if (meter === "messages") return descriptor.messages;
  if (descriptor.messages !== undefined) return undefined;
  if (meter === "tokens" || meter === "spend") return call.reserve?.[meter];
  if (descriptor.takesNoSlots && meter !== "requests") return undefined;
  // A limit that spells out a control message's method is meant for it.
  if (call.isExempt && !when.rpc?.some((rpc) => rpc === call.rpc)) return undefined;
  if (meter === "streams") return descriptor.isStream ? 1 : undefined;
  if (meter === "jobs") return descriptor.isSubmission ? 1 : undefined;
  return descriptor.cost;
}

type Overflows = NonNullable<Plan["overflows"]>;

/** What a call asks of a limit that takes part in an overflow. A target is met only through an allowance. */
function combinedCostOf(
  limit: PlanLimit,
  overflows: Overflows,
  descriptor: Descriptor,
  call: Call,
): LimitCost<PlanLimit> | undefined {
  const amount = amountOf(limit, descriptor, call);
  if (amount === undefined || !limit.applies(descriptor, call)) return undefined;
  const cost = { limit, partition: partitionOf(limit, descriptor, call), amount };
  const sources = [...overflows].filter(([, target]) => target === limit);
  if (sources.length === 0) return cost;
  const allowances = sources
    .flatMap(([source]) => combinedCostOf(source, overflows, descriptor, call) ?? [])
    .map((it) => ({ ...it, amount: 0 }));
  return allowances.length > 0 ? { ...cost, allowances } : undefined;
}

/** The costs that end in `limit`: those of the calls for which it overflows no further. */
function combinedCostsOf(
  limit: PlanLimit,
  overflows: Overflows,
  descriptor: Descriptor,
): LimitCost<PlanLimit>[] {
  const target = overflows.get(limit);
  const costsOf = (calls: readonly Call[]): Map<string, LimitCost<PlanLimit>> => {
    const costs = new Map<string, LimitCost<PlanLimit>>();
    for (const call of calls) {
      if (target && combinedCostOf(target, overflows, descriptor, call)) continue;
      const cost = combinedCostOf(limit, overflows, descriptor, call);
      if (!cost) continue;
      const key = withAllowances(cost).map(partitionKey).join();
      costs.set(key, { ...cost, amount: cost.amount + (costs.get(key)?.amount ?? 0) });
    }
    return costs;
  };
  const paid = costsOf((limit.meter === "requests" && descriptor.paidCalls) || []);
  return [...costsOf(descriptor.calls)].filter(([key]) => !paid.has(key)).map(([, cost]) => cost);
}

/** What a request costs under a plan: one amount for each limit and partition that it touches. */
export function limitCostsOf(plan: Plan, descriptor: Descriptor): LimitCost<PlanLimit>[] {
  const limitCosts: LimitCost<PlanLimit>[] = [];
  for (const limit of plan.limits) {
    if (plan.overflows?.has(limit)) {
      limitCosts.push(...combinedCostsOf(limit, plan.overflows, descriptor));
      continue;
    }
    const first = limitCosts.length;
    const paidCalls = limit.meter === "requests" ? descriptor.paidCalls : undefined;
    const paid = paidCalls
      ?.filter((call) => limit.applies(descriptor, call))
      .map((call) => partitionOf(limit, descriptor, call));
    for (const call of descriptor.calls) {
      const amount = amountOf(limit, descriptor, call);
      if (amount === undefined || !limit.applies(descriptor, call)) continue;
      const partition = partitionOf(limit, descriptor, call);
      if (paid?.includes(partition)) continue;
      // A batch has at most a hundred calls, so a search is cheaper than a map for every limit.
      let at = first;
      while (at < limitCosts.length && limitCosts[at]?.partition !== partition) at++;
      // The calls of a batch share one stream, or one job.
      const isShared = limit.meter === "streams" || limit.meter === "jobs";
      const earlier = isShared ? 0 : (limitCosts[at]?.amount ?? 0);
      limitCosts[at] = { limit, partition, amount: earlier + amount };
    }
  }
  return limitCosts;
}

/** The sum of what a request's calls reserve. */
export function reservedBy(descriptor: Pick<Descriptor, "calls">): Required<Cost> {
  const sum = (meter: keyof Cost): number =>
    descriptor.calls.reduce((total, call) => total + (call.reserve?.[meter] ?? 0), 0);
  return { tokens: sum("tokens"), spend: sum("spend") };
}
