import * as z from "zod";
import { isTenantId, TENANT_ID_RULE } from "../src/lib/util/names.ts";
import { listChoices } from "../src/policy/issue.ts";
import { fail, flag, readOptions, word } from "./command.ts";
import { loadLocalPolicy, requirePolicy } from "./project/local-policy.ts";
import { signToken } from "./sign-token.ts";

const USAGE = `sluicegate token [options]

Prints a JWT that the local gateway accepts for 30 days, and nothing else.

  --tenant ID     the tenant (default: acme)
  --plan NAME     one of the policy's plans (default: the tenant's)
  --user ID       a user within the tenant
  --team ID       a team within the tenant
  --manage        let it manage the tenant's limits and keys
  --policy FILE   the policy (default: policy.toml)
  --env NAME      sign with the development secrets of this wrangler environment
  --middleware    the policy is a host app's, not a front door's`;

const OPTIONS = {
  tenant: z.string().refine(isTenantId, TENANT_ID_RULE).default("acme"),
  plan: z.string().optional(),
  user: z.string().optional(),
  team: z.string().optional(),
  manage: flag,
  policy: word,
  env: word,
  middleware: flag,
};

export async function runToken(args: string[]): Promise<number> {
  const { policy: file, env, middleware, ...identity } = readOptions(OPTIONS, USAGE, { args });
  const policy = requirePolicy(loadLocalPolicy({ file, env, middleware }));
  // The gateway would quietly use the default plan, which hides a typing mistake.
  if (identity.plan !== undefined && !policy.planNames.includes(identity.plan)) {
    fail(`The policy has no plan named "${identity.plan}". Use ${listChoices(policy.planNames)}.`);
  }
  console.log(await signToken(policy, identity));
  return 0;
}
