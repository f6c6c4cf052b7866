import { requirePolicy } from "../../../cli/project/local-policy.ts";
import { parsePolicy } from "../../../src/policy/load.ts";
import type { Policy } from "../../../src/policy/policy.ts";
import type { PolicyInput } from "../../../src/policy/schema.ts";
import { throwawaySecrets } from "./secrets.ts";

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
