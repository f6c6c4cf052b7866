import type { Refusal } from "../../lib/http/refusal.ts";
import { LOCATION_HINTS, type LocationHint } from "../../lib/util/locations.ts";
import { listChoices } from "../../policy/issue.ts";
import type { Env } from "../../runtime/env.ts";
import { jobsObjectIfBound } from "../../runtime/objects.ts";
import { withTenantsPlaced } from "../../runtime/placement.ts";
import { badFields } from "./input.ts";

/** Each of the operator's routes about a tenant takes this, as any of them may be the first. */
export const LOCATION_PARAMETER = {
  name: "location",
  in: "query",
  description: "Where Cloudflare is to make the tenant's objects, if they do not exist yet",
  schema: { type: "string", enum: LOCATION_HINTS },
};

export function readLocation({ searchParams }: URL): LocationHint | Refusal | undefined {
  const { name } = LOCATION_PARAMETER;
  const given = searchParams.get(name);
  if (given === null) return undefined;
  const message = `must be ${listChoices(LOCATION_HINTS.map((hint) => `"${hint}"`))}`;
  return LOCATION_HINTS.find((hint) => hint === given) ?? badFields([{ path: [name], message }]);
}

/**
 * Gives the bindings that make a new tenant's objects at `location`. It calls the Jobs object at
 * once, which a later call from the operator, without a location, would otherwise be first to do.
 */
export async function placeTenant(env: Env, tenant: string, location: LocationHint): Promise<Env> {
  const placed = withTenantsPlaced(env, () => location);
  await jobsObjectIfBound(placed, tenant)?.countsOf([]);
  return placed;
}
