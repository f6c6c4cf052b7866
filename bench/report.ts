import { availableParallelism, cpus } from "node:os";
import { formatCount } from "../scripts/lib/format.ts";
import { markdownTable } from "./table.ts";

/** Requests a second by scenario name, one figure for each round. */
export type Rates = Map<string, number[]>;

export function describeMachine(): string {
  return `${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.version}, local workerd`;
}

/** The median, then the least and the greatest. */
export function summarise(values: number[], format: (value: number) => string): string {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (index: number): number => sorted.at(index) ?? NaN;
  const middle = (sorted.length - 1) / 2;
  const median = (at(Math.floor(middle)) + at(Math.ceil(middle))) / 2;
  return `${format(median)} (${format(at(0))} to ${format(at(-1))})`;
}

/** A Markdown table. Ratios are taken within a round, so a slow spell weighs on both sides. */
export function report(rates: Rates, baselineName: string): string {
  const baseline = rates.get(baselineName) ?? [];
  const rows = [...rates].map(([name, perRound]) => [
    name,
    summarise(perRound, formatCount),
    summarise(
      perRound.map((rate, round) => rate / (baseline[round] ?? NaN)),
      (ratio) => ratio.toFixed(2),
    ),
  ]);
  return markdownTable(["Scenario", "Requests a second", "Times the proxy alone"], rows);
}
