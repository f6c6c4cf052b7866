import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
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
}

export const GATEWAY: Program = { entry: "src/index.ts" };

export interface Bundle {
  readonly modulesRoot: string;
  /** The script comes first. */
  readonly modules: { type: "ESModule" | "Text"; path: string }[];
}

type WorkerOptions = ReturnType<typeof unstable_getMiniflareWorkerOptions>["workerOptions"];

const bundles = new Map<Program, Bundle>();

function build({ entry, config, isReadable }: Program): Bundle {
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
  execFileSync(process.execPath, [WRANGLER, "deploy", entry, ...options]);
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
  const built = bundles.get(program) ?? build(program);
  bundles.set(program, built);
  return built;
}

/** The program's own objects, under the gateway's compatibility date and flags. */
export function workerOptionsOf({ config, extraFlags = [] }: Program): WorkerOptions {
  const gateway = unstable_getMiniflareWorkerOptions(GATEWAY_CONFIG).workerOptions;
  const own = config
    ? unstable_getMiniflareWorkerOptions(config.file, config.environment).workerOptions
    : gateway;
  const flags = gateway.compatibilityFlags as string[];
  const compatibilityFlags = [...flags, ...extraFlags];
  return { ...gateway, compatibilityFlags, durableObjects: own.durableObjects };
}
