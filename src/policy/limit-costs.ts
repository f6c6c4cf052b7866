import type { Cost } from "../core/cost/observed-usage.ts";
import { isControl } from "../core/limits/control.ts";
import type { Call, Descriptor, Subject } from "../core/limits/descriptor.ts";
import { WHOLE, type LimitCost } from "../core/limits/limit.ts";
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
  if (meter === "tokens" || meter === "spend") return call.reserve?.[meter];
  // A limit that spells out a control message's method is meant for it.
  if (call.isExempt && !when.rpc?.some((rpc) => rpc === call.rpc)) return undefined;
  if (meter === "streams") return descriptor.isStream ? 1 : undefined;
  if (meter === "jobs") return descriptor.isSubmission ? 1 : undefined;
  return descriptor.cost;
}

/** What a request costs under a plan: one amount for each limit and partition that it touches. */
export function limitCostsOf(plan: Plan, descriptor: Descriptor): LimitCost<PlanLimit>[] {
  const limitCosts: LimitCost<PlanLimit>[] = [];
  for (const limit of plan.limits) {
    const amounts = new Map<string, number>();
    for (const call of descriptor.calls) {
      const amount = amountOf(limit, descriptor, call);
      if (amount === undefined || !limit.applies(descriptor, call)) continue;
      const partition = partitionOf(limit, descriptor, call);
      // The calls of a batch share one stream, or one job.
      const earlier =
        limit.meter === "streams" || limit.meter === "jobs" ? 0 : (amounts.get(partition) ?? 0);
      amounts.set(partition, earlier + amount);
    }
    for (const paid of (limit.meter === "requests" && descriptor.paidCalls) || []) {
      if (limit.applies(descriptor, paid)) amounts.delete(partitionOf(limit, descriptor, paid));
    }
    for (const [partition, amount] of amounts) limitCosts.push({ limit, partition, amount });
  }
  return limitCosts;
}

/** The sum of what a request's calls reserve. */
export function reservedBy(descriptor: Pick<Descriptor, "calls">): Required<Cost> {
  const sum = (meter: keyof Cost): number =>
    descriptor.calls.reduce((total, call) => total + (call.reserve?.[meter] ?? 0), 0);
  return { tokens: sum("tokens"), spend: sum("spend") };
}
