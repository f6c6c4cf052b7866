import { TrieRouter } from "hono/router/trie-router";
import { tryDecodeURIComponent } from "hono/utils/url";
import type { Head } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import type { Policy } from "../../policy/policy.ts";
import type { CorsConfig } from "../../policy/schema.ts";
import { addTenant } from "../../runtime/monitor.ts";
import { limiterUnavailable } from "../admission/on-error.ts";
import { answerPreflight, preflightMethod } from "../request/cors.ts";
import { refuse, replyTo, respondWhole } from "../request/reply.ts";
import { withChallenge } from "../routing/discovery.ts";
import { isForwardAuth } from "../routing/forwarded.ts";
import { authorizeRole, enterAsCaller, enterAsOperator, identifyCaller } from "./authorize.ts";
import { API_PREFIX, type Answer, type ApiRequest, type Endpoint } from "./endpoint.ts";
import { allEndpoints } from "./endpoints.ts";
import { serveForwardAuth, serviceTokens } from "./forward-auth.ts";
import { readInput } from "./input.ts";
import { rolesFor } from "./roles.ts";

const NO_SUCH_ROUTE = new Refusal("no_route", "The management API has no such route.");
/** Sites that a browser names so did not make the request themselves. */
const FOREIGN_SITES = ["cross-site", "same-site"];

let router: TrieRouter<Endpoint> | undefined;

function createRouter(): TrieRouter<Endpoint> {
  const created = new TrieRouter<Endpoint>();
  for (const it of allEndpoints()) created.add(it.method, it.path.replace(/\{(\w+)\}/g, ":$1"), it);
  return created;
}

/** A page that may make jobs may also follow them. */
function corsOfJobs({ inbound, gateway: { policy } }: ApiRequest): CorsConfig | undefined {
  const origin = inbound.headers.get("origin");
  const allows = (listed: string): boolean => listed === origin || listed === "*";
  return policy.routes.find(({ jobs, cors }) => jobs && cors?.origins.some(allows))?.cors;
}

/** Where credentials may come in a cookie, another site's form could otherwise make changes with it. */
function refuseForgery(
  { method, headers }: Head,
  cors: CorsConfig | undefined,
): Refusal | undefined {
  const isForeign =
    method === "POST" && !cors && FOREIGN_SITES.includes(headers.get("sec-fetch-site") ?? "");
  return isForeign
    ? new Refusal("forbidden", "Another site may not post to the management API.")
    : undefined;
}

async function serve(
  request: ApiRequest,
  target: Endpoint,
  params: Record<string, string>,
): Promise<Answer> {
  const role =
    target.access === "operator" ? await authorizeRole(request, rolesFor(target)) : undefined;
  if (role instanceof Refusal) return role;
  if (target.subject === "gateway") {
    const input = await readInput(request.inbound, target);
    return input instanceof Refusal ? input : target.handle({ ...request, ...input, params });
  }

  const caller = role ?? (await identifyCaller(request, target));
  if (caller instanceof Refusal) return caller;
  // The body comes first, or a slow one would carry its caller's rights past a revocation.
  const isRole = typeof caller === "string";
  const input = await readInput(request.inbound, target, isRole ? undefined : caller.tenant);
  // Entering would settle where a new tenant's object lives, which a mistaken request must not do.
  if (isRole && input instanceof Refusal) return input;
  const access = await (isRole
    ? enterAsOperator(request, params.tenant ?? "", caller)
    : enterAsCaller(request, target, caller));
  if (access instanceof Refusal) return access;
  if (input instanceof Refusal) return input;
  const answer = await target.handle({ ...request, ...input, ...access, params });
  if (target.method === "GET" || target.access === "caller") return answer;
  const { tenant, plan } = access.principal;
  request.gateway.refusals.forget(tenant);
  if (target.listsTenant && !(answer instanceof Refusal)) {
    const listing = addTenant(request.gateway.env, tenant, plan);
    // The operator may look at the list next. A tenant has no reason to wait for the Monitor.
    if (isRole) await listing;
    else request.scope.waitUntil(listing);
  }
  return answer;
}

/** One of the operator's routes is off until a token that may call it is set. */
function isOff(endpoint: Endpoint, { roleTokens }: Policy): boolean {
  return endpoint.access === "operator" && !rolesFor(endpoint).some((it) => roleTokens.has(it));
}

function route(
  request: ApiRequest,
  path: string,
  cors: CorsConfig | undefined,
): Answer | Promise<Answer> {
  const { inbound, gateway } = request;
  const method = inbound.method === "HEAD" ? "GET" : inbound.method;
  const [[match]] = (router ??= createRouter()).match(method, path) as [
    [Endpoint, Record<string, string>][],
  ];
  if (!match || isOff(match[0], gateway.policy)) return NO_SUCH_ROUTE;
  const params = Object.entries(match[1]).map(
    ([name, value]) => [name, tryDecodeURIComponent(value)] as const,
  );
  // All that a handler can wait for is an object.
  return (
    refuseForgery(inbound, cors) ??
    serve(request, match[0], Object.fromEntries(params)).catch(limiterUnavailable)
  );
}

/** Answers a request to the management API, under `/_sluice`. */
export async function serveApi(request: ApiRequest): Promise<Response> {
  const { inbound, scope, gateway } = request;
  // It takes any method and any path below its own, so it is in no table of routes.
  if (isForwardAuth(inbound) && serviceTokens(gateway.policy).length > 0)
    return serveForwardAuth(request);
  const path = inbound.url.pathname
    .slice(API_PREFIX.length)
    .replace(/\/$/, "")
    .replace(/^(\/admin\/tenants\/[^/]+)\/v1\//, "$1/");
  const cors = path.startsWith("/v1/jobs") ? corsOfJobs(request) : undefined;
  const askedMethod = preflightMethod(inbound);
  // A reply with `cors` would replace the preflight's own CORS headers.
  if (cors && askedMethod !== undefined)
    return respondWhole(replyTo(inbound, scope), answerPreflight(cors, inbound, askedMethod));
  const answer = await route(request, path, cors);
  const reply = replyTo(inbound, scope, { cors });
  if (answer instanceof Refusal)
    return refuse(reply, withChallenge(answer, inbound, gateway.policy));
  return answer instanceof Response ? respondWhole(reply, answer) : answer(reply);
}
