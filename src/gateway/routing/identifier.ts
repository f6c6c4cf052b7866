import { Identifier } from "../../auth/identify.ts";
import { log } from "../../lib/util/log.ts";
import type { Policy } from "../../policy/policy.ts";

const identifiers = new WeakMap<Policy, Identifier>();

/** One per policy, as it caches keys. */
export function identifierFor(policy: Policy): Identifier {
  let identifier = identifiers.get(policy);
  if (!identifier) {
    identifier = new Identifier(policy, {
      fetch: (url, init) => fetch(url, { ...init, cache: "no-store" }),
      nowMs: () => Date.now(),
      onFailure: (cause) => log("jwks_failed", { cause }),
    });
    identifiers.set(policy, identifier);
  }
  return identifier;
}
