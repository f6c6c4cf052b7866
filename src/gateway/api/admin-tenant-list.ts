import * as z from "zod/mini";
import { fromNanos } from "../../core/cost/money.ts";
import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import { time, toTime } from "../../lib/util/time.ts";
import { listTenants } from "../../runtime/monitor.ts";
import { TENANT_ORDERS, type ListedTenant } from "../../state/monitor/rpc.ts";
import { RECENT_MINUTES } from "../../state/monitor/sightings.ts";
import { gatewayEndpoint, json, type Endpoint } from "./endpoint.ts";
import { cursorAt, opaqueCursor } from "./opaque-cursor.ts";
import { page, pageSize } from "./paging.ts";

export const tenantView = z.lazy(() =>
  z.strictObject({
    id: z.string(),
    plan: z.string(),
    suspended: z.boolean(),
    last_seen_at: z.optional(time),
    recent: z
      .strictObject({ requests: z.int(), refused: z.int(), tokens: z.number(), spend: z.number() })
      .check(z.describe(`The last ${RECENT_MINUTES} minutes`)),
  }),
);

const idText = z.lazy(() =>
  z
    .string()
    .check(z.maxLength(NAME_CHARS_MAX, `is too long; use up to ${NAME_CHARS_MAX} characters`)),
);

function viewTenant(tenant: ListedTenant): z.infer<typeof tenantView> {
  const { id, plan, suspended, lastSeenAtMs, recent } = tenant;
  return {
    id,
    plan,
    suspended,
    last_seen_at: toTime(lastSeenAtMs),
    recent: { ...recent, spend: fromNanos(recent.spend) },
  };
}

export const tenantListEndpoints = (): Endpoint[] => [
  gatewayEndpoint({
    method: "GET",
    path: "/admin/tenants",
    summary: "List and search tenants, with their recent traffic",
    access: "operator",
    query: z.object({
      q: z._default(idText, ""),
      id: z.optional(idText),
      sort: z._default(z.enum(TENANT_ORDERS), "id"),
      limit: pageSize,
      cursor: opaqueCursor,
    }),
    replies: {
      200: z.strictObject({ tenants: z.array(tenantView), next_cursor: z.optional(z.string()) }),
    },
    async handle({
      gateway: { env },
      query: { q: search, id: onlyId, sort: order, limit, cursor },
    }) {
      const after = cursor && { rank: cursor[0], id: cursor[1] };
      const listed = await listTenants(env, {
        search,
        id: onlyId,
        order,
        after,
        rowsMax: limit + 1,
      });
      const { items, next_cursor } = page(listed, limit, ({ rank, id }) => cursorAt([rank, id]));
      return json({ tenants: items.map(viewTenant), next_cursor });
    },
  }),
];
