export const INTERVAL_NAMES = ["minute", "hour", "day"] as const;
export type IntervalName = (typeof INTERVAL_NAMES)[number];

interface Interval {
  readonly lengthMs: number;
  /** How many periods are kept, the present one included. */
  readonly periodsKept: number;
  /** How far a query without `from` looks back. */
  readonly periodsShown: number;
}

export const INTERVALS: Readonly<Record<IntervalName, Interval>> = {
  minute: { lengthMs: 60_000, periodsKept: 24 * 60, periodsShown: 60 },
  hour: { lengthMs: 3_600_000, periodsKept: 35 * 24, periodsShown: 24 },
  day: { lengthMs: 86_400_000, periodsKept: 400, periodsShown: 30 },
};

/** A span of time, which includes `fromMs` and excludes `toMs`. */
export interface Span {
  readonly fromMs: number;
  readonly toMs: number;
}

/** The start of the period that holds a time, by the UTC calendar. */
export function periodStartMs(interval: IntervalName, atMs: number): number {
  const { lengthMs } = INTERVALS[interval];
  return Math.floor(atMs / lengthMs) * lengthMs;
}

/** The whole periods that `asked` touches, among those that are kept. */
export function keptSpan(interval: IntervalName, asked: Partial<Span>, nowMs: number): Span {
  const { lengthMs, periodsKept, periodsShown } = INTERVALS[interval];
  const endMs = periodStartMs(interval, nowMs) + lengthMs;
  const clamp = (atMs: number): number =>
    Math.min(Math.max(atMs, endMs - periodsKept * lengthMs), endMs);
  const toMs = clamp(Math.ceil((asked.toMs ?? endMs) / lengthMs) * lengthMs);
  const fromMs = clamp(periodStartMs(interval, asked.fromMs ?? toMs - periodsShown * lengthMs));
  return { fromMs, toMs };
}
