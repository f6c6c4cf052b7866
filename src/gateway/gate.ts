import type { MiddlewareHandler } from "hono";
import { cloneRawRequest } from "hono/request";
import { Refusal } from "../lib/http/refusal.ts";
import type { PolicyLoader } from "../policy/load.ts";
import type { Env } from "../runtime/env.ts";
import { withLocations } from "../runtime/placement.ts";
import { createGateway, type Gateway } from "./admission/gateway.ts";
import type { ConsolePage } from "./api/endpoint.ts";
import {
  askOnce,
  jobOf,
  keepingHeaders,
  presetHeadersOf,
  sendThrough,
  type GateEnv,
  type Identify,
} from "./host.ts";
import { withBodyDrained } from "./request/drain.ts";
import { arrivalOf, inboundOf } from "./request/inbound.ts";
import { internalError, refuse, replyTo } from "./request/reply.ts";
import { runJob } from "./run-job.ts";
import { refuseRepeat, serve } from "./serve.ts";
import { countDecision, openScope } from "./telemetry/request.ts";
import { Telemetry } from "./telemetry/telemetry.ts";

export interface GateOptions {
  readonly identify?: Identify;
  readonly consolePage?: ConsolePage;
}

/** Gives the gateway for a Worker's bindings, or the errors of its policy. */
export type GatewayLoader = (env: Env) => Gateway | { errors: string[]; telemetry: Telemetry };

const BAD_POLICY = new Refusal(
  "bad_policy",
  "The gateway's policy has errors, which its log lists.",
);

export function createGatewayLoader(loadPolicy: PolicyLoader): GatewayLoader {
  const loaded = new WeakMap<Env, ReturnType<GatewayLoader>>();
  return (env) => {
    let gateway = loaded.get(env);
    if (gateway) return gateway;
    const parsed = loadPolicy(env);
    const telemetry = new Telemetry("errors" in parsed ? env : withLocations(env, parsed.policy));
    gateway =
      "errors" in parsed ? { ...parsed, telemetry } : createGateway(parsed.policy, telemetry);
    loaded.set(env, gateway);
    return gateway;
  };
}

/** Makes the gateway a Hono middleware, whose `next()` is the call to the upstream. */
export function createGate(
  loadGateway: GatewayLoader,
  { identify, consolePage }: GateOptions,
): MiddlewareHandler<GateEnv> {
  return async (c, next) => {
    // Two mounts may both fit a path, and the request pays once.
    if (c.get("sluice")) return next();
    const job = jobOf(c);
    const presetHeaders = presetHeadersOf(c);
    const answer = keepingHeaders(c, presetHeaders);
    // Middleware in front of the gate has read the body.
    if (c.req.raw.bodyUsed)
      c.req.raw = new Request(await cloneRawRequest(c.req), { cf: c.req.raw.cf });
    const request = c.req.raw;
    const gateway = loadGateway(c.env);
    const arrival = arrivalOf(request);
    const repeated = !job && "repeats" in gateway && refuseRepeat(gateway, arrival, c.executionCtx);
    if (repeated) return answer(await withBodyDrained(request, repeated, c.executionCtx));

    const { telemetry } = gateway;
    // One id joins a job's submission and all of its attempts.
    const scope = openScope(telemetry, c.executionCtx, { id: job?.id, signal: request.signal });
    const inbound = inboundOf(request, scope, arrival);
    const traceparent = inbound.headers.get("traceparent");
    scope.note({ method: inbound.method, traceparent, isJobRun: job !== undefined });

    let response: Response;
    try {
      if ("errors" in gateway) {
        scope.addToLog({ errors: gateway.errors });
        response = refuse(replyTo(inbound, scope), BAD_POLICY);
      } else {
        const send = sendThrough(c, next, inbound);
        const askHost = identify && askOnce(c, identify);
        const context = { gateway, inbound, scope, send, consolePage, askHost, presetHeaders };
        response = await (job ? runJob(context, job) : serve(context));
      }
    } catch (error) {
      response = refuse(replyTo(inbound, scope), internalError(error));
    }
    // A stream that lasts an hour was admitted now.
    countDecision(telemetry, scope);
    answer(inbound.body.isForwarded ? response : await withBodyDrained(request, response, scope));
  };
}
