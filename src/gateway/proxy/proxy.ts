import type { Context, Handler } from "hono";
import { mayLeaveProvider } from "../../core/protocols/llm/provider-headers.ts";
import { wantsRawBody } from "../../lib/http/content-coding.ts";
import { scopeIdempotencyKey } from "../../lib/http/idempotency-key.ts";
import { SELF_LINK_REWRITES, type Addresses } from "../../lib/http/self-links.ts";
import { splitPrefix } from "../../lib/util/pattern.ts";
import type { Bindings } from "../../policy/load.ts";
import { isProvider, type Outbound } from "./outbound.ts";

/**
 * A cache would hand one tenant's /export.csv to the next. `no-store` does not reach that of
 * another Cloudflare zone, but `Forwarded` is part of its key, so each request gets a value of its own.
 */
function keepOutOfCaches({ headers, requestId }: Outbound, url: string): void {
  // Some servers stop reading X-Forwarded-Proto once this header is there.
  const own = `by=_${requestId};proto=${url.startsWith("https:") ? "https" : "http"}`;
  const earlier = headers.get("forwarded");
  headers.set("forwarded", earlier ? `${earlier}, ${own}` : own);
}

type Sent = Pick<Outbound, "upstream" | "route" | "url">;

function addressesOf({ upstream, route, url: outer }: Sent, inner: string): Addresses {
  const [strippedPrefix] = splitPrefix(outer.pathname, route.strippedSegments);
  return { inner: new URL(inner), outer, addedPrefix: upstream.basePath, strippedPrefix };
}

/** The response without what reveals the operator's account or leads around the gateway. */
function screenHeaders(response: Response, sent: Sent, url: string): Response {
  const { route, upstream } = sent;
  const allowed = isProvider(route, upstream) ? route.allowedNames : undefined;
  // Most responses need no change, and the runtime pipes an original faster than a copy.
  let copy: Response | undefined;
  const changed = (): Headers => (copy ??= new Response(response.body, response)).headers;
  const { headers } = response;
  SELF_LINK_REWRITES.forEach((rewrite, name) => {
    const value = headers.get(name);
    if (value === null) return;
    const rewritten = rewrite(value, addressesOf(sent, url)) ?? value;
    if (rewritten !== value) changed().set(name, rewritten);
  });
  if (allowed)
    for (const name of headers.keys()) if (!mayLeaveProvider(name, allowed)) changed().delete(name);
  return copy ?? response;
}

/** Sends a request to its upstream, and resolves with the response's headers. */
export async function forward(outbound: Outbound, env: Bindings): Promise<Response> {
  const { upstream, method, path, search, headers, keyScope, body, signal } = outbound;
  const url = `${upstream.origin ?? outbound.origin}${upstream.basePath}${path}${search}`;
  if (keyScope !== undefined) await scopeIdempotencyKey(headers, keyScope);
  if (method === "GET" || method === "HEAD") keepOutOfCaches(outbound, url);
  const init: RequestInit = { method, headers, body, signal, redirect: "manual" };
  if (wantsRawBody(outbound)) init.encodeResponseBody = "manual";
  if (upstream.service === undefined) init.cache = "no-store";
  const response =
    upstream.service === undefined
      ? fetch(url, init)
      : (env[upstream.service] as Fetcher).fetch(url, init);
  // What waits for the answer must not keep the request's body in memory.
  const sent = { upstream, route: outbound.route, url: outbound.url };
  return response.then((answer) => screenHeaders(answer, sent, url));
}

/** How the gate hands an admitted request to the proxy. */
export interface ProxyEnv {
  Variables: { sluiceForward: (() => Promise<Response>) | undefined };
}

/**
 * The last handler, for routes whose upstream has a `url` or a `service`.
 *
 * @example
 * export default new Hono().use(sluicegate.gate).all("*", proxy);
 */
export const proxy: Handler = (c: Context<ProxyEnv>) => c.get("sluiceForward")?.() ?? c.notFound();
