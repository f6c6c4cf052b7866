import { namedTenant, type Caller } from "../../auth/caller.ts";
import { clientAddress } from "../../lib/http/address.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { setBounded } from "../../lib/util/bounded-map.ts";
import { isSameSecret } from "../../lib/util/digest.ts";
import { isTenantId, TENANT_ID_RULE } from "../../lib/util/names.ts";
import { ROLE_SECRETS, type Role } from "../../policy/roles.ts";
import { askTenant } from "../../runtime/objects.ts";
import { ManagementApiLimit } from "../../state/tenant/management-api-limit.ts";
import type { Entered, TenantAdminStub } from "../../state/tenant/rpc.ts";
import type { Gateway } from "../admission/gateway.ts";
import { deniedRefusal, limitRefusal } from "../admission/limit-refusal.ts";
import type { ApiRequest, Principal, TenantEndpoint } from "./endpoint.ts";
import { placeTenant, readLocation } from "./placement.ts";

export interface Access {
  readonly principal: Principal;
  readonly admin: TenantAdminStub;
}

const POLLERS_MAX = 1024;
const NOT_A_MANAGER = new Refusal(
  "forbidden",
  "This needs sluice:manage in the token's scope, or a key made with manage.",
);

/** Finds the role whose token a request has, if that is one of `allowed`. */
export async function authorizeRole(
  { inbound, gateway: { policy } }: ApiRequest,
  allowed: readonly Role[],
): Promise<Role | Refusal> {
  const given = /^bearer\s+(.+)$/i.exec(inbound.headers.get("authorization") ?? "")?.[1] ?? "";
  const held: Role[] = [];
  for (const [role, token] of policy.roleTokens)
    if (await isSameSecret(given, token)) held.push(role);
  if (held.length === 0) {
    const token = allowed.includes("service") ? ROLE_SECRETS.service : "the operator's token";
    return new Refusal("unauthorized", `This needs ${token}.`);
  }
  const secrets = allowed.map((role) => ROLE_SECRETS[role]).join(" or ");
  return (
    allowed.find((role) => held.includes(role)) ??
    new Refusal("forbidden", `This needs ${secrets}.`)
  );
}

function hold(
  { gateway, scope }: ApiRequest,
  tenant: string,
  entered: Entered<TenantAdminStub>,
): TenantAdminStub {
  scope.note({ tenant });
  gateway.tenants.setPlan(tenant, entered.assignedPlan);
  scope.defer(() => entered.office[Symbol.dispose]());
  return entered.office;
}

/** For the operator or another role, whose token has been checked, and whom no limit holds. */
export async function enterAsOperator(
  request: ApiRequest,
  id: string,
  role: Role,
): Promise<Access | Refusal> {
  if (!isTenantId(id))
    return new Refusal("bad_request", `That is not a tenant id; ${TENANT_ID_RULE}.`);
  const tenant = namedTenant(id);
  const location = readLocation(request.inbound.url);
  if (location instanceof Refusal) return location;
  const { env, policy } = request.gateway;
  const entered = await askTenant(
    location ? await placeTenant(env, tenant, location) : env,
    policy,
    tenant,
    (stub, plans) => stub.enterAsOperator(tenant, plans, role),
  );
  const { plan, basePlan } = entered;
  return {
    admin: hold(request, tenant, entered),
    principal: { tenant, plan, basePlan, isManager: true, actor: role },
  };
}

function actorOf({ key, user }: Caller): string {
  if (key !== undefined) return `key:${key}`;
  return user === undefined ? "token" : `user:${user}`;
}

/** Applies the same limit as the object, so that a polling loop stops here and leaves the object to the tenant's traffic. */
function refusePoller({ apiLimits }: Gateway, caller: Caller): Refusal | undefined {
  const name = `${caller.tenant} ${actorOf(caller)} ${caller.isManager}`;
  const limit = apiLimits.get(name) ?? new ManagementApiLimit();
  setBounded(apiLimits, name, limit, POLLERS_MAX);
  const refused = limit.take(Date.now());
  return refused && limitRefusal(refused);
}

/** Names the caller, as far as the Worker can tell without the tenant's object. */
export async function identifyCaller(
  { gateway, inbound, scope, askHost }: ApiRequest,
  { access }: TenantEndpoint,
): Promise<Caller | Refusal> {
  const isPublic =
    access === "owner" && gateway.policy.routes.some((route) => route.isPublic && route.jobs);
  const caller = await gateway.identifier.authenticate(inbound, Date.now(), isPublic, askHost);
  if (caller instanceof Refusal) return caller;
  scope.note({ tenant: caller.tenant, user: caller.user, team: caller.team });
  return refusePoller(gateway, caller) ?? caller;
}

export async function enterAsCaller(
  request: ApiRequest,
  { access, method, path }: TenantEndpoint,
  caller: Caller,
): Promise<Access | Refusal> {
  const { env, policy } = request.gateway;
  const { tenant, basePlan, user, team, key, keyHash, isManager = false } = caller;
  const ip = clientAddress(request.inbound.headers);
  const subject = { tenant, plan: basePlan, basePlan, user, team, key, keyHash, ip };
  const actor = actorOf(caller);
  const purpose =
    method === "GET" || path === "/v1/explain" ? "read" : isManager ? "manage" : "write";
  const entered = await askTenant(env, policy, tenant, (stub, plans) =>
    stub.enter(subject, actor, purpose, plans),
  );
  if (entered.kind === "denied") return deniedRefusal(entered);
  if (entered.kind === "refused") return limitRefusal(entered);
  const admin = hold(request, tenant, entered);
  if (access === "manager" && !isManager) return NOT_A_MANAGER;
  const { plan, keyTeam = team } = entered;
  return { admin, principal: { ...subject, plan, team: keyTeam || undefined, isManager, actor } };
}
