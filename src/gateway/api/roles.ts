import type { Role } from "../../policy/roles.ts";
import type { Contract } from "./endpoint.ts";

/** The operator's routes that another role may call too. A route that is not here is the operator's alone. */
const DELEGATED: Readonly<Record<string, Role | undefined>> = {
  "GET /metrics": "metrics",
  "GET /admin/usage": "billing",
  "GET /admin/tenants": "billing",
  "GET /admin/tenants/{tenant}": "billing",
  "PATCH /admin/tenants/{tenant}": "billing",
  "GET /admin/tenants/{tenant}/limits": "billing",
  "GET /admin/tenants/{tenant}/usage": "billing",
  "GET /admin/tenants/{tenant}/charges": "billing",
};

/** The fields of a tenant that `billing` may change. */
export const BILLING_FIELDS: readonly string[] = ["top_up", "plan"];

/** The roles that may call one of the operator's routes. */
export function rolesFor({ method, path }: Contract): Role[] {
  const delegate = DELEGATED[`${method} ${path}`];
  return delegate ? ["operator", delegate] : ["operator"];
}
