import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { secretsIn } from "../check/secret-uses.ts";
import { findSetupIssues } from "../check/setup.ts";
import { PLACEHOLDER, randomSecret, readDevSecrets, SECRETS_FILE } from "../project/dev-secrets.ts";
import { readText } from "../project/files.ts";
import { POLICY_FILE } from "../project/local-policy.ts";
import { readManifest } from "../project/packages.ts";
import { findConfig, OBJECTS, readConfig, readWorker, type Config } from "../project/worker.ts";
import { shellWord } from "../words.ts";
import { isIgnored } from "./ignored.ts";
import { entryTemplate } from "./templates.ts";

interface Outcome {
  readonly dir: string;
  /** The paths of wrangler's configuration and of the Worker's entry file, from `dir`. */
  readonly config: string;
  readonly entry: string;
  readonly written: ReadonlySet<string>;
  /** Whether an upstream or a protocol was asked for. */
  readonly isAimed: boolean;
}

/** The first line break ends a last line that lacks one. */
function appendCommand(line: string, file: string): string {
  return `\n  printf '\\n%s\\n' ${shellWord(line)} >> ${shellWord(file)}`;
}

function* checkSecrets({ dir, written }: Outcome): Generator<string> {
  const gitignore = join(dir, ".gitignore");
  const secretsFile = join(dir, SECRETS_FILE);
  if (!isIgnored(readText(gitignore) ?? "", SECRETS_FILE)) {
    yield `${gitignore} does not cover ${SECRETS_FILE}, so git would commit your secrets. Run:${appendCommand(`${SECRETS_FILE}*`, gitignore)}`;
  }
  if (written.has(SECRETS_FILE) && existsSync(join(dir, ".env"))) {
    yield `wrangler now reads ${secretsFile} in place of .env. Copy over what your Worker needs.`;
  }

  const secrets = readDevSecrets(dir);
  const policy = written.has(POLICY_FILE) ? readText(join(dir, POLICY_FILE)) : undefined;
  for (const name of secretsIn(policy?.replace(/^#.*/gm, "") ?? "")) {
    if (secrets[name] === PLACEHOLDER) {
      yield `${name} in ${secretsFile} is a placeholder. Put your provider's key there.`;
    } else if (!secrets[name]) {
      const value = name === "JWT_SECRET" ? randomSecret() : PLACEHOLDER;
      yield `${secretsFile} lacks ${name}, which the policy needs. Run:${appendCommand(`${name}=${value}`, secretsFile)}`;
    }
  }
}

function* checkKeptFiles({ dir, entry, written, isAimed }: Outcome): Generator<string> {
  if (isAimed && !written.has(POLICY_FILE)) {
    yield `--upstream and --protocol had no effect, as ${join(dir, POLICY_FILE)} exists. Edit it, or remove it and run this again.`;
  }
  if (!readManifest(dir)) {
    yield `npm cannot read ${join(dir, "package.json")}. Repair it before you go on.`;
  }
  if (!readText(join(dir, entry))?.includes("createSluicegate")) {
    const example = entryTemplate(entry)
      .trimEnd()
      .replace(/^(?=.)/gm, "  ");
    yield `${join(dir, entry)} does not run the gate, and wrangler will not start until it exports the gate's classes. A front door's entry file is below. To keep your own handlers, see docs/guides/middleware.md in the package.\n\n${example}`;
  }
}

function* checkConfig({ dir, config }: Outcome): Generator<string> {
  const file = join(dir, config);
  const preferred = findConfig(dir) ?? file;
  if (resolve(preferred) !== resolve(file))
    yield `wrangler prefers ${preferred} to ${file}. Give it --config ${config} each time.`;

  const read = readConfig(file);
  const issues =
    typeof read === "string"
      ? [read]
      : [...findTakenNames(read), ...findSetupIssues(readWorker(file, dir), {})];
  if (issues.length > 0) {
    const advice = "Run `sluicegate init` in an empty folder for a whole one to copy from.";
    yield [`${file} is not set up for the gate. ${advice}`, ...issues].join("\n  ");
  }
}

function findTakenNames({ durable_objects }: Config): string[] {
  return Object.entries(OBJECTS).flatMap(([name, className]) => {
    const bound = durable_objects?.bindings.find((it) => it.name === name)?.class_name ?? className;
    return bound === className
      ? []
      : `${name}: is bound to ${bound}, and the gate needs that name for ${className}; rename yours`;
  });
}

/** What still stands between the files, new and kept, and a safe, working gateway. */
export function findCautions(outcome: Outcome): string[] {
  return [...checkSecrets(outcome), ...checkKeptFiles(outcome), ...checkConfig(outcome)];
}
