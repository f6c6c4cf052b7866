import { Identifier } from "../../auth/identify.ts";
import { RefusalCache } from "../../core/limits/refusal-cache.ts";
import { Setbacks } from "../../core/scheduler/setbacks.ts";
import { log } from "../../lib/util/log.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import type { Policy } from "../../policy/policy.ts";
import type { Upstream } from "../../policy/upstreams.ts";
import type { Env } from "../../runtime/env.ts";
import type { TenantCache } from "../../runtime/tenant-cache.ts";
import type { ManagementApiLimit } from "../../state/tenant/management-api-limit.ts";
import type { Telemetry } from "../telemetry/telemetry.ts";
import { withFloodPause } from "./flood-pause.ts";
import { withGlobalLimits, withRefusalCount } from "./global-limits.ts";
import { tenantLeaseCalls } from "./lease-calls.ts";
import { withRefundsInOrder } from "./lease-refunds.ts";
import { withLeases } from "./leases.ts";
import type { Limiter } from "./limiter.ts";
import { objectLimiter } from "./object-limiter.ts";
import { withOnError } from "./on-error.ts";
import { withRefusalCache } from "./refusal-cache.ts";
import { Repeats } from "./repeats.ts";
import { withTenantless } from "./tenantless.ts";
import { localGate, objectGate, type UpstreamGate } from "./upstream-gate.ts";

/**
 * All that a gate keeps between requests in one isolate, built once for a policy and its bindings.
 * Requests share its values, and never a promise, a timer or a stub.
 */
export interface Gateway {
  readonly policy: Policy;
  readonly env: Env;
  readonly telemetry: Telemetry;
  readonly tenants: TenantCache;
  readonly identifier: Identifier;
  readonly limiter: Limiter;
  readonly refusals: RefusalCache;
  readonly repeats: Repeats;
  readonly setbacks: Setbacks;
  /** Each recent caller's use of the management API, so that a polling loop stops in the Worker. */
  readonly apiLimits: Map<string, ManagementApiLimit>;
  upstreamGate(upstream: Upstream): UpstreamGate;
}

/** The limiter of `[limits]`: a tenant's, for the one object that all share. */
function globalLimiter(plans: PlanCatalog, telemetry: Telemetry): Limiter {
  const asking = withFloodPause(objectLimiter(plans, telemetry), plans);
  const leased = withLeases(asking, withRefundsInOrder(tenantLeaseCalls(plans, telemetry)), plans);
  return withRefusalCount(withOnError(withRefusalCache(leased, new RefusalCache(), plans)));
}

export function createGateway(policy: Policy, telemetry: Telemetry): Gateway {
  const { env, tenants } = telemetry;
  const refusals = new RefusalCache();
  const gates = new Map<Upstream, UpstreamGate>();
  const leaseCalls = tenantLeaseCalls(policy, telemetry);
  const leased = withLeases(objectLimiter(policy, telemetry), leaseCalls, policy);
  const own = withTenantless(withOnError(withRefusalCache(leased, refusals, policy)));
  const { globalPlans } = policy;
  return {
    policy,
    env,
    telemetry,
    tenants,
    refusals,
    repeats: new Repeats(policy, telemetry),
    setbacks: new Setbacks(),
    apiLimits: new Map(),
    limiter: globalPlans
      ? withGlobalLimits(own, globalLimiter(globalPlans, telemetry), globalPlans)
      : own,
    identifier: new Identifier(policy, {
      fetch: (url, init) => fetch(url, { ...init, cache: "no-store" }),
      nowMs: () => Date.now(),
      onFailure: (cause) => log("jwks_failed", { cause }),
    }),
    upstreamGate(upstream) {
      const { name, capacity } = upstream;
      let gate = gates.get(upstream);
      if (!gate)
        gates.set(
          upstream,
          (gate = capacity ? objectGate(env, name, capacity) : localGate(upstream)),
        );
      return gate;
    },
  };
}
