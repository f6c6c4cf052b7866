import { toHeaderValue } from "../http/head.ts";

/** The longest tenant id, user, tool or other name that a limit can be divided by. */
export const NAME_CHARS_MAX = 256;
export const TENANT_ID_RULE = `use 1 to ${NAME_CHARS_MAX} characters and no control characters`;
/** As a JWT's scope or role, this by default makes its bearer a manager of the tenant. */
export const MANAGE_SCOPE = "sluice:manage";

const ANONYMOUS_PREFIX = "anonymous:";

/** A caller as the host app names it. The gate takes its word. */
export interface Identity {
  readonly tenant: string;
  readonly user?: string;
  /** Counts as a token's claim does: after the operator's assignment and the `[tenants]` table. */
  readonly plan?: string;
  /** Whether the caller may use the manager's routes of the API. */
  readonly isManager?: boolean;
}

export interface Caller {
  /** Unique across all kinds of tenant, and safe in a header. It also names the tenant's object. */
  readonly tenant: string;
  /** The operator's assignment, as far as it is known, and else `basePlan`. */
  readonly plan: string;
  readonly basePlan: string;
  /** An API key's id, and the hash by which the tenant's object confirms it. */
  readonly key?: string;
  readonly keyHash?: string;
  /** From a verified claim. */
  readonly user?: string;
  /** Whether it may see and steer all of its tenant. */
  readonly isManager?: boolean;
  /** The JWT, for `forward_auth`. */
  readonly token?: string;
}

export function isTenantId(id: string): boolean {
  // No URL can name a tenant that is a dot segment, so the operator could never reach it.
  return (
    !["", ".", ".."].includes(id) &&
    id.length <= NAME_CHARS_MAX &&
    id.isWellFormed() &&
    !/\p{Cc}/u.test(id)
  );
}

export function namedTenant(id: string): string {
  const name = toHeaderValue(id);
  // No choice of id may lead to an anonymous tenant's object.
  return name.startsWith(ANONYMOUS_PREFIX) ? name.replace(":", "%3A") : name;
}

export function anonymousTenant(key: string): string {
  return ANONYMOUS_PREFIX + key;
}

export function isAnonymous(tenant: string): boolean {
  return tenant.startsWith(ANONYMOUS_PREFIX);
}

/** The inverse of `namedTenant`. */
export function tenantIdOf(tenant: string): string {
  return decodeURIComponent(tenant);
}
