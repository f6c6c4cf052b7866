import * as z from "zod/mini";
import { Refusal } from "../../lib/http/refusal.ts";
import type { Inbound } from "../request/inbound.ts";
import { PAGE_SIZE_DEFAULT, pageSize } from "./paging.ts";

/** A CSV is usually wanted whole, so without `limit` its pages are long. */
const CSV_ROWS_MAX = 5000;
export const CSV_TYPE = "text/csv";
const TIME_RULE = "is not a time; write it like 2026-01-31 or 2026-01-31T12:00:00Z, and a + as %2B";
const BACKWARDS = new Refusal("bad_request", "from: is after to; swap them");

const dateOrTime = z.lazy(() => z.union([z.iso.date(), z.iso.datetime({ offset: true })]));
const timeMs = z.lazy(() =>
  z.optional(
    z.pipe(
      z.string().check(z.refine((text) => dateOrTime.safeParse(text).success, TIME_RULE)),
      z.transform(Date.parse),
    ),
  ),
);

/** The parameters that usage and charges share. */
export const reportQuery = z.lazy(() =>
  z.object({
    from: timeMs,
    to: timeMs,
    format: z.optional(z.enum(["json", "csv"])),
    limit: z.optional(pageSize.def.getter().def.innerType),
  }),
);

export const order = z.lazy(() => z.enum(["asc", "desc"]));

/** What form a report's page takes, and how many rows it has, unless the span is backwards. */
export function pageForm(
  { from, to, format, limit }: z.infer<typeof reportQuery>,
  { headers }: Inbound,
): { isCsv: boolean; size: number } | Refusal {
  if ((from ?? -Infinity) > (to ?? Infinity)) return BACKWARDS;
  const isCsv = format ? format === "csv" : (headers.get("accept") ?? "").startsWith(CSV_TYPE);
  return { isCsv, size: limit ?? (isCsv ? CSV_ROWS_MAX : PAGE_SIZE_DEFAULT) };
}

export function csv(name: string, text: string, nextCursor: string | undefined): Response {
  const headers = new Headers({
    "content-type": `${CSV_TYPE}; charset=utf-8; header=present`,
    "content-disposition": `attachment; filename="${name}.csv"`,
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
  });
  if (nextCursor !== undefined) headers.set("sluice-next-cursor", nextCursor);
  return new Response(text, { headers });
}
