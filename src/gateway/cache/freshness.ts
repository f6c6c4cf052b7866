import { mediaType, streamFormatOf } from "../../lib/http/head.ts";
import type { CacheSettings } from "../../policy/policy.ts";

/* What RFC 9111 lets the cache store and serve. It never revalidates: an old answer is fetched anew. */

const STORED_BY_DEFAULT = [200, 203, 204];
/** These are stored only if the upstream gives them a lifetime, as they may end at any moment. */
const STORED_IF_ASKED = [300, 301, 302, 307, 308, 404, 410];
/** The upstream must judge these requests itself. */
const BYPASSING_HEADERS = ["range", "if-match", "if-unmodified-since"];
const DIRECTIVE = /([^\s,=]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;

/** When an answer was made, and how long it may be served. */
export interface Freshness {
  readonly bornAtMs: number;
  readonly freshUntilMs: number;
  /** Until then, it may stand in for an upstream that is shed or failing. */
  readonly staleUntilMs: number;
}

/** Why an answer is not stored, as `Cache-Status` gives it. */
export type Unstorable =
  | "status"
  | "stream"
  | "set-cookie"
  | "no-store"
  | "no-cache"
  | "private"
  | "expired"
  | "vary"
  | "too-large"
  | "fallback"
  | "middleware";

/** The directives of `Cache-Control`, with their arguments. Of two with one name, the first counts. */
function directivesOf(headers: Headers): Map<string, string> {
  const found = [...(headers.get("cache-control") ?? "").matchAll(DIRECTIVE)].reverse();
  return new Map(
    found.map(([, name = "", quoted, bare]) => [name.toLowerCase(), quoted ?? bare ?? ""]),
  );
}

/** A count of seconds, in milliseconds. One that is malformed is zero. */
function millisOf(seconds: string | undefined): number | undefined {
  if (seconds === undefined) return undefined;
  return /^\d+$/.test(seconds) ? Math.min(Number(seconds), 2 ** 31) * 1000 : 0;
}

/** An HTTP date, or NaN. `Date.parse` alone would take "0" for the year 2000, and "3600" for 3600. */
function timeOf(date: string | null): number {
  return date?.includes(":") ? Date.parse(date) : NaN;
}

function lifetimeByExpiresMs(headers: Headers, nowMs: number): number | undefined {
  if (!headers.has("expires")) return undefined;
  return timeOf(headers.get("expires")) - (timeOf(headers.get("date")) || nowMs) || 0;
}

/** How long an answer may be served, or why it may not be stored. The upstream can shorten the route's times, and never lengthen them. */
export function freshnessOf(
  { status, headers }: Pick<Response, "status" | "headers">,
  { per, ttlMs, staleMs }: CacheSettings,
  nowMs: number,
): Freshness | Unstorable {
  const directives = directivesOf(headers);
  const isShared = per !== "user";
  const sharedMs = millisOf(directives.get("s-maxage"));
  const lifetimeMs =
    sharedMs ?? millisOf(directives.get("max-age")) ?? lifetimeByExpiresMs(headers, nowMs);
  const isAsked = lifetimeMs !== undefined && STORED_IF_ASKED.includes(status);
  if (!isAsked && !STORED_BY_DEFAULT.includes(status)) return "status";
  const type = headers.get("content-type");
  if (streamFormatOf(type) || mediaType(type) === "multipart/x-mixed-replace") return "stream";
  if (headers.has("set-cookie")) return "set-cookie";
  if (directives.has("no-store")) return "no-store";
  if (directives.has("no-cache")) return "no-cache";
  if (directives.has("private") && isShared) return "private";

  const bornAtMs = nowMs - (millisOf(headers.get("age")?.split(",")[0]) ?? 0);
  const freshUntilMs = Math.min(nowMs + ttlMs, bornAtMs + (lifetimeMs ?? Infinity));
  const mustBeFresh =
    directives.has("must-revalidate") ||
    directives.has("proxy-revalidate") ||
    sharedMs !== undefined;
  const allowedMs = millisOf(directives.get("stale-if-error")) ?? (mustBeFresh ? 0 : Infinity);
  const staleUntilMs = freshUntilMs + Math.min(staleMs, allowedMs);
  return staleUntilMs > nowMs ? { bornAtMs, freshUntilMs, staleUntilMs } : "expired";
}

/** Whether a GET must neither be answered from the cache nor fill it. */
export function bypassesCache(request: Headers): boolean {
  return (
    BYPASSING_HEADERS.some((name) => request.has(name)) || directivesOf(request).has("no-store")
  );
}

/** Whether the request's own directives allow an answer of this age. */
export function isAcceptable(request: Headers, answer: Freshness, nowMs: number): boolean {
  const directives = directivesOf(request);
  const ageMsMax = millisOf(directives.get("max-age")) ?? Infinity;
  const leftMsMin = millisOf(directives.get("min-fresh")) ?? -Infinity;
  return (
    !directives.has("no-cache") &&
    nowMs - answer.bornAtMs < ageMsMax &&
    answer.freshUntilMs - nowMs >= leftMsMin
  );
}

/** Whether the caller has this answer already, by its `If-None-Match` or else its `If-Modified-Since`. */
export function isNotModified(request: Headers, answer: Headers): boolean {
  const tags = request.get("if-none-match");
  if (tags === null)
    return timeOf(answer.get("last-modified")) <= timeOf(request.get("if-modified-since"));
  const own = answer.get("etag")?.replace(/^W\//, "");
  return tags === "*" || (tags.match(/"[^"]*"/g)?.some((tag) => tag === own) ?? false);
}
