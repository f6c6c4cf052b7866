import { TELEMETRY, TENANTS } from "../core/metrics/catalog.ts";
import { GaugeSet } from "../core/metrics/gauge-set.ts";
import { MetricBuffer } from "../core/metrics/metric-buffer.ts";
import { setBounded } from "../lib/util/bounded-map.ts";
import { isAnonymous } from "../lib/util/names.ts";
import type { Alert } from "../state/monitor/alert.ts";
import type { BacklogReport, BudgetReport, Report } from "../state/monitor/report.ts";
import {
  addTraffic,
  MEASURES,
  type TenantTraffic,
  type Traffic,
} from "../state/monitor/traffic.ts";
import { OTHER } from "../state/usage/counts.ts";

/** The most tenants in one report, and also the most budgets, backlogs and alerts. */
export const REPORT_ITEMS_MAX = 1000;
export const UNACKNOWLEDGED_MAX = 8;
export const ALERTS_PER_TENANT_MAX = 10;

type TenantActivity = Omit<TenantTraffic, "idleMs"> & { readonly seenAtMs: number };

/** Gathers what one isolate has to tell the Monitor, and keeps each report until it is acknowledged. */
export class Reporter {
  readonly metrics = new MetricBuffer();
  readonly gauges = new GaugeSet();
  readonly #activities = new Map<string, TenantActivity>();
  readonly #budgets = new Map<string, BudgetReport>();
  readonly #backlogs = new Map<string, BacklogReport>();
  readonly #alerts = new Map<string, Alert>();
  #unacknowledged: Report[] = [];
  /** The isolate's id. It is made on first use, as a Worker has no randomness at start-up. */
  #isolate: string | undefined;
  #sequence = 0;
  #hadGauges = false;

  get isFull(): boolean {
    return this.#activities.size >= REPORT_ITEMS_MAX;
  }

  /** Whether too many reports are unacknowledged. Meanwhile, all new counts go into the next one. */
  get isBackedUp(): boolean {
    return this.#unacknowledged.length >= UNACKNOWLEDGED_MAX;
  }

  addTraffic(tenant: string, plan: string, traffic: Traffic, nowMs: number): void {
    const known = this.#activities.get(tenant);
    if (isAnonymous(tenant) || (!known && this.isFull)) {
      for (const measure of MEASURES) this.metrics.add(TENANTS[measure], [OTHER], traffic[measure]);
      return;
    }
    const sum = known ? addTraffic(known.traffic, traffic) : traffic;
    this.#activities.set(tenant, { tenant, plan, traffic: sum, seenAtMs: nowMs });
  }

  postBudget(budget: BudgetReport): void {
    setBounded(this.#budgets, budget.key, budget, REPORT_ITEMS_MAX);
  }

  postBacklog(backlog: BacklogReport): void {
    setBounded(this.#backlogs, backlog.key, backlog, REPORT_ITEMS_MAX);
  }

  raise(alert: Alert): void {
    const id = `${alert.type} ${alert.key}`;
    if (this.#alerts.has(id)) return;
    const alike = [...this.#alerts.values()].filter(
      ({ type, data }) =>
        type === alert.type &&
        data.tenant === alert.data.tenant &&
        data.upstream === alert.data.upstream,
    );
    if (alike.length < ALERTS_PER_TENANT_MAX && this.#alerts.size < REPORT_ITEMS_MAX)
      this.#alerts.set(id, alert);
    else this.metrics.add(TELEMETRY.dropped, ["alerts"]);
  }

  /** The reports to send now, oldest first. Some may be on their way already, which does no harm. */
  take(nowMs: number): readonly Report[] {
    const report = this.isBackedUp ? undefined : this.#buildReport(nowMs);
    if (report) this.#unacknowledged = [...this.#unacknowledged, report];
    return this.#unacknowledged;
  }

  acknowledge(reports: readonly Report[]): void {
    this.#unacknowledged = this.#unacknowledged.filter((report) => !reports.includes(report));
  }

  #buildReport(nowMs: number): Report | undefined {
    const gauges = this.gauges.read(nowMs);
    const tables = [this.#activities, this.#budgets, this.#backlogs, this.#alerts];
    const hasGauges = gauges.length > 0;
    const isEmpty = this.metrics.isEmpty && tables.every(({ size }) => size === 0);
    if (isEmpty && !hasGauges && !this.#hadGauges) return undefined;
    this.#hadGauges = hasGauges;
    const report = {
      isolate: (this.#isolate ??= crypto.randomUUID()),
      sequence: ++this.#sequence,
      counts: this.metrics.take(),
      gauges,
      tenants: [...this.#activities.values()].map(({ seenAtMs, ...activity }) => ({
        ...activity,
        idleMs: Math.max(0, nowMs - seenAtMs),
      })),
      budgets: [...this.#budgets.values()],
      backlogs: [...this.#backlogs.values()],
      alerts: [...this.#alerts.values()],
    };
    for (const table of tables) table.clear();
    return report;
  }
}

/** This isolate's reporter. Requests and objects share its values, and never a promise or a timer. */
export const reporter = new Reporter();
export const { metrics } = reporter;
