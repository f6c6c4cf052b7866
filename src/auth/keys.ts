import { base64url } from "jose";
import { toBytes, toText } from "../lib/util/bytes.ts";
import { importHmacKey } from "../lib/util/hmac.ts";

export const KEY_PREFIX = "slk_";
const NONCE_BYTES = 18;
const KEY_CHARS_MAX = 8192;

/** What a key says of itself. Only its tenant's object knows whether it still stands. */
export interface KeyClaims {
  readonly id: string;
  readonly tenant: string;
  /** The plan of the key's maker, which counts as a token's plan claim does. */
  readonly plan: string;
  readonly user?: string;
  /** The team that the key was made in. Its tenant's object knows if it has moved since. */
  readonly team?: string;
  readonly manage: boolean;
}

type Payload = [
  id: string,
  tenant: string,
  plan: string,
  user: string | null,
  manage: 0 | 1,
  nonce: string,
  team?: string,
];

/** Signs and checks API keys, so that a forged one is refused without waking an object. */
export class KeySigner {
  readonly #secrets: readonly string[];
  #keys: CryptoKey[] | undefined;

  /**
   * Takes the signing secrets. The first signs and all verify, so one can be retired in its own
   * time.
   */
  constructor(secrets: readonly string[]) {
    this.#secrets = secrets;
  }

  /** Makes a signed API key, or `undefined` if there is no secret. */
  async issue({ id, tenant, plan, user, team, manage }: KeyClaims): Promise<string | undefined> {
    const [key] = await this.#import();
    if (!key) return undefined;
    const nonce = base64url.encode(crypto.getRandomValues(new Uint8Array(NONCE_BYTES)));
    const payload: Payload = [id, tenant, plan, user ?? null, manage ? 1 : 0, nonce];
    if (team !== undefined) payload.push(team);
    const signed = KEY_PREFIX + base64url.encode(JSON.stringify(payload));
    const signature = await crypto.subtle.sign("HMAC", key, toBytes(signed));
    return `${signed}.${base64url.encode(new Uint8Array(signature))}`;
  }

  async verify(text: string): Promise<KeyClaims | undefined> {
    const [, signed, signature] =
      /^(slk_[\w-]+)\.([\w-]{43})$/.exec(text.slice(0, KEY_CHARS_MAX)) ?? [];
    if (signed === undefined || signature === undefined) return undefined;
    const mac = base64url.decode(signature) as Uint8Array<ArrayBuffer>;
    for (const key of await this.#import()) {
      if (!(await crypto.subtle.verify("HMAC", key, mac, toBytes(signed)))) continue;
      const json = toText(base64url.decode(signed.slice(KEY_PREFIX.length)));
      const [id, tenant, plan, user, manage, , team] = JSON.parse(json) as Payload;
      return { id, tenant, plan, user: user ?? undefined, team, manage: manage === 1 };
    }
    return undefined;
  }

  async #import(): Promise<CryptoKey[]> {
    return (this.#keys ??= await Promise.all(
      this.#secrets.map((secret) => importHmacKey(toBytes(secret))),
    ));
  }
}
