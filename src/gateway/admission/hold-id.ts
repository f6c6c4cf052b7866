import { base64url } from "jose";
import type { Cost } from "../../core/cost/observed-usage.ts";
import { toBytes, toText } from "../../lib/util/bytes.ts";
import { importHmacKey } from "../../lib/util/hmac.ts";
import type { Policy } from "../../policy/policy.ts";
import type { Purchase } from "./attempt-metrics.ts";

const HOLD_ID = /^(slh_([\w-]+))\.([\w-]{43})$/;

/** An admission that outlives its request, and the objects that store it. */
export interface Kept {
  /** Its id at each of them. */
  readonly id: string;
  readonly tenants: readonly string[];
  readonly upstream?: string;
  /** The labels of its metrics, if it is metered. */
  readonly purchase?: Purchase;
}

/** What a hold's public id says. It is signed, so only the gateway chooses the objects that an id reaches. */
export interface HoldClaims extends Kept {
  /** The tenant that pays. It need not be among `tenants`, which may also have the object of `[limits]`. */
  readonly payer: string;
  readonly ttlMs: number;
  readonly startedAtMs: number;
  /** The end of the route's `max_duration`, past which the hold is not renewed. */
  readonly endsAtMs: number;
  /** What it costs if nothing is reported. Absent if it takes no report. */
  readonly reserve?: Cost;
}

type Secrets = Pick<Policy, "keySecrets" | "roleTokens">;

/** The first signs, and all verify. The service API is off without one of the last two. */
function secretsOf({ keySecrets, roleTokens }: Secrets): string[] {
  const tokens = [roleTokens.get("service"), roleTokens.get("operator")];
  return [...keySecrets, ...tokens.filter((it) => it !== undefined)];
}

export async function signHoldId(claims: HoldClaims, policy: Secrets): Promise<string> {
  const [secret = ""] = secretsOf(policy);
  const signed = `slh_${base64url.encode(JSON.stringify(claims))}`;
  const mac = await crypto.subtle.sign(
    "HMAC",
    await importHmacKey(toBytes(secret)),
    toBytes(signed),
  );
  return `${signed}.${base64url.encode(new Uint8Array(mac))}`;
}

/** The claims of an id that this gateway has made. */
export async function readHoldId(text: string, policy: Secrets): Promise<HoldClaims | undefined> {
  const [, signed, claims, signature] = HOLD_ID.exec(text) ?? [];
  if (!signed || !claims || !signature) return undefined;
  const mac = base64url.decode(signature) as Uint8Array<ArrayBuffer>;
  for (const secret of secretsOf(policy)) {
    const key = await importHmacKey(toBytes(secret));
    if (await crypto.subtle.verify("HMAC", key, mac, toBytes(signed)))
      return JSON.parse(toText(base64url.decode(claims))) as HoldClaims;
  }
  return undefined;
}
