import { isOnlyHeld } from "../../core/cost/fit.ts";
import { nextWindowMs } from "../../core/limits/algorithms/fixed-window.ts";
import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import {
  isRateCost,
  WHOLE,
  type LimitCost,
  type Meter,
  type RateLimit,
  type Violation,
} from "../../core/limits/limit.ts";
import { withAllowances } from "../../core/limits/overflow.ts";
import { DAY_MS } from "../../lib/util/units.ts";

/** How full one of a tenant's daily or monthly limits is. */
export interface BudgetUse {
  readonly name: string;
  readonly meter: Meter;
  readonly amount: number;
  readonly used: number;
  readonly hasRefused: boolean;
  /** The end of the calendar's day or month, which names the window on any clock. */
  readonly windowEndMs: number;
  readonly endsInMs: number;
}

/** Whether a limit is a budget that alerts watch. A tenant-defined one is not, or a tenant could raise alerts at will. */
function raisesAlerts(limitCost: LimitCost): limitCost is LimitCost<RateLimit> {
  if (!isRateCost(limitCost) || limitCost.partition !== WHOLE) return false;
  const { rate, account } = limitCost.limit;
  // A leaky bucket sets a pace, and has nothing to use up.
  if (rate.algorithm === "leaky-bucket") return false;
  return rate.period.ms >= DAY_MS && rate.capacity > 0 && account === undefined;
}

/** Whether a limit refused for what is spent, and not for a call's size or for other calls' holds. */
function isUsedUp({ waitMs, shortfall }: Violation): boolean {
  return waitMs < Infinity && !(shortfall && isOnlyHeld(shortfall));
}

/** Reads how full the budgets among `limitCosts` are, if any. What is held mostly comes back, so it is not yet used. */
export function readBudgetUses(
  limitChecker: LimitChecker,
  limitCosts: readonly LimitCost[],
  violations: readonly Violation[],
  nowMs: number,
): BudgetUse[] | undefined {
  if (!limitCosts.some((it) => it.allowances ?? raisesAlerts(it))) return undefined;
  return limitCosts
    .flatMap(withAllowances)
    .filter(raisesAlerts)
    .flatMap((limitCost) => {
      const { name, meter, rate, shadow } = limitCost.limit;
      // A shadow limit is not charged for what does not fit, so it may never be full, and never refuses.
      const refusals = shadow ? limitChecker.wouldRefuse([limitCost], nowMs) : violations;
      const windowEndMs = nextWindowMs(rate.period, nowMs);
      return limitChecker.read([limitCost], nowMs).map(({ remaining, held = 0 }) => ({
        name,
        meter,
        amount: rate.capacity,
        used: Math.max(0, rate.capacity - remaining - held),
        hasRefused: refusals.some((it) => it.name === name && isUsedUp(it)),
        windowEndMs,
        endsInMs: windowEndMs - nowMs,
      }));
    });
}
