import { Hono } from "hono";
import consolePage from "../dist/console.ts";
import policy from "../policy.toml";
import type { GateEnv } from "./gate/gate.ts";
import { proxy } from "./gate/proxy.ts";
import { createSluicegate } from "./sluicegate.ts";

const { gate, TenantObject, UpstreamObject, JobsObject, RunnerObject, MonitorObject } =
  createSluicegate(policy, { consolePage });

export { TenantObject, UpstreamObject, JobsObject, RunnerObject, MonitorObject };

export default new Hono<GateEnv>()
  .use(gate)
  .all("*", proxy)
  // The gate words and logs an upstream's failure. Hono's default would print it as well.
  .onError(() => new Response(null, { status: 502 }));
