import type { Context, Next } from "hono";
import { HTTPException } from "hono/http-exception";
import type { Identity } from "../auth/caller.ts";
import type { AskHost } from "../auth/identify.ts";
import { unreachable } from "../core/scheduler/edge-errors.ts";
import { declaredLength } from "../lib/http/head.ts";
import { describeError, Refusal } from "../lib/http/refusal.ts";
import type { Env } from "../runtime/env.ts";
import type { JobProps } from "../state/jobs/rpc.ts";
import { decisionOf, type Decision } from "./admission/decision.ts";
import { Withheld, type Outbound, type Send } from "./proxy/outbound.ts";
import { forward, type ProxyEnv } from "./proxy/proxy.ts";
import type { Inbound } from "./request/inbound.ts";
import type { Scope } from "./request/scope.ts";
import { knownLength } from "./request/upload.ts";

export interface GateEnv {
  Bindings: Env;
  Variables: ProxyEnv["Variables"] & { sluice: Decision };
}

/** `false` refuses the caller with 401, and `undefined` leaves it to the policy's own credentials. */
export type Named = Identity | false | undefined;
export type Identify = (c: Context) => Named | Promise<Named>;

const UNWELCOME = new Refusal("unauthorized", "The credentials are missing or wrong.");

export function jobOf(c: Context): JobProps | undefined {
  return (c.executionCtx.props as { job?: JobProps } | undefined)?.job;
}

/**
 * Whether the gate itself sent this request, to run a job. No caller can pose as one. It carries no
 * credentials, so middleware in front of the gate must let it by.
 *
 * @example
 * app.use((c, next) => (isJobRun(c) ? next() : requireLogin(c, next)));
 */
export function isJobRun(c: Context): boolean {
  return jobOf(c) !== undefined;
}

async function ask(c: Context, identify: Identify): ReturnType<AskHost> {
  // The gate may have read it, to pass over a route with its own `auth`.
  const wasRead = c.req.raw.bodyUsed;
  try {
    const named = await identify(c);
    if (c.req.raw.bodyUsed && !wasRead)
      throw new Error("identify read the body; read c.req.raw.clone()");
    return named === false ? UNWELCOME : named;
  } catch (error) {
    if (!(error instanceof HTTPException) || ![401, 403].includes(error.status)) throw error;
    const code = error.status === 401 ? "unauthorized" : "forbidden";
    return new Refusal(code, error.message || UNWELCOME.message);
  }
}

/** A request may be routed more than once, and the host is asked about it once. */
export function askOnce(c: Context, identify: Identify): AskHost {
  let answer: ReturnType<AskHost> | undefined;
  return () => (answer ??= ask(c, identify));
}

function requestOf(outbound: Outbound, inbound: Inbound): Request {
  const { origin, path, search, method, headers, body, signal } = outbound;
  headers.set("host", inbound.url.host);
  const length =
    knownLength(body) ?? (inbound.request.bodyUsed ? undefined : declaredLength(inbound.headers));
  if (length !== undefined) headers.set("content-length", String(length));
  const { cf } = inbound.request;
  return new Request(origin + path + search, { method, headers, body, signal, cf });
}

/** What the handlers throw, the app's error handler has answered, and that answer stands. */
function answerOf(c: Context): Response {
  if (!c.finalized || c.res.status === 0) throw new Error("The app's handler returned no response");
  return c.res;
}

async function runHandlers(c: Context, next: Next, request: Request): Promise<Response> {
  const { signal } = request;
  signal.throwIfAborted();
  c.req.raw = request;
  c.req.bodyCache = {};
  // Unlike a fetch, a handler need not heed its signal.
  await new Promise<void>((resolve, reject) => {
    signal.addEventListener("abort", reject, { once: true });
    next().then(resolve, reject);
  });
  return answerOf(c);
}

async function runProxy(
  c: Context<GateEnv>,
  next: Next,
  outbound: Outbound,
  scope: Scope,
): ReturnType<Send> {
  let failure: Error | undefined;
  let isForwarded = false;
  let forwarded: Response | undefined;
  c.set("sluiceForward", async () => {
    isForwarded = true;
    try {
      forwarded = await forward(outbound, c.env);
      return forwarded;
    } catch (error) {
      // The gate reports and logs it. Thrown, it would reach the app's error handler, and be printed with its address.
      failure = new Error(describeError(error));
      return new Response(null, { status: 502 });
    }
  });
  try {
    await next();
    if (failure) throw failure;
    // Hono drops an answer that comes after the gate has given one, and a model's is still read for its usage.
    if (forwarded && scope.cancellation.isCanceled) return forwarded;
    return isForwarded ? answerOf(c) : new Withheld(answerOf(c));
  } catch (error) {
    if (isForwarded) throw error;
    return new Withheld(unreachable({ cause: describeError(error) }));
  } finally {
    // The context lives as long as the response, and the body need not.
    c.set("sluiceForward", undefined);
  }
}

/** Hono runs the handlers behind the gate once, so retries and fallbacks go straight to their address. */
export function sendThrough(c: Context<GateEnv>, next: Next, inbound: Inbound): Send {
  let hasRun = false;
  return (outbound, admission) => {
    const { isHost } = outbound.upstream;
    if (!isHost && (hasRun || outbound.route.upstream.isHost)) return forward(outbound, c.env);
    hasRun = true;
    c.set("sluice", decisionOf(admission));
    return isHost
      ? runHandlers(c, next, requestOf(outbound, inbound))
      : runProxy(c, next, outbound, admission.scope);
  };
}

/** The answer's own value wins, but for the headers that gather several. */
function isMissing(headers: Headers, [name, value]: [string, string]): boolean {
  const own = headers.get(name);
  return own === null || (["set-cookie", "vary"].includes(name) && !own.includes(value));
}

/** The response's headers that middleware in front of the gate has set. */
export function presetHeadersOf(c: Context): [string, string][] {
  return c.req.routeIndex === 0 ? [] : [...c.newResponse(null).headers];
}

/** Puts the gate's answer in place, with the headers that were set `earlier`. */
export function keepingHeaders(
  c: Context,
  earlier: readonly [string, string][],
): (response: Response) => void {
  return (response) => {
    const missing = earlier.filter((header) => isMissing(response.headers, header));
    for (const [name, value] of missing) response.headers.append(name, value);
    // Hono would merge the upstream's headers back in.
    c.res = undefined;
    c.res = response;
  };
}
