import * as z from "zod/mini";
import { Refusal } from "../../lib/http/refusal.ts";
import { tenantObject } from "../../runtime/objects.ts";
import type { StoredCharge } from "../../state/usage/rpc.ts";
import { chargesAsCsv, chargeView, viewCharge } from "../../state/usage/view.ts";
import { json, tenantEndpoint, type Endpoint } from "./endpoint.ts";
import { numericCursor, page } from "./paging.ts";
import { csv, CSV_TYPE, order, pageForm, reportQuery } from "./report.ts";

/** How many stretches of the ledger one page searches. The tenant's traffic is served between them. */
const SEARCHES_MAX = 20;

export const chargeEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "GET",
    path: "/v1/charges",
    summary: "List what each metered call was charged",
    access: "manager",
    query: z.extend(reportQuery.def.getter(), {
      user: z.optional(z.string()),
      team: z.optional(z.string()),
      request_id: z.optional(z.string()),
      order: z._default(order.def.getter(), "asc"),
      cursor: numericCursor,
    }),
    replies: {
      200: [
        z.strictObject({ charges: z.array(chargeView), next_cursor: z.optional(z.string()) }),
        CSV_TYPE,
      ],
    },
    async handle({ gateway: { env }, inbound, principal: { tenant }, query }) {
      const form = pageForm(query, inbound);
      if (form instanceof Refusal) return form;
      const { from: fromMs, to: toMs, user, team, request_id: requestId } = query;
      const isNewestFirst = query.order === "desc";

      const found: StoredCharge[] = [];
      let after = query.cursor;
      for (let search = 0; search < SEARCHES_MAX && found.length <= form.size; search++) {
        const rowsMax = form.size + 1 - found.length;
        const asked = { fromMs, toMs, user, team, requestId, after, isNewestFirst, rowsMax };
        const { charges, stoppedAt } = await tenantObject(env, tenant).readCharges(asked);
        found.push(...charges);
        after = stoppedAt;
        if (after === undefined) break;
      }

      const { items, next_cursor = after?.toString() } = page(
        found,
        form.size,
        (it) => it.position,
      );
      return form.isCsv
        ? csv("charges", chargesAsCsv(items), next_cursor)
        : json({ charges: items.map(viewCharge), next_cursor });
    },
  }),
];
