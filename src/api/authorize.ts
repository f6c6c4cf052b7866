import { identifierFor } from "../gate/identifier.ts";
import { deniedRefusal, limitRefusal } from "../gate/limit-refusal.ts";
import { askTenant } from "../gate/object-calls.ts";
import { notePlan } from "../gate/tenant-memory.ts";
import { Refusal } from "../http/refusal.ts";
import { clientAddress } from "../identity/address.ts";
import { isTenantId, namedTenant, TENANT_ID_RULE, type Caller } from "../identity/caller.ts";
import { isSameSecret } from "../identity/digest.ts";
import { setBounded } from "../limits/bounded-map.ts";
import { OPERATOR } from "../storage/audit-log.ts";
import { OwnRouteLimit } from "../tenant/own-route-limit.ts";
import type { Entered, OfficeStub } from "../tenant/rpc.ts";
import type { OwnRequest, Principal, TenantEndpoint } from "./endpoint.ts";

export interface Access {
  readonly principal: Principal;
  readonly office: OfficeStub;
}

const POLLERS_MAX = 1024;
const NOT_A_MANAGER = new Refusal(
  "forbidden",
  "This needs sluice:manage in the token's scope, or a key made with manage.",
);

/** The same limit as the object's, so that a polling loop stops here and leaves the object to the tenant's traffic. */
const pollers = new Map<string, OwnRouteLimit>();

export async function refuseUnlessOperator({
  exchange,
  policy,
}: OwnRequest): Promise<Refusal | undefined> {
  const given = /^bearer\s+(.+)$/i.exec(exchange.headers.get("authorization") ?? "")?.[1] ?? "";
  if (policy.adminToken !== undefined && (await isSameSecret(given, policy.adminToken)))
    return undefined;
  return new Refusal("unauthorized", "This needs the operator's token.");
}

function hold({ exchange }: OwnRequest, tenant: string, entered: Entered<OfficeStub>): OfficeStub {
  exchange.tenant = tenant;
  notePlan(tenant, entered.assignedPlan);
  exchange.defer(() => entered.office[Symbol.dispose]());
  return entered.office;
}

/** For the operator, whose token has been checked, and whom no limit holds. */
export async function enterAsOperator(request: OwnRequest, id: string): Promise<Access | Refusal> {
  if (!isTenantId(id))
    return new Refusal("bad_request", `That is not a tenant id; ${TENANT_ID_RULE}.`);
  const tenant = namedTenant(id);
  const entered = await askTenant(request.env, request.policy, tenant, (stub, plans) =>
    stub.enterAsOperator(tenant, plans),
  );
  const { plan, basePlan } = entered;
  return {
    office: hold(request, tenant, entered),
    principal: { tenant, plan, basePlan, isManager: true, actor: OPERATOR },
  };
}

function actorOf({ key, user }: Caller): string {
  if (key !== undefined) return `key:${key}`;
  return user === undefined ? "token" : `user:${user}`;
}

function refusePoller(caller: Caller): Refusal | undefined {
  const name = `${caller.tenant} ${actorOf(caller)} ${caller.isManager}`;
  const limit = pollers.get(name) ?? new OwnRouteLimit();
  setBounded(pollers, name, limit, POLLERS_MAX);
  const refused = limit.take(Date.now());
  return refused && limitRefusal(refused);
}

/** As far as the Worker can tell by itself. */
export async function identifyCaller(
  { exchange, policy, askHost }: OwnRequest,
  { access }: TenantEndpoint,
): Promise<Caller | Refusal> {
  const isPublic =
    access === "owner" && policy.routes.some((route) => route.isPublic && route.jobs);
  const caller = await identifierFor(policy).authenticate(exchange, Date.now(), isPublic, askHost);
  if (caller instanceof Refusal) return caller;
  exchange.tenant = caller.tenant;
  exchange.user = caller.user;
  return refusePoller(caller) ?? caller;
}

export async function enterAsCaller(
  request: OwnRequest,
  { access, method, path }: TenantEndpoint,
  caller: Caller,
): Promise<Access | Refusal> {
  const { exchange, env, policy } = request;
  const { tenant, basePlan, user, key, keyHash, isManager = false } = caller;
  const who = {
    tenant,
    plan: basePlan,
    basePlan,
    user,
    key,
    keyHash,
    ip: clientAddress(exchange.headers),
  };
  const actor = actorOf(caller);
  const purpose =
    method === "GET" || path === "/v1/explain" ? "read" : isManager ? "manage" : "write";
  const entered = await askTenant(env, policy, tenant, (stub, plans) =>
    stub.enter(who, actor, purpose, plans),
  );
  if (entered.kind === "denied") return deniedRefusal(entered);
  if (entered.kind === "refused") return limitRefusal(entered);
  const office = hold(request, tenant, entered);
  if (access === "manager" && !isManager) return NOT_A_MANAGER;
  return { office, principal: { ...who, plan: entered.plan, isManager, actor } };
}
