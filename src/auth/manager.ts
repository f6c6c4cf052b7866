import type { JWTPayload } from "jose";
import { isRecord, valueAt } from "../lib/util/json.ts";
import { MANAGE_SCOPE } from "../lib/util/names.ts";
import type { JwtConfig } from "../policy/schema.ts";

type Config = Pick<JwtConfig, "audience" | "manager">;

const listOf = (claim: unknown): unknown[] => [claim].flat();

function scopesOf({ scope, scp }: JWTPayload): unknown[] {
  return [scope, scp].flatMap((claim) =>
    typeof claim === "string" ? claim.split(" ") : listOf(claim),
  );
}

/**
 * Whether a scope is the manager's in Cognito's form, `RESOURCE/NAME`. Another resource's `admin`
 * does not count.
 */
function isScopeOfResource(scope: unknown, { audience, manager }: Config): boolean {
  if (typeof scope !== "string" || !scope.endsWith(`/${manager}`)) return false;
  const resource = scope.slice(0, -manager.length - 1);
  return audience ? audience.includes(resource) : manager === MANAGE_SCOPE;
}

/**
 * A user's Keycloak roles in the realm and in the gateway's client. Those of other clients do not
 * count.
 */
function keycloakRoles(payload: JWTPayload, { audience }: Config): unknown[] {
  const { realm_access: realm, resource_access: byClient, azp } = payload;
  const clients = isRecord(byClient) ? (audience || [String(azp)]).map((it) => byClient[it]) : [];
  return [realm, ...clients].flatMap((access) => listOf(valueAt(access, "/roles")));
}

/** Whether a verified token grants the policy's `manager`, in any of the ways that issuers have. */
export function grantsManager(payload: JWTPayload, config: Config): boolean {
  const scopes = scopesOf(payload);
  const roles = [payload.roles, payload.permissions, payload["cognito:groups"]].flatMap(listOf);
  return (
    [...scopes, ...roles, ...keycloakRoles(payload, config)].includes(config.manager) ||
    scopes.some((scope) => isScopeOfResource(scope, config))
  );
}
