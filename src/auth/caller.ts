import { toHeaderValue } from "../lib/http/head.ts";
import { isAnonymous } from "../lib/util/names.ts";

/**
 * A caller as the host app names it. The gate takes its word.
 *
 * @example
 * const identity: Identity = { tenant: "acme", plan: "pro", user: "u_42" };
 */
export interface Identity {
  readonly tenant: string;
  readonly user?: string;
  readonly team?: string;
  /**
   * The caller's plan. Like a token's claim, it ranks below the operator's assignment and
   * `[tenants]`.
   */
  readonly plan?: string;
  /** Whether the caller may use the manager's routes of the API. */
  readonly isManager?: boolean;
}

export interface Caller {
  /**
   * The tenant's name: unique across all kinds of tenant, and safe in a header. It also names the
   * tenant's object.
   */
  readonly tenant: string;
  /** The plan in force: the operator's assignment, as far as it is known, and else `basePlan`. */
  readonly plan: string;
  readonly basePlan: string;
  /** An API key's id, and the hash by which the tenant's object confirms it. */
  readonly key?: string;
  readonly keyHash?: string;
  /** The user that a verified claim names. */
  readonly user?: string;
  /** The team that a verified claim names, or that the key is in. */
  readonly team?: string;
  /** Whether the caller may see and manage all of its tenant. */
  readonly isManager?: boolean;
  /** The JWT, for `forward_auth`. */
  readonly token?: string;
}

export function namedTenant(id: string): string {
  const name = toHeaderValue(id);
  // No choice of id may lead to an anonymous tenant's object.
  return isAnonymous(name) ? name.replace(":", "%3A") : name;
}
