import { clientAddress } from "../lib/http/address.ts";
import type { Head } from "../lib/http/head.ts";
import { Refusal } from "../lib/http/refusal.ts";
import { readSources } from "../lib/http/sources.ts";
import { digest, isSameSecret } from "../lib/util/digest.ts";
import {
  anonymousTenant,
  isTenantId,
  NAME_CHARS_MAX,
  TENANT_ID_RULE,
  tenantIdOf,
} from "../lib/util/names.ts";
import type { Policy, Route } from "../policy/policy.ts";
import { namedTenant, type Caller, type Identity } from "./caller.ts";
import { credentialSources, readCredential } from "./credentials.ts";
import type { JwksPorts } from "./jwks.ts";
import { createJwtVerifier, type VerifyJwt } from "./jwt.ts";
import { KEY_PREFIX, KeySigner } from "./keys.ts";
import { VerifiedCache } from "./verified-cache.ts";

export type Access = Pick<Route, "auth" | "isPublic"> & Partial<Pick<Route, "protocol">>;

/** Asks the host app who is calling. `undefined` leaves that to the policy. */
export type AskHost = () => Promise<Identity | Refusal | undefined>;

const unauthorized = (message: string): Refusal => new Refusal("unauthorized", message);

export const NO_CREDENTIALS = unauthorized("The request has no credentials.");

function refuseBadName(fact: string, name: unknown = ""): Refusal | undefined {
  return typeof name === "string" && name.length <= NAME_CHARS_MAX
    ? undefined
    : unauthorized(`The ${fact} is not text of up to ${NAME_CHARS_MAX} characters.`);
}

const tokenIn = (credential: string): string => credential.replace(/^bearer\s+/i, "");

const isKey = (credential: string | undefined): boolean =>
  credential !== undefined && tokenIn(credential).startsWith(KEY_PREFIX);

/** Works out who is calling, by the rules of one policy. */
export class Identifier {
  readonly keys: KeySigner;
  readonly #policy: Policy;
  readonly #verified = new VerifiedCache<Caller>();
  readonly #verifyJwt: VerifyJwt | undefined;

  constructor(policy: Policy, ports: JwksPorts) {
    this.#policy = policy;
    this.keys = new KeySigner(policy.keySecrets);
    const onKeys = (): void => this.#verified.clear();
    this.#verifyJwt = policy.auth.jwt && createJwtVerifier(policy.auth.jwt, { ...ports, onKeys });
  }

  /**
   * Names a request's caller, or gives `undefined` for a public one without a tenant. Bad
   * credentials are never anonymous.
   */
  async identify(
    head: Head,
    access: Access,
    nowMs: number,
    askHost?: AskHost,
  ): Promise<Caller | Refusal | undefined> {
    const { auth, hasHost } = this.#policy;
    if (access.auth) {
      const secret = head.headers.get(access.auth.header);
      if (secret !== null) return this.#bySecret(secret, access.auth);
    } else {
      const credential = readCredential(credentialSources(auth, access), head);
      const named = askHost && !isKey(credential) ? await askHost() : undefined;
      if (named) return named instanceof Refusal ? named : this.byIdentity(named);
      // Where the gate checks no tokens, one that it finds is the host app's own business.
      if (credential !== undefined && (auth.jwt || !hasHost || isKey(credential)))
        return this.#verified.get(credential, nowMs) ?? this.#byToken(credential, nowMs);
    }
    return access.isPublic ? this.#anonymous(head) : NO_CREDENTIALS;
  }

  /** Until when `identify` would give a caller that it has just named the same name, without asking the host. */
  trustedUntilMs(head: Head, access: Access): number {
    const sources = access.auth ? [] : credentialSources(this.#policy.auth, access);
    const credential = readCredential(sources, head);
    return credential === undefined ? Infinity : this.#verified.untilMs(credential);
  }

  /** Names a caller of the management API, which always needs a tenant. */
  async authenticate(
    head: Head,
    nowMs: number,
    isPublic: boolean,
    askHost?: AskHost,
  ): Promise<Caller | Refusal> {
    return (await this.identify(head, { isPublic }, nowMs, askHost)) ?? NO_CREDENTIALS;
  }

  /**
   * Makes a caller of the host's identity. The host may have copied it from the request, so it is
   * checked as claims are.
   */
  byIdentity({ tenant, user, team, plan, isManager }: Identity): Caller | Refusal {
    if (typeof tenant !== "string" || !isTenantId(tenant))
      return unauthorized(`The tenant is not an id; as text, ${TENANT_ID_RULE}.`);
    const caller = {
      ...this.#named(tenant, plan),
      user: user || undefined,
      team: team || undefined,
      isManager: isManager === true,
    };
    return refuseBadName("user", user) ?? refuseBadName("team", team) ?? caller;
  }

  async #bySecret(given: string, auth: NonNullable<Access["auth"]>): Promise<Caller | Refusal> {
    if (!(await isSameSecret(given, auth.secret))) {
      return unauthorized(`The secret in ${auth.header} is wrong.`);
    }
    return this.#named(auth.tenant);
  }

  async #byToken(credential: string, nowMs: number): Promise<Caller | Refusal> {
    const token = tokenIn(credential);
    if (token.startsWith(KEY_PREFIX)) {
      // Its tenant's object still confirms it for each request.
      const caller = await this.#byKey(token);
      if (!(caller instanceof Refusal)) this.#verified.set(credential, caller, nowMs);
      return caller;
    }
    if (!this.#verifyJwt) return unauthorized("This gateway accepts no tokens.");
    const claims = await this.#verifyJwt(token, nowMs);
    if (claims instanceof Refusal) return claims;
    const { tenantId, plan, user, team, isManager, expiresAtMs } = claims;
    const caller = { ...this.#named(tenantId, plan), user, team, isManager, token };
    this.#verified.set(credential, caller, nowMs, expiresAtMs);
    return caller;
  }

  async #byKey(key: string): Promise<Caller | Refusal> {
    const claims = await this.keys.verify(key);
    if (!claims) return unauthorized("The key is not one of this gateway's.");
    const { id, tenant, plan, user, team, manage: isManager } = claims;
    const keyHash = await digest(key);
    return { ...this.#named(tenantIdOf(tenant), plan), user, team, isManager, key: id, keyHash };
  }

  #named(id: string, claimedPlan?: string): Caller {
    const plan = this.#policy.planNameFor(id, claimedPlan);
    return { tenant: namedTenant(id), plan, basePlan: plan };
  }

  async #anonymous(head: Head): Promise<Caller | undefined> {
    const { anonymous: plan, anonymous_key: source } = this.#policy.auth;
    return plan === undefined
      ? undefined
      : { tenant: anonymousTenant(await anonymousKey(source, head)), plan, basePlan: plan };
  }
}

async function anonymousKey(source: Policy["auth"]["anonymous_key"], head: Head): Promise<string> {
  if (source === "ip") return `ip:${clientAddress(head.headers) ?? "unknown"}`;
  const value = source === "shared" ? undefined : readSources(source, head);
  // The value may be a visitor's cookie, and a tenant's name is logged.
  return value === undefined ? "shared" : `key:${await digest(value)}`;
}
