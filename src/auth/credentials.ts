import type { Head } from "../lib/http/head.ts";
import { readSources, type Source } from "../lib/http/sources.ts";
import type { Policy, Route } from "../policy/policy.ts";

/** The part of a challenge that tells a client to get a new token (RFC 6750, 3.1). */
export const INVALID_TOKEN = 'error="invalid_token"';

/** The query parameter that Google's APIs take in place of each of these headers. */
const GOOGLE_QUERY_FORMS = new Map([
  ["x-goog-api-key", "key"],
  ["authorization", "access_token"],
]);

/** Where a request to a route may carry its token or key. */
export function credentialSources(
  { from }: Policy["auth"],
  route: Partial<Pick<Route, "protocol">> | undefined,
): readonly Source[] {
  if (route?.protocol !== "gemini") return from;
  const inQuery = from.flatMap(({ kind, name }): Source[] => {
    const parameter = kind === "header" ? GOOGLE_QUERY_FORMS.get(name.toLowerCase()) : undefined;
    return parameter === undefined ? [] : [{ kind: "query", name: parameter }];
  });
  return [...from, ...inQuery];
}

/** The first credential that is there. A client with an empty token sends a bare `Bearer`. */
export function readCredential(sources: readonly Source[], head: Head): string | undefined {
  for (const source of sources) {
    const value = readSources([source], head);
    if (value !== undefined && !/^bearer$/i.test(value)) return value;
  }
  return undefined;
}
