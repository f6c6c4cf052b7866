import * as z from "zod/mini";
import { shown } from "../../core/cost/money.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { isRecord, valueAt } from "../../lib/util/json.ts";
import { log } from "../../lib/util/log.ts";
import { tenantIdOf } from "../../lib/util/names.ts";
import { time, toTime } from "../../lib/util/time.ts";
import * as field from "../../policy/fields.ts";
import { listChoices, type Issue } from "../../policy/issue.ts";
import { limit as limitSchema } from "../../policy/schema/plans.ts";
import { noteTenant, removeTenant } from "../../runtime/monitor.ts";
import { jobsObjectIfBound } from "../../runtime/objects.ts";
import type { Rejected, TenantPatch } from "../../state/tenant/patch.ts";
import { json, noContent, tenantEndpoint, type Endpoint, type TenantInput } from "./endpoint.ts";
import { expiry, expiryIssues, expiryMs, rejection } from "./fields.ts";
import { badFields } from "./input.ts";
import { limitViewSchema, viewLimit, withJobCounts } from "./limit-view.ts";
import { customLimitIssues } from "./limits.ts";
import { readReceipt } from "./receipt.ts";
import { BILLING_FIELDS } from "./roles.ts";

const PATH = "/admin/tenants/{tenant}";

export const tenantView = z.lazy(() =>
  z.object({
    id: z.string(),
    plan: z.string(),
    assigned_plan: z.optional(z.string()),
    suspended: z.boolean(),
    debug_until: z.optional(time),
    plans: z.array(z.string()),
    limits: z.array(limitViewSchema),
    dropped: z
      .optional(z.array(z.string()))
      .check(z.describe("The limits that are dropped, if any")),
    top_ups: z
      .record(z.string(), z.number())
      .check(z.describe("The sum of each balance's top-ups")),
  }),
);

const NOT_AN_OVERRIDE =
  'must be an object such as {"requests": "30/s"}, false to drop the limit, or null to clear';

const patchSchema = z.lazy(() =>
  z.strictObject({
    plan: z.optional(z.nullable(z.string())),
    limits: z._default(
      z.record(
        field.name,
        z.nullable(
          z.union([
            z.safeExtend(limitSchema.def.getter(), expiry),
            z.literal(false, NOT_AN_OVERRIDE),
          ]),
        ),
      ),
      {},
    ),
    if_match: z._default(z.record(field.name, z.nullable(field.text)), {}),
    top_up: z._default(z.record(field.name, z.number()), {}),
    suspended: z.optional(z.boolean()),
    debug: z.optional(z.boolean()),
  }),
);

type PatchInput = TenantInput<unknown, z.output<typeof patchSchema>>;

async function showTenant(input: TenantInput): Promise<z.infer<typeof tenantView>> {
  const { topUps = [], ...overview } = await input.admin.overview();
  return {
    id: tenantIdOf(input.principal.tenant),
    plan: overview.plan,
    assigned_plan: overview.assignedPlan,
    suspended: overview.isSuspended,
    debug_until: toTime(overview.debugUntilMs),
    plans: [...input.gateway.policy.planNames],
    limits: (await withJobCounts(input, overview.limits)).map(viewLimit),
    dropped: overview.dropped?.length ? overview.dropped : undefined,
    top_ups: Object.fromEntries(topUps.map((it) => [it.name, shown(it.amount, it.meter)])),
  };
}

