import { formatCount } from "../../scripts/lib/format.ts";
import { takeCensus, type Counted, type GaugeSet } from "../harness/census.ts";
import { total } from "../harness/counts.ts";
import { markdownTable } from "../table.ts";
import type { Findings, Settings } from "./part.ts";

/** The paid plan's prices for SQLite-backed objects, beyond its monthly allowances. */
const DOLLARS = { call: 0.15 / 1e6, row: 1 / 1e6, gigabyteSecond: 12.5 / 1e6 };
/** An active object is billed for this much, whatever it uses. */
const OBJECT_GIGABYTES = 0.128;

const LINES: [title: string, traffic: keyof GaugeSet, units: number][] = [
  ["A million requests of a hot tenant", "hot", 1e6],
  ["A million refusals in a flood", "flood", 1e6],
  ["A million lone requests", "lone", 1e6],
  ["One stream-hour", "streamHour", 1],
];

function toRow(title: string, counted: Counted, units: number): string[] {
  const scale = units / counted.units;
  const calls = total(counted.calls) * scale;
  const rows = total(counted.rows) * scale;
  const gigabyteSeconds = (counted.activeMs / 1000) * OBJECT_GIGABYTES * scale;
  const dollars =
    calls * DOLLARS.call + rows * DOLLARS.row + gigabyteSeconds * DOLLARS.gigabyteSecond;
  return [
    title,
    ...[calls, rows, gigabyteSeconds].map(formatCount),
    `$${dollars.toFixed(dollars < 0.1 ? 4 : 2)}`,
  ];
}

export async function workOutBill(settings: Settings): Promise<Findings> {
  const { gateway, peer } = await takeCensus(settings);
  const rows = LINES.flatMap(([title, traffic, units]) => [
    toRow(`${title}: Sluicegate`, gateway[traffic], units),
    toRow(`${title}: the peer`, peer[traffic], units),
  ]);
  const header = ["Work", "Object calls", "Rows written", "Duration, GB-s", "Cost"];
  return { tables: [markdownTable(header, rows)], verdicts: [] };
}
