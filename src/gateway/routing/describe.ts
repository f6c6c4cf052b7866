import type { Caller } from "../../auth/caller.ts";
import type { Call } from "../../core/limits/descriptor.ts";
import { PROTOCOLS } from "../../core/protocols/index.ts";
import type { Description } from "../../core/protocols/protocol.ts";
import { LONG_STRING_BYTES } from "../../lib/http/abridged-json.ts";
import { mediaType } from "../../lib/http/head.ts";
import type { JsonBody } from "../../lib/http/json-body.ts";
import { refuseMiscasedPath } from "../../lib/http/miscased.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { readSources } from "../../lib/http/sources.ts";
import { digest } from "../../lib/util/digest.ts";
import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import { splitPrefix } from "../../lib/util/pattern.ts";
import type { Route } from "../../policy/policy.ts";
import type { Inbound } from "../request/inbound.ts";
import { pseudonymize, secretsAmong } from "../request/pseudonyms.ts";
import type { Scope } from "../request/scope.ts";

export interface Described extends Description {
  readonly user: string | undefined;
  readonly team?: string;
  readonly idempotencyKey: string | undefined;
  /** The request's, less the prefix that the route strips. */
  readonly path: string;
  /** What telemetry shows in place of names that may be credentials. */
  readonly pseudonyms?: ReadonlyMap<string, string>;
}

const UNREADABLE = ["broken_json", "unsupported_encoding"];
const KEY_TOO_LONG = new Refusal(
  "bad_request",
  `The session or idempotency key is above ${LONG_STRING_BYTES} bytes.`,
);

/** Reads a body for the route's `facts` alone. */
async function readForFacts({ body, headers }: Inbound): Promise<JsonBody | Refusal | undefined> {
  const json = await body.json();
  if (!(json instanceof Refusal) || !UNREADABLE.includes(json.code)) return json;
  // A form or a file has no facts to give. Anything that a server might take for JSON must be JSON.
  const claimsJson = mediaType(headers.get("content-type")).endsWith("json");
  return claimsJson || headers.has("content-encoding") || body.resemblesJson ? json : undefined;
}

/** Begins to read the body, if the protocol or a fact needs it. */
function readBody(
  inbound: Inbound,
  route: Route,
  path: string,
): Promise<JsonBody | Refusal | undefined> | undefined {
  const { body } = inbound;
  if (PROTOCOLS[route.protocol].needsBody(inbound, body.isPresent, path)) return body.json();
  return route.bodyPointers.length > 0 && body.isPresent ? readForFacts(inbound) : undefined;
}

function refuseLongName(fact: string, name = ""): Refusal | undefined {
  return name.length > NAME_CHARS_MAX
    ? new Refusal("bad_request", `The ${fact} is longer than ${NAME_CHARS_MAX} characters.`)
    : undefined;
}

function refuseLongNames(calls: readonly Call[]): Refusal | undefined {
  let refusal: Refusal | undefined;
  for (const { rpc, tool, model } of calls)
    refusal ??=
      refuseLongName("rpc", rpc) ?? refuseLongName("tool", tool) ?? refuseLongName("model", model);
  return refusal;
}

/**
 * What the route's protocol makes of a request, with the route's `facts` filling the gaps. Once the
 * protocol has chosen the format of its errors, a refusal comes as the description's `fault`.
 */
export async function describe(
  inbound: Inbound,
  route: Route,
  verified: Pick<Caller, "user" | "team"> | undefined,
  scope: Scope,
): Promise<Described | Refusal> {
  const [, path] = splitPrefix(inbound.url.pathname, route.strippedSegments);
  const reading = readBody(inbound, route, path);
  const json = reading && (await reading);
  if (json instanceof Refusal) return json;
  const description = PROTOCOLS[route.protocol].describe(inbound, json, path, route.model);
  if (description instanceof Refusal) return description;

  const fact = (name: keyof Route["facts"]): string | undefined =>
    readSources(route.facts[name], inbound, json?.value);
  const user = verified?.user ?? fact("user");
  const team = verified?.team ?? fact("team");
  const calls = description.calls.map((call) => ({
    ...call,
    tool: call.tool ?? fact("tool"),
    model: call.model ?? fact("model"),
  }));
  const session = description.session ?? fact("session");
  const idempotencyKey = fact("idempotency_key");
  const isAbridged = [session, idempotencyKey].some(
    (it) => it !== undefined && json?.abridged?.hasStandIn(it),
  );
  const fault =
    description.fault ??
    route.bodyPointers.map((it) => refuseMiscasedPath(json?.value, it)).find(Boolean) ??
    refuseLongName("user", user) ??
    refuseLongName("team", team) ??
    refuseLongNames(calls) ??
    (isAbridged ? KEY_TOO_LONG : undefined);
  if (fault) return { ...description, calls, path, user, team, idempotencyKey, fault };

  const names = { user, team, session, tool: calls[0]?.tool, model: calls[0]?.model };
  // A job's stored user may have come from a credential, so only a caller's token vouches for one.
  const secrets = secretsAmong(names, scope.notes.caller, inbound.headers, route);
  const pseudonyms = secrets.length > 0 ? await pseudonymize(secrets) : undefined;
  scope.note({ session, pseudonyms });
  // Some servers keep their state in the session id, so a long one is no fault of the caller's.
  const isLong = session !== undefined && session.length > NAME_CHARS_MAX;
  const counted = isLong ? await digest(session) : session;
  return { ...description, calls, path, user, team, idempotencyKey, pseudonyms, session: counted };
}
