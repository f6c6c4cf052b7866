import { forward } from "../../../src/gateway/proxy/proxy.ts";
import { createPolicyLoader, type Bindings } from "../../../src/policy/load.ts";

const loadPolicy = createPolicyLoader({});

/** Sends a request to the upstream of `POLICY`'s first route, with the gateway's own proxy code. */
export function passOn(request: Request, env: Bindings): Promise<Response> {
  const parsed = loadPolicy(env);
  const upstream = "policy" in parsed ? parsed.policy.routes[0]?.upstream : undefined;
  if (!upstream) throw new Error("POLICY must hold a policy with a route");

  const { method, body, signal } = request;
  const { origin, pathname: path, search } = new URL(request.url);
  const headers = new Headers(request.headers);
  headers.delete("authorization");
  return forward({ upstream, method, origin, path, search, headers, body, signal }, env);
}
