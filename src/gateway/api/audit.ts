import * as z from "zod/mini";
import { time, toTime } from "../../lib/util/time.ts";
import type { AuditEntry } from "../../state/storage/audit-log.ts";
import { json, tenantEndpoint, type Endpoint } from "./endpoint.ts";
import { numericCursor, page, pageSize } from "./paging.ts";

export const auditQuery = z.lazy(() => z.object({ limit: pageSize, cursor: numericCursor }));

export const auditPageSchema = z.lazy(() =>
  z.object({
    entries: z.array(
      z.object({
        id: z.int(),
        time,
        actor: z.string(),
        action: z.string(),
        target: z.optional(z.string()),
        before: z.optional(z.unknown()),
        after: z.optional(z.unknown()),
        idempotency_key: z.optional(z.string()),
      }),
    ),
    next_cursor: z.optional(z.string()),
  }),
);

/** `found` are one more than `limit` if there is a further page. */
export function auditPage(found: readonly AuditEntry[], limit: number): Response {
  const { items, next_cursor } = page(found, limit, ({ id }) => id);
  return json({
    entries: items.map(({ atMs, idempotencyKey, ...entry }) => ({
      ...entry,
      time: toTime(atMs),
      idempotency_key: idempotencyKey,
    })),
    next_cursor,
  });
}

export const auditEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "GET",
    path: "/v1/audit",
    access: "manager",
    summary: "Who changed what, newest first",
    query: auditQuery.def.getter(),
    replies: { 200: auditPageSchema },
    handle: async ({ query: { limit, cursor }, admin }) =>
      auditPage(await admin.listAudit(limit + 1, cursor), limit),
  }),
];
