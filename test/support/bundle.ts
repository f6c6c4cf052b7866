import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { WORKER_BUILD } from "../../tools/workerd/esbuild-options.ts";

/** Bundles a Worker into `folder`, minified as a deploy would. */
export function bundleWorker(entry, folder) {
  const outfile = join(folder, "index.js");
  buildSync({ entryPoints: [entry], outfile, ...WORKER_BUILD, minify: true, logLevel: "error" });
  return folder;
}

/** Bundles the shipped Worker once for the whole run. */
export default function bundle(project) {
  const folder = mkdtempSync(join(tmpdir(), "sluicegate-bundle-"));
  project.provide("bundleFolder", bundleWorker("src/index.ts", folder));
  return () => rmSync(folder, { recursive: true });
}
