import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { parse as parseDotenv } from "dotenv";
import * as z from "zod";
import { PROTOCOL_NAMES } from "../../src/core/protocols/protocol.ts";
import { listChoices } from "../../src/policy/issue.ts";
import { parsePolicy } from "../../src/policy/load.ts";
import { upstream as upstreamSchema } from "../../src/policy/schema/upstreams.ts";
import { fail, readOptions, word } from "../command.ts";
import { SECRETS_FILE } from "../project/dev-secrets.ts";
import { describeErrors, POLICY_FILE } from "../project/local-policy.ts";
import { readManifest } from "../project/packages.ts";
import { listAll } from "../words.ts";
import { findCautions } from "./cautions.ts";
import { amendConfig, configNameIn, configTemplate, entryOf } from "./config.ts";
import { nextSteps } from "./next-steps.ts";
import { policyTemplate } from "./policy-template.ts";
import { ask } from "./questions.ts";
import { schemaPathFor, sourceFor } from "./source.ts";
import { aimAt, protocolAt, type Target } from "./starters.ts";
import * as template from "./templates.ts";

const UPSTREAM_DEFAULT = "http://localhost:3000";
const PROTOCOLS = listChoices(PROTOCOL_NAMES);

const USAGE = `sluicegate init [dir] [options]

Writes a front door for a server of yours into dir (default: this folder). An existing
wrangler configuration gains what the gate needs, and any other file is left alone.
On a terminal, it asks for whichever option is left out.

  --upstream URL    the server (default: ${UPSTREAM_DEFAULT})
  --protocol NAME   ${PROTOCOLS} (default: a known provider's, else http)`;

const upstream = upstreamSchema.def.getter().shape.url.def.innerType;
const protocol = z.enum(PROTOCOL_NAMES, `must be ${PROTOCOLS}`);
const OPTIONS = { dir: word, upstream: z.optional(upstream), protocol: protocol.optional() };

type Options = z.output<z.ZodObject<typeof OPTIONS>>;

async function chooseTarget(options: Options, mayAsk: boolean): Promise<Target> {
  const url =
    options.upstream ??
    (mayAsk ? await ask("Your server's address?", upstream, UPSTREAM_DEFAULT) : UPSTREAM_DEFAULT);
  const likely = protocolAt(url);
  const name =
    options.protocol ??
    (mayAsk ? await ask(`Its protocol: ${PROTOCOLS}?`, protocol, likely) : likely);
  return aimAt(url, name);
}

/** Returns whether the file was written. */
function writeIfAbsent(file: string, text: string): boolean {
  mkdirSync(dirname(file), { recursive: true });
  try {
    writeFileSync(file, text, {
      flag: "wx",
      mode: basename(file) === SECRETS_FILE ? 0o600 : 0o666,
    });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    console.log(`Kept   ${file}: it exists, and is left alone`);
    return false;
  }
  console.log(`Wrote  ${file}`);
  return true;
}

/** A `main` that is not TypeScript may be what a build makes, so nothing is written for it. */
function sourceFiles(dir: string, entry: string): Record<string, string> {
  if (!/\.m?tsx?$/.test(entry)) return {};
  return {
    [entry]: template.entryTemplate(entry),
    [join(dirname(entry), "toml.d.ts")]: template.TOML_TYPES,
    // Beside an entry of the user's, a new one could change how that is built.
    ...(existsSync(join(dir, entry)) ? {} : { "tsconfig.json": template.TSCONFIG }),
  };
}

export async function runInit(args: string[]): Promise<number> {
  const options = readOptions(OPTIONS, USAGE, { args, operand: "dir" });
  const { dir = "." } = options;
  const folder = resolve(dir);
  const isOnTerminal = process.stdin.isTTY && process.stdout.isTTY;
  const target = await chooseTarget(options, isOnTerminal && !existsSync(join(dir, POLICY_FILE)));

  const name = template.projectName(basename(folder));
  const source = sourceFor(folder);
  const policy = policyTemplate(target, schemaPathFor(folder, readManifest(folder)));
  const secrets = template.secretsTemplate(target);
  const parsed = parsePolicy(policy, parseDotenv(secrets));
  if ("errors" in parsed)
    fail(`${describeErrors(parsed.errors)}\nNothing was written. Give another --upstream.`);

  const config = configNameIn(dir);
  const entry = entryOf(join(dir, config));
  const files = {
    // First, so that the secrets are never there without it.
    ".gitignore": template.GITIGNORE,
    [SECRETS_FILE]: secrets,
    "package.json": template.manifestTemplate(name, source),
    [config]: configTemplate(config, name),
    ...sourceFiles(dir, entry),
    [POLICY_FILE]: policy,
  };
  const written = new Set<string>();
  for (const [file, text] of Object.entries(files)) {
    const path = join(dir, file);
    const added = file === config ? amendConfig(path) : [];
    if (added.length > 0) console.log(`Edited ${path}: added to ${listAll(added)}`);
    else if (writeIfAbsent(path, text)) written.add(file);
  }

  const isOwnPolicy = !written.has(POLICY_FILE);
  const isAimed = (options.upstream ?? options.protocol) !== undefined;
  for (const caution of findCautions({ dir, config, entry, written, isAimed }))
    console.error(`\nWarning: ${caution}`);
  console.log(
    ["", ...nextSteps({ dir, source, target: isOwnPolicy ? undefined : target })].join("\n"),
  );
  return 0;
}
