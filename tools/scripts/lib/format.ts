export function formatCount(count: number): string {
  return Math.round(count).toLocaleString("en-US");
}

/** The time since a reading of `performance.now()`. */
export function formatSecondsSince(startMs: number): string {
  return `${((performance.now() - startMs) / 1000).toFixed(1)} s`;
}
