import type { Charge } from "../../core/cost/charge.ts";
import type { Sum } from "./counts.ts";
import type { Dimension, UsageLine, UsagePosition } from "./groups.ts";
import type { ReportInterval, Span } from "./intervals.ts";

export interface UsageBatch {
  /** The batch's id, by which one that is sent twice counts once. */
  readonly id: string;
  /** The tenant's name, which an object that its alarm woke does not know. */
  readonly tenant?: string;
  readonly lines: readonly UsageLine[];
}

export interface UsageQuery extends Partial<Span> {
  readonly interval: ReportInterval;
  readonly groupBy?: Dimension;
  /** The dimensions that divide each group further. */
  readonly thenBy?: readonly Dimension[];
  /** The one team whose usage is wanted. */
  readonly team?: string;
  readonly after?: UsagePosition;
  readonly rowsMax: number;
}

export interface UsageRow extends UsagePosition {
  readonly counts: Sum;
}

export interface UsageReading extends Span {
  /** The query's team. An object of release 0.1 ignores it, and gives none back. */
  readonly team?: string;
  /** The total of the whole span, whatever the page. */
  readonly totals: Sum;
  readonly rows: readonly UsageRow[];
}

export interface ChargeQuery extends Partial<Span> {
  readonly user?: string;
  readonly team?: string;
  readonly requestId?: string;
  /** The position to go on after. */
  readonly after?: number;
  readonly rowsMax: number;
}

export interface StoredCharge extends Omit<Charge, "id" | "tenant" | "isProvisional"> {
  /** The charge's place in the ledger, which only grows. */
  readonly position: number;
  readonly atMs: number;
}

export interface ChargeReading {
  readonly charges: readonly StoredCharge[];
  /** The position at which a search stopped, if it has not looked through all of its span. */
  readonly stoppedAt?: number;
}

/** What a tenant's object asks of the Monitor. */
export interface EnrolmentRpc {
  /** Enters a tenant in the directory, as one that has charges before `untilMs`. */
  enrolTenant(tenant: string, untilMs: number): void;
  withdrawTenant(tenant: string): void;
}
