import type { MiddlewareHandler } from "hono";
import { Tenant } from "../durable-objects/tenant.ts";
import { createGate, type GateEnv } from "./gate/gate.ts";
import { createPolicyLoader } from "./policy/load.ts";
import type { PolicyInput } from "./policy/schema.ts";
import type { Env } from "./tenant/rpc.ts";

export interface Sluicegate {
  readonly gate: MiddlewareHandler<GateEnv>;
  /** Export it from the Worker, and bind it as `TENANT`. */
  readonly TenantObject: new (ctx: DurableObjectState, env: Env) => Tenant;
}

/**
 * Makes the middleware and the object class for one policy, given as TOML text or as an object.
 *
 * @example
 * const { gate, TenantObject } = createSluicegate(policy);
 * export { TenantObject };
 * export default new Hono().use(gate).all("*", proxy);
 */
export function createSluicegate(policy: string | PolicyInput): Sluicegate {
  const loadPolicy = createPolicyLoader(policy);
  return {
    gate: createGate(loadPolicy),
    TenantObject: class TenantObject extends Tenant {
      protected readonly loadPolicy = loadPolicy;
    },
  };
}
