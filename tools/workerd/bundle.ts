import { execFileSync } from "node:child_process";
import { readdirSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { unstable_getMiniflareWorkerOptions } from "wrangler";
import { temporaryFolder } from "../scripts/lib/command.ts";

process.env.WRANGLER_LOG = "error";

const WRANGLER = "node_modules/wrangler/bin/wrangler.js";
const GATEWAY_CONFIG = "wrangler.toml";

/** A Worker to bundle and run. */
export interface Program {
  readonly entry: string;
  /** Where wrangler finds the bindings of any Worker but the gateway. */
  readonly config?: { readonly file: string; readonly environment: string };
  /** Keeps the functions' names, for a profile. */
  readonly isReadable?: boolean;
  readonly extraFlags?: readonly string[];
  /** The git revision to build it from, in place of the working tree. */
  readonly revision?: string;
}

export const GATEWAY: Program = { entry: "src/index.ts" };

export interface Bundle {
  readonly modulesRoot: string;
  /** The script comes first. */
  readonly modules: { type: "ESModule" | "Text"; path: string }[];
}

type WorkerOptions = ReturnType<typeof unstable_getMiniflareWorkerOptions>["workerOptions"];

const bundles = new Map<string, Bundle>();
const checkouts = new Map<string, string>();

/** The folder with a revision's files. It shares the working tree's packages. */
function rootOf(revision: string | undefined): string {
  if (revision === undefined) return ".";
  let root = checkouts.get(revision);
  if (root) return root;
  checkouts.set(revision, (root = temporaryFolder()));
  const archive = join(root, "revision.tar");
  execFileSync("git", ["archive", "--output", archive, "--end-of-options", revision]);
  execFileSync("tar", ["-xf", archive, "-C", root]);
  symlinkSync(realpathSync("node_modules"), join(root, "node_modules"));
  return root;
}

function build({ entry, config, isReadable, revision }: Program): Bundle {
  const folder = temporaryFolder();
  const where = config ? [config.file, "--env", config.environment] : [GATEWAY_CONFIG];
  const options = [
    "--dry-run",
    "--outdir",
    folder,
    `--minify=${!isReadable}`,
    "--config",
    ...where,
  ];
  execFileSync(process.execPath, [WRANGLER, "deploy", entry, ...options], {
    cwd: rootOf(revision),
  });
  const pathsOf = (extension: string): string[] =>
    readdirSync(folder)
      .filter((name) => name.endsWith(extension))
      .map((name) => join(folder, name));
  return {
    modulesRoot: folder,
    modules: [
      ...pathsOf(".js").map((path) => ({ type: "ESModule" as const, path })),
      ...pathsOf(".toml").map((path) => ({ type: "Text" as const, path })),
    ],
  };
}

/** Bundles a program as a deploy would, once. */
export function bundle(program: Program): Bundle {
  const key = JSON.stringify(program);
  const built = bundles.get(key) ?? build(program);
  bundles.set(key, built);
  return built;
}

/** The program's own objects, under the gateway's compatibility date and flags. */
export function workerOptionsOf({ config, extraFlags = [], revision }: Program): WorkerOptions {
  const root = rootOf(revision);
  const gateway = unstable_getMiniflareWorkerOptions(join(root, GATEWAY_CONFIG)).workerOptions;
  const own = config
    ? unstable_getMiniflareWorkerOptions(join(root, config.file), config.environment).workerOptions
    : gateway;
  const flags = gateway.compatibilityFlags as string[];
  const compatibilityFlags = [...flags, ...extraFlags];
  return { ...gateway, compatibilityFlags, durableObjects: own.durableObjects };
}
