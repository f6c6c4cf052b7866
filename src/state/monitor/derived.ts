import { fromNanos } from "../../core/cost/money.ts";
import { JOBS, MONEY, UPSTREAMS } from "../../core/metrics/catalog.ts";
import {
  readSeries,
  sample,
  seriesOf,
  type Metric,
  type Sample,
} from "../../core/metrics/metric.ts";
import type { Scale } from "../../core/scheduler/scale.ts";
import type { Policy } from "../../policy/policy.ts";
import type { Upstream } from "../../policy/upstreams.ts";
import { isFinished, JOB_STATUSES } from "../jobs/job.ts";
import type { UpstreamState } from "../upstream/rpc.ts";

/* The samples that are worked out at a scrape, and stored nowhere. */

const BREAKER_STATES = { closed: 0, probing: 1, open: 2 };
const DIRECTIONS = { up: 1, hold: 0, down: -1 };

export function scaleSample(upstream: string, { verdict, reason }: Scale): Sample {
  return sample(UPSTREAMS.scale, [upstream, reason], DIRECTIONS[verdict]);
}

export function upstreamSamples({ name }: Upstream, state: UpstreamState): Sample[] {
  return [
    sample(UPSTREAMS.slotsInUse, [name], state.slotsInUse),
    ...(state.limit === undefined ? [] : [sample(UPSTREAMS.limit, [name], state.limit)]),
    ...state.classes.flatMap((queue) => [
      sample(UPSTREAMS.queueLength, [name, queue.name], queue.length),
      sample(UPSTREAMS.queueAge, [name, queue.name], queue.oldestWaitMs / 1000),
    ]),
    sample(UPSTREAMS.breaker, [name], BREAKER_STATES[state.breaker]),
    sample(UPSTREAMS.quotaUsed, [name], state.quotaUsed),
    scaleSample(name, state.scale),
  ];
}

/** Zeros for a policy's series, as `increase()` cannot see the first step of one that was not there. */
export function zeroSamples({ routes, upstreams }: Policy): Sample[] {
  const endings = JOB_STATUSES.filter((status) => isFinished({ status }));
  return [
    ...[...upstreams.keys()].map((name) => sample(UPSTREAMS.active, [name], 0)),
    ...routes
      .filter(({ jobs }) => jobs)
      .flatMap(({ name, upstream }) => [
        sample(JOBS.accepted, [name], 0),
        ...endings.map((status) => sample(JOBS.finished, [name, status], 0)),
        ...["pending", "running"].map((status) =>
          sample(JOBS.unfinished, [upstream.name, status], 0),
        ),
      ]),
  ];
}

export function moneySamples(samples: readonly Sample[]): Sample[] {
  const of = (metric: Metric): { values: string[]; figure: number }[] =>
    samples.flatMap(([series, [figure = 0]]) => {
      const { name, values } = readSeries(series);
      return name === metric.name ? [{ values, figure }] : [];
    });
  const totals = new Map(samples);
  const spends = of(MONEY.spend);
  const perResult = of(MONEY.results).map(
    ({ values: [upstream = "", model = "", plan = ""], figure }) => {
      const [nanos = 0] = totals.get(seriesOf(MONEY.spend, [upstream, model, plan])) ?? [];
      return sample(MONEY.spendPerResult, [upstream, model, plan], fromNanos(nanos) / figure);
    },
  );
  const shares = of(MONEY.overheadSpend).map(({ values: [upstream = "", cause = ""], figure }) => {
    const nanos = spends.reduce((sum, it) => sum + (it.values[0] === upstream ? it.figure : 0), 0);
    return sample(MONEY.overheadShare, [upstream, cause], Math.min(1, figure / nanos));
  });
  return [...perResult, ...shares];
}
