import type { Caller } from "../../auth/caller.ts";
import type { Access } from "../../auth/identify.ts";
import { isEssential } from "../../core/limits/control.ts";
import type { RequestMatch } from "../../core/limits/descriptor.ts";
import { PROTOCOLS } from "../../core/protocols/index.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import type { Policy, Route } from "../../policy/policy.ts";
import { RequestBody } from "../request/body.ts";
import type { Exchange } from "../request/exchange.ts";
import { describe, type Described } from "./describe.ts";
import { isDiscovery } from "./discovery.ts";

export interface Routed {
  readonly route: Route;
  /** Absent on a public route for which nobody pays. */
  readonly caller: Caller | undefined;
  readonly described: Described;
}

export const NO_ROUTE = new Refusal("no_route", "No route matches this request.");

const SPLIT_BATCH = new Refusal(
  "bad_request",
  "The calls of this batch belong to different routes; send them separately.",
);

/** The URL parser has resolved the plain ones. The upstream may or may not resolve the others. */
export function refuseDotSegments(canonicalPath: string): Refusal | undefined {
  return /\/\.\.?(?:\/|$)/.test(canonicalPath)
    ? new Refusal("bad_request", "The path has an escaped dot segment.")
    : undefined;
}

/** The routes that may take a request, up to the first that is sure to, and its body as any of them may read it. */
export function candidatesFor(
  exchange: Exchange,
  policy: Policy,
  request: RequestMatch,
): { candidates: Route[]; body: RequestBody } {
  const candidates: Route[] = [];
  for (const route of policy.routesNear(request.path)) {
    if (!route.matchesHead(request)) continue;
    candidates.push(route);
    if (!route.isByPlan && !route.isByCall) break;
  }
  return {
    candidates,
    body: new RequestBody(exchange, Math.max(0, ...candidates.map((it) => it.bodyBytesMax))),
  };
}

/**
 * Picks the first of the candidates, whose path and method match, that also matches the caller's
 * plan and the request's calls. A route says how to learn both, so each is tried in turn.
 */
export async function chooseRoute(
  exchange: Exchange,
  request: RequestMatch,
  candidates: readonly Route[],
  identify: (access: Access) => Promise<Caller | Refusal | undefined>,
  body: RequestBody,
): Promise<Routed | Refusal> {
  for (const [index, route] of candidates.entries()) {
    exchange.route = route;
    exchange.errorFormat = PROTOCOLS[route.protocol].errorFormat;
    const access = isDiscovery(exchange, route) ? { ...route, isPublic: true } : route;
    const identity = await identify(access);
    const denial = identity instanceof Refusal ? identity : undefined;
    const caller = identity instanceof Refusal ? undefined : identity;
    exchange.caller = caller;
    exchange.tenant = caller?.tenant;
    exchange.user = caller?.user;

    // A stranger's body is read only if some later route could welcome the stranger.
    const mayWelcome = (later: Route): boolean => later.isPublic || later.auth !== route.auth;
    if (denial && !candidates.slice(index + 1).some(mayWelcome)) return denial;
    if (!route.matchesPlan({ ...request, plan: caller?.plan }, {})) continue;
    if (denial && route.matchesCall(request, {})) return denial;

    const described = await describe(exchange, route, body, caller?.user);
    if (described instanceof Refusal) return described;
    // Responses and cancellations go wherever the rest of their batch goes.
    const named = described.calls.filter((call) => !isEssential(call));
    const calls = named.length > 0 ? named : [{}];
    const matching = calls.filter((call) => route.matchesCall(request, call));
    if (matching.length === 0) continue;
    // Otherwise one call could carry the others past their own route's credentials and limits.
    if (matching.length < calls.length) return SPLIT_BATCH;
    exchange.user = described.user;
    exchange.call = described.calls[0];
    return denial ?? body.check(route.bodyBytesMax) ?? { route, caller, described };
  }
  exchange.route = undefined;
  return NO_ROUTE;
}
