import { dirname, join } from "node:path";
import * as z from "zod";
import { shellWord } from "../words.ts";
import { findUp, readText } from "./files.ts";

/** The last wrangler that starts on Node 20. It runs on every later Node too. */
export const OLDEST_WRANGLER = "4.86.0";
const CURRENT_WRANGLER = { range: "^4.173.1", engines: { node: ">=22.19.0" } };

const table = z.record(z.string(), z.string()).catch({});
const manifestSchema = z.object({
  name: z.string().optional(),
  version: z.string().default("0.0.0"),
  bin: table,
  engines: table,
  scripts: table,
  dependencies: table,
  devDependencies: table,
});

export type Manifest = z.output<typeof manifestSchema> & { readonly folder: string };

/** Nothing, if the folder has no package.json that npm could read. */
export function readManifest(folder: string): Manifest | undefined {
  try {
    const text = readText(join(folder, "package.json")) ?? "";
    return { ...manifestSchema.parse(JSON.parse(text)), folder };
  } catch {
    return undefined;
  }
}

/** The package that an import from `folder` would find. */
export function findInstalled(name: string, folder: string): Manifest | undefined {
  const file = findUp(join("node_modules", name, "package.json"), folder);
  return file === undefined ? undefined : readManifest(dirname(file));
}

export function isAtLeast(version: string, minimum: string): boolean {
  return version.localeCompare(minimum, "en", { numeric: true }) >= 0;
}

/** Wrangler's `engines.node` is a plain minimum, such as `>=22.19.0`. */
export function runsOnNode({ engines }: Pick<Manifest, "engines">, node: string): boolean {
  return isAtLeast(node, /\d[\d.]*/.exec(engines.node ?? "")?.[0] ?? "0");
}

/** The newest versions of wrangler that start on a version of Node. */
export function wranglerRangeFor(node: string): string {
  return runsOnNode(CURRENT_WRANGLER, node) ? CURRENT_WRANGLER.range : OLDEST_WRANGLER;
}

export function installWranglerCommand(node: string): string {
  const range = wranglerRangeFor(node);
  // Without it, npm would save a range that reaches versions which this Node cannot run.
  const exact = range === OLDEST_WRANGLER ? " --save-exact" : "";
  return `npm install --save-dev${exact} ${shellWord(`wrangler@${range}`)}`;
}
