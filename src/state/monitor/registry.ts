import { JOBS, MONEY, UPSTREAMS } from "../../core/metrics/catalog.ts";
import { GAUGE_LIFETIME_MS } from "../../core/metrics/gauge-set.ts";
import { readSeries, sample, sumSamples, type Sample } from "../../core/metrics/metric.ts";
import { setBounded } from "../../lib/util/bounded-map.ts";
import { DAY_MS } from "../../lib/util/units.ts";
import { OTHER } from "../usage/counts.ts";
import { Counters, tenantLabel, trafficSamples, type SavedCounters } from "./counters.ts";
import { NO_WEIGHTS, weigh, withoutTenant, type Weights } from "./heavy-tenants.ts";
import { RecentSheds, type ShedCount, type ShedMinute } from "./recent-sheds.ts";
import type { BacklogReport, BudgetReport, GaugeReport, Report, Snapshot } from "./report.ts";
import { Sightings, type Sighting } from "./sightings.ts";
import type { TenantTraffic } from "./traffic.ts";

export const ISOLATES_MAX = 1000;
export const BUDGETS_MAX = 20;
export const BACKLOGS_MAX = 2000;
/** How long after its last traffic an upstream counts as busy. A scrape leaves the others asleep. */
export const BUSY_MS = 60_000;
const TOKENS_PER_WEIGHT = 1000;

/** A value, and when the Monitor heard of it. */
type Heard<Value> = Value & { readonly atMs: number };
type Isolate = Heard<Pick<Report, "sequence" | "gauges">>;
type Entries<Value> = readonly (readonly [string, Value])[];

export interface SavedRegistry {
  readonly counters: SavedCounters;
  readonly weights: Weights;
  readonly isolates: Entries<Isolate>;
  readonly upstreamsMs: Entries<number>;
  readonly budgets: readonly Heard<BudgetReport>[];
  readonly backlogs: Entries<Heard<BacklogReport>>;
  readonly sightings?: readonly Sighting[];
  readonly sheds?: readonly ShedMinute[];
}

const isValid = ({ atMs, validForMs }: Heard<GaugeReport>, nowMs: number): boolean =>
  nowMs - atMs < validForMs;

/** The sum of all reports. All of it is saved, as the Monitor may be evicted between two of them. */
export class Registry {
  readonly sightings: Sightings;
  readonly sheds: RecentSheds;
  readonly #counters: Counters;
  readonly #isolates: Map<string, Isolate>;
  readonly #upstreamsMs: Map<string, number>;
  readonly #backlogs: Map<string, Heard<BacklogReport>>;
  #weights: Weights;
  #budgets: SavedRegistry["budgets"];

  constructor(saved?: SavedRegistry) {
    this.sightings = new Sightings(saved?.sightings);
    this.sheds = new RecentSheds(saved?.sheds);
    this.#counters = new Counters(saved?.counters);
    this.#isolates = new Map(saved?.isolates);
    this.#upstreamsMs = new Map(saved?.upstreamsMs);
    this.#backlogs = new Map(saved?.backlogs);
    this.#weights = saved?.weights ?? NO_WEIGHTS;
    this.#budgets = saved?.budgets ?? [];
  }

