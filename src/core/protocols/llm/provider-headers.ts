import { PROVIDER_QUOTA } from "./quota-headers.ts";

/*
 * What may cross between a tenant and a provider, besides the bodies. Each provider and gateway has
 * its own headers for choosing a project, a key or a backend, and for naming them in the answer.
 * No list of those could be complete, so a header in a vendor's namespace, or with a word for an
 * account in its name, passes only if it is known to do neither. An app's own headers pass.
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

const VENDORS = `
  openai anthropic claude goog google gemini vertex firebase ms azure azureai azureml apim ocp aml
  amz amzn aws bedrock cf cloudflare vercel ai aig oci opc ibm databricks snowflake dashscope
  openrouter groq mistral cohere together fireworks deepseek xai grok cerebras sambanova pplx msh
  hf nvcf nvidia baseten modal codex chatgpt portkey helicone litellm bf kong envoy tfy requesty
  langfuse langsmith bt grpc`;
/** The words that make a header suspect as whole words of its name. */
const ACCOUNT_WORDS = `
  org orgs bill team teams key keys apikey jwt email owner principal model provider backend upstream
  region cost spend credit credits balance budget quota`;
/** The stems that make a header suspect anywhere in its name. */
const ACCOUNT_STEMS = `
  organi[sz]ation project workspace account billing subscription customer consumer tenant deployment
  auth token secret credential password signature cookie rate-?limit`;
/**
 * The headers that ask for another method, address or part than the gateway saw, or tell of the
 * caller's own.
 */
const DETOURS = `
  .*method-override x-http-method x-host .*forwarded.* x-(?:original|rewrite)-ur[il] x-real-ip
  true-client-ip referer range if-.*`;

const anyOf = (list: string): string => `(?:${list.trim().split(/\s+/).join("|")})`;
const SUSPECT = new RegExp(
  [
    `^(?:x-)?${anyOf(VENDORS)}-`,
    `(?:^|-)${anyOf(ACCOUNT_WORDS)}(?:-|$)`,
    anyOf(ACCOUNT_STEMS),
    `^${anyOf(DETOURS)}$`,
  ].join("|"),
);

/** Whether a header may choose or name an account. CGI-style servers read an underscore as a dash. */
const isSuspect = (name: string): boolean => SUSPECT.test(name.replaceAll("_", "-"));

/** What official clients send, and would otherwise be suspect. */
const REQUEST_HEADERS = new Set([
  "idempotency-key",
  "x-idempotency-key",
  "openai-beta",
  "anthropic-beta",
  "anthropic-dangerous-direct-browser-access",
  "anthropic-version",
  "x-goog-api-client",
  "x-ms-client-request-id",
  "x-ms-useragent",
  "x-openrouter-title",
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
  "openai-model",
  "openai-processing-ms",
  "openai-version",
  "x-gemini-service-tier",
  "x-ms-client-request-id",
]);

/** A route's `allow`, in which `header:NAME` and `query:NAME` add to these lists. */
type Allowed = ReadonlySet<string>;

function allowsHeader(allowed: Allowed, name: string): boolean {
  for (const entry of allowed) if (entry.toLowerCase() === `header:${name}`) return true;
  return false;
}

/** Whether official clients send a header. `name` is in lower case. */
export function isKnownRequestHeader(name: string): boolean {
  return REQUEST_HEADERS.has(name) || name.startsWith("x-stainless-");
}

export function mayReachProvider(name: string, allowed: Allowed): boolean {
  return isKnownRequestHeader(name) || !isSuspect(name) || allowsHeader(allowed, name);
}

/**
 * Whether a provider's header may pass. The quota headers get as far as the scheduler, and are then
 * replaced with the tenant's own.
 */
export function mayLeaveProvider(name: string, allowed: Allowed): boolean {
  return (
    !isSuspect(name) ||
    RESPONSE_HEADERS.has(name) ||
    PROVIDER_QUOTA.test(name) ||
    name.startsWith("access-control-") ||
    allowsHeader(allowed, name)
  );
}

/**
 * The part of a query that may reach the provider. A semicolon is escaped, as some servers would
 * find a second parameter behind it.
 */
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
