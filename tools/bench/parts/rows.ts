import { formatCount } from "../../scripts/lib/format.ts";
import { takeCensus, type Counted, type GaugeSet } from "../harness/census.ts";
import { total } from "../harness/counts.ts";
import { itemise } from "../report.ts";
import { markdownTable } from "../table.ts";
import { atMost, type Findings, type Settings } from "./part.ts";

const TITLES = {
  hot: "Steady load",
  flood: "A refused flood",
  lone: "A lone request",
  first: "A tenant's first request",
} satisfies Partial<Record<keyof GaugeSet, string>>;

function toRow(title: string, { units, calls, rows, activeMs }: Counted): string[] {
  return [title, formatCount(units), itemise(calls), itemise(rows), (activeMs / 1000).toFixed(3)];
}

export async function measureRows(settings: Settings): Promise<Findings> {
  const { gateway, peer } = await takeCensus(settings);
  const header = ["Traffic", "Requests", "Object calls", "Rows written", "Objects active, s"];
  const rows = (Object.keys(TITLES) as (keyof typeof TITLES)[]).flatMap((name) => [
    toRow(`${TITLES[name]}: Sluicegate`, gateway[name]),
    toRow(`${TITLES[name]}: the peer`, peer[name]),
  ]);
  const { flood, hot, lone } = gateway;
  return {
    tables: [markdownTable(header, rows)],
    verdicts: [
      atMost("A flood: object calls per 100", (100 * total(flood.calls)) / flood.units, 1),
      atMost("Steady load: rows written per 100", (100 * total(hot.rows)) / hot.units, 1),
      atMost("A lone request: object calls", total(lone.calls), 2),
      atMost("A lone request: rows written", total(lone.rows), 3),
    ],
  };
}
