import { parseArgs } from "node:util";
import { flag, misuse, readOptions, word } from "../command.ts";
import type { Compatibility } from "../project/compatibility.ts";
import type { Variables } from "../project/dev-secrets.ts";
import { POLICY_FILE } from "../project/local-policy.ts";

const USAGE = `sluicegate deploy [options] [-- wrangler's options]

Checks the policy and the Worker's secrets, then calls the project's \`wrangler deploy\`.
It refuses upstreams that only this machine can reach, and development secrets.

  --env NAME      a wrangler environment, such as staging
  --dry-run       check and bundle, but ask nothing of Cloudflare and upload nothing
  --policy FILE   the policy that the Worker bundles (default: ${POLICY_FILE})
  --middleware    the policy is a host app's, so its routes need no upstream`;

const OPTIONS = { env: word, "dry-run": flag, policy: word, middleware: flag };
/** Those of wrangler's options that change what must be checked. */
const WRANGLER_OPTIONS = {
  config: { type: "string", short: "c" },
  env: { type: "string", short: "e" },
  name: { type: "string" },
  cwd: { type: "string" },
  var: { type: "string" },
  "secrets-file": { type: "string" },
  "compatibility-date": { type: "string" },
  "compatibility-flags": { type: "string" },
  "compatibility-flag": { type: "string" },
  latest: { type: "boolean" },
  "dry-run": { type: "boolean" },
} as const;

export interface DeployOptions {
  readonly env: string | undefined;
  readonly isDryRun: boolean;
  readonly isMiddleware: boolean;
  readonly policyFile: string | undefined;
  readonly configFile: string | undefined;
  readonly secretsFile: string | undefined;
  readonly vars: Variables;
  /** Each replaces the configuration's. */
  readonly compatibility: Partial<Compatibility>;
  /** Wrangler's options that say which Worker is meant. */
  readonly whichWorker: string[];
  /** All that follows `wrangler deploy`. */
  readonly deployArgs: string[];
}

/** Each option with its values. Wrangler lets a list run on, as in `--var A:1 B:2`. */
function readWranglerOptions(args: string[]): Map<string, string[]> {
  const { tokens } = parseArgs({ args, options: WRANGLER_OPTIONS, strict: false, tokens: true });
  const options = new Map<string, string[]>();
  let values: string[] = [];
  for (const token of tokens) {
    if (token.kind === "option") {
      const name = token.name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
      values = options.get(name) ?? [];
      options.set(name, values);
    }
    if (token.kind !== "option-terminator" && token.value !== undefined) values.push(token.value);
  }
  return options;
}

function splitVariable(pair: string): [string, string] {
  const [name = "", ...value] = pair.split(":");
  return [name, value.join(":")];
}

function readCompatibility(theirs: Map<string, string[]>): Partial<Compatibility> {
  const today = new Date().toISOString().slice(0, 10);
  const date = theirs.has("latest") ? today : theirs.get("compatibility-date")?.[0];
  const flags = theirs.get("compatibility-flags") ?? theirs.get("compatibility-flag");
  return { ...(date && { date }), ...(flags && { flags }) };
}

export function readDeployOptions(args: string[]): DeployOptions {
  const cut = args.includes("--") ? args.indexOf("--") : args.length;
  const own = readOptions(OPTIONS, USAGE, { args: args.slice(0, cut) });
  const passed = args.slice(cut + 1);
  const theirs = readWranglerOptions(passed);

  if (theirs.has("cwd"))
    misuse("--cwd would deploy what was not checked. Change folder first.", USAGE);
  for (const name of ["env", "dry-run"]) {
    if (theirs.has(name))
      misuse(`Put --${name} before the --, so that the checks see it too.`, USAGE);
    // Without its own `--`, npm keeps an option to itself, and production would be deployed.
    if (process.env[`npm_config_${name.replace("-", "_")}`]) {
      misuse(`npm took --${name} for itself. Write: npm run deploy -- --${name}`, USAGE);
    }
  }

  const option = (name: string, value: string | undefined): string[] =>
    value === undefined ? [] : [`--${name}`, value];
  const [configFile] = theirs.get("config") ?? [];
  return {
    env: own.env,
    isDryRun: own["dry-run"],
    isMiddleware: own.middleware,
    policyFile: own.policy,
    configFile,
    secretsFile: theirs.get("secrets-file")?.[0],
    vars: Object.fromEntries(theirs.get("var")?.map(splitVariable) ?? []),
    compatibility: readCompatibility(theirs),
    whichWorker: [
      ...option("env", own.env),
      ...option("config", configFile),
      ...option("name", theirs.get("name")?.[0]),
    ],
    deployArgs: [...passed, ...option("env", own.env), ...(own["dry-run"] ? ["--dry-run"] : [])],
  };
}
