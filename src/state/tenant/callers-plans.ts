import { setBounded } from "../../lib/util/bounded-map.ts";
import { policyOf, type Parsed } from "../../policy/load.ts";
import { compilePlanCatalog, type PlanCatalog } from "../../policy/plan-catalog.ts";
import type { PlansRef } from "./rpc.ts";

const PLAN_VERSIONS_MAX = 4;

/** The plans that Workers have sent, by version. All objects of an isolate share them. */
const received = new Map<string, PlanCatalog>();

/**
 * The plans of the Worker that calls a tenant's object. During a deploy, they are not those of the
 * object's own policy. Returns nothing if the Worker must send them.
 */
export function callersPlans(own: Parsed, ref: PlansRef | undefined): PlanCatalog | undefined {
  if (!ref) return policyOf(own);
  if ("policy" in own && own.policy.plansVersion === ref.version) return own.policy;
  if (ref.source && !received.has(ref.version))
    setBounded(received, ref.version, compilePlanCatalog(ref.source), PLAN_VERSIONS_MAX);
  return received.get(ref.version);
}