  /** Adds a report to the totals. Returns false, and changes nothing, for one that it has had before. */
  merge(report: Report, nowMs: number): boolean {
    const { isolate, sequence, gauges, counts } = report;
    if (sequence <= (this.#isolates.get(isolate)?.sequence ?? 0)) return false;
    this.#expire(nowMs);
    setBounded(this.#isolates, isolate, { sequence, gauges, atMs: nowMs }, ISOLATES_MAX);
    this.#counters.add([...counts, ...this.#labelTenants(report.tenants, nowMs)], nowMs);
    const sheds: ShedCount[] = [];
    for (const [series, [count = 0]] of [...counts, ...gauges]) {
      const { name, values } = readSeries(series);
      const [upstream = "", , code = ""] = values;
      if (name === UPSTREAMS.arrivals.name || name === UPSTREAMS.active.name)
        this.#upstreamsMs.set(upstream, nowMs);
      if (name === UPSTREAMS.shed.name && code !== "client_left")
        sheds.push({ upstream, code, count });
    }
    this.sheds.add(sheds, nowMs);
    for (const tenant of report.tenants) this.sightings.add(tenant, nowMs);
    this.#postBudgets(report.budgets, nowMs);
    for (const backlog of report.backlogs) {
      if (backlog.counts.length === 0) this.#backlogs.delete(backlog.key);
      else setBounded(this.#backlogs, backlog.key, { ...backlog, atMs: nowMs }, BACKLOGS_MAX);
    }
    return true;
  }

  removeTenant(tenant: string): void {
    this.#counters.removeTenant(tenant);
    this.#weights = withoutTenant(this.#weights, tenant);
    this.#budgets = this.#budgets.filter((budget) => budget.tenant !== tenant);
  }

  read(nowMs: number): Snapshot {
    this.#expire(nowMs);
    const backlogs = [...this.#backlogs.values()];
    const pendingMs = backlogs.map(({ oldestPendingMs, atMs }) =>
      oldestPendingMs === undefined ? 0 : oldestPendingMs + nowMs - atMs,
    );
    const gauges = [
      ...[...this.#isolates.values()].flatMap((isolate) => isolate.gauges),
      ...backlogs.flatMap(({ counts }) =>
        counts.map(([upstream, status, count]) =>
          sample(JOBS.unfinished, [upstream, status], count),
        ),
      ),
      sample(JOBS.oldestPending, [], Math.max(0, ...pendingMs) / 1000),
      ...this.#budgets.map(({ tenant, limit, usedRatio }) =>
        sample(MONEY.budgetUsed, [tenantLabel(tenant), limit], usedRatio),
      ),
    ];
    return {
      samples: [...this.#counters.read(), ...sumSamples(gauges)],
      busyUpstreams: [...this.#upstreamsMs.keys()],
    };
  }

  save(): SavedRegistry {
    return {
      counters: this.#counters.save(),
      weights: this.#weights,
      isolates: [...this.#isolates],
      upstreamsMs: [...this.#upstreamsMs],
      budgets: this.#budgets,
      backlogs: [...this.#backlogs],
      sightings: this.sightings.save(),
      sheds: this.sheds.save(),
    };
  }

  #labelTenants(tenants: readonly TenantTraffic[], nowMs: number): Sample[] {
    const weights = tenants.map(
      ({ tenant, traffic }) =>
        [tenant, traffic.requests + traffic.tokens / TOKENS_PER_WEIGHT] as const,
    );
    const before = this.#weights.named;
    const { named } = (this.#weights = weigh(this.#weights, weights, nowMs));
    for (const tenant of before) if (!named.includes(tenant)) this.#counters.removeTenant(tenant);
    return sumSamples(
      tenants.flatMap(({ tenant, traffic }) =>
        trafficSamples(named.includes(tenant) ? tenantLabel(tenant) : OTHER, traffic),
      ),
    );
  }

  #postBudgets(posted: readonly BudgetReport[], nowMs: number): void {
    const all = [...this.#budgets, ...posted.map((budget) => ({ ...budget, atMs: nowMs }))];
    this.#budgets = [...new Map(all.map((budget) => [budget.key, budget])).values()]
      .filter((budget) => isValid(budget, nowMs))
      .toSorted((a, b) => b.usedRatio - a.usedRatio)
      .slice(0, BUDGETS_MAX);
  }

  #expire(nowMs: number): void {
    for (const [id, isolate] of this.#isolates) {
      const quietMs = nowMs - isolate.atMs;
      // Its number is kept for longer, as it repeats a report only when it next has traffic.
      if (quietMs > DAY_MS) this.#isolates.delete(id);
      else if (quietMs > GAUGE_LIFETIME_MS) this.#isolates.set(id, { ...isolate, gauges: [] });
    }
    for (const [name, atMs] of this.#upstreamsMs)
      if (nowMs - atMs > BUSY_MS) this.#upstreamsMs.delete(name);
    for (const [key, backlog] of this.#backlogs)
      if (!isValid(backlog, nowMs)) this.#backlogs.delete(key);
    this.#budgets = this.#budgets.filter((budget) => isValid(budget, nowMs));
  }
}
