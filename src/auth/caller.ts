import { toHeaderValue } from "../lib/http/head.ts";
import { isAnonymous } from "../lib/util/names.ts";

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

export function namedTenant(id: string): string {
  const name = toHeaderValue(id);
  // No choice of id may lead to an anonymous tenant's object.
  return isAnonymous(name) ? name.replace(":", "%3A") : name;
}
