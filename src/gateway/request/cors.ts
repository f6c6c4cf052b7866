import type { Head } from "../../lib/http/head.ts";
import type { CorsConfig } from "../../policy/schema.ts";

const PREFLIGHT_CACHE_S = 7200;

/** The method that a preflight asks about, if the request is one. */
export function preflightMethod({ method, headers }: Head): string | undefined {
  if (method !== "OPTIONS" || !headers.has("origin")) return undefined;
  return headers.get("access-control-request-method") ?? undefined;
}

function allowOrigin(response: Headers, cors: CorsConfig, { headers }: Head): boolean {
  response.append("vary", "Origin");
  const origin = headers.get("origin") ?? "";
  const allowed = cors.origins.find((listed) => listed === "*" || listed === origin);
  if (allowed === undefined) return false;
  response.set("access-control-allow-origin", allowed);
  if (cors.credentials) response.set("access-control-allow-credentials", "true");
  return true;
}

/** A preflight has no credentials and costs nothing. An allowed origin may send whatever it asks to. */
export function answerPreflight(cors: CorsConfig, head: Head, method: string): Response {
  const headers = new Headers({
    vary: "Access-Control-Request-Method, Access-Control-Request-Headers",
  });
  if (allowOrigin(headers, cors, head)) {
    headers.set("access-control-allow-methods", method);
    headers.set(
      "access-control-allow-headers",
      head.headers.get("access-control-request-headers") ?? "",
    );
    headers.set("access-control-max-age", String(PREFLIGHT_CACHE_S));
  }
  return new Response(null, { status: 204, headers });
}

/** Replaces the upstream's CORS headers with the route's, and lets the page read every header. */
export function applyCors(response: Headers, cors: CorsConfig, head: Head): void {
  const names = [...response.keys()];
  const isCors = (name: string): boolean => name.startsWith("access-control-");
  for (const name of names.filter(isCors)) response.delete(name);
  if (!allowOrigin(response, cors, head)) return;
  // A wildcard would not do for a request with credentials.
  const exposed = names.filter((name) => !isCors(name) && name !== "set-cookie");
  response.set("access-control-expose-headers", exposed.join(", "));
}
