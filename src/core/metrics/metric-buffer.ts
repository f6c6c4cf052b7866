import { TELEMETRY } from "./catalog.ts";
import {
  addFigures,
  emptyFigures,
  observe,
  seriesOf,
  type CounterMetric,
  type HistogramMetric,
  type Sample,
  type Series,
  type Values,
} from "./metric.ts";

/** The most series in one isolate's report, and in the Monitor. A histogram counts as one. */
export const SERIES_MAX = 4000;
export const DROPPED_SERIES = seriesOf(TELEMETRY.dropped, ["series"]);

/** A step in the index of series: a metric's name, and then each label's value. */
interface IndexNode {
  readonly children: Map<string, IndexNode>;
  figures: number[] | undefined;
}

function childOf({ children }: IndexNode, step: string, keepsNew: boolean): IndexNode {
  const known = children.get(step);
  if (known) return known;
  const child: IndexNode = { children: new Map(), figures: undefined };
  if (keepsNew) children.set(step, child);
  return child;
}

/** What has been counted since the last report. */
export class MetricBuffer {
  readonly #figures = new Map<Series, number[]>();
  /** Finds the figures of a known series without building and hashing its key. */
  readonly #index: IndexNode = { children: new Map(), figures: undefined };

  get isEmpty(): boolean {
    return this.#figures.size === 0;
  }

  add<Names extends readonly string[]>(
    metric: CounterMetric<Names>,
    values: Values<Names>,
    amount = 1,
  ): void {
    if (amount <= 0) return;
    const figures = this.#figuresOf(metric, values);
    figures[0] = (figures[0] ?? 0) + amount;
  }

  observe<Names extends readonly string[]>(
    metric: HistogramMetric<Names>,
    values: Values<Names>,
    value: number,
  ): void {
    // A clock may step back, and a sum must not.
    observe(metric, this.#figuresOf(metric, values), Math.max(0, value));
  }

  /** Adds observations that were gathered elsewhere. */
  addAll<Names extends readonly string[]>(
    metric: HistogramMetric<Names>,
    values: Values<Names>,
    more: readonly number[],
  ): void {
    if (more.every((figure) => figure === 0)) return;
    addFigures(this.#figuresOf(metric, values), more);
  }

  take(): Sample[] {
    const samples = [...this.#figures];
    this.#figures.clear();
    this.#index.children.clear();
    return samples;
  }

  /** A series's figures. Those of a new series past the bound are kept nowhere. */
  #figuresOf(metric: CounterMetric | HistogramMetric, values: readonly string[]): number[] {
    const hasRoom = this.#figures.size < SERIES_MAX;
    let node = childOf(this.#index, metric.name, hasRoom);
    for (const value of values) node = childOf(node, value, hasRoom);
    if (node.figures) return node.figures;
    const figures = metric.type === "histogram" ? emptyFigures(metric) : [0];
    if (hasRoom) this.#figures.set(seriesOf(metric, values), (node.figures = figures));
    else
      this.#figures.set(DROPPED_SERIES, addFigures(this.#figures.get(DROPPED_SERIES) ?? [], [1]));
    return figures;
  }
}
