import type { Host } from "../../src/policy/host.ts";
import { parsePolicy, type Parsed } from "../../src/policy/load.ts";
import type { Policy } from "../../src/policy/policy.ts";
import { fail } from "../command.ts";
import { readText } from "./files.ts";
import { localBindings, workerOf, type Worker } from "./worker.ts";

export const POLICY_FILE = "policy.toml";

/** The host's code cannot be read from here, so nothing is demanded that only `identify` needs. */
export function hostOf(isMiddleware: boolean): Host | undefined {
  return isMiddleware ? { identifies: false } : undefined;
}

export function readPolicyText(file: string): string {
  const advice = `Run this in the project's folder, or write one with \`sluicegate init\`.
For a policy that is written in TypeScript, use \`npx wrangler dev\` and \`npx wrangler deploy\`.`;
  return readText(file) ?? fail(`There is no ${file}. ${advice}`);
}

/** The policy in a `POLICY` variable, which the Worker takes in place of the file. */
export function readPolicyVariable({ POLICY }: Worker["vars"]): object | undefined {
  if (POLICY === undefined) return undefined;
  try {
    return Object(typeof POLICY === "string" ? JSON.parse(POLICY) : POLICY) as object;
  } catch {
    return fail("POLICY is not JSON. Give the policy as one JSON object, or unset it.");
  }
}

interface Where {
  readonly file?: string;
  readonly env?: string;
  readonly middleware?: boolean;
}

/** The policy as a local Worker would load it now. */
export function loadLocalPolicy({ file = POLICY_FILE, env, middleware }: Where = {}): Parsed {
  const bindings = localBindings(workerOf(file, env));
  const source = readPolicyVariable(bindings) ?? readPolicyText(file);
  return parsePolicy(source, bindings, hostOf(middleware ?? false));
}

export function describeErrors(errors: string[]): string {
  return ["The policy has errors:", ...errors].join("\n  ");
}

export function requirePolicy(parsed: Parsed): Policy {
  return "errors" in parsed ? fail(describeErrors(parsed.errors)) : parsed.policy;
}
