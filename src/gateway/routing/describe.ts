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
import type { RequestBody } from "../request/body.ts";
import type { Exchange } from "../request/exchange.ts";
import { pseudonymize, secretsAmong } from "../request/pseudonyms.ts";

export interface Described extends Description {
  readonly user: string | undefined;
  readonly idempotencyKey: string | undefined;
  /** The request's, less the prefix that the route strips. */
  readonly path: string;
}

const UNREADABLE = ["broken_json", "unsupported_encoding"];

async function readBody(
  exchange: Exchange,
  route: Route,
  body: RequestBody,
  path: string,
): Promise<JsonBody | Refusal | undefined> {
  if (PROTOCOLS[route.protocol].needsBody(exchange, body.isPresent, path)) return body.json();
  if (route.bodyPointers.length === 0 || !body.isPresent) return undefined;
  const json = await body.json();
  if (!(json instanceof Refusal) || !UNREADABLE.includes(json.code)) return json;
  // A form or a file has no facts to give. Anything that a server might take for JSON must be JSON.
  const { headers } = exchange;
  const claimsJson = mediaType(headers.get("content-type")).endsWith("json");
  return claimsJson || headers.has("content-encoding") || body.resemblesJson ? json : undefined;
}

function refuseLongName(names: object): Refusal | undefined {
  const long = Object.entries(names).find(
    ([, name]) => typeof name === "string" && name.length > NAME_CHARS_MAX,
  );
  return (
    long &&
    new Refusal("bad_request", `The ${long[0]} is longer than ${NAME_CHARS_MAX} characters.`)
  );
}

/** What the route's protocol makes of a request, with the route's `facts` filling the gaps. */
export async function describe(
  exchange: Exchange,
  route: Route,
  body: RequestBody,
  verifiedUser: string | undefined,
): Promise<Described | Refusal> {
  const [, path] = splitPrefix(exchange.url.pathname, route.strippedSegments);
  const json = await readBody(exchange, route, body, path);
  if (json instanceof Refusal) return json;
  const description = PROTOCOLS[route.protocol].describe(exchange, json, path);
  if (description instanceof Refusal) return description;
  exchange.errorFormat = description.errorFormat;

  const fact = (name: keyof Route["facts"]): string | undefined =>
    readSources(route.facts[name], exchange, json?.value);
  const user = verifiedUser ?? fact("user");
  const calls = description.calls.map(({ tool, model, ...call }) => ({
    ...call,
    tool: tool ?? fact("tool"),
    model: model ?? fact("model"),
  }));
  const fault =
    description.fault ??
    route.bodyPointers.map((it) => refuseMiscasedPath(json?.value, it)).find(Boolean) ??
    [{ user }, ...calls].map(refuseLongName).find(Boolean);
  if (fault) return fault;

  // Some servers keep their state in the session id, so a long one is no fault of the caller's.
  const session = description.session ?? fact("session");
  const isLong = session !== undefined && session.length > NAME_CHARS_MAX;
  const idempotencyKey = fact("idempotency_key");
  if ([session, idempotencyKey].some((it) => it !== undefined && json?.abridged?.hasStandIn(it))) {
    return new Refusal(
      "bad_request",
      `The session or idempotency key is above ${LONG_STRING_BYTES} bytes.`,
    );
  }
  const names = { user, session, tool: calls[0]?.tool, model: calls[0]?.model };
  const secrets = secretsAmong(names, exchange, route);
  exchange.session = session;
  if (secrets.length > 0) exchange.pseudonyms = await pseudonymize(secrets);
  return {
    ...description,
    calls,
    path,
    user,
    idempotencyKey,
    session: isLong ? await digest(session) : session,
  };
}
