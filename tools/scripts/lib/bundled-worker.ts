import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { Miniflare, type SourceOptions } from "miniflare";
import { unstable_getMiniflareWorkerOptions } from "wrangler";
import { temporaryFolder } from "./command.ts";
import { LOOPBACK } from "./loopback.ts";

process.env.WRANGLER_LOG = "error";

/** Bundles an entry file as a deploy would. */
function bundle(entry: string): SourceOptions {
  const folder = temporaryFolder();
  const wrangler = "node_modules/wrangler/bin/wrangler.js";
  execFileSync(process.execPath, [wrangler, "deploy", entry, "--dry-run", "--outdir", folder]);
  const texts = readdirSync(folder).filter((name) => name.endsWith(".toml"));
  return {
    modulesRoot: folder,
    modules: [
      { type: "ESModule", path: join(folder, "index.js") },
      ...texts.map((name) => ({ type: "Text" as const, path: join(folder, name) })),
    ],
  };
}

/**
 * Runs a Worker in a workerd of its own, with its storage on disk, until the process ends.
 * Unlike wrangler's server, it never reloads when a file is saved.
 * The address leads straight into the Worker, past the routing that Miniflare puts in front.
 */
export async function startBundledWorker(
  entry: string,
  vars: Record<string, string>,
): Promise<string> {
  const { workerOptions } = unstable_getMiniflareWorkerOptions("wrangler.toml");
  const miniflare = new Miniflare({
    ...workerOptions,
    ...bundle(entry),
    bindings: vars,
    cf: false,
    host: LOOPBACK,
    durableObjectsPersist: temporaryFolder(),
    unsafeDirectSockets: [{ host: LOOPBACK }],
    // The Worker pays for writing its log; nobody needs to read it.
    handleRuntimeStdio(...streams: Readable[]) {
      for (const stream of streams) stream.resume();
    },
  });
  return (await miniflare.unsafeGetDirectURL()).origin;
}