function readPatch(
  { body, written, gateway: { policy } }: PatchInput,
  nowMs: number,
): { patch: TenantPatch; issues: Issue[] } {
  const { plan, suspended, debug } = body;
  const issues: Issue[] = [];
  if (typeof plan === "string" && !policy.planNames.includes(plan)) {
    issues.push({
      path: ["plan"],
      message: `names no plan; use ${listChoices(policy.planNames)}, or null`,
    });
  }
  const limits = Object.entries(body.limits).map(
    ([name, config]): TenantPatch["limits"][number] => {
      const given = valueAt(written, `/limits/${name}`);
      if (!config || !isRecord(given))
        return { name, override: config === null ? null : { name, definition: false } };
      issues.push(
        ...customLimitIssues(config, given, policy, ["limits", name]),
        ...expiryIssues(config, ["limits", name], nowMs),
      );
      const definition = Object.fromEntries(
        Object.entries(given).filter(([key]) => !(key in expiry)),
      );
      return { name, override: { name, definition, expiresAtMs: expiryMs(config, nowMs) } };
    },
  );
  const topUps = Object.entries(body.top_up).map(([name, amount]) => ({ name, amount }));
  const expected = Object.entries(body.if_match).map(([name, version]) => ({ name, version }));
  return { patch: { plan, limits, expected, topUps, suspended, debug }, issues };
}

function refuseBeyondBilling({ principal, written }: PatchInput): Refusal | undefined {
  if (principal.actor !== "billing" || !isRecord(written)) return undefined;
  const beyond = Object.keys(written).find((key) => !BILLING_FIELDS.includes(key));
  const message = `${beyond}: needs ADMIN_TOKEN; BILLING_TOKEN may change ${BILLING_FIELDS.join(" and ")}`;
  return beyond === undefined ? undefined : new Refusal("forbidden", message);
}

/** Makes the change, unless its idempotency key shows that it was made before. */
async function change(input: PatchInput): Promise<Refusal | "repeated" | undefined> {
  const { admin, inbound, written } = input;
  const receipt = await readReceipt(inbound.headers, written);
  if (receipt instanceof Refusal) return receipt;
  const { patch, issues } = readPatch(input, Date.now());
  let outcome: Rejected | "repeated" | undefined;
  if (issues.length > 0) {
    // A repeat may name a plan or a time that was right when it first came.
    outcome = receipt && (await admin.recall(receipt));
    if (!outcome) return badFields(issues);
  } else if (receipt) {
    outcome = await admin.patchOnce(patch, receipt);
  } else {
    outcome = await (patch.expected?.length ? admin.patchIfCurrent(patch) : admin.patch(patch));
  }
  return typeof outcome === "object" ? rejection(outcome) : outcome;
}

export const adminTenantEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "GET",
    path: PATH,
    access: "operator",
    summary: "One tenant's plan, suspension and limits",
    replies: { 200: tenantView },
    handle: async (input) => json(await showTenant(input)),
  }),
  tenantEndpoint({
    method: "PATCH",
    path: PATH,
    access: "operator",
    summary: "Assign a plan, override limits, top up a balance, suspend or debug",
    headers: { "Idempotency-Key": "For 90 days, a repeat with this key changes nothing" },
    body: patchSchema,
    replies: { 200: tenantView },
    async handle(input) {
      const { env } = input.gateway;
      const { tenant } = input.principal;
      const outcome = refuseBeyondBilling(input) ?? (await change(input));
      if (outcome instanceof Refusal) return outcome;
      // A repeat takes these steps too, as the first request may have failed before them.
      const view = await showTenant(input);
      if (input.body.suspended !== undefined)
        await jobsObjectIfBound(env, tenant)?.setPaused(view.suspended);
      await noteTenant(env, { tenant, plan: view.plan, suspended: view.suspended });
      return json(view, { headers: outcome && { "idempotent-replayed": "true" } });
    },
  }),
  tenantEndpoint({
    method: "DELETE",
    path: PATH,
    access: "operator",
    summary: "Delete all that is stored of a tenant, and end its streams and jobs",
    replies: { 204: [] },
    async handle({ gateway: { env, tenants, telemetry }, admin, principal: { tenant } }) {
      tenants.setDeleted(tenant, Date.now());
      await jobsObjectIfBound(env, tenant)?.erase();
      telemetry.usage.forget(tenant);
      await admin.erase();
      await removeTenant(env, tenant);
      // Its audit log has gone with it.
      log("tenant_deleted", { tenant });
      return noContent();
    },
  }),
];
