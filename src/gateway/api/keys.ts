import * as z from "zod/mini";
import { Refusal } from "../../lib/http/refusal.ts";
import { digest } from "../../lib/util/digest.ts";
import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import { time, toTime } from "../../lib/util/time.ts";
import type { KeyRecord } from "../../state/tenant/key-table.ts";
import { json, noContent, tenantEndpoint, type Endpoint } from "./endpoint.ts";
import { expiry, expiryIssues, expiryMs, rejection } from "./fields.ts";
import { badFields } from "./input.ts";
import { CURSOR_RULE, page, pageSize } from "./paging.ts";

const NO_SECRET = new Refusal(
  "not_configured",
  "The operator has not set the secret KEY_SECRET, so there are no keys.",
);

const label = z.lazy(() =>
  z
    .string()
    .check(
      z.minLength(1, "is empty; give it a value or remove it"),
      z.maxLength(NAME_CHARS_MAX, `must be at most ${NAME_CHARS_MAX} characters`),
    ),
);

export const keyView = z.lazy(() =>
  z.object({
    id: z.string(),
    name: z.optional(z.string()),
    reference: z.optional(z.string()),
    user: z.optional(z.string()),
    team: z.optional(z.string()),
    manage: z.boolean(),
    plan: z.string(),
    created_at: time,
    created_by: z.string(),
    expires_at: z.optional(time),
    expired: z.optional(z.literal(true)),
  }),
);

function viewKey(key: KeyRecord): z.infer<typeof keyView> {
  const { id, plan, user, team, manage, name, reference, expiresAtMs = Infinity } = key;
  return {
    id,
    plan,
    user,
    team,
    manage,
    name,
    reference,
    created_at: toTime(key.createdAtMs),
    created_by: key.createdBy,
    expires_at: toTime(key.expiresAtMs),
    expired: expiresAtMs <= Date.now() || undefined,
  };
}

function newKeyId(nowMs: number): string {
  return `key_${nowMs.toString(36).padStart(9, "0")}${crypto.randomUUID().slice(-12)}`;
}

export const keyEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "POST",
    path: "/v1/keys",
    access: "manager",
    listsTenant: true,
    summary: "Make a key, which is shown this once",
    body: z.strictObject({
      name: z.optional(label),
      reference: z.optional(label),
      user: z.optional(label),
      team: z.optional(label),
      manage: z._default(z.boolean(), false),
      ...expiry,
    }),
    replies: { 201: z.extend(keyView.def.getter(), { key: z.string() }) },
    async handle({ body, principal, gateway, admin }) {
      const { tenant, basePlan: plan } = principal;
      const team = body.team ?? (principal.key === undefined ? undefined : principal.team);
      const nowMs = Date.now();
      const issues = expiryIssues(body, [], nowMs);
      if (issues.length > 0) return badFields(issues);
      const claims = { id: newKeyId(nowMs), plan, user: body.user, team, manage: body.manage };
      const key = await gateway.identifier.keys.issue({ ...claims, tenant });
      if (key === undefined) return NO_SECRET;
      const added = await admin.addKey(
        {
          ...claims,
          name: body.name,
          reference: body.reference,
          expiresAtMs: expiryMs(body, nowMs),
        },
        await digest(key),
      );
      return "kind" in added ? rejection(added) : json({ ...viewKey(added), key }, { status: 201 });
    },
  }),
  tenantEndpoint({
    method: "GET",
    path: "/v1/keys",
    access: "manager",
    summary: "The tenant's keys, oldest first",
    query: z.object({
      limit: pageSize,
      cursor: z.optional(z.string().check(z.regex(/^key_[a-z\d]+$/, CURSOR_RULE))),
    }),
    replies: { 200: z.object({ keys: z.array(keyView), next_cursor: z.optional(z.string()) }) },
    async handle({ query: { limit, cursor }, admin }) {
      const found = await admin.listKeys(limit + 1, cursor);
      const { items, next_cursor } = page(found, limit, ({ id }) => id);
      return json({ keys: items.map(viewKey), next_cursor });
    },
  }),
  tenantEndpoint({
    method: "PATCH",
    path: "/v1/keys/{id}",
    access: "manager",
    summary: "Make a key expire sooner, or move it to another team",
    body: z.strictObject({ team: z.optional(z.nullable(label)), ...expiry }),
    replies: { 200: keyView },
    async handle({ params: { id = "" }, body, admin }) {
      const atMs = expiryMs(body, Date.now());
      const issues = expiryIssues(body, [], -Infinity);
      const { team } = body;
      if (atMs === undefined && team === undefined)
        issues.push({
          path: ["expires_at"],
          message: "is missing; set it, or expires_in, or team",
        });
      if (issues.length > 0) return badFields(issues);
      // An object of release 0.1 has only `expireKey`.
      const changed = await (team === undefined && atMs !== undefined
        ? admin.expireKey(id, atMs)
        : admin.patchKey(id, { expiresAtMs: atMs, team }));
      return "kind" in changed ? rejection(changed) : json(viewKey(changed));
    },
  }),
  tenantEndpoint({
    method: "DELETE",
    path: "/v1/keys/{id}",
    access: "manager",
    summary:
      "Revoke a key and end its requests. With descendants=revoke, also every key that came of it",
    query: z.object({ descendants: z.optional(z.literal("revoke")) }),
    replies: { 204: [] },
    async handle({ params: { id = "" }, query: { descendants }, admin }) {
      const rejected = await (descendants
        ? admin.revokeKeyWithDescendants(id)
        : admin.revokeKey(id));
      return rejected ? rejection(rejected) : noContent();
    },
  }),
];
