import { PROVIDER_QUOTA } from "./quota-headers.ts";

/*
 * What may cross between a tenant and a provider, besides the bodies. Each provider and gateway has
 * its own headers for choosing a project, a key or a backend, and for naming them in the answer.
 * No list of those could be complete, so these list what is known to do neither.
 */

/** Where providers put their id of a call, the most telling first. */
export const REQUEST_ID_HEADERS = [
  "request-id",
  "x-request-id",
  "apim-request-id",
  "x-amzn-requestid",
  "x-goog-request-id",
  "mistral-correlation-id",
  "x-generation-id",
  "x-litellm-call-id",
];

const REQUEST_HEADERS = new Set([
  "accept",
  "accept-encoding",
  "accept-language",
  "content-type",
  "idempotency-key",
  "origin",
  "user-agent",
  "traceparent",
  "tracestate",
  "openai-beta",
  "x-client-request-id",
  "anthropic-beta",
  "anthropic-dangerous-direct-browser-access",
  "anthropic-version",
  "x-app",
  "x-goog-api-client",
  "x-server-timeout",
  // Azure's clients.
  "extra-parameters",
  "x-ms-client-request-id",
  "x-ms-useragent",
  // OpenRouter's names for the calling app.
  "http-referer",
  "x-openrouter-title",
  "x-title",
]);

const QUERY_PARAMETERS = new Set([
  "api-version",
  "beta",
  "alt",
  "$alt",
  "prettyPrint",
  // The rest are for lists of models.
  "after",
  "after_id",
  "before_id",
  "client_version",
  "lifecycle",
  "lifecycle[]",
  "limit",
  "pageSize",
  "pageToken",
  "page_size",
  "page_token",
]);

const RESPONSE_HEADERS = new Set([
  ...REQUEST_ID_HEADERS,
  "allow",
  "cache-control",
  "content-encoding",
  "content-language",
  "content-length",
  "content-type",
  "date",
  "deprecation",
  "location",
  "sunset",
  "transfer-encoding",
  "vary",
  "x-content-type-options",
  "retry-after",
  "retry-after-ms",
  "x-should-retry",
  "openai-model",
  "openai-processing-ms",
  "openai-version",
  "x-gemini-service-tier",
  "x-ms-client-request-id",
  "sluice-usage",
]);

/** A route's `allow`, in which `header:NAME` and `query:NAME` add to these lists. */
type Allowed = ReadonlySet<string>;

function allowsHeader(allowed: Allowed, name: string): boolean {
  for (const entry of allowed) if (entry.toLowerCase() === `header:${name}`) return true;
  return false;
}

/** `name` is in lower case. */
export function isHarmlessRequestHeader(name: string): boolean {
  return REQUEST_HEADERS.has(name) || name.startsWith("x-stainless-");
}

export function mayReachProvider(name: string, allowed: Allowed): boolean {
  return isHarmlessRequestHeader(name) || allowsHeader(allowed, name);
}

/** The quota headers get as far as the scheduler, and are then replaced with the tenant's own. */
export function mayLeaveProvider(name: string, allowed: Allowed): boolean {
  return (
    RESPONSE_HEADERS.has(name) ||
    PROVIDER_QUOTA.test(name) ||
    name.startsWith("access-control-") ||
    allowsHeader(allowed, name)
  );
}

/** A semicolon is escaped, as some servers would find a second parameter behind it. */
export function searchForProvider(search: string, allowed: Allowed): string {
  if (search === "") return "";
  const kept = search
    .slice(1)
    .split("&")
    .filter((pair) => {
      const [name = ""] = new URLSearchParams(`&${pair}`).keys();
      return QUERY_PARAMETERS.has(name) || allowed.has(`query:${name}`);
    });
  return kept.length > 0 ? `?${kept.join("&").replaceAll(";", "%3B")}` : "";
}
