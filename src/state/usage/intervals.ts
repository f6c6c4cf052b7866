import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../lib/util/units.ts";

/** The intervals of a fixed length. */
export const INTERVAL_NAMES = ["minute", "hour", "day"] as const;
export type IntervalName = (typeof INTERVAL_NAMES)[number];
export const REPORT_INTERVALS = [...INTERVAL_NAMES, "month"] as const;
export type ReportInterval = (typeof REPORT_INTERVALS)[number];

interface Retention {
  /** How many periods are kept, the present one included. */
  readonly periodsKept: number;
  /** How far a query without `from` looks back. */
  readonly periodsShown: number;
}

export const INTERVALS: Readonly<Record<IntervalName, Retention & { lengthMs: number }>> = {
  minute: { lengthMs: MINUTE_MS, periodsKept: 24 * 60, periodsShown: 60 },
  hour: { lengthMs: HOUR_MS, periodsKept: 35 * 24, periodsShown: 24 },
  day: { lengthMs: DAY_MS, periodsKept: 400, periodsShown: 30 },
};
/** The months of which every day is still kept. */
const MONTHS: Retention = { periodsKept: 13, periodsShown: 12 };

/** How long any usage is kept. */
export const HISTORY_MS = INTERVALS.day.periodsKept * DAY_MS;

/** A span of time, which includes `fromMs` and excludes `toMs`. */
export interface Span {
  readonly fromMs: number;
  readonly toMs: number;
}

/** The start of the period that holds a time, or of one `later` periods on, by the UTC calendar. */
export function periodStartMs(interval: ReportInterval, atMs: number, later = 0): number {
  if (interval === "month") {
    const date = new Date(periodStartMs("day", atMs));
    return date.setUTCMonth(date.getUTCMonth() + later, 1);
  }
  const { lengthMs } = INTERVALS[interval];
  return (Math.floor(atMs / lengthMs) + later) * lengthMs;
}

/** The whole periods that `asked` touches, among those that are kept. */
export function keptSpan(interval: ReportInterval, asked: Partial<Span>, nowMs: number): Span {
  const { periodsKept, periodsShown } = interval === "month" ? MONTHS : INTERVALS[interval];
  const endMs = periodStartMs(interval, nowMs, 1);
  const clamp = (atMs: number): number =>
    Math.min(Math.max(atMs, periodStartMs(interval, endMs, -periodsKept)), endMs);
  const toMs = clamp(periodStartMs(interval, (asked.toMs ?? endMs) - 1, 1));
  const fromMs = asked.fromMs ?? periodStartMs(interval, toMs, -periodsShown);
  return { fromMs: clamp(periodStartMs(interval, fromMs)), toMs };
}
