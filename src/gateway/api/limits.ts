import * as z from "zod/mini";
import { Refusal } from "../../lib/http/refusal.ts";
import type { JsonRecord } from "../../lib/util/json.ts";
import { tenantIdOf } from "../../lib/util/names.ts";
import { compilePattern } from "../../lib/util/pattern.ts";
import { CALLER_FACTS, compileCondition } from "../../policy/condition.ts";
import { NAME, NAME_RULE } from "../../policy/fields.ts";
import { listChoices, type Issue, type Path } from "../../policy/issue.ts";
import type { Policy } from "../../policy/policy.ts";
import type { LimitConfig } from "../../policy/schema.ts";
import { limit as limitSchema } from "../../policy/schema/plans.ts";
import type { LimitState } from "../../state/tenant/admin-rpc.ts";
import { isEmpty, SELECTORS, type Selector } from "../../state/tenant/selector.ts";
import type { TargetFilter } from "../../state/tenant/targeted-limits.ts";
import {
  json,
  noContent,
  tenantEndpoint,
  type Endpoint,
  type Principal,
  type TenantInput,
} from "./endpoint.ts";
import { rejection } from "./fields.ts";
import { fullestOf, fullestSchema, fullestSize } from "./fullest.ts";
import { badFields } from "./input.ts";
import { limitViewSchema, viewLimit, withJobCounts } from "./limit-view.ts";
import { CURSOR_RULE, page, pageSize } from "./paging.ts";
import { PRECONDITION_HEADERS, readExpected } from "./precondition.ts";
import { readSelector, selectCaller, selectorFields } from "./selector.ts";

/** Every request is matched against every pattern, in the tenant's object. */
export const DEFINITION_CHARS_MAX = 2048;

const SEARCH_FORBIDDEN = new Refusal("forbidden", "Only a manager may use for and q.");
const SEARCH_WITH_SELECTOR = new Refusal(
  "bad_request",
  "for and q list the limits of many callers, and cannot go with the name of one; remove it",
);

export const listingSchema = z.lazy(() =>
  z.object({
    tenant: z.string(),
    plan: z.string(),
    user: z.optional(z.string()),
    team: z.optional(z.string()),
    manager: z.boolean(),
    suspended: z.boolean(),
    limits: z.array(z.extend(limitViewSchema.def.getter(), { fullest: z.optional(fullestSchema) })),
    dropped: z
      .optional(z.array(z.string()))
      .check(z.describe("The limits that the operator has dropped, if any. For managers only")),
    next_cursor: z.optional(z.string()),
  }),
);

/** Some of the own limits that are each for one key, user or team, to be listed beside the caller's. */
interface Targeted {
  readonly read: () => Promise<{ items: LimitState[]; next_cursor?: string }>;
  /** Whether an earlier page had the caller's limits. */
  readonly isLaterPage?: boolean;
  /** Whether they were searched for, so that no other limit is listed. */
  readonly isSearch?: boolean;
}

function pageOfTargeted(
  { admin }: TenantInput,
  size: number,
  cursor?: string,
  filter?: TargetFilter,
): Targeted {
  return {
    read: async () =>
      page(await admin.listTargetedLimits(size + 1, cursor, filter), size, (it) => it.name),
    isLaterPage: cursor !== undefined,
    isSearch: filter !== undefined,
  };
}

/** Whether a limit's `when` leaves the caller in. What other callers have left is a manager's business. */
function concerns({ when: { key, user, team } }: LimitState, principal: Principal): boolean {
  return compileCondition({ key, user, team })({ ...principal, path: "", method: "" }, {});
}

export async function listLimits(
  input: TenantInput,
  targeted?: Targeted,
  countsMax?: number,
): Promise<Response> {
  const { principal } = input;
  const { tenant, user, team, isManager: manager } = principal;
  const {
    plan,
    isSuspended: suspended,
    limits,
    targetedCount,
    dropped,
  } = await input.admin.overview();
  const { items = [], next_cursor } = (manager && targetedCount && (await targeted?.read())) || {};
  const listed = [
    ...(targeted?.isLaterPage ? [] : limits.filter((it) => manager || concerns(it, principal))),
    ...items.filter(({ name }) => !limits.some((it) => it.source === "own" && it.name === name)),
  ];
  const states = await withJobCounts(input, targeted?.isSearch ? items : listed);
  const fullest = await fullestOf(input, states, countsMax);
  const views = states.map((state) => ({ ...viewLimit(state), fullest: fullest.get(state) }));
  const caller = { tenant: tenantIdOf(tenant), plan, user, team, manager };
  return json({
    ...caller,
    suspended,
    limits: views,
    dropped: manager && dropped?.length ? dropped : undefined,
    next_cursor,
  });
}

