import { SignJWT, type JWTPayload } from "jose";
import { MANAGE_SCOPE } from "../src/lib/util/names.ts";
import type { Policy } from "../src/policy/policy.ts";
import { fail } from "./command.ts";

const TOKEN_LIFETIME = "30d";

export interface Identity {
  tenant: string;
  user?: string;
  team?: string;
  plan?: string;
  manage?: boolean;
}

/** `place` is a claim's name or a JSON pointer. */
function setClaim(payload: JWTPayload, place: string, value: string): void {
  const unescape = (key: string): string => key.replaceAll("~1", "/").replaceAll("~0", "~");
  const keys = place.startsWith("/") ? place.slice(1).split("/").map(unescape) : [place];
  const last = keys.pop() ?? place;
  const parent = keys.reduce((table, key) => (table[key] ??= {}) as JWTPayload, payload);
  parent[last] = value;
}

/** Signs an HS256 token that `policy` accepts. */
export function signToken({ auth: { jwt } }: Policy, identity: Identity): Promise<string> {
  if (!jwt?.secret) fail("The policy has no auth.jwt.secret, so only its issuer can make tokens.");
  const payload: JWTPayload = { iss: jwt.issuer, aud: jwt.audience ? jwt.audience[0] : undefined };
  for (const fact of ["tenant", "user", "team", "plan"] as const) {
    const [place] = jwt.claims[fact];
    const value = identity[fact];
    if (place !== undefined && value !== undefined) setClaim(payload, place, value);
  }
  if (identity.manage) payload.scope = MANAGE_SCOPE;
  return new SignJWT(payload)
    .setProtectedHeader({ alg: "HS256" })
    .setExpirationTime(TOKEN_LIFETIME)
    .sign(new TextEncoder().encode(jwt.secret));
}
