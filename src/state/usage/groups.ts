import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import { addCounts, noCounts, OTHER, sumCounts, type Counts } from "./counts.ts";

/** Stored names are in this order, so a new dimension goes last, and older lists lack it. */
export const DIMENSIONS = ["route", "model", "tool", "user", "key", "team"] as const;
export type Dimension = (typeof DIMENSIONS)[number];

/** The names kept for one dimension in one period, besides `OTHER` and `UNNAMED`. */
export const GROUPS_MAX = 50;
/** The group of requests that have no name in a dimension, such as no model. */
export const UNNAMED = "";

export type Group = readonly [name: string, counts: Counts];

/** The requests that had the same route, model, tool, user, key and team. */
export interface UsageLine {
  /** The name in each dimension, in the order of `DIMENSIONS`. */
  readonly names: readonly string[];
  readonly counts: Counts;
  /** Whether the requests were charged, although the ledger and not `counts` has their tokens and spend. */
  readonly isMetered?: boolean;
}

/** A place among usage rows, which are in the order of their periods, and then of their names. */
export interface UsagePosition {
  readonly startMs: number;
  /** The name in the first dimension that the rows are grouped by. */
  readonly group: string;
  /** The names in the others. */
  readonly subgroups?: readonly string[];
}

/** A request's name in each dimension, in the order of `DIMENSIONS`. */
export function namesOf(named: Readonly<Partial<Record<Dimension, string>>>): string[] {
  return DIMENSIONS.map((it) => named[it]?.slice(0, NAME_CHARS_MAX).toWellFormed() ?? UNNAMED);
}

/** Fills in the dimensions that a list of names is older than. */
export function allNames(names: readonly string[]): string[] {
  return DIMENSIONS.map((_, at) => names[at] ?? UNNAMED);
}

export function positionOf(
  startMs: number,
  [group = UNNAMED, ...subgroups]: readonly string[],
): UsagePosition {
  return { startMs, group, subgroups };
}

export function namesAt({ group, subgroups = [] }: UsagePosition): [string, ...string[]] {
  return [group, ...subgroups];
}

/** Compares by code point, as SQLite does. JavaScript's `<` puts an emoji before a full-width letter. */
function compareNames(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}

export function compareNameLists(a: readonly string[], b: readonly string[]): number {
  return a.reduce((order, name, at) => order || compareNames(name, b[at] ?? UNNAMED), 0);
}

export function comparePositions(a: UsagePosition, b: UsagePosition): number {
  return a.startMs - b.startMs || compareNameLists(namesAt(a), namesAt(b));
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
