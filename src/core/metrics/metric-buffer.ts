import { TELEMETRY } from "./catalog.ts";
import {
  addFigures,
  emptyFigures,
  observe,
  seriesOf,
  type Counter,
  type Histogram,
  type Sample,
  type Series,
  type Values,
} from "./metric.ts";

/** The most series in one isolate's report, and in the Monitor. A histogram counts as one. */
export const SERIES_MAX = 4000;
export const DROPPED_SERIES = seriesOf(TELEMETRY.dropped, ["series"]);

/** What has been counted since the last report. */
export class MetricBuffer {
  #figures = new Map<Series, number[]>();

  get isEmpty(): boolean {
    return this.#figures.size === 0;
  }

  add<Names extends readonly string[]>(
    metric: Counter<Names>,
    values: Values<Names>,
    amount = 1,
  ): void {
    if (amount <= 0) return;
    const series = seriesOf(metric, values);
    const figures = this.#figures.get(series) ?? this.#open(series, [0]);
    figures[0] = (figures[0] ?? 0) + amount;
  }

  observe<Names extends readonly string[]>(
    metric: Histogram<Names>,
    values: Values<Names>,
    value: number,
  ): void {
    const series = seriesOf(metric, values);
    const figures = this.#figures.get(series) ?? this.#open(series, emptyFigures(metric));
    // A clock may step back, and a sum must not.
    observe(metric, figures, Math.max(0, value));
  }

  /** Adds observations that were gathered elsewhere. */
  addAll<Names extends readonly string[]>(
    metric: Histogram<Names>,
    values: Values<Names>,
    more: readonly number[],
  ): void {
    if (more.every((figure) => figure === 0)) return;
    const series = seriesOf(metric, values);
    addFigures(this.#figures.get(series) ?? this.#open(series, []), more);
  }

  take(): Sample[] {
    const samples = [...this.#figures];
    this.#figures = new Map();
    return samples;
  }

  /** Past the bound, the figures that it returns are kept nowhere. */
  #open(series: Series, figures: number[]): number[] {
    if (this.#figures.size < SERIES_MAX) this.#figures.set(series, figures);
    else
      this.#figures.set(DROPPED_SERIES, addFigures([1], this.#figures.get(DROPPED_SERIES) ?? []));
    return figures;
  }
}
