import { parse as parseToml, TomlError } from "smol-toml";
import { parseExplained } from "./explain.ts";
import { formatFault, formatPath } from "./fault.ts";
import { compilePolicy, type Policy } from "./policy.ts";
import { checkReferences } from "./references.ts";
import { policySchema, type PolicyInput } from "./schema.ts";
import { substituteSecrets } from "./secrets.ts";

/** A Worker's variables, secrets and bindings. */
export type Bindings = Readonly<Record<string, unknown>>;

export type Parsed = { readonly policy: Policy } | { readonly errors: string[] };

function check(input: unknown, env: Bindings): Parsed {
  const filled = substituteSecrets(input, env);
  const { value, faults } = parseExplained(policySchema, filled.value);
  // A value whose secret is missing would only be reported a second time, as malformed.
  const reported = new Set(filled.faults.map(({ path }) => formatPath(path)));
  const others = [...faults, ...checkReferences(filled.value, env)].filter(
    ({ path }) => !reported.has(formatPath(path)),
  );
  const errors = [...filled.faults, ...others].map((fault) => filled.redact(formatFault(fault)));
  return value && errors.length === 0 ? { policy: compilePolicy(value, env) } : { errors };
}

/** Checks and compiles a policy, given as TOML text or as an object. Reports every error at once. */
export function parsePolicy(source: string | object, env: Bindings): Parsed {
  if (typeof source !== "string") return check(source, env);
  try {
    return check(parseToml(source), env);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of the message quotes the line, which may hold a secret.
    const [complaint] = error.message.split("\n");
    return { errors: [`line ${error.line}, column ${error.column}: ${complaint}`] };
  }
}

function parseVariable(variable: unknown, env: Bindings): Parsed {
  if (typeof variable !== "string") return check(variable, env);
  try {
    return check(JSON.parse(variable), env);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return { errors: ["POLICY: is not JSON; give the policy as one JSON object, or unset it"] };
  }
}

/** For an object, which is called only by a Worker whose policy is sound. */
export function policyOf(parsed: Parsed): Policy {
  if ("errors" in parsed) throw new Error("The policy has errors");
  return parsed.policy;
}

export type PolicyLoader = (env: Bindings) => Parsed;

/** Loads `bundled`, or the `POLICY` variable if there is one, once for each set of bindings. */
export function createPolicyLoader(bundled: string | PolicyInput): PolicyLoader {
  const loaded = new WeakMap<Bindings, Parsed>();
  return (env) => {
    let parsed = loaded.get(env);
    if (!parsed) {
      parsed =
        env.POLICY === undefined ? parsePolicy(bundled, env) : parseVariable(env.POLICY, env);
      loaded.set(env, parsed);
    }
    return parsed;
  };
}
