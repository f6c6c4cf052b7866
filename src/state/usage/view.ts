import * as z from "zod";
import { fromNanos } from "../../core/cost/money.ts";
import { time, toTime } from "../../lib/util/time.ts";
import type { Counts } from "./counts.ts";
import { formatCsv } from "./csv.ts";
import { UNNAMED, type Dimension } from "./groups.ts";
import type { UsageRow } from "./rpc.ts";

export const countsView = z.lazy(() =>
  z.strictObject({
    requests: z.int(),
    admitted: z.int(),
    refused: z.int(),
    refusals: z
      .record(z.string(), z.int())
      .describe("By the limit's name, else by the refusal's code"),
    successes: z.int(),
    tokens: z.number(),
    spend: z.number(),
    cost_per_success: z.number().optional(),
  }),
);

export const rowView = z.lazy(() =>
  z.strictObject({
    time,
    group: z.string().optional(),
    ...countsView.unwrap().shape,
  }),
);

const CSV_FIGURES = [
  "requests",
  "admitted",
  "refused",
  "successes",
  "tokens",
  "spend",
  "cost_per_success",
] as const;

export function viewCounts(counts: Counts): z.infer<typeof countsView> {
  const { requests, refused, refusals, successes, tokens, spend } = counts;
  return {
    requests,
    admitted: requests - refused,
    refused,
    refusals: Object.fromEntries(refusals),
    successes,
    tokens,
    spend: fromNanos(spend),
    cost_per_success: successes === 0 ? undefined : fromNanos(Math.round(spend / successes)),
  };
}

export function viewRow({ startMs, group, counts }: UsageRow): z.infer<typeof rowView> {
  return {
    time: toTime(startMs),
    group: group === UNNAMED ? undefined : group,
    ...viewCounts(counts),
  };
}

/** Formats usage as CSV. The columns depend on `groupBy` alone, so that pages can be joined. */
export function rowsAsCsv(rows: readonly UsageRow[], groupBy: Dimension | undefined): string {
  const header = ["time", ...(groupBy ? [groupBy] : []), ...CSV_FIGURES, "refusals"];
  const lines = rows.map(viewRow).map((row) => [
    row.time,
    ...(groupBy ? [row.group] : []),
    ...CSV_FIGURES.map((figure) => row[figure]),
    Object.entries(row.refusals)
      .map(([name, count]) => `${name}:${count}`)
      .join(" "),
  ]);
  return formatCsv([header, ...lines]);
}
