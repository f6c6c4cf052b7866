import type { Counts } from "./counts.ts";
import type { Dimension, UsageLine } from "./groups.ts";
import type { IntervalName, Span } from "./intervals.ts";

export interface UsageBatch {
  /** The batch's id, by which one that is sent twice counts once. */
  readonly id: string;
  readonly lines: readonly UsageLine[];
}

/** A place among usage rows, which are in the order of their periods, and then of their groups. */
export interface UsagePosition {
  readonly startMs: number;
  readonly group: string;
}

export interface UsageQuery extends Partial<Span> {
  readonly interval: IntervalName;
  readonly groupBy?: Dimension;
  readonly after?: UsagePosition;
  readonly rowsMax: number;
}

export interface UsageRow extends UsagePosition {
  readonly counts: Counts;
}

export interface UsageReading extends Span {
  /** The total of the whole span, whatever the page. */
  readonly totals: Counts;
  readonly rows: readonly UsageRow[];
}
