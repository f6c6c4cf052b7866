import type { Head } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { canonicalPath } from "../../lib/util/pattern.ts";
import type { Route } from "../../policy/policy.ts";
import { refuseDotSegments } from "./routing.ts";

export const FORWARD_AUTH_PATH = "/_sluice/service/forward-auth";
export const SERVICE_TOKEN_HEADER = "sluice-service-token";

const METHOD = /^[A-Z][A-Z_-]{0,31}$/i;
/** The URL parser would drop or rewrite what this leaves out, and the backend gets the path as it was. */
const TARGET = /^(\/[^\s#?\\]*)(?:\?[^\s#]*)?$/;

const badRequest = (message: string): Refusal => new Refusal("bad_request", message);

export function isForwardAuth({ url: { pathname } }: Head): boolean {
  return `${pathname}/`.startsWith(`${FORWARD_AUTH_PATH}/`);
}

/** Envoy repeats the client's method and appends its path. The other proxies name both in headers. */
function requestLineOf({ method, url, headers }: Head): [method: string, target: string] | Refusal {
  const appended = url.pathname.slice(FORWARD_AUTH_PATH.length);
  const target = headers.get("x-forwarded-uri");
  if (appended !== "") {
    // Either could be the client's own choice, so neither can be believed.
    return target === null
      ? [method, appended + url.search]
      : badRequest("X-Forwarded-Uri: cannot be sent with a path after /forward-auth; send one.");
  }
  if (target === null)
    return badRequest("X-Forwarded-Uri: is missing; have the proxy send the path and query.");
  const named = headers.get("x-forwarded-method") ?? "";
  return METHOD.test(named)
    ? [named.toUpperCase(), target]
    : badRequest("X-Forwarded-Method: is not a method; have the proxy send the client's.");
}

/** The address that the proxy added. A client can write those before it, and Cloudflare may add the proxy's own after it. */
function forwardedAddress(headers: Headers): string | undefined {
  const addresses = (headers.get("x-forwarded-for")?.split(",") ?? []).map((it) => it.trim());
  const endsWithProxy =
    addresses.length > 1 && addresses.at(-1) === headers.get("cf-connecting-ip");
  return addresses.at(endsWithProxy ? -2 : -1);
}

/** The request that a proxy asks about, as it would have reached the gateway. The proxy must have shown its token. */
export function forwardedHead(asking: Head): Head | Refusal {
  const line = requestLineOf(asking);
  if (line instanceof Refusal) return line;
  const [method, target] = line;
  const path = TARGET.exec(target)?.[1];
  if (path === undefined)
    return badRequest('The path must start with "/", and have no space, backslash or "#".');
  if (refuseDotSegments({ method, path: canonicalPath(path) }))
    return badRequest("The path has a dot segment.");

  const headers = new Headers(asking.headers);
  headers.delete(SERVICE_TOKEN_HEADER);
  headers.set("cf-connecting-ip", forwardedAddress(asking.headers) ?? "");
  return { method, url: new URL(asking.url.origin + target), headers };
}

/** What a route does that needs the body or the response, neither of which a proxy shows. */
function needOf({ protocol, bodyPointers, reserve, jobs, targets }: Route): string | undefined {
  if (protocol !== "http") return `speaks ${protocol}`;
  if (bodyPointers.length > 0) return "reads facts from the body";
  if (reserve) return "reserves tokens or spend";
  if (jobs?.isAlways) return "makes jobs";
  const guarded = targets.find(({ upstream }) => upstream.capacity)?.upstream.name;
  return guarded && `goes to "${guarded}", which has a capacity, classes or a breaker`;
}

/** Refuses a route whose rules would go unenforced if a proxy sent its requests. */
export function refuseUnforwardable(route: Route): Refusal | undefined {
  const need = needOf(route);
  if (need === undefined) return undefined;
  const message = `The route "${route.name}" ${need}, so forward-auth cannot decide for it. Send its requests through the gateway.`;
  return new Refusal("not_configured", message);
}
