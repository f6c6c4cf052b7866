import { OVERFLOW } from "../../core/limits/counter-cache.ts";
import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import { capacityOf, type LimitStatus } from "../../core/limits/limit.ts";
import type { PlanLimit } from "../../policy/plans.ts";
import type { CountFacts, CountState, Fullest } from "./admin-rpc.ts";

/** A partition of a `jobs` limit and its unfinished jobs, which only the Jobs object knows. */
export type JobTally = readonly [partition: string, count: number];

/** What only the caller of `readFullest` knows of a count. */
export interface CountSource {
  /** The limit as it holds for the count's callers, whose plan may be another. */
  limitFor(limit: PlanLimit, facts: CountFacts): PlanLimit;
  describe(limit: PlanLimit, facts: CountFacts): Pick<CountState, "keyName" | "mayReset">;
}

/**
 * Whose a partition is. The one that newcomers share is nobody's. Returns nothing for a partition
 * that was stored while the limit was divided otherwise.
 */
export function factsOf(limit: PlanLimit, partition: string): CountFacts | undefined {
  if (partition === OVERFLOW) return {};
  if (!partition.startsWith("[")) return undefined;
  const values = JSON.parse(partition) as (string | null)[];
  // A partition of slots may also name their pool.
  const fits = "slots" in limit || values.length === limit.per.length;
  return fits ? Object.fromEntries(limit.per.map((by, at) => [by, values[at] ?? null])) : undefined;
}

/** How much of a count is spent or held: above 1 in debt. */
function shareUsed({ remaining, debt = 0, size }: LimitStatus & { size: number }): number {
  return size === 0 ? 1 : (size - remaining + debt) / size;
}

/** Reads the `countsMax` fullest counts of each divided limit. Counts with nothing spent or held are left out. */
export function readFullest(
  limitChecker: LimitChecker,
  asked: readonly { limit: PlanLimit; jobs?: readonly JobTally[] }[],
  source: CountSource,
  countsMax: number,
  nowMs: number,
): Fullest[] {
  const ranked = limitChecker.fullest(
    asked.map(({ limit }) => ({ limit, has: (it) => factsOf(limit, it) !== undefined })),
    nowMs,
  );
  return asked.map(({ limit: viewed, jobs }, index) => {
    const tallies = new Map(jobs);
    const { partitions = [], isPartial = false } = ranked[index] ?? {};
    const counts = [...partitions, ...tallies.keys()].flatMap((partition) => {
      const facts = factsOf(viewed, partition);
      if (!facts) return [];
      const limit = source.limitFor(viewed, facts);
      const size = capacityOf(limit);
      return limitChecker.read([{ limit, partition, amount: 0 }], nowMs).map((status) => {
        const remaining = Math.max(0, status.remaining - (tallies.get(partition) ?? 0));
        return { ...status, remaining, size, partition, facts };
      });
    });
    const fullest = counts
      .filter((count) => shareUsed(count) > 0)
      .toSorted((a, b) => shareUsed(b) - shareUsed(a))
      .slice(0, countsMax)
      .map((count) => ({ ...count, ...source.describe(viewed, count.facts) }));
    return { counts: fullest, isPartial };
  });
}
