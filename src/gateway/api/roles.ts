import type { Role } from "../../policy/roles.ts";
import type { Contract } from "./endpoint.ts";

/** The operator's routes that another role may call too. Any other is the operator's alone, unless it is under `/service`. */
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
  const delegate = path.startsWith("/service/") ? "service" : DELEGATED[`${method} ${path}`];
  return delegate ? ["operator", delegate] : ["operator"];
}
