import * as z from "zod/mini";
import { Money } from "../../core/cost/exact-money.ts";
import { time, toTime } from "../../lib/util/time.ts";
import { nanosOf, type Sum } from "./counts.ts";
import { formatCsv } from "./csv.ts";
import { namesAt, UNNAMED, type Dimension } from "./groups.ts";
import type { StoredCharge, UsageRow } from "./rpc.ts";

/** A view as it is built. Its amounts of money become numbers when it is written. */
type Exact<View> = {
  [Key in keyof View]: Key extends "spend" | "cost_per_success"
    ? Money | Extract<View[Key], undefined>
    : View[Key];
};

export const countsView = z.lazy(() =>
  z.strictObject({
    requests: z.int(),
    admitted: z.int(),
    refused: z.int(),
    refusals: z
      .record(z.string(), z.int())
      .check(z.describe("By the limit's name, else by the refusal's code")),
    successes: z.int(),
    tokens: z.number(),
    spend: z.number(),
    cost_per_success: z.optional(z.number()),
  }),
);

export const rowView = z.lazy(() => {
  const name = z.optional(z.string());
  return z.strictObject({
    time,
    group: name.check(z.describe("The name, where group_by has one dimension")),
    route: name,
    model: name,
    tool: name,
    user: name,
    key: name,
    key_name: name,
    team: name,
    ...countsView.def.getter().shape,
  });
});

export const chargeView = z.lazy(() => {
  const [name, count] = [z.optional(z.string()), z.optional(z.int())];
  return z.strictObject({
    request_id: z.string(),
    time,
    user: name,
    team: name,
    key: name,
    key_name: name,
    route: z.string(),
    upstream: name,
    model: name,
    input_tokens: count.check(z.describe("The input that was not read from a cache")),
    cached_tokens: count,
    output_tokens: count,
    tokens: z.int(),
    spend: z.optional(z.number()).check(z.describe("Absent if the model has no price")),
    basis: z.enum(["reported", "estimated", "refunded"]),
  });
});

/** A row of one tenant's usage. In the export for all, it names its tenant. */
export type ReportRow = UsageRow & { readonly tenant?: string };

const CSV_FIGURES = [
  "requests",
  "admitted",
  "refused",
  "successes",
  "tokens",
  "spend",
  "cost_per_success",
] as const;

export function viewCounts(counts: Sum): Exact<z.infer<typeof countsView>> {
  const { requests, refused, refusals, successes, tokens } = counts;
  const [nanos, divisor] = [nanosOf(counts), BigInt(successes)];
  return {
    requests,
    admitted: requests - refused,
    refused,
    refusals: Object.fromEntries(refusals),
    successes,
    tokens,
    spend: new Money(nanos),
    cost_per_success: successes === 0 ? undefined : new Money((nanos + divisor / 2n) / divisor),
  };
}

export function viewRow(
  row: ReportRow,
  dimensions: readonly Dimension[],
): Exact<z.infer<typeof rowView>> & { tenant?: string } {
  const names = namesAt(row).map((name) => (name === UNNAMED ? undefined : name));
  return {
    tenant: row.tenant,
    time: toTime(row.startMs),
    group: dimensions.length === 1 ? names[0] : undefined,
    ...Object.fromEntries(dimensions.map((dimension, at) => [dimension, names[at]])),
    key_name: row.keyName,
    ...viewCounts(row.counts),
  };
}

/** Formats usage as CSV. The columns depend on the query alone, so that pages can be joined. */
export function rowsAsCsv(
  rows: readonly ReportRow[],
  dimensions: readonly Dimension[],
  hasTenants = false,
): string {
  const columns = [
    ...(hasTenants ? (["tenant"] as const) : []),
    "time",
    ...dimensions,
    ...CSV_FIGURES,
  ] as const;
  const lines = rows.map((row) => {
    const view = viewRow(row, dimensions);
    const refusals = row.counts.refusals.map(([name, count]) => `${name}:${count}`);
    return [...columns.map((column) => view[column]), refusals.join(" ")];
  });
  return formatCsv([[...columns, "refusals"], ...lines]);
}

export function viewCharge(charge: StoredCharge): Exact<z.infer<typeof chargeView>> {
  const { user, team, key, route, upstream, model, counts, tokens, spend, basis } = charge;
  return {
    request_id: charge.requestId,
    time: toTime(charge.atMs),
    user,
    team,
    key,
    key_name: charge.keyName,
    route,
    upstream,
    model,
    input_tokens: counts?.input,
    cached_tokens: counts?.cached,
    output_tokens: counts?.output,
    tokens,
    spend: spend === undefined ? undefined : new Money(BigInt(spend)),
    basis,
  };
}

export function chargesAsCsv(charges: readonly StoredCharge[]): string {
  const columns = z.keyof(chargeView.def.getter()).options.filter((it) => it !== "key_name");
  const lines = charges.map(viewCharge).map((view) => columns.map((column) => view[column]));
  return formatCsv([columns, ...lines]);
}
