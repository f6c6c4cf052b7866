import { MONEY, TENANTS } from "../../core/metrics/catalog.ts";
import { DROPPED_SERIES, SERIES_MAX } from "../../core/metrics/metric-buffer.ts";
import {
  addFigures,
  readSeries,
  sample,
  seriesOf,
  type Sample,
  type Series,
} from "../../core/metrics/metric.ts";
import { DAY_MS } from "../../lib/util/units.ts";
import { OTHER } from "../usage/counts.ts";
import { MEASURES, type Traffic } from "./traffic.ts";

export const NAMED_MODELS_MAX = 50;
/** How long an unused series is kept, so that old policies' routes and plans do not fill the table. */
const UNUSED_DAYS_MAX = 30;
const BY_MODEL = new Map([MONEY.tokens, MONEY.spend, MONEY.results].map((it) => [it.name, it]));

export type SavedCounters = readonly (readonly [Series, { figures: number[]; day: number }])[];

/** A tenant's label in metrics. One that is really named `other` gets another spelling of that name. */
export function tenantLabel(tenant: string): string {
  return tenant === OTHER ? "%6Fther" : tenant;
}

export function trafficSamples(label: string, traffic: Traffic): Sample[] {
  return MEASURES.map((measure) => sample(TENANTS[measure], [label], traffic[measure]));
}

/** The totals of all counters and histograms, in a bounded table. */
export class Counters {
  readonly #entries: Map<Series, SavedCounters[number][1]>;

  constructor(saved: SavedCounters = []) {
    this.#entries = new Map(saved);
  }

  add(samples: readonly Sample[], nowMs: number): void {
    const day = Math.floor(nowMs / DAY_MS);
    for (const [series, entry] of this.#entries) {
      if (day - entry.day > UNUSED_DAYS_MAX) this.#entries.delete(series);
    }
    const models = this.#namedModels(samples);
    for (const [written, figures] of samples) {
      const series = withModelAmong(models, written);
      if (this.#entries.has(series) || this.#entries.size < SERIES_MAX)
        this.#add(series, figures, day);
      else this.#add(DROPPED_SERIES, [1], day);
    }
  }

  /** Drops a tenant's series. Its counts are not moved to `other`, where they would look like a burst. */
  removeTenant(tenant: string): void {
    for (const metric of Object.values(TENANTS))
      this.#entries.delete(seriesOf(metric, [tenantLabel(tenant)]));
  }

  read(): Sample[] {
    return [...this.#entries].map(([series, { figures }]) => [series, figures]);
  }

  save(): SavedCounters {
    return [...this.#entries];
  }

  #add(series: Series, figures: readonly number[], day: number): void {
    this.#entries.set(series, {
      day,
      figures: addFigures(this.#entries.get(series)?.figures ?? [], figures),
    });
  }

  /** The models that get a label. Callers choose the name, so a provider must first have served it. */
  #namedModels(samples: readonly Sample[]): Set<string> {
    const models = new Set<string>();
    for (const series of [...this.#entries.keys(), ...samples.map(([it]) => it)]) {
      if (!series.startsWith(MONEY.results.name) || models.size >= NAMED_MODELS_MAX) continue;
      const [, model = ""] = readSeries(series).values;
      if (model !== "" && model !== OTHER) models.add(model);
    }
    return models;
  }
}

function withModelAmong(models: ReadonlySet<string>, series: Series): Series {
  const { name, values } = readSeries(series);
  const [upstream = "", model = "", plan = ""] = values;
  const metric = BY_MODEL.get(name);
  if (!metric || model === "" || models.has(model)) return series;
  return seriesOf(metric, [upstream, OTHER, plan]);
}
