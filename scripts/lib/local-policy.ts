import { readFileSync } from "node:fs";
import { parse as parseToml } from "smol-toml";
import * as z from "zod";
import {
  type Bindings,
  createPolicyLoader,
  type Parsed,
  parsePolicy,
} from "../../src/policy/load.ts";
import type { Policy } from "../../src/policy/policy.ts";
import type { PolicyInput } from "../../src/policy/schema.ts";
import { fail } from "./command.ts";
import { ensureDevSecrets, throwawaySecrets } from "./secrets.ts";

export const POLICY_FILE = "policy.toml";

const wranglerSchema = z.object({
  vars: z.record(z.string(), z.unknown()).default({}),
  services: z.array(z.object({ binding: z.string() })).default([]),
});

/** What the policy can refer to in a local run. Service bindings are only named, never called. */
function localBindings(): Bindings {
  const { vars, services } = wranglerSchema.parse(parseToml(readFileSync("wrangler.toml", "utf8")));
  const named = Object.fromEntries(services.map(({ binding }) => [binding, { fetch }]));
  return { ...vars, ...named, ...ensureDevSecrets() };
}

/** The policy as a local Worker would load it now. */
export function loadLocalPolicy(): Parsed {
  return createPolicyLoader(readFileSync(POLICY_FILE, "utf8"))(localBindings());
}

export function describeErrors(errors: string[]): string {
  return ["The policy has errors:", ...errors].join("\n  ");
}

export function requirePolicy(parsed: Parsed): Policy {
  return "errors" in parsed ? fail(describeErrors(parsed.errors)) : parsed.policy;
}

/** Sets `input` up with secrets of its own. `vars` make the Worker run it, in place of the bundled one. */
export function throwawayPolicy(input: PolicyInput): {
  policy: Policy;
  vars: Record<string, string>;
} {
  const secrets = throwawaySecrets();
  return {
    policy: requirePolicy(parsePolicy(input, secrets)),
    vars: { ...secrets, POLICY: JSON.stringify(input) },
  };
}
