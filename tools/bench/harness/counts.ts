/** What Cloudflare would bill, over all of a Worker's objects. */
export interface Counts {
  /** Calls and alarms, by `Class.method`. Calls on a returned stub are free, and are left out. */
  readonly calls: Record<string, number>;
  /** Rows written, by table, `kv` or `alarm`. */
  readonly rows: Record<string, number>;
  /** The time for which an object had a call, a returned stub or a timer pending. */
  activeMs: number;
}

/** A counted Worker answers this path with its counts since it was last asked. */
export const COUNTS_PATH = "/_counts";

export function total(byName: Record<string, number>): number {
  return Object.values(byName).reduce((sum, count) => sum + count, 0);
}
