import type { Sample } from "../../core/metrics/metric.ts";
import type { Alert } from "./alert.ts";
import type { TenantTraffic } from "./traffic.ts";

/** Gauges that belong to an object, and not to the isolate that reports them. Later ones replace them. */
export interface GaugeReport {
  readonly key: string;
  readonly validForMs: number;
}

export interface BudgetReport extends GaugeReport {
  readonly tenant: string;
  readonly limit: string;
  readonly usedRatio: number;
}

export interface BacklogReport extends GaugeReport {
  readonly counts: readonly (readonly [upstream: string, status: string, count: number])[];
  /** The age of the oldest pending job. Absent if there is none. */
  readonly oldestPendingMs: number | undefined;
}

/** What one isolate has to tell the Monitor. */
export interface Report {
  readonly isolate: string;
  /** The report's number, which rises by one. It is sent until acknowledged, and before any later one. */
  readonly sequence: number;
  /** What counters and histograms have gained since the last report. */
  readonly counts: readonly Sample[];
  /** The isolate's gauges, as of this report. */
  readonly gauges: readonly Sample[];
  readonly tenants: readonly TenantTraffic[];
  readonly budgets: readonly BudgetReport[];
  readonly backlogs: readonly BacklogReport[];
  readonly alerts: readonly Alert[];
}

/** All that the Monitor knows, for one scrape. */
export interface Snapshot {
  readonly samples: readonly Sample[];
  /** The upstreams with recent traffic. Their objects are awake, and may be asked for their gauges. */
  readonly busyUpstreams: readonly string[];
}
