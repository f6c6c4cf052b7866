import type { RequestMatch } from "../core/limits/descriptor.ts";
import { Refusal } from "../lib/http/refusal.ts";
import { canonicalPath } from "../lib/util/pattern.ts";
import type { Route } from "../policy/policy.ts";
import { admit } from "./admission/admit.ts";
import type { Gateway } from "./admission/gateway.ts";
import { STALE_PLAN, withCurrentPlan, type StalePlan } from "./admission/limiter.ts";
import { isApiPath, type ApiRequest } from "./api/endpoint.ts";
import { serveApi } from "./api/router.ts";
import { submitJob } from "./jobs/submit.ts";
import { deliver, type Delivered } from "./proxy/deliver.ts";
import { sendEssential } from "./proxy/essential.ts";
import { withFallbacks } from "./proxy/fallbacks.ts";
import type { Send } from "./proxy/outbound.ts";
import { untried, withRetries } from "./proxy/retries.ts";
import { answerPreflight, preflightMethod } from "./request/cors.ts";
import type { Inbound } from "./request/inbound.ts";
import { internalError, refuse, replyTo, respondWhole } from "./request/reply.ts";
import type { Scope } from "./request/scope.ts";
import { serveResourceMetadata, withChallenge } from "./routing/discovery.ts";
import type { Operation } from "./routing/operation.ts";
import {
  candidatesFor,
  chooseRoute,
  NO_ROUTE,
  refuseDotSegments,
  type IdentifyCaller,
} from "./routing/routing.ts";

/*
 * The way of a request, from top to bottom: route and identify, admit, queue, send, deliver.
 * A step refuses by returning a `Refusal`. The request's scope settles it when the last byte has gone.
 */

/** Answers one HTTP request. `send` takes an admitted one to the app's handlers or to its upstream. */
export async function serve(request: ApiRequest, send: Send): Promise<Response> {
  const {
    gateway: { policy },
    inbound,
    scope,
  } = request;
  const reply = replyTo(inbound, scope);

  // 1. Some requests need no route.
  const path = canonicalPath(inbound.url.pathname);
  if (isApiPath(path)) return serveApi(request);
  const disguised = refuseDotSegments(path);
  if (disguised) return refuse(reply, disguised);

  const askedMethod = preflightMethod(inbound);
  if (askedMethod !== undefined) {
    const asked = { path, method: askedMethod };
    const cors = policy.routesNear(path).find((it) => it.cors && it.matchesHead(asked))?.cors;
    if (cors) return respondWhole(reply, answerPreflight(cors, inbound, askedMethod));
  }

  // 2. The path and the method narrow the routes down.
  const match = { path, method: inbound.method };
  const candidates = candidatesFor(policy, match);
  if (candidates.length > 0)
    return withCurrentPlan(() => serveRouted(request, match, candidates, send));
  const metadata = serveResourceMetadata(inbound, policy);
  return metadata ? respondWhole(reply, metadata) : refuse(reply, NO_ROUTE);
}

/** Goes by the plan that the tenant was last known to have. If its object knows of another, this runs again. */
async function serveRouted(
  { gateway, inbound, scope, askHost }: ApiRequest,
  match: RequestMatch,
  candidates: readonly Route[],
  send: Send,
): Promise<Response | StalePlan> {
  // 3. The caller and the body choose among them, which gives the operation.
  const identify: IdentifyCaller = async (access) => {
    const caller = await gateway.identifier.identify(inbound, access, Date.now(), askHost);
    return !caller || caller instanceof Refusal ? caller : gateway.tenants.withAssignedPlan(caller);
  };
  const operation = await chooseRoute(inbound, match, candidates, identify, scope);
  if ("refusal" in operation) {
    const { refusal, reply, route, caller } = operation;
    // Under another plan, another route might have taken it.
    const isByPlan = caller !== undefined && candidates.some((it) => it.isByPlan);
    if (isByPlan && (await gateway.limiter.isPlanStale(caller))) return STALE_PLAN;
    return refuse(reply, withChallenge(refusal, inbound, gateway.policy, route));
  }

  // 4. A job is stored, and comes back to `proxyRequest` when it runs. Anything else goes there now.
  const reply = replyTo(inbound, scope, operation.route, operation.description.errorFormat);
  try {
    if (operation.mode === "job-submit") return await submitJob(gateway, operation, inbound, reply);
    const result = await proxyRequest(gateway, operation, inbound, send, scope);
    return "response" in result ? result.response : result;
  } catch (error) {
    return refuse(reply, internalError(error));
  }
}

/** Gets an operation an answer from one of its route's targets, and delivers it. */
export async function proxyRequest(
  gateway: Gateway,
  operation: Operation,
  inbound: Inbound,
  send: Send,
  scope: Scope,
): Promise<Delivered | StalePlan> {
  const chosen = await withFallbacks(
    gateway.policy,
    operation,
    inbound,
    scope,
    async (target, earlier) => {
      // 5. The tenant's limits admit it, once for each target.
      const admission = await admit(gateway, operation, target, scope, earlier);
      if (admission.kind === "stale-plan") return admission;
      // 6. Each attempt waits for a place at the upstream, and is sent.
      return admission.kind === "admitted"
        ? withRetries(admission, inbound, send)
        : untried(admission);
    },
  );
  if (chosen.kind === "stale-plan") return chosen;

  // 7. The answer goes to the caller: a plain body, a relayed stream, a WebSocket or a refusal.
  if (chosen.attempts === 0 && chosen.answer instanceof Refusal && chosen.answer.isShed)
    await sendEssential(gateway, operation, inbound, send, scope);
  return deliver(chosen, operation, inbound, scope);
}
