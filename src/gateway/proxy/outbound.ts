import { credentialSources } from "../../auth/credentials.ts";
import { mayReachProvider, searchForProvider } from "../../core/protocols/llm/provider-headers.ts";
import { isLlmProtocol } from "../../core/protocols/protocol.ts";
import { acceptOnlyReadable } from "../../lib/http/content-coding.ts";
import { isWebSocketUpgrade, toHeaderValue } from "../../lib/http/head.ts";
import { isHopByHop, removeHopByHopHeader } from "../../lib/http/hop-by-hop.ts";
import { withoutSources } from "../../lib/http/sources.ts";
import type { Policy, Route } from "../../policy/policy.ts";
import type { Upstream } from "../../policy/upstreams.ts";
import type { CostMeter } from "../admission/bill.ts";
import type { Exchange } from "../request/exchange.ts";
import type { Routed } from "../routing/routing.ts";

/** A request as the upstream may see it: admitted, without credentials, and naming its caller. */
export interface Outbound {
  readonly upstream: Upstream;
  readonly route: Route;
  readonly requestId: string;
  readonly method: string;
  /** As the client asked. It may hold credentials. */
  readonly url: URL;
  /** The gateway's own, which a service binding is called with. */
  readonly origin: string;
  readonly path: string;
  readonly search: string;
  readonly headers: Headers;
  /** The tenant, if its idempotency key must be made its own before it is sent. */
  readonly keyScope: string | undefined;
  readonly body: BodyInit | null;
  readonly signal: AbortSignal;
}

/** What is sent without a bill is not metered. */
export type Send = (outbound: Outbound, costMeter?: CostMeter) => Promise<Response>;

/** A secret that only proves the gateway to the operator's own origin has no such name. */
const ACCOUNT_CREDENTIAL =
  /^authorization$|(?:api|auth|access|subscription|private)[-_]?(?:key|token)$/i;
/**
 * The gateway's own, where CGI-style servers read an underscore as a dash. The others follow from
 * the new address and body, and `Expect` has been answered.
 */
const NEVER_FORWARDED = /^(?:sluice[-_]|(?:host|content-length|expect)$)/;

/** The app's own handlers are not one, though they may answer in an LLM's protocol. */
export function isProvider({ protocol }: Route, { isHost }: Upstream): boolean {
  return !isHost && isLlmProtocol(protocol);
}

/** Whether the upstream takes all tenants for one customer. */
export function sharesAccount(route: Route, upstream: Upstream): boolean {
  return (
    (isProvider(route, upstream) && !upstream.forwardAuth) ||
    upstream.headers.some(([name]) => ACCOUNT_CREDENTIAL.test(name))
  );
}

export function buildOutbound(
  passage: Routed & { exchange: Exchange; policy: Policy; isJobRun?: boolean },
  upstream: Upstream,
  body: BodyInit | null,
): Omit<Outbound, "signal"> {
  const { exchange, policy, route, caller, described, isJobRun } = passage;
  // The app's handlers keep the credentials that are the app's own, and lose those of the gate.
  const isAppsOwn = upstream.isHost && (caller?.token ?? caller?.key) === undefined;
  const sources = isAppsOwn ? [] : credentialSources(policy.auth, route);
  const { headers, search: asked } = withoutSources(sources, exchange);
  if (route.auth) headers.delete(route.auth.header);
  const allowed = isProvider(route, upstream) ? route.allowedNames : undefined;
  let hasIdempotencyKey = false;
  for (const name of exchange.headers.keys()) {
    if (isHopByHop(name)) removeHopByHopHeader(headers, name, exchange.headers);
    else if (NEVER_FORWARDED.test(name) || (allowed && !mayReachProvider(name, allowed)))
      headers.delete(name);
    else hasIdempotencyKey ||= name.endsWith("idempotency-key");
  }
  if (isWebSocketUpgrade(exchange)) headers.set("upgrade", "websocket");
  acceptOnlyReadable(headers);

  if (caller) headers.set("sluice-tenant", caller.tenant);
  if (described.user !== undefined) headers.set("sluice-user", toHeaderValue(described.user));
  if (caller?.token && upstream.forwardAuth) headers.set("authorization", `Bearer ${caller.token}`);
  headers.set("x-request-id", exchange.id);
  for (const [name, value] of upstream.headers) headers.set(name, value);

  // A job's key is the gateway's, and is scoped already.
  const scopesKey = hasIdempotencyKey && !isJobRun && sharesAccount(route, upstream);
  return {
    upstream,
    route,
    requestId: exchange.id,
    method: exchange.method,
    url: exchange.url,
    origin: exchange.url.origin,
    path: described.path,
    search: allowed ? searchForProvider(asked, allowed) : asked,
    headers,
    keyScope: scopesKey ? (caller?.tenant ?? "") : undefined,
    body,
  };
}
