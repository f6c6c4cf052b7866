import type { MiddlewareHandler } from "hono";
import { Tenant } from "../durable-objects/tenant.ts";
import { Upstream } from "../durable-objects/upstream.ts";
import { createGate, type GateEnv } from "./gate/gate.ts";
import { createPolicyLoader } from "./policy/load.ts";
import type { PolicyInput } from "./policy/schema.ts";
import type { Env } from "./gate/env.ts";

export interface Sluicegate {
  readonly gate: MiddlewareHandler<GateEnv>;
  /** Export it from the Worker, and bind it as `TENANT`. */
  readonly TenantObject: new (ctx: DurableObjectState, env: Env) => Tenant;
  /** The same, as `UPSTREAM`. */
  readonly UpstreamObject: new (ctx: DurableObjectState, env: Env) => Upstream;
}

/**
 * Makes the middleware and the object classes for one policy, given as TOML text or as an object.
 *
 * @example
 * const { gate, TenantObject, UpstreamObject } = createSluicegate(policy);
 * export { TenantObject, UpstreamObject };
 * export default new Hono().use(gate).all("*", proxy);
 */
export function createSluicegate(policy: string | PolicyInput): Sluicegate {
  const loadPolicy = createPolicyLoader(policy);
  return {
    gate: createGate(loadPolicy),
    TenantObject: class TenantObject extends Tenant {
      protected readonly loadPolicy = loadPolicy;
    },
    UpstreamObject: class UpstreamObject extends Upstream {
      protected readonly loadPolicy = loadPolicy;
    },
  };
}
