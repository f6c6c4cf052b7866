import { anonymousTenant, EVERYONE, isAnonymous } from "../../lib/util/names.ts";
import { MIB } from "../../lib/util/units.ts";
import type { RateLimit } from "./limit.ts";

/*
 * Callers invent sessions and tool names, and a tenant sets limits of its own. These are the sizes
 * of an object's storage at which that stops, well short of the 10 GB at which every write fails.
 */
export const VISITOR_BYTES_MAX = 32 * MIB;
const CUSTOM_LIMITS_BYTES_MAX = 2048 * MIB;
const PLAN_LIMITS_BYTES_MAX = 6144 * MIB;
/** The size at which stored counts stop growing too, as a sliding window does while it fills. */
const GROWTH_BYTES_MAX = 8192 * MIB;

/** The one tenant that all visitors share. Of other anonymous tenants, anyone can make any number. */
const ALL_VISITORS = anonymousTenant("shared");

/** The size of a tenant's storage from which a limit gets no new partition, or uses no stored one. */
export function storageBytesMax(tenant: string, limit: RateLimit, isNew: boolean): number {
  if (!isNew || tenant === EVERYONE) return GROWTH_BYTES_MAX;
  if (isAnonymous(tenant) && tenant !== ALL_VISITORS) return VISITOR_BYTES_MAX;
  return limit.account === undefined ? PLAN_LIMITS_BYTES_MAX : CUSTOM_LIMITS_BYTES_MAX;
}
