import type { Charge } from "../../core/cost/charge.ts";
import { fit } from "../../core/cost/fit.ts";
import type { Descriptor, HoldRequest } from "../../core/limits/descriptor.ts";
import { isMetered, type HeldAmount } from "../../core/limits/hold.ts";
import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import type { LimitCost } from "../../core/limits/limit.ts";
import { reservedBy } from "../../policy/limit-costs.ts";

export interface Fitted<Cost> {
  readonly limitCosts: Cost[];
  /** The cap to send, if the call's own had to be lowered. */
  readonly outputCap?: number;
}

/** Sets what a call to a model must hold of each enforced budget and pace, by the room that each has. */
export function fitCosts<Cost extends LimitCost>(
  limitChecker: LimitChecker,
  { demand, isSubmission }: Descriptor,
  limitCosts: Cost[],
  nowMs: number,
): Fitted<Cost> {
  if (!demand || isSubmission) return { limitCosts };
  const enforced = limitCosts.filter(({ limit }) => isMetered(limit) && !limit.shadow);
  const { outputCap, amounts } = fit(demand, limitChecker.rooms(enforced, nowMs));
  return {
    outputCap,
    limitCosts: limitCosts.map((it) => {
      const amount = amounts[enforced.indexOf(it)];
      return amount === undefined ? it : { ...it, amount };
    }),
  };
}

/** Marks the amounts that stand for only some calls of a batch, as those limits pay only that part. */
export function withShares(descriptor: Descriptor, held: HeldAmount[]): HeldAmount[] {
  if (descriptor.calls.length === 1) return held;
  const reserved = reservedBy(descriptor);
  return held.map((it) => {
    const whole = reserved[it.limit.meter];
    return it.amount === whole ? it : { ...it, share: [it.amount, whole] };
  });
}

/** The charge of a call that is never heard of again. */
export function chargeOf(descriptor: Descriptor, { id, upstream, ifExpired }: HoldRequest): Charge {
  const { tenant, requestId, user, key, route, calls } = descriptor;
  const { model, tool } = calls[0] ?? {};
  return { id, tenant, requestId, user, key, route, upstream, model, tool, ...ifExpired };
}
