import * as z from "zod/mini";
import type { JsonRecord } from "../../lib/util/json.ts";
import { tenantIdOf } from "../../lib/util/names.ts";
import { compilePattern } from "../../lib/util/pattern.ts";
import { NAME, NAME_RULE } from "../../policy/fields.ts";
import { listChoices, type Issue, type Path } from "../../policy/issue.ts";
import type { Policy } from "../../policy/policy.ts";
import type { LimitConfig } from "../../policy/schema.ts";
import { limit as limitSchema } from "../../policy/schema/plans.ts";
import { json, noContent, tenantEndpoint, type Endpoint, type TenantInput } from "./endpoint.ts";
import { rejection } from "./fields.ts";
import { badFields } from "./input.ts";
import { limitViewSchema, viewLimit, withJobCounts } from "./limit-view.ts";

/** Every request is matched against every pattern, in the tenant's object. */
export const DEFINITION_CHARS_MAX = 2048;

export const listingSchema = z.lazy(() =>
  z.object({
    tenant: z.string(),
    plan: z.string(),
    user: z.optional(z.string()),
    manager: z.boolean(),
    suspended: z.boolean(),
    limits: z.array(limitViewSchema),
  }),
);

export async function listLimits(input: TenantInput): Promise<Response> {
  const { tenant, user, isManager: manager } = input.principal;
  const { plan, isSuspended: suspended, limits } = await input.admin.overview();
  const views = (await withJobCounts(input, limits)).map(viewLimit);
  return json({ tenant: tenantIdOf(tenant), plan, user, manager, suspended, limits: views });
}

/** What the schema cannot know of a limit that comes through the API. */
export function customLimitIssues(
  { when }: LimitConfig,
  written: unknown,
  policy: Policy,
  path: Path,
): Issue[] {
  if (JSON.stringify(written).length > DEFINITION_CHARS_MAX) {
    return [
      { path, message: `is longer than ${DEFINITION_CHARS_MAX} characters; use fewer patterns` },
    ];
  }
  const known = { route: policy.routes.map(({ name }) => name), plan: policy.planNames };
  return (["route", "plan"] as const).flatMap((kind) =>
    (when[kind] ?? [])
      .filter((pattern) => !known[kind].some(compilePattern(pattern)))
      .map((pattern) => ({
        path: [...path, "when", kind],
        message: `${JSON.stringify(pattern)} names no ${kind}; use ${listChoices(known[kind])}`,
      })),
  );
}

export const limitEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "GET",
    path: "/v1/limits",
    access: "caller",
    summary: "Each limit, with its source and what remains of it for this caller",
    replies: { 200: listingSchema },
    handle: listLimits,
  }),
  tenantEndpoint({
    method: "PUT",
    path: "/v1/limits/{name}",
    access: "manager",
    summary: "Add or replace one of the tenant's own limits, which apply beside its plan's",
    body: limitSchema,
    replies: { 200: listingSchema },
    async handle(input) {
      const { params, body, written, gateway, admin } = input;
      const { name = "" } = params;
      const issues = customLimitIssues(body, written, gateway.policy, []);
      if (!NAME.test(name)) issues.push({ path: ["name"], message: `is not a name; ${NAME_RULE}` });
      if (body.overflow !== undefined)
        issues.push({
          path: ["overflow"],
          message: "is for the operator's limits only; remove it",
        });
      if (issues.length > 0) return badFields(issues);
      const rejected = await admin.putOwnLimit(name, written as JsonRecord);
      return rejected ? rejection(rejected) : listLimits(input);
    },
  }),
  tenantEndpoint({
    method: "DELETE",
    path: "/v1/limits/{name}",
    access: "manager",
    summary: "Remove one of the tenant's own limits",
    replies: { 204: [] },
    async handle({ params: { name = "" }, admin }) {
      const rejected = await admin.deleteOwnLimit(name);
      return rejected ? rejection(rejected) : noContent();
    },
  }),
];
