import {
  capacityOf,
  limitKey,
  partitionKey,
  type Limit,
  type LimitCost,
} from "../../core/limits/limit.ts";
import { combinedSize } from "../../core/limits/overflow.ts";
import type { JobCount } from "../jobs/job.ts";

function jobCount(limit: Limit, key: string): JobCount {
  const { name, shadow, isPerUser } = limit;
  return { name, shadow, isPerUser, max: capacityOf(limit), key };
}

/**
 * Divides what a job would ask. Its submission is charged the `requests` limits, and refused by any
 * limit that its run could never fit. The Jobs object checks the `jobs` limits.
 */
export function splitSubmission(limitCosts: readonly LimitCost[]): {
  now: LimitCost[];
  jobCounts: JobCount[];
} {
  const neverFits = (cost: LimitCost): boolean =>
    !cost.limit.shadow && cost.amount > combinedSize(cost);
  return {
    now: limitCosts.filter(
      (limitCost) => limitCost.limit.meter === "requests" || neverFits(limitCost),
    ),
    jobCounts: limitCosts
      .filter(({ limit }) => limit.meter === "jobs")
      .map((it) => jobCount(it.limit, partitionKey(it))),
  };
}

/** The name of the tenant-defined limit that a count's key belongs to, if it does to one. */
export function ownLimitNameIn(key: string): string[] {
  return /^jobs:own\/(\S+) /.exec(key)?.slice(1) ?? [];
}

export function jobCountsFor(limits: readonly Limit[], keys: readonly string[]): JobCount[] {
  return keys.flatMap((key) =>
    limits
      .filter((limit) => key.startsWith(`${limitKey(limit)} `))
      .map((limit) => jobCount(limit, key)),
  );
}
