import * as z from "zod/mini";
import { namedTenant } from "../../auth/caller.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { time, toTime } from "../../lib/util/time.ts";
import type { Env } from "../../runtime/env.ts";
import { listDirectory } from "../../runtime/monitor.ts";
import { onceMore, tenantObject } from "../../runtime/objects.ts";
import { DIMENSIONS, namesAt, positionOf, type Dimension } from "../../state/usage/groups.ts";
import { keptSpan, REPORT_INTERVALS, type Span } from "../../state/usage/intervals.ts";
import { SORTS, type UsageQuery, type UsageReading } from "../../state/usage/rpc.ts";
import {
  countsView,
  rowsAsCsv,
  rowView,
  viewCounts,
  viewRow,
  type ReportRow,
} from "../../state/usage/view.ts";
import {
  gatewayEndpoint,
  json,
  tenantEndpoint,
  type ApiRequest,
  type Endpoint,
} from "./endpoint.ts";
import { cursorAt, opaqueCursor } from "./opaque-cursor.ts";
import { page } from "./paging.ts";
import { csv, CSV_TYPE, order, pageForm, reportQuery } from "./report.ts";

/** The most tenants that one page of the export asks, as a request may call only so many objects. */
export const EXPORT_TENANTS_MAX = 400;
const TENANTS_AT_ONCE = 10;
/** The time in a cursor that is past all of a tenant's rows. */
const TENANT_DONE_MS = Number.MAX_SAFE_INTEGER;
const GROUP_RULE = `must be ${DIMENSIONS.map((it) => `"${it}"`).join(", ")}, or a list of different ones, such as user,model`;
const NOTHING_TO_ORDER = new Refusal("bad_request", "order: needs sort; name a column there");

const groupBy = z.lazy(() =>
  z
    .pipe(
      z.string(),
      z.transform((list, context): Dimension[] => {
        const names = list.split(",").map((name) => name.trim());
        const known = [...new Set(names)].flatMap((name) => DIMENSIONS.filter((it) => it === name));
        if (known.length < names.length)
          context.issues.push({ code: "custom", message: GROUP_RULE, input: list });
        return known;
      }),
    )
    .check(z.describe(`One or more of ${DIMENSIONS.join(", ")}, with commas between`)),
);

const usageQuery = z.lazy(() =>
  z.extend(reportQuery.def.getter(), {
    interval: z._default(z.enum(REPORT_INTERVALS), "hour"),
    group_by: z.optional(groupBy),
    team: z.optional(z.string().check(z.minLength(1, "is empty; name a team or remove it"))),
    cursor: opaqueCursor,
  }),
);
type Query = z.infer<typeof usageQuery>;

export const usageView = z.lazy(() =>
  z.strictObject({
    interval: z.enum(REPORT_INTERVALS),
    group_by: z.optional(z.string()),
    from: time,
    to: time,
    totals: countsView,
    rows: z.array(rowView),
    next_cursor: z.optional(z.string()),
  }),
);

/** Sends what this isolate has counted, of one tenant or of all. It must arrive even if the caller leaves. */
async function flushCounts({ gateway, scope }: ApiRequest, tenant?: string): Promise<void> {
  const flushed = gateway.telemetry.usage.flush(tenant);
  scope.waitUntil(flushed);
  await flushed;
}

async function readTenant(
  env: Env,
  tenant: string,
  { interval, team, group_by: [first, ...thenBy] = [] }: Query,
  part: Pick<UsageQuery, "fromMs" | "toMs" | "after" | "ranking" | "rowsMax">,
): Promise<UsageReading> {
  const query = { interval, groupBy: first, thenBy, team, ...part };
  const reading = await onceMore(() => tenantObject(env, tenant).readUsage(query));
  if (thenBy.length > 0 && reading.rows.some(({ subgroups }) => !subgroups))
    throw new Error("The tenant's object still runs a release that cannot group by a list");
  if (reading.team !== team)
    throw new Error("The tenant's object still runs a release that knows no teams");
  if (part.ranking && reading.rows.some(({ rank }) => !rank))
    throw new Error("The tenant's object still runs a release that cannot sort");
  return reading;
}

