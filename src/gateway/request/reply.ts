import { USAGE_HEADER } from "../../core/cost/usage-report.ts";
import type { LimitStatus } from "../../core/limits/limit.ts";
import { appendRateLimitFields } from "../../core/limits/rate-limit-fields.ts";
import { http } from "../../core/protocols/http.ts";
import type { ErrorBody, ErrorFormat } from "../../core/protocols/protocol.ts";
import type { Head } from "../../lib/http/head.ts";
import { describeError, Refusal } from "../../lib/http/refusal.ts";
import type { Route } from "../../policy/policy.ts";
import { applyCors } from "./cors.ts";
import type { Scope } from "./scope.ts";

/** Above this, the LLM SDKs would rather retry at once than wait, unless told not to. */
const SDK_WAIT_MS_MAX = 60_000;

/** How to answer one request: the format of its errors, and the headers that the gateway adds. */
export interface Reply {
  readonly scope: Scope;
  readonly head: Head;
  readonly errorFormat: ErrorFormat;
  readonly route?: Partial<Pick<Route, "cors" | "refusal">>;
  /** The limits to show in the `RateLimit` fields. */
  readonly limits?: readonly LimitStatus[];
  readonly headers?: Readonly<Record<string, string | undefined>>;
}

export function replyTo(
  head: Head,
  scope: Scope,
  route?: Reply["route"],
  errorFormat: ErrorFormat = http.errorFormat,
): Reply {
  return { scope, head, route, errorFormat };
}

export function internalError(error: unknown): Refusal {
  return new Refusal("internal_error", "The gateway failed.", { cause: describeError(error) });
}

/** Adds the gateway's headers to a response. Every response leaves through here. */
export function respond(reply: Reply, response: Response): Response {
  const { scope, limits = [], route } = reply;
  const { headers, status } = response;
  headers.set("x-request-id", scope.id);
  reply.errorFormat.adjustHeaders?.(headers, limits, Date.now());
  headers.delete(USAGE_HEADER);
  for (const name in reply.headers) {
    const value = reply.headers[name];
    if (value !== undefined) headers.set(name, value);
  }
  appendRateLimitFields(headers, limits);
  if (route?.cors) applyCors(headers, route.cors, reply.head);
  scope.note({ status });
  return response;
}

/** Sends a response that is already whole, and ends the request. */
export function respondWhole(reply: Reply, response: Response): Response {
  respond(reply, response);
  reply.scope.finish("ok");
  return response;
}

function retryHeaders({ isShed, details }: Refusal): Record<string, string> {
  const headers: Record<string, string> = { "cache-control": "no-store", ...details.headers };
  const waitMs = details.retryAfterMs;
  if (waitMs !== undefined) {
    headers["retry-after"] = String(Math.max(1, Math.ceil(waitMs / 1000)));
    headers["retry-after-ms"] = String(waitMs);
  }
  if (isShed && (waitMs ?? Infinity) > SDK_WAIT_MS_MAX) headers["x-should-retry"] = "false";
  return headers;
}

function formatError(
  { route, errorFormat, scope }: Reply,
  refusal: Refusal,
  isUsersOwn: boolean,
): ErrorBody & { status: number } {
  const style = route?.refusal;
  if (typeof style === "object" && isUsersOwn) {
    const isJson = /^\s*[{[]/.test(style.body);
    return { ...style, contentType: isJson ? "application/json" : "text/plain; charset=utf-8" };
  }
  const inBand = style === "in-band" && refusal.isShed && errorFormat.inBand?.(refusal, scope.id);
  return inBand
    ? { ...inBand, status: 200 }
    : { status: refusal.status, ...errorFormat.refusal(refusal, scope.id) };
}

export function finishRefused(scope: Scope, refusal: Refusal): void {
  scope.note({ refusal });
  scope.finish(scope.interruption === "client_left" ? "client_left" : refusal.code);
}

/**
 * Sends a refusal as the error that the route's clients expect, and ends the request.
 * `isUsersOwn` says that only limits on the one user refused, which a route's fixed answer requires.
 */
export function refuse(reply: Reply, refusal: Refusal, isUsersOwn = false): Response {
  const { status, contentType, body, headers: own } = formatError(reply, refusal, isUsersOwn);
  const headers = { ...retryHeaders(refusal), "content-type": contentType, ...own };
  const response = respond(reply, new Response(body || null, { status, headers }));
  finishRefused(reply.scope, refusal);
  return response;
}

/** Makes the same refusal again, for the request with this id. */
export type Wording = (requestId: string) => Response;

/** The wording of a response that `refuse` has made of these arguments. */
export function wordingOf(
  response: Response,
  reply: Reply,
  refusal: Refusal,
  isUsersOwn = false,
): Wording {
  const aroundId = formatError(reply, refusal, isUsersOwn).body.split(reply.scope.id);
  const init = { status: response.status, headers: new Headers(response.headers) };
  return (requestId) => {
    // A response takes a copy of its headers.
    init.headers.set("x-request-id", requestId);
    return new Response(aroundId.join(requestId) || null, init);
  };
}
