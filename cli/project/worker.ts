import { dirname, relative, resolve } from "node:path";
import { parse as parseJsonc, type ParseError } from "jsonc-parser";
import { parse as parseToml, TomlError } from "smol-toml";
import * as z from "zod";
import { parseExplained } from "../../src/policy/explain.ts";
import { formatIssue, listChoices } from "../../src/policy/issue.ts";
import type { Bindings } from "../../src/policy/load.ts";
import { fail } from "../command.ts";
import type { Compatibility } from "./compatibility.ts";
import { readDevSecrets } from "./dev-secrets.ts";
import { findUp, readText } from "./files.ts";

/** In wrangler's order of preference. */
export const CONFIG_FILES = ["wrangler.json", "wrangler.jsonc", "wrangler.toml"];
/** The class behind each Durable Object binding. */
export const OBJECTS = {
  TENANT: "TenantObject",
  UPSTREAM: "UpstreamObject",
  JOBS: "JobsObject",
  RUNNER: "RunnerObject",
  MONITOR: "MonitorObject",
};

const names = z.array(z.string()).default([]);
const binding = z.object({ name: z.string(), class_name: z.string().optional() });
const migration = z.object({ tag: z.string(), new_classes: names, new_sqlite_classes: names });
const rule = z.object({ type: z.string(), globs: names, fallthrough: z.boolean().optional() });
const environmentSchema = z.object({
  main: z.string().optional(),
  compatibility_date: z.string().optional(),
  compatibility_flags: z.array(z.string()).optional(),
  vars: z.record(z.string(), z.unknown()).default({}),
  services: z.array(z.object({ binding: z.string() })).default([]),
  secrets: z.object({ required: names }).optional(),
  durable_objects: z.object({ bindings: z.array(binding).default([]) }).optional(),
  migrations: z.array(migration).optional(),
  exports: z.record(z.string(), z.object({ type: z.string() })).optional(),
  rules: z.array(rule).optional(),
});
const configSchema = environmentSchema.extend({
  pages_build_output_dir: z.string().optional(),
  env: z.record(z.string(), environmentSchema).default({}),
});

export type Environment = z.output<typeof environmentSchema>;
export type Config = z.output<typeof configSchema>;

/** What wrangler's configuration says of the Worker, in one environment. */
export interface Worker {
  /** Absent if the project has no configuration. */
  readonly configFile: string | undefined;
  /** Where the development secrets are. */
  readonly folder: string;
  readonly env: string | undefined;
  readonly vars: Bindings;
  /** Only named, never called. */
  readonly services: Bindings;
  /** If set, wrangler loads no other development secrets. */
  readonly declaredSecrets: readonly string[] | undefined;
  readonly missingObjects: readonly string[];
  /** The gate's classes that a migration makes without SQLite. */
  readonly keyValueObjects: readonly string[];
  readonly compatibility: Compatibility;
}

export function findConfig(folder: string): string | undefined {
  const file = CONFIG_FILES.map((name) => findUp(name, folder)).find(Boolean);
  return file && relative(".", file);
}

/** The configuration, or what is wrong with it. */
export function readConfig(file: string): Config | string {
  const text = readText(file);
  return text === undefined ? `There is no ${file}. Check the path.` : parseConfig(file, text);
}

/** As `readConfig`, for a text that is or would be in `file`. */
export function parseConfig(file: string, text: string): Config | string {
  try {
    const errors: ParseError[] = [];
    const isToml = file.endsWith(".toml");
    const written: unknown = isToml
      ? parseToml(text)
      : parseJsonc(text, errors, { allowTrailingComma: true });
    if (errors[0]) {
      const line = text.slice(0, errors[0].offset).split("\n").length;
      return `${file} is not valid JSON. Repair it at line ${line}.`;
    }
    const { value, issues } = parseExplained(configSchema, written, isToml ? "toml" : "json");
    return value ?? issues.map((issue) => `${file}: ${formatIssue(issue)}`).join("\n");
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of the message quotes the line, which may hold a secret.
    return `${file}:${error.line}:${error.column}: ${error.message.split("\n")[0]}`;
  }
}

/** The environment that wrangler would take. */
export function chooseEnv(option: string | undefined): string | undefined {
  return option ?? (process.env.CLOUDFLARE_ENV || undefined);
}

/** `folder` stands in for the configuration's, where there is none. */
export function readWorker(configFile: string | undefined, folder: string, env?: string): Worker {
  const top = configFile === undefined ? configSchema.parse({}) : readConfig(configFile);
  if (typeof top === "string") fail(top);
  const known = Object.keys(top.env);
  if (env !== undefined && !known.includes(env)) {
    const choices = known.length > 0 ? `Use ${listChoices(known)}, or add` : "Add";
    fail(`There is no environment "${env}". ${choices} it to ${configFile ?? "wrangler.toml"}.`);
  }
  // An environment inherits no variables and no bindings.
  const own = (env === undefined ? undefined : top.env[env]) ?? top;
  const objects = own.durable_objects?.bindings.map(({ name }) => name) ?? [];
  return {
    configFile,
    folder: resolve(configFile === undefined ? folder : dirname(configFile)),
    env,
    vars: own.vars,
    services: Object.fromEntries(own.services.map(({ binding }) => [binding, { fetch }])),
    declaredSecrets: own.secrets?.required,
    missingObjects: Object.keys(OBJECTS).filter((name) => !objects.includes(name)),
    keyValueObjects: (own.migrations ?? top.migrations ?? [])
      .flatMap(({ new_classes }) => new_classes)
      .filter((name) => Object.values(OBJECTS).includes(name)),
    compatibility: {
      date: own.compatibility_date ?? top.compatibility_date,
      flags: own.compatibility_flags ?? top.compatibility_flags ?? [],
    },
  };
}

/** The Worker that a policy file belongs to. */
export function workerOf(policyFile: string, env?: string): Worker {
  const folder = dirname(policyFile);
  return readWorker(findConfig(folder) ?? findConfig("."), folder, chooseEnv(env));
}

/** What a policy can refer to under `wrangler dev`. */
export function localBindings({ vars, services, folder, env, declaredSecrets }: Worker): Bindings {
  const secrets = Object.entries(readDevSecrets(folder, env)).filter(
    ([name]) => declaredSecrets?.includes(name) ?? true,
  );
  return { ...vars, ...services, ...Object.fromEntries(secrets) };
}
