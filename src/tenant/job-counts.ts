import type { JobCount } from "../jobs/job.ts";
import { capacityOf, limitKey, partitionKey, type Demand, type Limit } from "../limits/limit.ts";

function jobCount(limit: Limit, key: string): JobCount {
  return {
    name: limit.name,
    shadow: limit.shadow,
    isPerUser: limit.isPerUser,
    max: capacityOf(limit),
    key,
  };
}

/**
 * Divides what a job would ask. Its submission is charged the `requests` limits, and refused by any
 * limit that its run could never fit. The Jobs object checks the `jobs` limits.
 */
export function splitSubmission(demands: readonly Demand[]): {
  now: Demand[];
  jobCounts: JobCount[];
} {
  const neverFits = ({ limit, amount }: Demand): boolean =>
    !limit.shadow && amount > capacityOf(limit);
  return {
    now: demands.filter((demand) => demand.limit.meter === "requests" || neverFits(demand)),
    jobCounts: demands
      .filter(({ limit }) => limit.meter === "jobs")
      .map((it) => jobCount(it.limit, partitionKey(it))),
  };
}

export function jobCountsFor(limits: readonly Limit[], keys: readonly string[]): JobCount[] {
  return keys.flatMap((key) =>
    limits
      .filter((limit) => key.startsWith(`${limitKey(limit)} `))
      .map((limit) => jobCount(limit, key)),
  );
}
