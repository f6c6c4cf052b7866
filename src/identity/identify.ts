import type { Head } from "../http/head.ts";
import { Refusal } from "../http/refusal.ts";
import { readSources } from "../http/sources.ts";
import type { Policy, Route } from "../policy/policy.ts";
import { clientAddress } from "./address.ts";
import { anonymousTenant, namedTenant, type Caller } from "./caller.ts";
import { digest, isSameSecret } from "./digest.ts";
import type { JwksPorts } from "./jwks.ts";
import { createJwtVerifier, type VerifyJwt } from "./jwt.ts";

export type Access = Pick<Route, "auth" | "isPublic">;

const NO_CREDENTIALS = new Refusal("unauthorized", "The request has no credentials.");

/** Works out who is calling, by the rules of one policy. */
export class Identifier {
  readonly #policy: Policy;
  readonly #verifyJwt: VerifyJwt | undefined;

  constructor(policy: Policy, ports: JwksPorts) {
    this.#policy = policy;
    this.#verifyJwt = policy.auth.jwt && createJwtVerifier(policy.auth.jwt, ports);
  }

  /** `undefined` is a welcome caller for whom nobody pays. Bad credentials are never anonymous. */
  async identify(head: Head, access: Access, nowMs: number): Promise<Caller | Refusal | undefined> {
    const credential = access.auth
      ? (head.headers.get(access.auth.header) ?? undefined)
      : readSources(this.#policy.auth.from, head);
    if (credential === undefined) return access.isPublic ? this.#anonymous(head) : NO_CREDENTIALS;
    return access.auth ? this.#bySecret(credential, access.auth) : this.#byToken(credential, nowMs);
  }

  /** For the gateway's own routes, which need a tenant. */
  async authenticate(head: Head, nowMs: number, isPublic: boolean): Promise<Caller | Refusal> {
    return (await this.identify(head, { isPublic }, nowMs)) ?? NO_CREDENTIALS;
  }

  async #bySecret(given: string, auth: NonNullable<Access["auth"]>): Promise<Caller | Refusal> {
    if (!(await isSameSecret(given, auth.secret))) {
      return new Refusal("unauthorized", `The secret in ${auth.header} is wrong.`);
    }
    return { tenant: namedTenant(auth.tenant), plan: this.#policy.planNameFor(auth.tenant) };
  }

  async #byToken(credential: string, nowMs: number): Promise<Caller | Refusal> {
    if (!this.#verifyJwt) return new Refusal("unauthorized", "This gateway accepts no tokens.");
    const token = credential.replace(/^bearer\s+/i, "");
    const claims = await this.#verifyJwt(token, nowMs);
    if (claims instanceof Refusal) return claims;
    const plan = this.#policy.planNameFor(claims.tenantId, claims.plan);
    return {
      tenant: namedTenant(claims.tenantId),
      plan,
      user: claims.user,
      isManager: claims.isManager,
      token,
    };
  }

  async #anonymous(head: Head): Promise<Caller | undefined> {
    const { anonymous: plan, anonymous_key: key } = this.#policy.auth;
    if (plan === undefined) return undefined;
    if (key === "ip") {
      return { tenant: anonymousTenant(`ip:${clientAddress(head.headers) ?? "unknown"}`), plan };
    }
    // The value may be a visitor's cookie, and a tenant's name is logged.
    const value = key === "shared" ? undefined : readSources(key, head);
    return {
      tenant: anonymousTenant(value === undefined ? "shared" : `key:${await digest(value)}`),
      plan,
    };
  }
}
