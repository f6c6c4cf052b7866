import { credentialSources } from "../../auth/credentials.ts";
import { isBudgetOf } from "../../core/cost/fit.ts";
import type { LimitStatus } from "../../core/limits/limit.ts";
import { mayReachProvider, searchForProvider } from "../../core/protocols/llm/provider-headers.ts";
import { isLlmProtocol } from "../../core/protocols/protocol.ts";
import { acceptOnlyReadable } from "../../lib/http/content-coding.ts";
import { isWebSocketUpgrade, toHeaderValue } from "../../lib/http/head.ts";
import { isHopByHop, removeHopByHopHeader } from "../../lib/http/hop-by-hop.ts";
import type { Refusal } from "../../lib/http/refusal.ts";
import { withoutSources } from "../../lib/http/sources.ts";
import type { Policy, Route } from "../../policy/policy.ts";
import type { Upstream } from "../../policy/upstreams.ts";
import type { Admission } from "../admission/admission.ts";
import { allLimitsOf } from "../admission/limiter.ts";
import type { Inbound } from "../request/inbound.ts";
import type { Operation } from "../routing/operation.ts";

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
  readonly body: Uint8Array | ReadableStream | null;
  readonly signal: AbortSignal;
}

/** The answer of the app's own middleware, which did not let a request through to the proxy. */
export class Withheld {
  readonly answer: Response | Refusal;

  constructor(answer: Response | Refusal) {
    this.answer = answer;
  }
}

/** Takes an admitted request to the app's handlers or to its upstream. */
export type Send = (outbound: Outbound, admission: Admission) => Promise<Response | Withheld>;

/** A secret that only proves the gateway to the operator's own origin has no such name. */
export const ACCOUNT_CREDENTIAL =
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

/** Whether a budget, the tenant's, the service's or the upstream's, holds the call's worst case. */
function meetsBudget(limits: readonly LimitStatus[], { capacity }: Upstream): boolean {
  return (
    limits.some(({ meter, shadow, periodMs = 0 }) => !shadow && isBudgetOf(meter, periodMs)) ||
    (capacity?.rates.some(({ meter, rate }) => isBudgetOf(meter, rate.period.ms)) ?? false)
  );
}

/** The body and the path to send, with the changes that metering, an alias or a fallback needs. */
function payloadOf(
  { priced, grant }: Admission,
  { body }: Inbound,
  json?: string,
): Pick<Outbound, "body" | "path"> {
  const { operation, target, quote } = priced;
  const { mode, route, description } = operation;
  const { upstream, model } = target;
  if (json !== undefined) return { body: body.restore(json), path: description.path };
  const rewritten =
    quote.terms?.kind === "model"
      ? description.generation?.rewrite(body.jsonText, {
          model,
          outputCap: quote.terms.outputCapToWrite,
          capField: upstream.capField,
          isLowered: quote.isLowered,
          limitsToolUses: meetsBudget(allLimitsOf(grant), upstream),
        })
      : description.rewriteAlias?.(body.jsonText);
  const sent = body.forward({
    bytesMax: route.bodyBytesMax,
    json: rewritten?.body,
    mayBeResent:
      (upstream.retries > 0 && mode !== "job-run") ||
      target.pool !== undefined ||
      target !== route.targets.at(-1),
    // Only an upstream with a capacity has slots that other tenants wait for.
    stallMs: upstream.capacity && route.stream.stallMs,
  });
  return { body: sent, path: rewritten?.path ?? description.path };
}

interface ForwardedHead extends Pick<Outbound, "headers" | "search"> {
  readonly hasIdempotencyKey: boolean;
}

/** The caller's headers and query as an upstream may see them: without credentials, and naming the caller. */
export function forwardedHead(
  { auth }: Policy,
  { route, caller, description }: Operation,
  upstream: Upstream,
  inbound: Inbound,
): ForwardedHead {
  // The app's handlers keep the credentials that are the app's own, and lose those of the gate.
  const isAppsOwn = upstream.isHost && (caller?.token ?? caller?.key) === undefined;
  const sources = isAppsOwn ? [] : credentialSources(auth, route);
  const { headers, search: asked } = withoutSources(sources, inbound);
  if (route.auth) headers.delete(route.auth.header);
  const allowed = isProvider(route, upstream) ? route.allowedNames : undefined;
  let hasIdempotencyKey = false;
  for (const name of inbound.headers.keys()) {
    if (isHopByHop(name)) removeHopByHopHeader(headers, name, inbound.headers);
    else if (NEVER_FORWARDED.test(name) || (allowed && !mayReachProvider(name, allowed)))
      headers.delete(name);
    else hasIdempotencyKey ||= name.endsWith("idempotency-key");
  }
  if (isWebSocketUpgrade(inbound)) headers.set("upgrade", "websocket");
  acceptOnlyReadable(headers);

  if (caller) headers.set("sluice-tenant", caller.tenant);
  if (description.user !== undefined) headers.set("sluice-user", toHeaderValue(description.user));
  if (description.team !== undefined) headers.set("sluice-team", toHeaderValue(description.team));
  if (caller?.token && upstream.forwardAuth) headers.set("authorization", `Bearer ${caller.token}`);
  const search = allowed ? searchForProvider(asked, allowed) : asked;
  return { headers, search, hasIdempotencyKey };
}

/** Builds one attempt's request. `json` is sent in place of the caller's body, of which it is a part. */
export function outboundOf(
  admission: Admission,
  inbound: Inbound,
  signal: AbortSignal,
  json?: string,
): Outbound {
  const { gateway, priced, scope } = admission;
  const { operation } = priced;
  const { mode, route, caller } = operation;
  const { upstream } = priced.target;
  const head = forwardedHead(gateway.policy, operation, upstream, inbound);
  const { headers, search, hasIdempotencyKey } = head;
  headers.set("x-request-id", scope.id);
  for (const [name, value] of upstream.headers) headers.set(name, value);

  // A job's key is the gateway's, and is scoped already.
  const scopesKey = hasIdempotencyKey && mode !== "job-run" && sharesAccount(route, upstream);
  const { body, path } = payloadOf(admission, inbound, json);
  return {
    upstream,
    route,
    requestId: scope.id,
    method: inbound.method,
    url: inbound.url,
    origin: inbound.url.origin,
    path,
    body,
    search,
    headers,
    keyScope: scopesKey ? (caller?.tenant ?? "") : undefined,
    signal,
  };
}
