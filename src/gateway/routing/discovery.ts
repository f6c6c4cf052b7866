import { credentialSources, INVALID_TOKEN, readCredential } from "../../auth/credentials.ts";
import { NO_CREDENTIALS } from "../../auth/identify.ts";
import { acceptedStreamFormat, type Head } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import type { Source } from "../../lib/http/sources.ts";
import type { Policy, Route } from "../../policy/policy.ts";

/** The operator's token comes here, whatever the policy says of callers'. */
const AUTHORIZATION: Source = { kind: "header", name: "authorization" };
const RESOURCE_METADATA = "/.well-known/oauth-protected-resource";
const DISCOVERY =
  /^\/\.well-known\/(?:oauth-protected-resource|oauth-authorization-server|openid-configuration)(?:\/|$)|\/\.well-known\/openid-configuration$/;

/** An MCP client reads these documents to learn how to get its credentials, so it has none yet. */
export function isDiscovery(head: Head, route: Route): boolean {
  const isPlainGet = head.method === "GET" && acceptedStreamFormat(head) === undefined;
  return route.protocol === "mcp" && !route.auth && isPlainGet && DISCOVERY.test(head.url.pathname);
}

/** Adds the `WWW-Authenticate` header to a 401. */
export function withChallenge(
  refusal: Refusal,
  head: Head,
  policy: Policy,
  route?: Route,
): Refusal {
  if (refusal.code !== "unauthorized" || route?.auth) return refusal;
  const { issuer, scopes } = policy.auth.jwt ?? {};
  const { url } = head;
  const parameters: string[] = [];
  if (route?.protocol === "mcp" && issuer !== undefined) {
    const resource = url.pathname.replace(/\/$/, "");
    parameters.push(`resource_metadata="${url.origin}${RESOURCE_METADATA}${resource}"`);
    if (scopes) parameters.push(`scope="${scopes.join(" ")}"`);
  }
  const sources = [...credentialSources(policy.auth, route), AUTHORIZATION];
  if (refusal !== NO_CREDENTIALS && readCredential(sources, head) !== undefined)
    parameters.push(INVALID_TOKEN);
  const headers = { "www-authenticate": `Bearer ${parameters.join(", ")}` };
  return new Refusal(refusal.code, refusal.message, { headers });
}

/** The protected resource metadata of RFC 9728, if that is what the request asks for. */
export function serveResourceMetadata({ method, url }: Head, policy: Policy): Response | undefined {
  const { issuer, scopes } = policy.auth.jwt ?? {};
  const isAskedFor = `${url.pathname}/`.startsWith(`${RESOURCE_METADATA}/`);
  if (!isAskedFor || issuer === undefined) return undefined;

  const headers = { "access-control-allow-origin": "*", "access-control-allow-headers": "*" };
  if (method === "OPTIONS") return new Response(null, { status: 204, headers });
  if (method !== "GET" && method !== "HEAD") return undefined;
  const metadata = {
    resource: url.origin + url.pathname.slice(RESOURCE_METADATA.length),
    authorization_servers: [issuer],
    scopes_supported: scopes,
    bearer_methods_supported: ["header"],
  };
  return Response.json(metadata, { headers });
}
