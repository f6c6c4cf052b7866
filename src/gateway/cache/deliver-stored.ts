import type { LimitStatus } from "../../core/limits/limit.ts";
import { BODILESS_STATUSES } from "../../lib/http/head.ts";
import type { RequestContext } from "../proxy/context.ts";
import { deliverPlain } from "../proxy/deliver-plain.ts";
import { replyTo } from "../request/reply.ts";
import type { Operation } from "../routing/operation.ts";
import { isNotModified } from "./freshness.ts";
import type { StoredAnswer } from "./store.ts";

/** What a 304 leaves out, as it describes a body (RFC 9110, 15.4.5). */
const BODY_HEADERS = ["content-encoding", "content-language", "content-length", "content-type"];

/** The value of `Cache-Status` (RFC 9211): this cache's member, after those of the caches behind it. */
export function cacheStatus(answer: Headers, parameters: string): string {
  const earlier = answer.get("cache-status");
  return `${earlier ? `${earlier}, ` : ""}Sluicegate; ${parameters}`;
}

/** Answers from the cache, under the same rules for a slow client as any other body. */
export function deliverStored(
  { inbound, scope }: RequestContext,
  { route, description }: Operation,
  stored: StoredAnswer,
  limits: readonly LimitStatus[],
  parameters: string,
): Promise<Response> {
  const nowMs = Date.now();
  const headers = new Headers(stored.headers);
  const ttlSeconds = Math.floor((stored.freshUntilMs - nowMs) / 1000);
  headers.set("cache-status", cacheStatus(headers, `${parameters}; ttl=${ttlSeconds}`));
  headers.set("age", String(Math.max(0, Math.floor((nowMs - stored.bornAtMs) / 1000))));
  const status =
    stored.status < 300 && isNotModified(inbound.headers, headers) ? 304 : stored.status;
  if (status === 304) for (const name of BODY_HEADERS) headers.delete(name);
  const body = BODILESS_STATUSES.includes(status) ? null : stored.body;
  if (body) headers.set("content-length", String(stored.bodyBytes));

  scope.note({ isFromCache: true });
  scope.limitDuration(route.durationMsMax);
  const reply = { ...replyTo(inbound, scope, route, description.errorFormat), limits };
  const { stallMs } = route.stream;
  const statusText = status === 304 ? "Not Modified" : stored.statusText;
  return deliverPlain(reply, new Response(body, { status, statusText, headers }), { stallMs });
}
