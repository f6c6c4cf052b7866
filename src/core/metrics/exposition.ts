import { fromNanos } from "../cost/money.ts";
import { METRICS } from "./catalog.ts";
import { readSeries, sumSamples, type Metric, type Sample } from "./metric.ts";

export const EXPOSITION_TYPE = "text/plain; version=0.0.4; charset=utf-8";

function line(name: string, pairs: readonly string[], figure: number): string {
  return `${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${figure}`;
}

function linesOf(metric: Metric, [series, figures]: Sample): string[] {
  const { name, labels } = metric;
  const { values } = readSeries(series);
  // A value is printable ASCII, so only a quote and a backslash need escaping, as they do in JSON.
  const pairs = labels.map((label, at) => `${label}=${JSON.stringify(values[at] ?? "")}`);
  if (metric.type !== "histogram") {
    const [figure = 0] = figures;
    const isMoney = metric.type === "counter" && metric.unit === "nanos";
    return [line(name, pairs, isMoney ? fromNanos(figure) : figure)];
  }
  let count = 0;
  const buckets = [...metric.bounds, "+Inf"].map((bound, at) =>
    line(`${name}_bucket`, [...pairs, `le="${bound}"`], (count += figures[at] ?? 0)),
  );
  return [
    ...buckets,
    line(`${name}_sum`, pairs, figures.at(-1) ?? 0),
    line(`${name}_count`, pairs, count),
  ];
}

/** Prints samples in Prometheus's text format. Samples of one series are added up. */
export function expose(samples: readonly Sample[]): string {
  const sorted = sumSamples(samples).toSorted(([a], [b]) => (a < b ? -1 : 1));
  const byName = new Map<string, Sample[]>(METRICS.map(({ name }) => [name, []]));
  for (const it of sorted) byName.get(readSeries(it[0]).name)?.push(it);
  const lines = METRICS.flatMap((metric) => [
    `# HELP ${metric.name} ${metric.help}`,
    `# TYPE ${metric.name} ${metric.type}`,
    ...(byName.get(metric.name) ?? []).flatMap((it) => linesOf(metric, it)),
  ]);
  return `${lines.join("\n")}\n`;
}
