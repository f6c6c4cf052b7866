import { addCounts, noCounts, OTHER, sumCounts, type Counts } from "./counts.ts";

export const DIMENSIONS = ["route", "model", "tool", "user", "key"] as const;
export type Dimension = (typeof DIMENSIONS)[number];

/** The names kept for one dimension in one period, besides `OTHER` and `UNNAMED`. */
export const GROUPS_MAX = 50;
/** The group of requests that have no name in a dimension, such as no model. */
export const UNNAMED = "";

export type Group = readonly [name: string, counts: Counts];

/** The requests that had the same route, model, tool, user and key. */
export interface UsageLine {
  /** The name in each dimension, in the order of `DIMENSIONS`. */
  readonly names: readonly string[];
  readonly counts: Counts;
}

function heaviestFirst([, a]: Group, [, b]: Group): number {
  return b.spend - a.spend || b.tokens - a.tokens || b.requests - a.requests;
}

/** Sums groups of the same name, and moves the lightest beyond the bound to `OTHER`. Sorted by name. */
export function mergeGroups(groups: readonly Group[]): Group[] {
  const sums = new Map<string, Counts>();
  for (const [name, counts] of groups)
    sums.set(name, addCounts(sums.get(name) ?? noCounts(), counts));

  const named = [...sums].filter(([name]) => name !== OTHER && name !== UNNAMED);
  if (named.length > GROUPS_MAX) {
    const lightest = named.toSorted(heaviestFirst).slice(GROUPS_MAX);
    for (const [name] of lightest) sums.delete(name);
    const rest = sumCounts(lightest.map(([, counts]) => counts));
    sums.set(OTHER, addCounts(sums.get(OTHER) ?? noCounts(), rest));
  }
  return [...sums].toSorted(([a], [b]) => (a < b ? -1 : 1));
}
