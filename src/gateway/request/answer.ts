import { USAGE_HEADER } from "../../core/cost/usage-report.ts";
import { appendRateLimitFields } from "../../core/limits/rate-limit-fields.ts";
import type { ErrorBody } from "../../core/protocols/protocol.ts";
import type { Refusal } from "../../lib/http/refusal.ts";
import { applyCors } from "./cors.ts";
import type { Exchange } from "./exchange.ts";

/** Above this, the LLM SDKs would rather retry at once than wait, unless told not to. */
const SDK_WAIT_MS_MAX = 60_000;

type Init = ResponseInit & { status: number; headers: Headers };

/** Every response leaves through here, to get the headers that the gateway adds. */
export function respond(exchange: Exchange, body: BodyInit | null, init: Init): Response {
  const { headers } = init;
  headers.set("x-request-id", exchange.id);
  exchange.errorFormat.adjustHeaders?.(headers, exchange.readings, Date.now());
  headers.delete(USAGE_HEADER);
  for (const [name, value] of exchange.addedHeaders) headers.set(name, value);
  appendRateLimitFields(headers, exchange.readings);
  const cors = exchange.cors ?? exchange.route?.cors;
  if (cors) applyCors(headers, cors, exchange);
  exchange.status = init.status;
  return new Response(body, init);
}

/** Sends a response that the gateway made itself. */
export function answerOwn(exchange: Exchange, own: Response): Response {
  // A stream has passed through `respond` already, and ends by itself.
  if (exchange.status !== undefined) return own;
  const { body, status, headers } = own;
  const response = respond(exchange, body, { status, headers: new Headers(headers) });
  exchange.finish("ok");
  return response;
}

function retryHeaders({ isShed, details }: Refusal): Headers {
  const headers = new Headers({ "cache-control": "no-store", ...details.headers });
  const waitMs = details.retryAfterMs;
  if (waitMs !== undefined) {
    headers.set("retry-after", String(Math.max(1, Math.ceil(waitMs / 1000))));
    headers.set("retry-after-ms", String(waitMs));
  }
  if (isShed && (waitMs ?? Infinity) > SDK_WAIT_MS_MAX) headers.set("x-should-retry", "false");
  return headers;
}

interface Worded extends ErrorBody {
  readonly status: number;
}

function word({ route, errorFormat, id }: Exchange, refusal: Refusal, isUsersOwn: boolean): Worded {
  const style = route?.refusal;
  if (typeof style === "object" && isUsersOwn) {
    const isJson = /^\s*[{[]/.test(style.body);
    return { ...style, contentType: isJson ? "application/json" : "text/plain; charset=utf-8" };
  }
  const inBand = style === "in-band" && refusal.isShed && errorFormat.inBand?.(refusal, id);
  return inBand
    ? { ...inBand, status: 200 }
    : { status: refusal.status, ...errorFormat.refusal(refusal, id) };
}

/** `isUsersOwn` says that only limits on the one user refused, which a fixed answer requires. */
export function answerRefusal(exchange: Exchange, refusal: Refusal, isUsersOwn = false): Response {
  const { status, contentType, body, headers: own = {} } = word(exchange, refusal, isUsersOwn);
  const headers = retryHeaders(refusal);
  headers.set("content-type", contentType);
  for (const [name, value] of Object.entries(own)) headers.set(name, value);
  const response = respond(exchange, body || null, { status, headers });
  exchange.finishRefused(refusal);
  return response;
}
