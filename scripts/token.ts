// `npm run token`: prints a JWT that the local gateway accepts, and nothing else.
import * as z from "zod";
import { isTenantId, TENANT_ID_RULE } from "../src/identity/caller.ts";
import { fail, flag, readOptions } from "./lib/command.ts";
import { loadLocalPolicy, requirePolicy } from "./lib/local-policy.ts";
import { signToken } from "./lib/tokens.ts";

const identity = readOptions(
  {
    tenant: z.string().refine(isTenantId, TENANT_ID_RULE).default("acme"),
    plan: z.string().optional(),
    user: z.string().optional(),
    manage: flag,
  },
  "npm run token -- [--tenant acme] [--plan pro] [--user u-1] [--manage]",
);
const policy = requirePolicy(loadLocalPolicy());
const token = await signToken(policy, identity);

// The gateway would quietly use the default plan, which hides a typing mistake.
if (identity.plan !== undefined && policy.plan(identity.plan).name !== identity.plan) {
  fail(`The policy has no plan named "${identity.plan}".`);
}
console.log(token);
