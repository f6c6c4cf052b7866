/** The longest tenant id, user, tool or other name that a limit can be divided by. */
export const NAME_CHARS_MAX = 256;
export const TENANT_ID_RULE = `use 1 to ${NAME_CHARS_MAX} characters and no control characters`;
/** The scope or role in a JWT that by default makes its bearer a manager of the tenant. */
export const MANAGE_SCOPE = "sluice:manage";

const ANONYMOUS_PREFIX = "anonymous:";

/**
 * The name of the object that counts `[limits]`. Like an anonymous tenant's, it has no usage, charges
 * or place in a list. No caller can have the name, as it holds a control character.
 */
export const EVERYONE: string = `${ANONYMOUS_PREFIX}\teveryone`;

export function isTenantId(id: string): boolean {
  // No URL can name a tenant that is a dot segment, so the operator could never reach it.
  return (
    !["", ".", ".."].includes(id) &&
    id.length <= NAME_CHARS_MAX &&
    id.isWellFormed() &&
    !/\p{Cc}/u.test(id)
  );
}

export function anonymousTenant(key: string): string {
  return ANONYMOUS_PREFIX + key;
}

export function isAnonymous(tenant: string): boolean {
  return tenant.startsWith(ANONYMOUS_PREFIX);
}

/** The id behind a tenant's name: the inverse of `namedTenant`. */
export function tenantIdOf(tenant: string): string {
  return decodeURIComponent(tenant);
}
