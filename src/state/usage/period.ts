import { OTHER, sumCounts, type Counts } from "./counts.ts";
import {
  allNames,
  DIMENSIONS,
  mergeGroups,
  namesOf,
  UNNAMED,
  type Dimension,
  type Group,
  type UsageLine,
} from "./groups.ts";
import { periodStartMs, type IntervalName } from "./intervals.ts";

/**
 * How a period's requests divide. A group in `all` is named by the JSON of its names in every
 * dimension. Each dimension has groups of its own only once `all` has had to drop names, or where
 * release 0.1 counted, which had no `all`.
 */
export type Breakdown = Readonly<Partial<Record<Dimension | "all", readonly Group[] | null>>>;

/** The usage of one minute, hour or day. */
export interface Period {
  readonly startMs: number;
  readonly total: Counts;
  readonly breakdown: Breakdown;
}

/** Groups by all names. Where those were not kept, `known` is the one dimension that divides them. */
function groupsByAll(breakdown: Breakdown, known: Dimension): readonly Group[] {
  return (
    breakdown.all ??
    groupsBy(breakdown, known).map(([name, counts]) => [
      JSON.stringify(namesOf({ [known]: name })),
      counts,
    ])
  );
}

function groupsBy(breakdown: Breakdown, dimension: Dimension): readonly Group[] {
  const own = breakdown[dimension];
  if (own) return own;
  // The period was divided before there was such a dimension, so no request has a name in it.
  if (breakdown.route) return breakdown.route.map(([, counts]) => [UNNAMED, counts]);
  const at = DIMENSIONS.indexOf(dimension);
  return (breakdown.all ?? []).map(([names, counts]) => [
    (JSON.parse(names) as string[])[at] ?? UNNAMED,
    counts,
  ]);
}

function mergeBreakdowns(parts: readonly Breakdown[]): Breakdown {
  const all = mergeGroups(parts.flatMap((part) => groupsByAll(part, "user")));
  if (parts.every((part) => !part.route) && all.every(([name]) => name !== OTHER)) return { all };
  const byDimension = DIMENSIONS.map(
    (it) => [it, mergeGroups(parts.flatMap((part) => groupsBy(part, it)))] as const,
  );
  return { all, ...Object.fromEntries(byDimension) };
}

export function periodOf(startMs: number, lines: readonly UsageLine[]): Period {
  const all = lines.map(({ names, counts }): Group => [JSON.stringify(allNames(names)), counts]);
  const total = sumCounts(lines.map(({ counts }) => counts));
  return { startMs, total, breakdown: mergeBreakdowns([{ all }]) };
}

/** Sums the periods that fall in the same one of `interval`. The result is in order of time. */
export function sumPeriods(interval: IntervalName, periods: readonly Period[]): Period[] {
  const alike = Map.groupBy(periods, ({ startMs }) => periodStartMs(interval, startMs));
  return [...alike]
    .map(([startMs, parts]) => ({
      startMs,
      total: sumCounts(parts.map(({ total }) => total)),
      breakdown:
        parts[0] && parts.length === 1
          ? parts[0].breakdown
          : mergeBreakdowns(parts.map(({ breakdown }) => breakdown)),
    }))
    .toSorted((a, b) => a.startMs - b.startMs);
}

/** The groups of a period's parts, each with its names in the dimensions. Several may have the same. */
export function linesOf(
  parts: readonly Breakdown[],
  first: Dimension,
  rest: readonly Dimension[],
): UsageLine[] {
  if (rest.length === 0) {
    const groups = mergeGroups(parts.flatMap((part) => groupsBy(part, first)));
    return groups.map(([name, counts]) => ({ names: [name.toWellFormed()], counts }));
  }
  const groups = parts.flatMap((part) => groupsByAll(part, first));
  return (parts.length > 1 ? mergeGroups(groups) : groups).map(([name, counts]) => {
    const all = name === OTHER ? [] : allNames(JSON.parse(name) as string[]);
    return { names: [first, ...rest].map((it) => all[DIMENSIONS.indexOf(it)] ?? OTHER), counts };
  });
}
