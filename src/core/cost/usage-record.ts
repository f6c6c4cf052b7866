import type { FinalCost, TokenCounts } from "./final-cost.ts";
import type { Cost } from "./observed-usage.ts";

/** One call to an upstream, and what the upstream bills for it. */
export interface AttemptRecord {
  readonly upstream: string;
  /** The model that was sent, which a fallback may have replaced. */
  readonly model: string | undefined;
  readonly cost: Cost;
}

/** The one account of what a request used. Limits, usage reports, metrics and the log all read it. */
export interface UsageRecord {
  /** Every attempt so far, those at earlier targets too. */
  readonly attempts: readonly AttemptRecord[];
  /** What the tenant pays: for the last attempt, and any time-out of a model. A missing figure keeps its reservation. */
  readonly charged: Cost;
  /** How a model's tokens divide. */
  readonly counts?: TokenCounts;
  /** Whether the tenant's object stores the charge, so that usage reports need not be told it. */
  readonly isInLedger?: boolean;
  /** How `charged` was found. Absent for a request that is not metered. */
  readonly basis: FinalCost["basis"] | undefined;
  /** Whether the upstream reported a figure that was negative, absurd or no number. */
  readonly hadBadFigure: boolean;
}

/** The record of a whole request, from that of its latest target and that of the targets before. */
export function withEarlierCharge(
  latest: UsageRecord,
  earlier: UsageRecord | undefined,
): UsageRecord {
  if (earlier?.basis === undefined || earlier.basis === "refunded") return latest;
  // Usage reports would count twice what the ledger has already.
  if (earlier.isInLedger !== latest.isInLedger) return latest;
  const sum = (meter: keyof Cost): number | undefined => {
    const before = earlier.charged[meter];
    return before === undefined ? latest.charged[meter] : before + (latest.charged[meter] ?? 0);
  };
  const charged = { tokens: sum("tokens"), spend: sum("spend") };
  return { ...latest, charged, counts: undefined, basis: "estimated" };
}
