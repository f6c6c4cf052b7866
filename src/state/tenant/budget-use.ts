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

/** Whether a limit is a budget. A tenant-defined one is not, or a tenant could raise alerts at will. */
function isBudget(limitCost: LimitCost): limitCost is LimitCost<RateLimit> {
  if (!isRateCost(limitCost) || limitCost.partition !== WHOLE) return false;
  const { rate, account } = limitCost.limit;
  // A leaky bucket sets a pace, and has nothing to use up.
  if (rate.algorithm === "leaky-bucket") return false;
  return rate.period.ms >= DAY_MS && rate.capacity > 0 && account === undefined;
}

/** Reads a tenant's budgets. What calls in flight have reserved mostly comes back, so it is not yet used. */
export class Budgets {
  readonly #reserved = new Map<string, number>();

  /** Counts a request's tokens and spend as reserved. Returns the way to end that, which works once. */
  reserve(limitCosts: readonly LimitCost[], shadowed: readonly string[]): () => void {
    const held = limitCosts
      .filter(isBudget)
      .filter(({ limit }) => limit.meter !== "requests" && !shadowed.includes(limit.name));
    for (const { limit, amount } of held) this.#add(limitKey(limit), amount);
    return () => held.splice(0).forEach(({ limit, amount }) => this.#add(limitKey(limit), -amount));
  }

  /** Reads how full the budgets among `limitCosts` are. Returns nothing if there are none. */
  read(
    limitChecker: LimitChecker,
    limitCosts: readonly LimitCost[],
    violations: readonly Violation[],
    nowMs: number,
  ): BudgetUse[] | undefined {
    if (!limitCosts.some(isBudget)) return undefined;
    return limitCosts.filter(isBudget).flatMap((limitCost) => {
      const { name, meter, rate, shadow } = limitCost.limit;
      // A shadow limit is not charged for what does not fit, so it may never be full, and never refuses.
      const refusals = shadow ? limitChecker.wouldRefuse([limitCost], nowMs) : violations;
      const windowEndMs = nextWindowMs(rate.period, nowMs);
      const reserved = this.#reserved.get(limitKey(limitCost.limit)) ?? 0;
      return limitChecker.read([limitCost], nowMs).map(({ remaining }) => ({
        name,
        meter,
        amount: rate.capacity,
        used: Math.max(0, rate.capacity - remaining - reserved),
        hasRefused: refusals.some((it) => it.name === name && it.waitMs < Infinity),
        windowEndMs,
        endsInMs: windowEndMs - nowMs,
      }));
    });
  }

  #add(key: string, amount: number): void {
    const total = (this.#reserved.get(key) ?? 0) + amount;
    if (total > 0) this.#reserved.set(key, total);
    else this.#reserved.delete(key);
  }
}
