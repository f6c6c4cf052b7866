// The deployed Worker with the gate taken out: Hono and the same forwarding, and nothing else.
import { Hono } from "hono";
import { forward } from "../../src/gate/proxy.ts";
import { type Bindings, createPolicyLoader } from "../../src/policy/load.ts";

// `wrangler.toml` binds the classes, so they must be exported. They are never called.
export {
  TenantObject,
  UpstreamObject,
  JobsObject,
  RunnerObject,
  MonitorObject,
} from "../../src/index.ts";

const loadPolicy = createPolicyLoader({});

export default new Hono<{ Bindings: Bindings }>().all("*", (c) => {
  const parsed = loadPolicy(c.env);
  const upstream = "policy" in parsed ? parsed.policy.routes[0]?.upstream : undefined;
  if (!upstream) throw new Error("POLICY must hold a policy with a route");

  const { url, method, headers, body, signal } = c.req.raw;
  const { origin, pathname: path, search } = new URL(url);
  const request = { method, origin, path, search, headers: new Headers(headers), body, signal };
  return forward({ upstream, ...request }, c.env);
});
