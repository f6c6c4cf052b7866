import type { Charge } from "../../core/cost/charge.ts";
import type { Sum } from "./counts.ts";
import type { Dimension, UsageLine, UsagePosition } from "./groups.ts";
import type { ReportInterval, Span } from "./intervals.ts";

/** How many of the latest batches the history and the ledger each know again by their ids. */
export const BATCH_IDS_KEPT = 96;

export interface UsageBatch {
  /** The batch's id, by which one that is sent twice counts once. */
  readonly id: string;
  /** The tenant's name, which an object that its alarm woke does not know. */
  readonly tenant?: string;
  readonly lines: readonly UsageLine[];
}

export const SORTS = [
  "name",
  "requests",
  "refused",
  "successes",
  "tokens",
  "spend",
  "cost_per_success",
] as const;

/** A place in a ranking: a figure, and the names that break a tie. */
export type Rank = readonly [figure: number, string, ...string[]];

/** Asks for one row of each group, with its sums over the whole span, in the order of one column. */
export interface Ranking {
  readonly by: (typeof SORTS)[number];
  readonly isDescending: boolean;
  readonly after?: Rank;
}

export interface UsageQuery extends Partial<Span> {
  readonly interval: ReportInterval;
  readonly groupBy?: Dimension;
  /** The dimensions that divide each group further. */
  readonly thenBy?: readonly Dimension[];
  /** The one team whose usage is wanted. */
  readonly team?: string;
  readonly after?: UsagePosition;
  readonly ranking?: Ranking;
  readonly rowsMax: number;
}

export interface UsageRow extends UsagePosition {
  readonly counts: Sum;
  /** Set if the query has a ranking. An object of release 0.1 knows none. */
  readonly rank?: Rank;
  readonly keyName?: string;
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
  readonly isNewestFirst?: boolean;
  readonly rowsMax: number;
}

export interface StoredCharge extends Omit<Charge, "id" | "tenant" | "isProvisional"> {
  /** The charge's place in the ledger, which only grows. */
  readonly position: number;
  readonly atMs: number;
  readonly keyName?: string;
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
