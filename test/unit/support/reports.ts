import { readSeries } from "../../../src/core/metrics/metric.ts";

const NOTHING = { counts: [], gauges: [], tenants: [], budgets: [], backlogs: [], alerts: [] };

/** Makes the numbered reports of a new isolate. */
export function isolate() {
  const id = crypto.randomUUID();
  let sequence = 0;
  return (contents) => ({ isolate: id, sequence: ++sequence, ...NOTHING, ...contents });
}

/** The figure of each series of a counter or gauge, by its labels' values with spaces between. */
export function figuresOf(samples, metric) {
  return Object.fromEntries(
    samples.flatMap(([series, [figure]]) => {
      const { name, values } = readSeries(series);
      return name === metric.name ? [[values.join(" "), figure]] : [];
    }),
  );
}
