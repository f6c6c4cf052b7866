import { forward } from "../../../src/gateway/proxy/proxy.ts";
import { createPolicyLoader, type Bindings } from "../../../src/policy/load.ts";

const loadPolicy = createPolicyLoader({});

/** Sends a request as `POLICY`'s last route would, with the gateway's own proxy code. */
export function passOn(request: Request, env: Bindings): Promise<Response> {
  const parsed = loadPolicy(env);
  const route = "policy" in parsed ? parsed.policy.routes.at(-1) : undefined;
  if (!route) throw new Error("POLICY must hold a policy with a route");

  const { method, body, signal } = request;
  const url = new URL(request.url);
  const { origin, pathname: path, search } = url;
  const headers = new Headers(request.headers);
  headers.delete("authorization");
  const requestId = crypto.randomUUID();
  const sent = { method, url, origin, path, search, headers, body, signal, requestId };
  return forward({ ...sent, route, upstream: route.upstream, keyScope: undefined }, env);
}
