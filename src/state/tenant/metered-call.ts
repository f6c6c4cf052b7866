import type { Charge } from "../../core/cost/charge.ts";
import type { Descriptor, HoldRequest } from "../../core/limits/descriptor.ts";
import { fitToRooms, untouchedRooms, type Fitted } from "../../core/limits/fit-costs.ts";
import type { HeldAmount } from "../../core/limits/hold.ts";
import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import type { LimitCost } from "../../core/limits/limit.ts";
import { reservedBy } from "../../policy/limit-costs.ts";

/** Fits a call into its tenant's budgets and paces. A job's submission only asks whether it ever could. */
export function fitCosts<Cost extends LimitCost>(
  limitChecker: LimitChecker,
  { demand, isSubmission }: Descriptor,
  limitCosts: Cost[],
  nowMs: number,
): Fitted<Cost> {
  return fitToRooms(limitCosts, demand, (metered) =>
    isSubmission ? untouchedRooms(metered) : limitChecker.rooms(metered, nowMs),
  );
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
  const { tenant, requestId, user, team, key, route, calls } = descriptor;
  const { model, tool } = calls[0] ?? {};
  return { id, tenant, requestId, user, team, key, route, upstream, model, tool, ...ifExpired };
}
