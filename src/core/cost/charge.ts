import type { FinalCost, TokenCounts } from "./final-cost.ts";

/** What one metered call cost its tenant: one row of the ledger. */
export interface Charge {
  /** The id of the call's hold. A request has several if it falls back, or is a job that runs again. */
  readonly id: string;
  readonly tenant: string;
  readonly requestId: string;
  readonly user?: string;
  readonly team?: string;
  readonly key?: string;
  readonly route: string;
  readonly upstream?: string;
  readonly model?: string;
  readonly tool?: string;
  /** How `tokens` divide. Absent where the upstream states only a total. */
  readonly counts?: TokenCounts;
  readonly tokens: number;
  /** In nanos. Absent if the model has no price. */
  readonly spend?: number;
  readonly basis: FinalCost["basis"];
  /** Whether the hold expired unsettled, so that a late settlement may yet replace this charge. */
  readonly isProvisional?: boolean;
}

/** The part of a charge that the call's answer decides. */
export type ChargedCost = Pick<Charge, "tokens" | "spend" | "counts" | "basis">;
