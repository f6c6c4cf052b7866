import { errors, jwtVerify, type JWTPayload, type JWTVerifyGetKey } from "jose";
import { Refusal } from "../lib/http/refusal.ts";
import { toBytes } from "../lib/util/bytes.ts";
import { importHmacKey } from "../lib/util/hmac.ts";
import { asName, valueAt } from "../lib/util/json.ts";
import { isTenantId, NAME_CHARS_MAX, TENANT_ID_RULE } from "../lib/util/names.ts";
import type { JwtConfig } from "../policy/schema.ts";
import { Jwks, KeysUnavailable, REFETCH_INTERVAL_MS, type JwksPorts } from "./jwks.ts";
import { grantsManager } from "./manager.ts";

// The policy picks the list, never the token: a public key must not serve as an HMAC secret.
const SECRET_ALGORITHMS = ["HS256"];
const PUBLIC_KEY_ALGORITHMS = ["RS", "PS", "ES"]
  .flatMap((family) => [256, 384, 512].map((bits) => `${family}${bits}`))
  .concat("EdDSA", "Ed25519");

/** How far ahead an issuer's clock may run, since a token is used the moment it is made. */
const NOT_BEFORE_TOLERANCE_S = 5;

export interface Claims {
  readonly tenantId: string;
  readonly user: string | undefined;
  readonly team: string | undefined;
  readonly plan: string | undefined;
  readonly isManager: boolean;
  readonly expiresAtMs: number;
}

export type VerifyJwt = (token: string, nowMs: number) => Promise<Claims | Refusal>;

function invalid(reason: string): Refusal {
  return new Refusal("unauthorized", `The token is not valid: ${reason}.`);
}

/** Some issuers give a team as a list. To read that as no team would free the caller of its limits. */
const firstName = (claim: unknown): string | undefined =>
  asName(Array.isArray(claim) ? claim[0] : claim);

function readClaim(
  payload: JWTPayload,
  names: readonly string[],
  read = asName,
): string | undefined {
  for (const name of names) {
    const value = read(name.startsWith("/") ? valueAt(payload, name) : payload[name]);
    if (value !== undefined) return value;
  }
  return undefined;
}

function readClaims(payload: JWTPayload, config: JwtConfig): Claims | Refusal {
  const { claims } = config;
  const tenantId = readClaim(payload, claims.tenant);
  const user = readClaim(payload, claims.user);
  const team = readClaim(payload, claims.team, firstName);
  if (tenantId === undefined) return invalid(`it has no ${claims.tenant.join(" or ")} claim`);
  if (!isTenantId(tenantId)) return invalid(`its tenant id must ${TENANT_ID_RULE}`);
  for (const [fact, name = ""] of Object.entries({ user, team })) {
    if (name.length > NAME_CHARS_MAX)
      return invalid(`its ${fact} is longer than ${NAME_CHARS_MAX} characters`);
  }
  return {
    tenantId,
    user,
    team,
    plan: readClaim(payload, claims.plan),
    isManager: grantsManager(payload, config),
    expiresAtMs: (payload.exp ?? 0) * 1000,
  };
}

function keySource({ jwks, secret }: JwtConfig, ports: JwksPorts): JWTVerifyGetKey {
  if (jwks !== undefined) {
    const keys = new Jwks(jwks, ports);
    return (header) => keys.keyFor(header);
  }
  let key: CryptoKey | undefined;
  return async () => (key ??= await importHmacKey(toBytes(secret ?? "")));
}

export function createJwtVerifier(config: JwtConfig, ports: JwksPorts): VerifyJwt {
  const keyFor = keySource(config, ports);
  const options = {
    algorithms: config.jwks === undefined ? SECRET_ALGORITHMS : PUBLIC_KEY_ALGORITHMS,
    issuer: config.issuer,
    audience: config.audience || undefined,
    requiredClaims: ["exp"],
    clockTolerance: NOT_BEFORE_TOLERANCE_S,
  };

  return async (token, nowMs) => {
    try {
      const { payload } = await jwtVerify(token, keyFor, {
        ...options,
        currentDate: new Date(nowMs),
      });
      // jose would extend the tolerance to expiry too.
      if ((payload.exp ?? 0) * 1000 <= nowMs) return invalid("it has expired");
      return readClaims(payload, config);
    } catch (error) {
      if (error instanceof KeysUnavailable) {
        return new Refusal("keys_unavailable", "The issuer's keys could not be fetched.", {
          retryAfterMs: REFETCH_INTERVAL_MS,
        });
      }
      if (error instanceof errors.JWTExpired) return invalid("it has expired");
      if (error instanceof errors.JWTClaimValidationFailed) {
        return invalid(
          `its ${error.claim} claim is ${error.reason === "missing" ? "missing" : "not accepted"}`,
        );
      }
      return invalid("it is not a JWT with a signature that this gateway accepts");
    }
  };
}
