import { TrieRouter } from "hono/router/trie-router";
import { tryDecodeURIComponent } from "hono/utils/url";
import { Refusal } from "../../lib/http/refusal.ts";
import type { CorsConfig } from "../../policy/schema.ts";
import { limiterUnavailable } from "../admission/limit-refusal.ts";
import { forgetRefusals } from "../admission/refusal-memory.ts";
import { answerPreflight, preflightMethod } from "../request/cors.ts";
import {
  enterAsCaller,
  enterAsOperator,
  identifyCaller,
  refuseUnlessOperator,
} from "./authorize.ts";
import { OWN_PREFIX, type Answer, type ApiRequest, type Endpoint } from "./endpoint.ts";
import { allEndpoints } from "./endpoints.ts";
import { readInput } from "./input.ts";

const NO_SUCH_ROUTE = new Refusal("no_route", "The gateway has no such route of its own.");
/** Sites that a browser names so did not make the request themselves. */
const FOREIGN_SITES = ["cross-site", "same-site"];

let router: TrieRouter<Endpoint> | undefined;

function createRouter(): TrieRouter<Endpoint> {
  const created = new TrieRouter<Endpoint>();
  for (const it of allEndpoints()) created.add(it.method, it.path.replace(/\{(\w+)\}/g, ":$1"), it);
  return created;
}

/** A page that may make jobs may also follow them. */
function corsOfJobs({ exchange, policy }: ApiRequest): CorsConfig | undefined {
  const origin = exchange.headers.get("origin");
  const allows = (listed: string): boolean => listed === origin || listed === "*";
  return policy.routes.find(({ jobs, cors }) => jobs && cors?.origins.some(allows))?.cors;
}

/** Where credentials may come in a cookie, another site's form could otherwise make changes with it. */
function refuseForgery({ exchange: { method, headers, cors } }: ApiRequest): Refusal | undefined {
  const isForeign =
    method === "POST" && !cors && FOREIGN_SITES.includes(headers.get("sec-fetch-site") ?? "");
  return isForeign
    ? new Refusal("forbidden", "Another site may not post to the gateway's own routes.")
    : undefined;
}

async function serve(
  request: ApiRequest,
  target: Endpoint,
  params: Record<string, string>,
): Promise<Answer> {
  const isOperators = target.access === "operator";
  const refusal =
    refuseForgery(request) ?? (isOperators ? await refuseUnlessOperator(request) : undefined);
  if (refusal) return refusal;
  if (target.scope === "gateway") {
    const input = await readInput(request.exchange, target);
    return input instanceof Refusal ? input : target.handle({ ...request, ...input, params });
  }

  const caller = isOperators ? undefined : await identifyCaller(request, target);
  if (caller instanceof Refusal) return caller;
  // The body comes first, or a slow one would carry its caller's rights past a revocation.
  const input = await readInput(request.exchange, target);
  const access = await (caller
    ? enterAsCaller(request, target, caller)
    : enterAsOperator(request, params.tenant ?? ""));
  if (access instanceof Refusal) return access;
  if (input instanceof Refusal) return input;
  const answer = await target.handle({ ...request, ...input, ...access, params });
  if (target.method !== "GET" && target.access !== "caller")
    forgetRefusals(access.principal.tenant);
  return answer;
}

export async function serveApi(request: ApiRequest): Promise<Answer> {
  const { exchange, policy } = request;
  const path = exchange.url.pathname
    .slice(OWN_PREFIX.length)
    .replace(/\/$/, "")
    .replace(/^(\/admin\/tenants\/[^/]+)\/v1\//, "$1/");
  const cors = path.startsWith("/v1/jobs") ? corsOfJobs(request) : undefined;
  const askedMethod = preflightMethod(exchange);
  if (cors && askedMethod !== undefined) return answerPreflight(cors, exchange, askedMethod);
  exchange.cors = cors;

  const method = exchange.method === "HEAD" ? "GET" : exchange.method;
  const [[match]] = (router ??= createRouter()).match(method, path) as [
    [Endpoint, Record<string, string>][],
  ];
  if (!match || (match[0].access === "operator" && policy.adminToken === undefined))
    return NO_SUCH_ROUTE;
  const params = Object.entries(match[1]).map(
    ([name, value]) => [name, tryDecodeURIComponent(value)] as const,
  );
  // All that a handler can wait for is an object.
  return serve(request, match[0], Object.fromEntries(params)).catch(limiterUnavailable);
}
