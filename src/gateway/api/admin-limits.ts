import * as z from "zod/mini";
import { shown } from "../../core/cost/money.ts";
import { ADMISSION } from "../../core/metrics/catalog.ts";
import { sample, type Sample } from "../../core/metrics/metric.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { EVERYONE } from "../../lib/util/names.ts";
import { askTenant, inTime } from "../../runtime/objects.ts";
import type { TenantAdminStub } from "../../state/tenant/rpc.ts";
import { auditPage, auditPageSchema, auditQuery } from "./audit.ts";
import { gatewayEndpoint, json, type ApiRequest, type Endpoint } from "./endpoint.ts";
import { badFields } from "./input.ts";
import { limitViewSchema, sizeOfLimit, usedOfLimit, viewLimit } from "./limit-view.ts";

const PATH = "/admin/limits";
const NO_SUCH_LIMIT = new Refusal("not_found", "[limits] has no rate or balance of that name.");

export const listingSchema = z.lazy(() =>
  z.object({
    limits: z.array(
      z.extend(z.omit(limitViewSchema.def.getter(), { source: true, per: true }), {
        used: z.number().check(z.describe("What is spent, or for `concurrent` in flight")),
      }),
    ),
  }),
);

/** Opens the object of `[limits]` until the request ends. A policy without them has none. */
export async function enterGlobal(request: ApiRequest): Promise<TenantAdminStub | undefined> {
  const { env, policy } = request.gateway;
  if (!policy.globalPlans) return undefined;
  const { office } = await inTime(
    askTenant(env, policy.globalPlans, EVERYONE, (stub, plans) =>
      stub.enterAsOperator(EVERYONE, plans),
    ),
  );
  request.scope.defer(() => office[Symbol.dispose]());
  return office;
}

/** The gauges of `[limits]`. If their object fails there are none, as that must not hide other metrics. */
export async function globalSamples(request: ApiRequest): Promise<Sample[]> {
  const overview = await enterGlobal(request)
    .then((admin) => admin && inTime(admin.overview()))
    .catch(() => undefined);
  return (overview?.limits ?? []).flatMap((state) => {
    const { name, held = 0 } = state;
    const size = sizeOfLimit(state);
    return [
      sample(ADMISSION.globalRefusals, [name], 0),
      sample(ADMISSION.globalUsed, [name], size === 0 ? 1 : usedOfLimit(state) / size),
      sample(ADMISSION.globalHeld, [name], size === 0 ? 0 : held / size),
    ];
  });
}

async function listLimits(admin: TenantAdminStub | undefined): Promise<Response> {
  const states = (await admin?.overview())?.limits ?? [];
  const limits = states.map((state) => ({
    ...viewLimit(state),
    source: undefined,
    per: undefined,
    used: shown(usedOfLimit(state), state.meter),
  }));
  return json({ limits });
}

export const adminLimitEndpoints = (): Endpoint[] => [
  gatewayEndpoint({
    method: "GET",
    path: PATH,
    access: "operator",
    summary: "Each limit over all tenants, with what is used and held of it",
    replies: { 200: listingSchema },
    handle: async (input) => listLimits(await enterGlobal(input)),
  }),
  gatewayEndpoint({
    method: "POST",
    path: `${PATH}/{name}/reset`,
    access: "operator",
    summary: "Forget what a limit over all tenants has spent",
    body: z.strictObject({}),
    replies: { 200: listingSchema },
    async handle(input) {
      const [parameter] = input.inbound.url.searchParams.keys();
      const message = "does not fit, as a limit over all tenants has one count; remove it";
      if (parameter !== undefined) return badFields([{ path: [parameter], message }]);
      const admin = await enterGlobal(input);
      if (!admin || (await admin.resetLimit(input.params.name ?? ""))) return NO_SUCH_LIMIT;
      return listLimits(admin);
    },
  }),
  gatewayEndpoint({
    method: "GET",
    path: `${PATH}/audit`,
    access: "operator",
    summary: "The resets of the limits over all tenants, newest first",
    query: auditQuery.def.getter(),
    replies: { 200: auditPageSchema },
    async handle(input) {
      const { limit, cursor } = input.query;
      const admin = await enterGlobal(input);
      return auditPage((await admin?.listAudit(limit + 1, cursor)) ?? [], limit);
    },
  }),
];
