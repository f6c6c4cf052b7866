import { parseExplained } from "./explain.ts";
import { withHostDefaults, type Host } from "./host.ts";
import { formatIssue, formatPath, type Issue } from "./issue.ts";
import { compilePolicy, type Policy } from "./policy.ts";
import { checkReferences } from "./references.ts";
import { policySchema, type PolicyConfig, type PolicyInput } from "./schema.ts";
import { substituteSecrets, type Bindings } from "./secrets.ts";
import { readToml } from "./toml.ts";

export type { Bindings };

export type Parsed = { readonly policy: Policy } | { readonly errors: string[] };

function examine(
  input: unknown,
  env: Bindings,
  host?: Host,
): { config?: PolicyConfig; issues: Issue[] } {
  const filled = substituteSecrets(host ? withHostDefaults(input) : input, env);
  const { value: config, issues } = parseExplained(policySchema, filled.value);
  // A value whose secret is missing would only be reported a second time, as malformed.
  const reported = new Set(filled.issues.map(({ path }) => formatPath(path)));
  const others = [...issues, ...checkReferences(filled.value, env, host)].filter(
    ({ path }) => !reported.has(formatPath(path)),
  );
  const redact = ({ path, message }: Issue): Issue => ({ path, message: filled.redact(message) });
  return { config, issues: [...filled.issues, ...others].map(redact) };
}

function check(input: unknown, env: Bindings, host?: Host): Parsed {
  const { config, issues } = examine(input, env, host);
  return config && issues.length === 0
    ? { policy: compilePolicy(config, env) }
    : { errors: issues.map(formatIssue) };
}

/** What is wrong with a policy, by path. */
export function findIssues(written: object, env: Bindings, host?: Host): Issue[] {
  return examine(written, env, host).issues;
}

/** Checks and compiles a policy, given as TOML text or as an object. Reports every error at once. */
export function parsePolicy(source: string | object, env: Bindings, host?: Host): Parsed {
  if (typeof source !== "string") return check(source, env, host);
  const read = readToml(source);
  if ("written" in read) return check(read.written, env, host);
  return { errors: [`line ${read.line}, column ${read.column}: ${read.message}`] };
}

function parseVariable(variable: unknown, env: Bindings, host?: Host): Parsed {
  if (typeof variable !== "string") return check(variable, env, host);
  try {
    return check(JSON.parse(variable), env, host);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return { errors: ["POLICY: is not JSON; give the policy as one JSON object, or unset it"] };
  }
}

/** What is thrown where there is no request to answer with `bad_policy`. */
export function policyError(errors: readonly string[]): Error {
  return new Error(`The policy has errors: ${errors.join(" | ")}`);
}

/** The parsed policy, or an exception for its errors. */
export function policyOf(parsed: Parsed): Policy {
  if ("errors" in parsed) throw policyError(parsed.errors);
  return parsed.policy;
}

/** How long an alarm waits out a bad policy. The platform gives up on one that keeps failing. */
export const BAD_POLICY_WAIT_MS = 30_000;

export type PolicyLoader = (env: Bindings) => Parsed;

/** Loads `bundled`, or the `POLICY` variable if there is one, once for each set of bindings. */
export function createPolicyLoader(bundled: string | PolicyInput, host?: Host): PolicyLoader {
  const loaded = new WeakMap<Bindings, Parsed>();
  return (env) => {
    let parsed = loaded.get(env);
    if (!parsed) {
      parsed =
        env.POLICY === undefined
          ? parsePolicy(bundled, env, host)
          : parseVariable(env.POLICY, env, host);
      loaded.set(env, parsed);
    }
    return parsed;
  };
}
