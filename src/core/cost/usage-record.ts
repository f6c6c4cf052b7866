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
  /** What the tenant pays, which is for the last attempt alone. A missing figure keeps its reservation. */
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
