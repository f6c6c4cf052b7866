import { Refusal, RefusalError } from "../lib/http/refusal.ts";
import type { Policy } from "../policy/policy.ts";
import type { Env } from "../runtime/env.ts";
import { confirmPlan, underRightPlan, withAssignedPlan } from "../runtime/tenant-cache.ts";
import { decisionOf, type Decision } from "./admission/decision.ts";
import type { Send } from "./proxy/outbound.ts";
import { planLeg } from "./proxy/passage.ts";
import { RequestBody } from "./request/body.ts";
import { Exchange, type Background } from "./request/exchange.ts";
import { pseudonymize } from "./request/pseudonyms.ts";
import { routeWork, type RoutedWork, type Work } from "./routing/work.ts";
import { recordRequest } from "./telemetry/request.ts";

/** Leave to do a piece of work. Disposing of it frees its slots and settles its usage. */
export interface Permit extends Decision, AsyncDisposable {
  /** Aborts when the slots are taken back, at the route's `max_duration` or the upstream's `timeout`. */
  readonly signal: AbortSignal;
  /** Counts towards the upstream's breaker, and refunds the tokens and spend that were not reported. */
  readonly fail: () => void;
}

/** The work stands in for the upstream: the call to it is the grant, and its answer the disposal. */
function sendAsPermit(
  exchange: Exchange,
  grant: (permit: Permit) => void,
  ended: () => Promise<void>,
): Send {
  return ({ signal }, costMeter) =>
    new Promise((answer, reject) => {
      let status = 204;
      signal.throwIfAborted();
      signal.addEventListener("abort", reject, { once: true });
      grant({
        ...decisionOf(exchange, costMeter),
        signal,
        fail: () => void (status = 500),
        [Symbol.asyncDispose]() {
          answer(new Response(null, { status, headers: { "x-should-retry": "false" } }));
          return ended();
        },
      });
    });
}

function finish(exchange: Exchange, answer: Response | Refusal): void {
  exchange.status = answer.status;
  if (answer instanceof Refusal) exchange.finishRefused(answer);
  else exchange.finish("ok");
}

/** Takes the work the way of a request, and resolves when the objects know of its end. */
async function pass(
  exchange: Exchange,
  policy: Policy,
  work: RoutedWork,
  send: Send,
): Promise<void> {
  const { route, described, queueOptions } = work;
  const { user, session, calls } = described;
  const { env } = exchange;
  Object.assign(exchange, { route, tenant: work.caller.tenant, user, session, call: calls[0] });
  // As for a request, a session may be a credential.
  if (session !== undefined) exchange.pseudonyms = await pseudonymize([session]);
  const common = {
    exchange,
    policy,
    env,
    route,
    described,
    send,
    request: { path: "", method: "" },
  };
  return underRightPlan(async () => {
    const caller = (exchange.caller = withAssignedPlan(work.caller));
    const body = new RequestBody(exchange, 0);
    const leg = planLeg({ ...common, caller, body }, queueOptions, route.choices[0], []);
    if (leg instanceof Refusal)
      return confirmPlan(env, policy, caller).then(() => finish(exchange, leg));
    leg.isAwaited = true;
    const { answer } = await leg.run();
    exchange.note({ upstream: route.upstream.name, attempts: leg.attempts });
    finish(exchange, answer);
    await leg.end();
  });
}

/** Admits work that is no HTTP request, under the same limits. Rejects with a `RefusalError`. */
export function acquire(
  policy: Policy,
  env: Env,
  background: Background,
  work: Work,
): Promise<Permit> {
  return new Promise((grant, reject) => {
    const routed = routeWork(policy, work);
    const request = new Request("https://work.invalid/", { method: "POST" });
    const exchange = new Exchange(request, env, background);
    exchange.note({ method: undefined });
    const countDecision = recordRequest(exchange, false);
    const admit = (permit: Permit): void => {
      countDecision();
      grant(permit);
    };
    const send = sendAsPermit(exchange, admit, () => ended);
    // Once the permit is granted, nobody hears of a rejection.
    const ended: Promise<void> = pass(exchange, policy, routed, send)
      .then(
        () => exchange.refusal && reject(new RefusalError(exchange.refusal, exchange.id)),
        reject,
      )
      .finally(() => exchange.finish("internal_error"));
  });
}
