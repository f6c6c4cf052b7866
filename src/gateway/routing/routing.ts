import type { Caller } from "../../auth/caller.ts";
import type { Access } from "../../auth/identify.ts";
import { isControl, isEssential } from "../../core/limits/control.ts";
import type { RequestMatch } from "../../core/limits/descriptor.ts";
import { PROTOCOLS } from "../../core/protocols/index.ts";
import { clientAddress } from "../../lib/http/address.ts";
import type { Head } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { canonicalPath } from "../../lib/util/pattern.ts";
import type { Policy, Route } from "../../policy/policy.ts";
import type { Inbound } from "../request/inbound.ts";
import { internalError, replyTo, type Reply } from "../request/reply.ts";
import type { Scope } from "../request/scope.ts";
import { describe } from "./describe.ts";
import { isDiscovery } from "./discovery.ts";
import type { Operation } from "./operation.ts";
import { prefersAsync, readQueueOptions } from "./queue-options.ts";

/** A request that no route takes, with the last route and caller that were considered. */
export interface Unrouted {
  readonly refusal: Refusal;
  readonly reply: Reply;
  readonly route?: Route;
  readonly caller?: Caller;
}

export const NO_ROUTE = new Refusal("no_route", "No route matches this request.");

/** A body of this size is parsed in a few milliseconds. */
const QUICKLY_PARSED_BYTES_MAX = 64 * 1024;

const SPLIT_BATCH = new Refusal(
  "bad_request",
  "The calls of this batch belong to different routes; send them separately.",
);

/** What routes and limits match a request by, before its caller is known. */
export function matchOf({ url, method }: Head): RequestMatch {
  return { path: canonicalPath(url.pathname), method };
}

/** Refuses a dot segment that the URL parser has left escaped, as the upstream may or may not resolve it. */
export function refuseDotSegments({ path }: RequestMatch): Refusal | undefined {
  return /\/\.\.?(?:\/|$)/.test(path)
    ? new Refusal("bad_request", "The path has an escaped dot segment.")
    : undefined;
}

/** The routes whose path and method match, up to the first that is sure to take the request. */
export function candidatesFor(policy: Policy, match: RequestMatch): Route[] {
  const candidates: Route[] = [];
  for (const route of policy.routesNear(match.path)) {
    if (!route.matchesHead(match)) continue;
    candidates.push(route);
    if (!route.isByPlan && !route.isByCall) break;
  }
  return candidates;
}

/**
 * Picks the first candidate that also matches the caller's plan and the request's calls. A route
 * says how to learn both, so each is tried in turn.
 */
export async function chooseRoute(
  { inbound, scope }: { inbound: Inbound; scope: Scope },
  match: RequestMatch,
  candidates: readonly Route[],
  identify: (access: Access) => Promise<Caller | Refusal | undefined>,
): Promise<Operation | Unrouted> {
  const { body, headers } = inbound;
  const bodyBytesMax = Math.max(0, ...candidates.map((it) => it.bodyBytesMax));
  let errorFormat: Reply["errorFormat"] | undefined;
  let caller: Caller | undefined;
  const unrouted = (refusal: Refusal, route?: Route): Unrouted => {
    scope.note({ route });
    return { refusal, route, caller, reply: replyTo(inbound, scope, route, errorFormat) };
  };

  for (const [index, route] of candidates.entries()) {
    ({ errorFormat } = PROTOCOLS[route.protocol]);
    scope.note({ route });
    const access = isDiscovery(inbound, route) ? { ...route, isPublic: true } : route;
    const identity = await identify(access).catch(internalError);
    const denial = identity instanceof Refusal ? identity : undefined;
    caller = identity instanceof Refusal ? undefined : identity;
    scope.note({ caller, tenant: caller?.tenant, user: caller?.user, team: caller?.team });

    // A stranger's body is read only if some later route could welcome the stranger.
    const mayWelcome = (later: Route): boolean => later.isPublic || later.auth !== route.auth;
    if (denial && (denial.status === 500 || !candidates.slice(index + 1).some(mayWelcome)))
      return unrouted(denial, route);
    if (route.isByPlan && !route.matchesPlan({ ...match, plan: caller?.plan }, {})) continue;
    if (denial && route.matchesCall(match, {})) return unrouted(denial, route);

    body.assign(caller?.tenant, bodyBytesMax);
    const description = await describe(inbound, route, caller, scope).catch(internalError);
    if (description instanceof Refusal) return unrouted(description, route);
    ({ errorFormat } = description);
    if (description.fault) return unrouted(description.fault, route);
    // Responses and cancellations go wherever the rest of their batch goes.
    const named = description.calls.filter((call) => !isEssential(call));
    const calls = named.length > 0 ? named : [{}];
    // A route is chosen by the name that the caller used. All else goes by the model that is sent.
    const { alias } = description;
    const asked = alias === undefined ? calls : [{ model: alias }];
    const matching = asked.filter((call) => route.matchesCall(match, call));
    if (matching.length === 0) continue;
    // Otherwise one call could carry the others past their own route's credentials and limits.
    if (matching.length < calls.length) return unrouted(SPLIT_BATCH, route);

    scope.note({ user: description.user, team: description.team, call: description.calls[0] });
    const queue =
      denial ?? body.check(route.bodyBytesMax) ?? readQueueOptions(headers, route.upstream);
    if (queue instanceof Refusal) return unrouted(queue, route);
    body.forgetJson();
    // Control messages belong to a live session, and are never put off.
    const mayBeJob = route.jobs !== undefined && !description.calls.every(isControl);
    const mode =
      mayBeJob && (route.jobs.isAlways || prefersAsync(headers)) ? "job-submit" : "request";
    const ip = clientAddress(headers);
    const isClockStale = body.bytesRead > QUICKLY_PARSED_BYTES_MAX;
    return { mode, route, caller, description, match, ip, queue, isClockStale };
  }
  return unrouted(NO_ROUTE);
}
