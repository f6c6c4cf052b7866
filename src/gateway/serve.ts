import type { RequestMatch } from "../core/limits/descriptor.ts";
import { Refusal } from "../lib/http/refusal.ts";
import type { Route } from "../policy/policy.ts";
import { admit } from "./admission/admit.ts";
import type { Gateway } from "./admission/gateway.ts";
import { STALE_PLAN, withCurrentPlan, type StalePlan } from "./admission/limiter.ts";
import { isApiPath, type ApiRequest } from "./api/endpoint.ts";
import { serveApi } from "./api/router.ts";
import { CachedRequest } from "./cache/cached-request.ts";
import { submitJob } from "./jobs/submit.ts";
import type { RequestContext } from "./proxy/context.ts";
import { deliver, type Delivered } from "./proxy/deliver.ts";
import { sendEssential } from "./proxy/essential.ts";
import { withFallbacks, type Chosen } from "./proxy/fallbacks.ts";
import { withMembers } from "./proxy/members.ts";
import { untried, withRetries } from "./proxy/retries.ts";
import { answerPreflight, preflightMethod } from "./request/cors.ts";
import type { Arrival } from "./request/inbound.ts";
import { internalError, refuse, replyTo, respondWhole } from "./request/reply.ts";
import type { Background } from "./request/scope.ts";
import { serveResourceMetadata, withChallenge } from "./routing/discovery.ts";
import type { Operation } from "./routing/operation.ts";
import {
  candidatesFor,
  chooseRoute,
  matchOf,
  NO_ROUTE,
  refuseDotSegments,
} from "./routing/routing.ts";

/*
 * The way of a request, from top to bottom: route and identify, admit, queue, send, deliver.
 * A step refuses by returning a `Refusal`. The request's scope settles it when the last byte has gone.
 */

/** Answers a request that repeats one just refused, before anything is built for it. */
export function refuseRepeat(
  { repeats }: Gateway,
  arrival: Arrival,
  background: Background,
): Response | undefined {
  const nowMs = Date.now();
  if (!repeats.hasAny(nowMs)) return undefined;
  const match = matchOf(arrival);
  const needsNoRoute =
    isApiPath(match.path) || refuseDotSegments(match) || preflightMethod(arrival) !== undefined;
  return needsNoRoute ? undefined : repeats.refuse(arrival, match, background, nowMs);
}

/** Answers one HTTP request. */
export async function serve(context: ApiRequest): Promise<Response> {
  const { gateway, inbound, scope } = context;
  const { policy } = gateway;
  const reply = replyTo(inbound, scope);

  // 1. Some requests need no route.
  const match = matchOf(inbound);
  if (isApiPath(match.path)) return serveApi(context);
  const dotSegment = refuseDotSegments(match);
  if (dotSegment) return refuse(reply, dotSegment);

  const askedMethod = preflightMethod(inbound);
  if (askedMethod !== undefined) {
    const asked = { ...match, method: askedMethod };
    const cors = policy.routesNear(match.path).find((it) => it.cors && it.matchesHead(asked))?.cors;
    if (cors) return respondWhole(reply, answerPreflight(cors, inbound, askedMethod));
  }

  // 2. The path and the method narrow the routes down.
  const candidates = candidatesFor(policy, match);
  if (candidates.length > 0) return withCurrentPlan(() => serveRouted(context, match, candidates));
  const metadata = serveResourceMetadata(inbound, policy);
  return metadata ? respondWhole(reply, metadata) : refuse(reply, NO_ROUTE);
}

/** Serves a request by its tenant's cached plan. If the tenant's object has another, this runs again. */
async function serveRouted(
  context: ApiRequest,
  match: RequestMatch,
  candidates: readonly Route[],
): Promise<Response | StalePlan> {
  const { gateway, inbound, scope, askHost } = context;
  // 3. The caller and the body choose among them, which gives the operation.
  const operation = await chooseRoute(context, match, candidates, async (access) => {
    const caller = await gateway.identifier.identify(inbound, access, Date.now(), askHost);
    return !caller || caller instanceof Refusal ? caller : gateway.tenants.withAssignedPlan(caller);
  });
  if ("refusal" in operation) {
    const { refusal, reply, route, caller } = operation;
    // Under another plan, another route might have taken it.
    const isByPlan = caller !== undefined && candidates.some((it) => it.isByPlan);
    if (isByPlan && (await gateway.limiter.isPlanStale(caller))) return STALE_PLAN;
    return refuse(reply, withChallenge(refusal, inbound, gateway.policy, route));
  }

  // 4. A job is stored, and comes back to `proxyRequest` when it runs. Anything else goes there now,
  // unless its route has a cache, which may answer in the upstream's place.
  const reply = replyTo(inbound, scope, operation.route, operation.description.errorFormat);
  try {
    if (operation.mode === "job-submit") return await submitJob(context, operation, reply);
    const { cache } = operation.route;
    const result = await (cache
      ? new CachedRequest(context, operation, cache).serve(tryTargets)
      : proxyRequest(context, operation));
    return "response" in result ? result.response : result;
  } catch (error) {
    return refuse(reply, internalError(error));
  }
}

/** Gets an operation an answer from one of its route's targets. */
function tryTargets(context: RequestContext, operation: Operation): Promise<Chosen | StalePlan> {
  return withFallbacks(context, operation, async (target, earlier) => {
    // A pool takes the same steps, at a member that it chooses.
    if (target.pool) return withMembers(context, operation, target.pool, earlier);
    // 5. The tenant's limits admit it, once for each target.
    const admission = await admit(context.gateway, operation, target, context.scope, earlier);
    if (admission.kind === "stale-plan") return admission;
    // 6. Each attempt waits for a place at the upstream, and is sent.
    return admission.kind === "admitted" ? withRetries(admission, context) : untried(admission);
  });
}

/** Gets an operation an answer, and delivers it. */
export async function proxyRequest(
  context: RequestContext,
  operation: Operation,
): Promise<Delivered | StalePlan> {
  const chosen = await tryTargets(context, operation);
  if (chosen.kind === "stale-plan") return chosen;

  // 7. The answer goes to the caller: a plain body, a relayed stream, a WebSocket or a refusal.
  if (chosen.attempts === 0 && chosen.answer instanceof Refusal && chosen.answer.isShed)
    await sendEssential(context, operation);
  return deliver(context, operation, chosen);
}
