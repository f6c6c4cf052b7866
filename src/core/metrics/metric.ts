const PREFIX = "sluice_";
/**
 * What parts the labels of a series. No label holds one: names from the policy cannot, and those
 * from callers are percent-encoded.
 */
const SEPARATOR = "\t";

type Labels = readonly string[];

/** One value for each of a metric's labels. An empty one does not apply. */
export type Values<Names extends Labels> = { readonly [At in keyof Names]: string };

interface Described<Names extends Labels> {
  readonly name: string;
  readonly help: string;
  readonly labels: Names;
}

export interface CounterMetric<Names extends Labels = Labels> extends Described<Names> {
  readonly type: "counter";
  /** Set for money, which is summed in whole nanos and shown as a decimal. */
  readonly unit?: "nanos";
}

export interface GaugeMetric<Names extends Labels = Labels> extends Described<Names> {
  readonly type: "gauge";
}

export interface HistogramMetric<Names extends Labels = Labels> extends Described<Names> {
  readonly type: "histogram";
  /** The buckets' upper bounds. Stored counts go by position, so other bounds need another name. */
  readonly bounds: readonly number[];
}

export type Metric = CounterMetric | GaugeMetric | HistogramMetric;

export function counter<const Names extends Labels>(
  name: string,
  help: string,
  labels: Names,
  unit?: "nanos",
): CounterMetric<Names> {
  return { type: "counter", name: PREFIX + name, help, labels, unit };
}

export function gauge<const Names extends Labels>(
  name: string,
  help: string,
  labels: Names,
): GaugeMetric<Names> {
  return { type: "gauge", name: PREFIX + name, help, labels };
}

export function histogram<const Names extends Labels>(
  name: string,
  help: string,
  labels: Names,
  bounds: readonly number[],
): HistogramMetric<Names> {
  return { type: "histogram", name: PREFIX + name, help, labels, bounds };
}

/** A metric's name and its labels' values, as one string. */
export type Series = string;
/**
 * A series and its figures. A counter or gauge has one figure. A histogram has a count for each
 * bound, one for the rest, and a sum.
 */
export type Sample = readonly [series: Series, figures: readonly number[]];

export function seriesOf<Names extends Labels>(
  { name }: Described<Names>,
  values: Values<Names>,
): Series {
  let series = name;
  for (const value of values) series += SEPARATOR + value;
  return series;
}

export function readSeries(series: Series): { name: string; values: string[] } {
  const [name = "", ...values] = series.split(SEPARATOR);
  return { name, values };
}

export function sample<Names extends Labels>(
  metric: CounterMetric<Names> | GaugeMetric<Names>,
  values: Values<Names>,
  figure: number,
): Sample {
  return [seriesOf(metric, values), [figure]];
}

export function emptyFigures({ bounds }: HistogramMetric): number[] {
  return Array.from({ length: bounds.length + 2 }, () => 0);
}

/** Adds one observation to a histogram's figures. */
export function observe({ bounds }: HistogramMetric, figures: number[], value: number): void {
  let at = 0;
  while (value > (bounds[at] ?? Infinity)) at++;
  figures[at] = (figures[at] ?? 0) + 1;
  figures[bounds.length + 1] = (figures[bounds.length + 1] ?? 0) + value;
}

/** Adds `more` to `sum`, in place, and returns `sum`. */
export function addFigures(sum: number[], more: readonly number[]): number[] {
  for (const [at, figure] of more.entries()) sum[at] = (sum[at] ?? 0) + figure;
  return sum;
}

/** Adds up samples, to one for each series. */
export function sumSamples(samples: Iterable<Sample>): Sample[] {
  const sums = new Map<Series, number[]>();
  for (const [series, figures] of samples)
    sums.set(series, addFigures(sums.get(series) ?? [], figures));
  return [...sums];
}
