import { setBounded } from "../lib/util/bounded-map.ts";
import type { PlanCatalog } from "../policy/plan-catalog.ts";
import type { JobsStub, RunId, RunnerStub } from "../state/jobs/rpc.ts";
import type { MonitorStub } from "../state/monitor/rpc.ts";
import {
  PLANS_UNKNOWN,
  type ByPlans,
  type PlansRef,
  type TenantStub,
} from "../state/tenant/rpc.ts";
import type { UpstreamStub } from "../state/upstream/rpc.ts";
import type { Env, ObjectId } from "./env.ts";

export function isOverloaded(error: unknown): boolean {
  return error instanceof Error && "overloaded" in error && error.overloaded === true;
}

/**
 * Retries a failed call once, to get past an object that was restarting. The call must be safe to
 * repeat, and must make its own stub. An overloaded object is not called again.
 */
export async function onceMore<Result>(call: () => Promise<Result>): Promise<Result> {
  try {
    return await call();
  } catch (error) {
    if (isOverloaded(error)) throw error;
    return call();
  }
}

const ANSWER_MS_MAX = 4000;

/** Gives up on a call after `ANSWER_MS_MAX`. Use it only for one that reads or reports. */
export async function inTime<Result>(call: Promise<Result>): Promise<Result> {
  const timeout = Promise.withResolvers<never>();
  const timer = setTimeout(
    () => timeout.reject(new Error("The object did not answer in time")),
    ANSWER_MS_MAX,
  );
  return Promise.race([call, timeout.promise]).finally(() => clearTimeout(timer));
}

const IDS_MAX = 4096;
const tenantIds = new WeakMap<Env["TENANT"], Map<string, ObjectId>>();

/** A stub of a tenant's object. Its id is cached: that costs two hashes, and requests may share it. */
export function tenantObject({ TENANT }: Env, tenant: string): TenantStub {
  let ids = tenantIds.get(TENANT);
  if (!ids) tenantIds.set(TENANT, (ids = new Map<string, ObjectId>()));
  let id = ids.get(tenant);
  if (!id) setBounded(ids, tenant, (id = TENANT.idFromName(tenant)), IDS_MAX);
  return TENANT.get(id);
}

/** Has a tenant's object decide by this Worker's plans, and sends them along if the object lacks them. */
export async function askTenant<Answer>(
  env: Env,
  { plansVersion: version, planSource: source }: PlanCatalog,
  tenant: string,
  ask: (stub: TenantStub, plans: PlansRef) => Promise<ByPlans<Answer>>,
): Promise<Answer> {
  const stub = tenantObject(env, tenant);
  let answer = await ask(stub, { version });
  if (answer === PLANS_UNKNOWN) answer = await ask(stub, { version, source });
  if (answer === PLANS_UNKNOWN) throw new Error("The tenant's object did not take the plans");
  return answer;
}

export function jobsObject({ JOBS }: Env, tenant: string): JobsStub {
  return JOBS.getByName(tenant);
}

/** The tenant's Jobs object, unless `JOBS` is not bound, which a policy without jobs allows. */
export function jobsObjectIfBound({ JOBS }: Partial<Env>, tenant: string): JobsStub | undefined {
  return JOBS?.getByName(tenant);
}

export function upstreamObject({ UPSTREAM }: Env, upstream: string): UpstreamStub {
  return UPSTREAM.getByName(upstream);
}

/** It takes no hint, and so is made beside the Jobs object that starts it, wherever that was placed. */
export function runnerObject({ RUNNER }: Env, { id, run }: Pick<RunId, "id" | "run">): RunnerStub {
  return RUNNER.getByName(`${id}:${run}`);
}

export function monitorObject({ MONITOR }: Partial<Env>): MonitorStub {
  if (!MONITOR) throw new Error("MONITOR is not bound; bind MonitorObject in wrangler.toml");
  return MONITOR.getByName("monitor");
}
