import type { Source } from "../../lib/http/sources.ts";
import { digest } from "../../lib/util/digest.ts";
import { NAME_CHARS_MAX } from "../../lib/util/names.ts";
import type { Route } from "../../policy/policy.ts";
import type { RequestNotes } from "./notes.ts";

type Names = Readonly<Record<"user" | "team" | "session" | "tool" | "model", string | undefined>>;

/** A limit for each upstream key, say, reads its user from such a header. */
const CREDENTIAL_NAME = /authorization|cookie|credential|jwt|key|pass|secret|session|token/i;

function isPrivate({ kind, name }: Source, { auth }: Route): boolean {
  return (
    kind === "cookie" ||
    kind === "query" ||
    name.toLowerCase() === auth?.header.toLowerCase() ||
    CREDENTIAL_NAME.test(name)
  );
}

/** The names that no log or metric may show: those that may be a credential, or a query's value. */
export function secretsAmong(
  names: Names,
  verified: Partial<Names> | undefined,
  headers: Headers,
  route: Route,
): string[] {
  const secrets: string[] = [];
  for (const fact of ["user", "team", "tool", "model"] as const) {
    const name = names[fact];
    if (name === undefined || name === verified?.[fact]) continue;
    if (route.facts[fact]?.some((source) => isPrivate(source, route))) secrets.push(name);
  }
  const { session } = names;
  if (session === undefined) return secrets;
  // MCP forbids the use of its own header for authentication.
  const isPublic = session === headers.get("mcp-session-id") && session.length <= NAME_CHARS_MAX;
  return isPublic ? secrets : [...secrets, session];
}

/** A stand-in for each, by which its lines can still be joined. */
export async function pseudonymize(secrets: readonly string[]): Promise<Map<string, string>> {
  const pairs = secrets.map(async (secret) => [secret, `#${await digest(secret)}`] as const);
  return new Map(await Promise.all(pairs));
}

export function forLog({ pseudonyms }: RequestNotes, name: string | undefined): string | undefined {
  return name === undefined ? undefined : (pseudonyms?.get(name) ?? name);
}
