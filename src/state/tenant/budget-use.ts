import { nextWindowMs } from "../../core/limits/algorithms/fixed-window.ts";
import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import {
  isRateCost,
  limitKey,
  WHOLE,
  type LimitCost,
  type Meter,
  type RateLimit,
  type Violation,
} from "../../core/limits/limit.ts";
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

/** A tenant's own limits are its own business: it could raise the operator's alerts at will. */
export function isBudget(limitCost: LimitCost): limitCost is LimitCost<RateLimit> {
  if (!isRateCost(limitCost) || limitCost.partition !== WHOLE) return false;
  const { rate, account } = limitCost.limit;
  // A leaky bucket sets a pace, and has nothing to use up.
  if (rate.algorithm === "leaky-bucket") return false;
  return rate.period.ms >= DAY_MS && rate.capacity > 0 && account === undefined;
}

/** What calls in flight have reserved of each budget. Most of it comes back, so it is not yet used. */
export class Reservations {
  readonly #amounts = new Map<string, number>();

  of({ limit }: LimitCost): number {
    return this.#amounts.get(limitKey(limit)) ?? 0;
  }

  /** Returns the way to end them, which counts once. */
  hold(limitCosts: readonly LimitCost[]): () => void {
    const held = limitCosts.filter(
      (limitCost) => limitCost.limit.meter !== "requests" && isBudget(limitCost),
    );
    for (const limitCost of held) this.#add(limitCost, limitCost.amount);
    return () => {
      for (const limitCost of held.splice(0)) this.#add(limitCost, -limitCost.amount);
    };
  }

  #add(limitCost: LimitCost, amount: number): void {
    const total = this.of(limitCost) + amount;
    if (total > 0) this.#amounts.set(limitKey(limitCost.limit), total);
    else this.#amounts.delete(limitKey(limitCost.limit));
  }
}

export function readBudgets(
  limitChecker: LimitChecker,
  reservations: Reservations,
  budgets: readonly LimitCost<RateLimit>[],
  violations: readonly Violation[],
  nowMs: number,
): BudgetUse[] {
  return budgets.flatMap((limitCost) => {
    const { name, meter, rate, shadow } = limitCost.limit;
    // A shadow limit is not charged for what does not fit, so it may never be full, and never refuses.
    const refusals = shadow ? limitChecker.wouldRefuse([limitCost], nowMs) : violations;
    const windowEndMs = nextWindowMs(rate.period, nowMs);
    return limitChecker.read([limitCost], nowMs).map(({ remaining }) => ({
      name,
      meter,
      amount: rate.capacity,
      used: Math.max(0, rate.capacity - remaining - reservations.of(limitCost)),
      hasRefused: refusals.some((it) => it.name === name && it.waitMs < Infinity),
      windowEndMs,
      endsInMs: windowEndMs - nowMs,
    }));
  });
}
