import type { Policy } from "../../../src/policy/policy.ts";
import { signToken } from "./tokens.ts";

/** The console's address, and whichever credentials can be made for it. */
export async function consoleInvitation(
  gatewayUrl: string,
  policy: Policy,
  adminToken: string | undefined,
): Promise<string> {
  const lines = [`The console is at ${gatewayUrl}/_sluice/console`];
  if (policy.auth.jwt?.secret) {
    const token = await signToken(policy, { tenant: "acme", manage: true });
    lines.push(`  Sign in as a manager of acme: ${token}`);
  }
  if (adminToken) lines.push(`  Sign in as the operator: ${adminToken}`);
  return lines.join("\n");
}
