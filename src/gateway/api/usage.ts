import * as z from "zod";
import { Refusal } from "../../lib/http/refusal.ts";
import { time, toTime } from "../../lib/util/time.ts";
import { tenantObject } from "../../runtime/objects.ts";
import { DIMENSIONS } from "../../state/usage/groups.ts";
import { INTERVAL_NAMES } from "../../state/usage/intervals.ts";
import { countsView, rowsAsCsv, rowView, viewCounts, viewRow } from "../../state/usage/view.ts";
import { json, tenantEndpoint, type Endpoint } from "./endpoint.ts";
import { cursorAt, opaqueCursor } from "./opaque-cursor.ts";
import { page, PAGE_SIZE_DEFAULT, pageSize } from "./paging.ts";

/** A CSV is usually wanted whole, so without `limit` its pages are long. */
const CSV_ROWS_MAX = 5000;
const CSV_TYPE = "text/csv";
const TIME_RULE = "is not a time; write it like 2026-01-31 or 2026-01-31T12:00:00Z, and a + as %2B";
const BACKWARDS = new Refusal("bad_request", "from: is after to; swap them");

const dateOrTime = z.lazy(() => z.union([z.iso.date(), z.iso.datetime({ offset: true })]));
const timeMs = z
  .string()
  .refine((text) => dateOrTime.safeParse(text).success, TIME_RULE)
  .transform(Date.parse)
  .optional();

export const usageView = z.lazy(() =>
  z.strictObject({
    interval: z.enum(INTERVAL_NAMES),
    group_by: z.enum(DIMENSIONS).optional(),
    from: time,
    to: time,
    totals: countsView,
    rows: z.array(rowView),
    next_cursor: z.string().optional(),
  }),
);

function csv(text: string, nextCursor: string | undefined): Response {
  const headers = new Headers({
    "content-type": `${CSV_TYPE}; charset=utf-8; header=present`,
    "content-disposition": 'attachment; filename="usage.csv"',
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
  });
  if (nextCursor !== undefined) headers.set("sluice-next-cursor", nextCursor);
  return new Response(text, { headers });
}

export const usageEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "GET",
    path: "/v1/usage",
    summary: "Read requests, refusals, tokens and spend over time",
    access: "manager",
    query: z.object({
      interval: z.enum(INTERVAL_NAMES).default("hour"),
      group_by: z.enum(DIMENSIONS).optional(),
      from: timeMs,
      to: timeMs,
      format: z.enum(["json", "csv"]).optional(),
      limit: pageSize.unwrap().optional(),
      cursor: opaqueCursor,
    }),
    replies: { 200: [usageView, CSV_TYPE] },
    async handle({ gateway, inbound, scope, principal: { tenant }, query }) {
      const { interval, group_by: groupBy, from: fromMs, to: toMs, cursor } = query;
      if ((fromMs ?? -Infinity) > (toMs ?? Infinity)) return BACKWARDS;
      const isCsv = query.format
        ? query.format === "csv"
        : inbound.headers.get("accept")?.startsWith(CSV_TYPE);
      const size = query.limit ?? (isCsv ? CSV_ROWS_MAX : PAGE_SIZE_DEFAULT);

      const flushed = gateway.telemetry.usage.flush(tenant);
      // The counts must arrive even if this caller leaves.
      scope.waitUntil(flushed);
      await flushed;
      const after = cursor && { startMs: cursor[0], group: cursor[1] };
      const reading = await tenantObject(gateway.env, tenant).readUsage({
        interval,
        groupBy,
        fromMs,
        toMs,
        after,
        rowsMax: size + 1,
      });

      const { items, next_cursor } = page(reading.rows, size, ({ startMs, group }) =>
        cursorAt([startMs, group]),
      );
      if (isCsv) return csv(rowsAsCsv(items, groupBy), next_cursor);
      return json({
        interval,
        group_by: groupBy,
        from: toTime(reading.fromMs),
        to: toTime(reading.toMs),
        totals: viewCounts(reading.totals),
        rows: items.map(viewRow),
        next_cursor,
      } satisfies z.infer<typeof usageView>);
    },
  }),
];
