import { formatCount } from "../../scripts/lib/format.ts";
import { takeCensus, type Counted, type GaugeSet } from "../harness/census.ts";
import { total } from "../harness/counts.ts";
import { markdownTable } from "../table.ts";
import type { Findings, Settings, Verdict } from "./part.ts";

const TITLES = {
  hot: "Steady load",
  flood: "A refused flood",
  lone: "A lone request",
  first: "A tenant's first request",
} satisfies Partial<Record<keyof GaugeSet, string>>;

function itemise(byName: Record<string, number>): string {
  const items = Object.entries(byName)
    .sort(([, a], [, b]) => b - a)
    .map(([name, count]) => `\`${name}\` ${formatCount(count)}`);
  return items.length > 1
    ? `${formatCount(total(byName))}: ${items.join(", ")}`
    : formatCount(total(byName));
}

function toRow(title: string, { units, calls, rows, activeMs }: Counted): string[] {
  return [title, formatCount(units), itemise(calls), itemise(rows), (activeMs / 1000).toFixed(3)];
}

function atMost(work: string, figure: number, most: number, digits: number): Verdict {
  return { work, figure: figure.toFixed(digits), target: `at most ${most}`, isMet: figure <= most };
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
      atMost("Object calls per 100 refusals", (100 * total(flood.calls)) / flood.units, 1, 2),
      atMost(
        "Rows written per 100 requests, under steady load",
        (100 * total(hot.rows)) / hot.units,
        1,
        2,
      ),
      atMost("Rows written for a lone request", total(lone.rows), 6, 0),
    ],
  };
}