/** Lists the limits that `caller` meets, as they stand for it and for the selector's tool or model. */
export async function listSelected(
  input: TenantInput,
  caller: Principal,
  selector: Selector,
): Promise<Response> {
  const { admin } = input;
  const { tenant, plan, user, team, key, isManager: manager } = caller;
  const [{ isSuspended: suspended }, states] = await Promise.all([
    admin.overview(),
    admin.limitsOf(caller, selector),
  ]);
  const facts = new Map(Object.entries({ ...selector, user, team, key }));
  const met = await withJobCounts(
    input,
    states.filter((it) => concerns(it, caller)),
  );
  const limits = met.map((state) => {
    const divisions = SELECTORS.filter((fact) => state.per.includes(fact));
    const countOf = Object.fromEntries(divisions.map((fact) => [fact, facts.get(fact) ?? null]));
    return { ...viewLimit(state), count_of: countOf };
  });
  return json({ tenant: tenantIdOf(tenant), plan, user, team, manager, suspended, limits });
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
        message: `${JSON.stringify(pattern)} names no ${kind}; ${known[kind].length > 0 ? `use ${listChoices(known[kind])}` : "leave it out"}`,
      })),
  );
}

/** Sets or deletes the own limit that the path names, under the request's precondition if it has one. */
async function defineLimit(
  { params: { name = "" }, inbound, admin }: TenantInput,
  definition?: JsonRecord,
): Promise<Refusal | undefined> {
  const expected = readExpected(inbound.headers);
  if (expected instanceof Refusal) return expected;
  const rejected = await (expected !== undefined
    ? admin.defineOwnLimitIfCurrent(name, definition, expected)
    : definition
      ? admin.putOwnLimit(name, definition)
      : admin.deleteOwnLimit(name));
  return rejected && rejection(rejected);
}

export const limitEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "GET",
    path: "/v1/limits",
    access: "caller",
    summary:
      "Each limit, with its source and what remains of it for this caller, or for the one named",
    query: z.object({
      ...selectorFields,
      fullest: fullestSize,
      for: z
        .optional(z.enum([...CALLER_FACTS, "any"]))
        .check(z.describe("Lists only the own limits that are each for one such caller")),
      q: z
        .optional(z.string())
        .check(z.describe("Lists only those of them with this in their name or their caller's")),
      limit: pageSize,
      cursor: z.optional(z.string().check(z.regex(NAME, CURSOR_RULE))),
    }),
    replies: { 200: listingSchema },
    async handle(input) {
      const { inbound, query } = input;
      const selector = readSelector({ inbound, query });
      if (selector instanceof Refusal) return selector;
      const { limit, cursor, for: fact, q: search } = query;
      const filter =
        (fact ?? search) === undefined
          ? undefined
          : { fact: fact === "any" ? undefined : fact, search };
      if (filter && !input.principal.isManager) return SEARCH_FORBIDDEN;
      if (isEmpty(selector))
        return listLimits(input, pageOfTargeted(input, limit, cursor, filter), query.fullest);
      if (filter) return SEARCH_WITH_SELECTOR;
      const caller = await selectCaller(input, selector);
      return caller instanceof Refusal ? caller : listSelected(input, caller, selector);
    },
  }),
  tenantEndpoint({
    method: "PUT",
    path: "/v1/limits/{name}",
    access: "manager",
    listsTenant: true,
    summary: "Add or replace one of the tenant's own limits, which apply beside its plan's",
    headers: PRECONDITION_HEADERS,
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
      const refusal = await defineLimit(input, written as JsonRecord);
      if (refusal) return refusal;
      return listLimits(input, {
        read: async () => ({ items: await admin.readTargetedLimit(name) }),
      });
    },
  }),
  tenantEndpoint({
    method: "DELETE",
    path: "/v1/limits/{name}",
    access: "manager",
    summary: "Remove one of the tenant's own limits",
    headers: PRECONDITION_HEADERS,
    replies: { 204: [] },
    handle: async (input) => (await defineLimit(input)) ?? noContent(),
  }),
];
