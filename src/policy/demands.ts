import type { Cost } from "../budget/evidence.ts";
import { WHOLE, type Demand } from "../limits/limit.ts";
import { isControl } from "./control.ts";
import type { Call, Facts, Who } from "./facts.ts";
import type { Plan, PlanLimit } from "./plans.ts";

/** Callers who lack a value share the partition that has `null` in its place. */
export function partitionOf({ per, meter }: PlanLimit, who: Who, call: Call): string {
  const values = per.map((by) => (by === "tool" || by === "model" ? call[by] : who[by]));
  if (call.slotPool && (meter === "streams" || meter === "concurrent")) values.push(call.slotPool);
  // A server may answer a cancellation with a brief stream, just when calls hold every slot.
  if (meter === "streams" && call.rpc !== undefined && isControl(call)) values.push("control");
  return values.length === 0 ? WHOLE : JSON.stringify(values);
}

function amountOf({ meter, when }: PlanLimit, facts: Facts, call: Call): number | undefined {
  if (meter === "tokens" || meter === "spend") return call.reserve?.[meter];
  // A limit that spells out a control message's method is meant for it.
  if (call.isExempt && !when.rpc?.some((rpc) => rpc === call.rpc)) return undefined;
  if (meter === "streams") return facts.isStream ? 1 : undefined;
  if (meter === "jobs") return facts.isSubmission ? 1 : undefined;
  return facts.cost;
}

/** What a request asks of a plan: one demand for each limit and partition that it touches. */
export function demandsOf(plan: Plan, facts: Facts): Demand<PlanLimit>[] {
  const demands: Demand<PlanLimit>[] = [];
  for (const limit of plan.limits) {
    const amounts = new Map<string, number>();
    for (const call of facts.calls) {
      const amount = amountOf(limit, facts, call);
      if (amount === undefined || !limit.applies(facts, call)) continue;
      const partition = partitionOf(limit, facts, call);
      // The calls of a batch share one stream, or one job.
      const earlier =
        limit.meter === "streams" || limit.meter === "jobs" ? 0 : (amounts.get(partition) ?? 0);
      amounts.set(partition, earlier + amount);
    }
    for (const paid of (limit.meter === "requests" && facts.paidCalls) || []) {
      if (limit.applies(facts, paid)) amounts.delete(partitionOf(limit, facts, paid));
    }
    for (const [partition, amount] of amounts) demands.push({ limit, partition, amount });
  }
  return demands;
}

/** The sum of what a request's calls reserve. */
export function reservedBy(facts: Pick<Facts, "calls">): Required<Cost> {
  const sum = (meter: keyof Cost): number =>
    facts.calls.reduce((total, call) => total + (call.reserve?.[meter] ?? 0), 0);
  return { tokens: sum("tokens"), spend: sum("spend") };
}
