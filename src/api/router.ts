import { TrieRouter } from "hono/router/trie-router";
import { answerPreflight, preflightMethod } from "../gate/cors.ts";
import { identifierFor } from "../gate/identifier.ts";
import { limiterUnavailable, limitRefusal } from "../gate/limit-refusal.ts";
import { Refusal } from "../http/refusal.ts";
import { clientAddress } from "../identity/address.ts";
import { parseExplained } from "../policy/explain.ts";
import { formatFault } from "../policy/fault.ts";
import type { CorsConfig } from "../policy/schema.ts";
import {
  json,
  OWN_PREFIX,
  type Answer,
  type Endpoint,
  type OwnRequest,
  type Principal,
} from "./endpoint.ts";
import { JOB_ENDPOINTS } from "./jobs.ts";
import { LIMIT_ENDPOINTS } from "./limits.ts";

const NO_SUCH_ROUTE = new Refusal("no_route", "The gateway has no such route of its own.");

let router: TrieRouter<Endpoint> | undefined;

function createRouter(): TrieRouter<Endpoint> {
  const created = new TrieRouter<Endpoint>();
  for (const it of [...LIMIT_ENDPOINTS, ...JOB_ENDPOINTS])
    created.add(it.method, it.path.replace(/\{(\w+)\}/g, ":$1"), it);
  return created;
}

async function authorize(
  { exchange, policy, env }: OwnRequest,
  { access }: Endpoint,
): Promise<Principal | Refusal> {
  const isPublic =
    access === "owner" && policy.routes.some((route) => route.isPublic && route.jobs);
  const caller = await identifierFor(policy).authenticate(exchange, Date.now(), isPublic);
  if (caller instanceof Refusal) return caller;
  const { tenant, plan, user, isManager = false } = caller;
  Object.assign(exchange, { tenant, user });
  const refused = await env.TENANT.getByName(tenant).enterOwnRoute();
  return refused
    ? limitRefusal(refused)
    : { tenant, plan, user, isManager, ip: clientAddress(exchange.headers) };
}

async function serve(
  request: OwnRequest,
  target: Endpoint,
  params: Record<string, string>,
): Promise<Answer> {
  const principal = await authorize(request, target);
  if (principal instanceof Refusal) return principal;
  // The query may also carry the credentials.
  const given = [...request.exchange.url.searchParams].filter(
    ([name]) => name in (target.query?.shape ?? {}),
  );
  const { value: query = {}, faults = [] } = target.query
    ? parseExplained(target.query, Object.fromEntries(given))
    : {};
  if (faults.length > 0) return new Refusal("bad_request", faults.map(formatFault).join("; "));
  return target.handle({ ...request, principal, params, query });
}

/** A page that may make jobs may also follow them. */
function corsOfJobs({ exchange, policy }: OwnRequest): CorsConfig | undefined {
  const origin = exchange.headers.get("origin");
  const allows = (listed: string): boolean => listed === origin || listed === "*";
  return policy.routes.find(({ jobs, cors }) => jobs && cors?.origins.some(allows))?.cors;
}

export async function serveOwnRoute(request: OwnRequest): Promise<Answer> {
  const { method, url } = request.exchange;
  const path = url.pathname.slice(OWN_PREFIX.length).replace(/\/$/, "");
  const cors = path.startsWith("/v1/jobs") ? corsOfJobs(request) : undefined;
  const askedMethod = preflightMethod(request.exchange);
  if (cors && askedMethod !== undefined)
    return answerPreflight(cors, request.exchange, askedMethod);
  request.exchange.cors = cors;

  const verb = method === "HEAD" ? "GET" : method;
  if (verb === "GET" && path === "/health") return json({ status: "ok" });
  const [[match]] = (router ??= createRouter()).match(verb, path) as [
    [Endpoint, Record<string, string>][],
  ];
  // All that a handler can wait for is an object.
  return match ? serve(request, ...match).catch(limiterUnavailable) : NO_SUCH_ROUTE;
}
