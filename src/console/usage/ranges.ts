export const RANGES = {
  quarter: { interval: "minute", stepMs: 60_000, steps: 15 },
  hour: { interval: "minute", stepMs: 60_000, steps: 60 },
  day: { interval: "hour", stepMs: 3_600_000, steps: 24 },
  month: { interval: "day", stepMs: 86_400_000, steps: 30 },
} as const;

export type Range = keyof typeof RANGES;

export const RANGE_NAMES: Record<Range, string> = {
  quarter: "Last 15 minutes",
  hour: "Last hour",
  day: "Last 24 hours",
  month: "Last 30 days",
};

/** The query for a range that ends with the present interval. Its rows fit one page. */
export function queryOf(range: Range): Record<string, string> {
  const { interval, stepMs, steps } = RANGES[range];
  const fromMs = (Math.floor(Date.now() / stepMs) - steps + 1) * stepMs;
  return { interval, from: new Date(fromMs).toISOString(), limit: "200" };
}
