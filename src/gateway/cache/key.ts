import { isAnonymous } from "../../lib/util/names.ts";
import type { CacheSettings, Policy } from "../../policy/policy.ts";
import { ACCOUNT_CREDENTIAL, forwardedHead } from "../proxy/outbound.ts";
import type { Inbound } from "../request/inbound.ts";
import type { Operation } from "../routing/operation.ts";

/** Servers answer by these without saying so in `Vary`, so one caller could choose what the next is given. */
const STEERING_HEADER =
  /^(?:cookie|forwarded|x-(?:host|forwarded-(?:host|port|prefix|proto|scheme|server)|original-ur[il]|rewrite-url|http-method|(?:http-)?method-override))$/;
/** The gateway gives these a new value for each request. */
const NEVER_ALIKE = ["*", "x-request-id", "forwarded"];

/** Which requests may share an answer. Both parts hold secrets, so only their digests may be stored. */
export interface CacheKey {
  /** The gateway's own, as the caller addressed it. */
  readonly origin: string;
  /** What two requests must have in common, whatever the answer says. */
  readonly primary: string;
  /** What they must have in common besides, for an answer that varies by these headers. */
  readonly variant: (vary: readonly string[]) => string;
}

/** Who shares answers with this caller. Absent if the gateway cannot tell the caller from others. */
function audienceOf({ caller, route, description }: Operation, per: CacheSettings["per"]): unknown {
  if (per === "all") return per;
  // Anyone may be the next anonymous caller at an address.
  if (!caller || isAnonymous(caller.tenant)) return undefined;
  const { tenant, user, keyHash, token } = caller;
  if (per === "tenant") return { tenant };
  // One user, or one key, may act for several teams, and be shown something else in each.
  const { team } = description;
  if (user !== undefined) return { tenant, team, user };
  // Any caller can assert any user, so that name counts only beside the credential that it came with.
  const asserted = description.user;
  const credential = keyHash ?? token;
  const isKnown = credential !== undefined || (route.auth !== undefined && asserted !== undefined);
  return isKnown ? { tenant, team, credential, asserted } : undefined;
}

/** A request's key, or nothing if it can share an answer with no other. */
export function cacheKeyOf(
  policy: Policy,
  inbound: Inbound,
  operation: Operation,
  { per }: CacheSettings,
): CacheKey | undefined {
  const audience = audienceOf(operation, per);
  if (!audience) return undefined;
  const { route, caller } = operation;
  const { origin, pathname } = inbound.url;
  const heads = route.targets.map(({ upstream }) =>
    forwardedHead(policy, operation, upstream, inbound),
  );
  const sent = heads.map(({ search, headers }) => [
    search,
    [...headers].filter(([name]) => ACCOUNT_CREDENTIAL.test(name) || STEERING_HEADER.test(name)),
  ]);
  // An app's own handlers are told the plan, which no `Vary` can name.
  const plan = route.targets.some(({ upstream }) => upstream.isHost) ? caller?.plan : undefined;
  const deployment = [policy.version(), policy.keySecrets[0]];
  return {
    origin,
    primary: JSON.stringify([deployment, route.name, plan, audience, origin, pathname, sent]),
    // The caller's own value counts too: `Vary: Authorization` still means that, though the gateway removes it.
    variant: (vary) =>
      JSON.stringify(
        vary.map((name) => [inbound, ...heads].map(({ headers }) => headers.get(name))),
      ),
  };
}

/** The request headers by which an answer varies, or nothing if no second request could match it. */
export function varyOf(answer: Headers): string[] | undefined {
  const names = new Set(
    answer
      .get("vary")
      ?.toLowerCase()
      .match(/[^\s,]+/g),
  );
  const isUnmatchable = (name: string): boolean =>
    NEVER_ALIKE.includes(name) || !/^[\w!#$%&'*+.^`|~-]+$/.test(name);
  if ([...names].some(isUnmatchable)) return undefined;
  // A user or a team is named within its tenant.
  if ([...names].some((name) => name.startsWith("sluice-"))) names.add("sluice-tenant");
  // Servers often forget to name these two.
  if (answer.has("content-encoding")) names.add("accept-encoding");
  if ((answer.get("access-control-allow-origin") ?? "*") !== "*") names.add("origin");
  return [...names].sort();
}
