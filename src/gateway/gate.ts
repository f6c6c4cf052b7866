import type { MiddlewareHandler } from "hono";
import { cloneRawRequest } from "hono/request";
import type { Caller } from "../auth/caller.ts";
import type { Access } from "../auth/identify.ts";
import { describeError, Refusal } from "../lib/http/refusal.ts";
import { canonicalPath } from "../lib/util/pattern.ts";
import type { PolicyLoader } from "../policy/load.ts";
import { confirmPlan, underRightPlan, withAssignedPlan } from "../runtime/tenant-cache.ts";
import { isApiPath, type ApiRequest, type ConsolePage } from "./api/endpoint.ts";
import { serveApi } from "./api/router.ts";
import {
  askOnce,
  jobOf,
  keepingHeaders,
  sendThrough,
  type GateEnv,
  type Identify,
} from "./host.ts";
import { runJob } from "./jobs/run.ts";
import { isJob, submitJob } from "./jobs/submit.ts";
import type { Send } from "./proxy/outbound.ts";
import { pass } from "./proxy/passage.ts";
import { answerOwn, answerRefusal } from "./request/answer.ts";
import { answerPreflight, preflightMethod } from "./request/cors.ts";
import { withBodyDrained } from "./request/drain.ts";
import { Exchange } from "./request/exchange.ts";
import { serveResourceMetadata, withChallenge } from "./routing/discovery.ts";
import { identifierFor } from "./routing/identifier.ts";
import { candidatesFor, chooseRoute, NO_ROUTE, refuseDotSegments } from "./routing/routing.ts";
import { recordRequest } from "./telemetry/request.ts";

export interface GateOptions {
  readonly identify?: Identify;
  readonly consolePage?: ConsolePage;
}

const BAD_POLICY = new Refusal(
  "bad_policy",
  "The gateway's policy has errors, which its log lists.",
);

function internalError(error: unknown): Refusal {
  return new Refusal("internal_error", "The gateway failed.", { cause: describeError(error) });
}

async function handle(arrival: ApiRequest, send: Send): Promise<Response> {
  const { exchange, policy, env, askHost } = arrival;
  const answer = (result: Response | Refusal): Response =>
    result instanceof Refusal
      ? answerRefusal(exchange, withChallenge(result, exchange, policy, exchange.route))
      : answerOwn(exchange, result);

  const path = canonicalPath(exchange.url.pathname);
  if (isApiPath(path)) return answer(await serveApi(arrival));
  const disguised = refuseDotSegments(path);
  if (disguised) return answer(disguised);

  const askedMethod = preflightMethod(exchange);
  if (askedMethod !== undefined) {
    const asked = { path, method: askedMethod };
    const cors = policy
      .routesNear(path)
      .find((route) => route.cors && route.matchesHead(asked))?.cors;
    if (cors) return answer(answerPreflight(cors, exchange, askedMethod));
  }

  const request = { path, method: exchange.method };
  const { candidates, body } = candidatesFor(exchange, policy, request);
  if (candidates.length === 0) return answer(serveResourceMetadata(exchange, policy) ?? NO_ROUTE);

  const identify = async (access: Access): Promise<Caller | Refusal | undefined> => {
    const identity = await identifierFor(policy).identify(exchange, access, Date.now(), askHost);
    return identity instanceof Refusal ? identity : identity && withAssignedPlan(identity);
  };
  return underRightPlan(async () => {
    const routed = await chooseRoute(exchange, request, candidates, identify, body);
    if (routed instanceof Refusal) {
      // Under another plan, another route might have taken it.
      if (candidates.some(({ isByPlan }) => isByPlan))
        await confirmPlan(env, policy, exchange.caller);
      return answer(routed);
    }
    const passage = { ...routed, exchange, request, body, policy, env, send };
    return isJob(passage) ? submitJob(passage) : pass(passage);
  });
}

/** The whole gateway as one middleware: identify, describe, admit, `next()`, deliver. */
export function createGate(
  loadPolicy: PolicyLoader,
  { identify, consolePage }: GateOptions,
): MiddlewareHandler<GateEnv> {
  return async (c, next) => {
    // Two mounts may both fit a path, and the request pays once.
    if (c.get("sluice")) return next();
    const { env } = c;
    const job = jobOf(c);
    const answer = keepingHeaders(c);
    // Middleware in front of the gate has read it.
    if (c.req.raw.bodyUsed)
      c.req.raw = new Request(await cloneRawRequest(c.req), { cf: c.req.raw.cf });
    // One id joins a job's submission and all of its attempts.
    const exchange = new Exchange(c.req.raw, env, c.executionCtx, job?.id);
    const countAnswer = recordRequest(exchange, job !== undefined);
    const parsed = loadPolicy(env);
    let response: Response;
    if ("errors" in parsed) {
      exchange.note({ errors: parsed.errors });
      response = answerRefusal(exchange, BAD_POLICY);
    } else {
      const { policy } = parsed;
      const send = sendThrough(c, next, exchange, job !== undefined);
      const askHost = identify && askOnce(c, identify);
      const handling = job
        ? runJob({ exchange, job, policy, env, send })
        : handle({ exchange, policy, env, consolePage, askHost }, send);
      response = await handling.catch((error) => answerRefusal(exchange, internalError(error)));
    }
    countAnswer();
    answer(exchange.attempts === 0 ? await withBodyDrained(exchange, response) : response);
  };
}
