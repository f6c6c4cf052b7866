import { waitUntil, type DurableObject } from "cloudflare:workers";
import type { Context, Env as HonoEnv, MiddlewareHandler } from "hono";
import { Jobs } from "../durable-objects/jobs.ts";
import { Monitor } from "../durable-objects/monitor.ts";
import { Runner } from "../durable-objects/runner.ts";
import { Tenant } from "../durable-objects/tenant.ts";
import { Upstream } from "../durable-objects/upstream.ts";
import { acquire, type Permit } from "./gateway/acquire.ts";
import type { Decision } from "./gateway/admission/decision.ts";
import type { ConsolePage } from "./gateway/api/endpoint.ts";
import { createGate, createGatewayLoader } from "./gateway/gate.ts";
import type { Named } from "./gateway/host.ts";
import type { Work } from "./gateway/routing/work.ts";
import { createPolicyLoader, policyError } from "./policy/load.ts";
import type { PolicyInput } from "./policy/schema.ts";
import { withObjectsChecked, type Env } from "./runtime/env.ts";

export type { Permit } from "./gateway/acquire.ts";
export type { Decision } from "./gateway/admission/decision.ts";
export type { Usage } from "./core/cost/usage-report.ts";
export { isJobRun } from "./gateway/host.ts";
export { proxy } from "./gateway/proxy/proxy.ts";
export type { Work } from "./gateway/routing/work.ts";
export { RefusalError, type RefusalCode } from "./lib/http/refusal.ts";
export type { Identity } from "./auth/caller.ts";
export type { PolicyInput as Policy } from "./policy/schema.ts";

declare module "hono" {
  interface ContextVariableMap {
    /** Set for the handlers behind the gate. */
    sluice: Decision;
  }
}

/**
 * The middleware that admits or refuses each request, and relays its answer.
 *
 * @example
 * app.use("/api/*", sluicegate.gate);
 */
export interface Gate extends MiddlewareHandler {
  /**
   * Admits work that is no HTTP request, under the same limits, or rejects with a `RefusalError`.
   *
   * @example
   * await using permit = await gate.acquire(env, { tenant: "acme" });
   */
  acquire(env: object, work: Work): Promise<Permit>;
}

/** The class of a Durable Object, without its methods, which are not public. */
type ObjectClass = new (ctx: DurableObjectState, env: Env) => DurableObject;

/**
 * A gate, and the classes of its Durable Objects. Export those from the Worker, and bind them as
 * TENANT, UPSTREAM, JOBS, RUNNER and MONITOR.
 *
 * @example
 * export const { TenantObject, UpstreamObject, JobsObject, RunnerObject, MonitorObject } = sluicegate;
 */
export interface Sluicegate {
  readonly gate: Gate;
  readonly TenantObject: ObjectClass;
  readonly UpstreamObject: ObjectClass;
  readonly JobsObject: ObjectClass;
  readonly RunnerObject: ObjectClass;
  readonly MonitorObject: ObjectClass;
}

/**
 * What an app can tell the gate beside its policy.
 *
 * @example
 * const options: SluicegateOptions = { identify: (c) => ({ tenant: tenantOf(c) }) };
 */
export interface SluicegateOptions<AppEnv extends HonoEnv = HonoEnv> {
  /**
   * Names the caller, in place of a token. `false` refuses it with 401, and `undefined` leaves it to
   * the policy. It is not asked about a Sluicegate key, a route with its own `auth`, or a job's run.
   */
  readonly identify?: (c: Context<AppEnv>) => Named | Promise<Named>;
  /** The default export of `sluicegate/console`. Without it, `/_sluice/console` is 404. */
  readonly consolePage?: ConsolePage;
  /** The app has no handlers of its own, so a route without an address to go to is an error. */
  readonly frontDoor?: boolean;
}

/**
 * Makes the middleware and the object classes for one policy, given as TOML text or as an object.
 *
 * @example
 * const sluicegate = createSluicegate(policy, { identify: (c) => ({ tenant: tenantOf(c) }) });
 * export const { TenantObject, UpstreamObject, JobsObject, RunnerObject, MonitorObject } = sluicegate;
 * export default new Hono().use(sluicegate.gate).get("/", (c) => c.text("Hello"));
 */
export function createSluicegate<AppEnv extends HonoEnv = HonoEnv>(
  policy: string | PolicyInput,
  { identify, consolePage, frontDoor }: SluicegateOptions<AppEnv> = {},
): Sluicegate {
  const host = frontDoor ? undefined : { identifies: identify !== undefined };
  const loadPolicy = withObjectsChecked(createPolicyLoader(policy, host));
  const loadGateway = createGatewayLoader(loadPolicy);
  return {
    gate: Object.assign(createGate(loadGateway, { identify, consolePage }), {
      async acquire(env: object, work: Work): Promise<Permit> {
        const gateway = loadGateway(env as Env);
        if ("errors" in gateway) throw policyError(gateway.errors);
        return acquire(gateway, { waitUntil }, work);
      },
    }),
    TenantObject: class TenantObject extends Tenant {
      protected readonly loadPolicy = loadPolicy;
    },
    UpstreamObject: class UpstreamObject extends Upstream {
      protected readonly loadPolicy = loadPolicy;
    },
    JobsObject: class JobsObject extends Jobs {
      protected readonly loadPolicy = loadPolicy;
    },
    RunnerObject: Runner,
    MonitorObject: class MonitorObject extends Monitor {
      protected readonly loadPolicy = loadPolicy;
    },
  };
}
