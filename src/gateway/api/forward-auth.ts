import type { RequestMatch } from "../../core/limits/descriptor.ts";
import { toHeaderValue } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { isSameSecret } from "../../lib/util/digest.ts";
import { globalLimitsOf } from "../../policy/global-plans.ts";
import type { Policy, Route } from "../../policy/policy.ts";
import type { Admission } from "../admission/admission.ts";
import { admit } from "../admission/admit.ts";
import { STALE_PLAN, withCurrentPlan, type StalePlan } from "../admission/limiter.ts";
import { descriptorOf } from "../admission/priced.ts";
import type { RequestContext } from "../proxy/context.ts";
import { refuse, replyTo, respondWhole, type Reply } from "../request/reply.ts";
import { withChallenge } from "../routing/discovery.ts";
import { forwardedHead, refuseUnforwardable, SERVICE_TOKEN_HEADER } from "../routing/forwarded.ts";
import type { Operation } from "../routing/operation.ts";
import { candidatesFor, chooseRoute, matchOf, NO_ROUTE } from "../routing/routing.ts";

/** Not a 401, which a proxy would pass on to a client whose own credentials are sound. */
const BAD_SERVICE_TOKEN = new Refusal(
  "bad_service_token",
  "The proxy must send the secret SERVICE_TOKEN in Sluice-Service-Token.",
);

/** The tokens that open the route. It is off without any. */
export function serviceTokens({ roleTokens }: Policy): string[] {
  return [roleTokens.get("service"), roleTokens.get("operator")].filter((it) => it !== undefined);
}

async function hasServiceToken({ inbound, gateway }: RequestContext): Promise<boolean> {
  const given = inbound.headers.get(SERVICE_TOKEN_HEADER) ?? "";
  for (const token of serviceTokens(gateway.policy))
    if (await isSameSecret(given, token)) return true;
  return false;
}

/** Leaves out the route's `refusal`, which may have the status 200 that tells a proxy to go ahead. */
function plainReply({ inbound, scope }: RequestContext, route?: Route): Reply {
  return replyTo(inbound, scope, { cors: route?.cors });
}

/** The policy's limits that the request would have met at the gate, and that last beyond this answer. */
function unenforcedLimits({ gateway, priced, scope }: Admission): string[] {
  const { plan } = priced;
  const lasting = [...(plan?.limits ?? []), ...globalLimitsOf(gateway.policy)].filter(
    ({ meter }) => meter === "concurrent" || meter === "streams",
  );
  if (lasting.length === 0) return [];
  const descriptor = descriptorOf(priced, scope.id, [], 1);
  return lasting
    .filter(({ meter }) => meter === "concurrent" || descriptor.isStream)
    .filter(({ applies }) => applies(descriptor, descriptor.calls[0] ?? {}))
    .map(({ name }) => name);
}

function allow(admission: Admission, reply: Reply): Response {
  const { caller, description } = admission.priced.operation;
  const unenforced = unenforcedLimits(admission);
  if (unenforced.length > 0) reply.scope.addToLog({ unenforced });
  // Each name is sent even if it is empty, or some proxies would keep what the client wrote there.
  const headers = {
    "cache-control": "no-store",
    "sluice-tenant": caller?.tenant ?? "",
    "sluice-user": toHeaderValue(description.user ?? ""),
    "sluice-team": toHeaderValue(description.team ?? ""),
    "sluice-unenforced": unenforced.join(", ") || undefined,
  };
  return respondWhole({ ...reply, limits: admission.grant.limits, headers }, new Response(null));
}

/** Routes and charges a request by its tenant's cached plan. If the tenant's object has another, this runs again. */
async function decide(context: RequestContext, match: RequestMatch): Promise<Response | StalePlan> {
  const { gateway, inbound, scope, askHost } = context;
  const candidates = candidatesFor(gateway.policy, match);
  // Without the body, nothing says whether a request would get past an unfit route to a later one.
  const unfit = candidates.find(refuseUnforwardable);
  const fit = unfit ? candidates.slice(0, candidates.indexOf(unfit)) : candidates;
  const routed = await chooseRoute(context, match, fit, async (access) => {
    const caller = await gateway.identifier.identify(inbound, access, Date.now(), askHost);
    return !caller || caller instanceof Refusal ? caller : gateway.tenants.withAssignedPlan(caller);
  });
  if ("refusal" in routed) {
    const { caller } = routed;
    const isByPlan = caller !== undefined && fit.some((it) => it.isByPlan);
    if (isByPlan && (await gateway.limiter.isPlanStale(caller))) return STALE_PLAN;
    const route = routed.refusal === NO_ROUTE ? unfit : routed.route;
    const refusal = (route && refuseUnforwardable(route)) ?? routed.refusal;
    scope.note({ route });
    const challenged = withChallenge(refusal, inbound, gateway.policy, route);
    return refuse(plainReply(context, route), challenged);
  }

  const operation: Operation = { ...routed, mode: "forward-auth" };
  const reply = plainReply(context, operation.route);
  const admission = await admit(gateway, operation, operation.route.targets[0], scope);
  if (admission.kind === "stale-plan") return admission;
  if (admission.kind !== "admitted")
    return refuse({ ...reply, limits: admission.limits }, admission.refusal);
  const denial = await admission.recheck();
  return denial ? refuse(reply, denial) : allow(admission, reply);
}

/** nginx takes any status but 2xx, 401 and 403 for a failure, and drops the body. So both go in headers of a 403. */
async function wrapForNginx(refusal: Response): Promise<Response> {
  const escape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const headers = new Headers(refusal.headers);
  headers.set("sluice-status", String(refusal.status));
  headers.set("sluice-body", (await refusal.text()).replace(/[^ -~]/g, escape));
  return new Response(null, { status: 403, headers });
}

/** Tells another proxy whether to send a request on, and charges the request's rates if so. */
export async function serveForwardAuth(asking: RequestContext): Promise<Response> {
  const { inbound, scope } = asking;
  scope.addToLog({ via: "forward-auth" });
  const head = (await hasServiceToken(asking)) ? forwardedHead(inbound) : BAD_SERVICE_TOKEN;
  let answer: Response;
  if (head instanceof Refusal) answer = refuse(plainReply(asking), head);
  else {
    scope.note({ method: head.method });
    const context = { ...asking, inbound: { ...inbound, ...head } };
    answer = await withCurrentPlan(() => decide(context, matchOf(head)));
  }
  const isNginx = inbound.headers.get("sluice-proxy") === "nginx";
  return isNginx && !answer.ok ? wrapForNginx(answer) : answer;
}