/** Reads one page of all tenants' rows. A tenant that cannot be read fails the page, and is never passed over. */
async function readAllTenants(
  env: Env,
  query: Query,
  span: Span,
  size: number,
): Promise<{ items: ReportRow[]; next_cursor: string | undefined }> {
  const [afterMs = -1, firstId = "", ...afterNames] = query.cursor ?? [];
  const ids = await listDirectory(env, {
    firstId,
    sinceMs: span.fromMs,
    rowsMax: EXPORT_TENANTS_MAX,
  });
  const rows: (ReportRow & { tenant: string })[] = [];
  for (let at = 0; at < ids.length && rows.length <= size; at += TENANTS_AT_ONCE) {
    const rowsMax = size + 1 - rows.length;
    const readings = ids.slice(at, at + TENANTS_AT_ONCE).map(async (tenant) => {
      const after = tenant === firstId ? positionOf(afterMs, afterNames) : undefined;
      const reading = await readTenant(env, namedTenant(tenant), query, {
        ...span,
        after,
        rowsMax,
      });
      return reading.rows.map((row) => ({ ...row, tenant }));
    });
    for (const more of await Promise.all(readings)) rows.push(...more);
  }
  const lastId = ids[EXPORT_TENANTS_MAX - 1];
  const { items, next_cursor = lastId && cursorAt([TENANT_DONE_MS, lastId]) } = page(
    rows,
    size,
    (row) => cursorAt([row.startMs, row.tenant, ...namesAt(row)]),
  );
  return { items, next_cursor };
}

function headOf({ interval, group_by }: Query, { fromMs, toMs }: Span): object {
  return { interval, group_by: group_by?.join(","), from: toTime(fromMs), to: toTime(toMs) };
}

export const usageEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "GET",
    path: "/v1/usage",
    summary: "Read requests, refusals, tokens and spend over time",
    access: "manager",
    query: z.extend(usageQuery.def.getter(), {
      sort: z
        .optional(z.enum(SORTS))
        .check(z.describe("Sums each group over the whole span, and orders the groups by this")),
      order: z.optional(order.def.getter()),
    }),
    replies: { 200: [usageView, CSV_TYPE] },
    async handle(request) {
      const { gateway, inbound, principal, query } = request;
      const { group_by: dimensions = [], from: fromMs, to: toMs, sort: by, cursor } = query;
      const form = pageForm(query, inbound);
      if (form instanceof Refusal) return form;
      if (query.order && !by) return NOTHING_TO_ORDER;

      await flushCounts(request, principal.tenant);
      const after = cursor && positionOf(cursor[0], cursor.slice(1).map(String));
      const isDescending = query.order ? query.order === "desc" : by !== "name";
      const place = by ? { ranking: { by, isDescending, after: cursor } } : { after };
      const part = { fromMs, toMs, ...place, rowsMax: form.size + 1 };
      const reading = await readTenant(gateway.env, principal.tenant, query, part);
      const { items, next_cursor } = page(reading.rows, form.size, (row) =>
        cursorAt(row.rank ?? [row.startMs, ...namesAt(row)]),
      );
      if (form.isCsv) return csv("usage", rowsAsCsv(items, dimensions), next_cursor);
      const rows = items.map((row) => viewRow(row, dimensions));
      return json({
        ...headOf(query, reading),
        totals: viewCounts(reading.totals),
        rows,
        next_cursor,
      });
    },
  }),
];

export const usageExportEndpoints = (): Endpoint[] => [
  gatewayEndpoint({
    method: "GET",
    path: "/admin/usage",
    summary: "Export the usage of all tenants",
    access: "operator",
    query: usageQuery.def.getter(),
    replies: {
      200: [
        z.extend(z.omit(usageView.def.getter(), { totals: true }), {
          rows: z.array(z.extend(rowView.def.getter(), { tenant: z.string() })),
        }),
        CSV_TYPE,
      ],
    },
    async handle(request) {
      const { gateway, inbound, query } = request;
      const { interval, group_by: dimensions = [], from: fromMs, to: toMs } = query;
      const form = pageForm(query, inbound);
      if (form instanceof Refusal) return form;

      await flushCounts(request);
      const span = keptSpan(interval, { fromMs, toMs }, Date.now());
      const { items, next_cursor } = await readAllTenants(gateway.env, query, span, form.size);
      if (form.isCsv) return csv("usage", rowsAsCsv(items, dimensions, true), next_cursor);
      const rows = items.map((row) => viewRow(row, dimensions));
      return json({ ...headOf(query, span), rows, next_cursor });
    },
  }),
];
