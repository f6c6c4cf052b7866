import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import * as z from "zod";
import { fail } from "../command.ts";
import { findInstalled, installWranglerCommand, runsOnNode } from "../project/packages.ts";

const NO_SUCH_WORKER = /Worker ".*" (?:\(env: .*\) )?not found/;
const secretList = z.array(z.object({ name: z.string() }));

/** The script of the wrangler that the project has installed. */
export function findWrangler(folder: string): string {
  const wrangler = findInstalled("wrangler", folder);
  const script = wrangler?.bin.wrangler;
  const install = installWranglerCommand(process.versions.node);
  if (!wrangler || !script) return fail(`This project has no wrangler. Run: ${install}`);
  if (!runsOnNode(wrangler, process.versions.node)) {
    const needs = `wrangler ${wrangler.version} needs Node ${wrangler.engines.node}`;
    fail(`${needs}, and this is ${process.versions.node}. Update Node, or run: ${install}`);
  }
  return join(wrangler.folder, script);
}

/** The names of the Worker's secrets, or nothing if there is no such Worker yet. */
export function listSecrets(
  wrangler: string,
  whichWorker: readonly string[],
): string[] | undefined {
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    [wrangler, "secret", "list", "--format", "json", ...whichWorker],
    // At a quieter level, wrangler would not print the list.
    { encoding: "utf8", env: { ...process.env, WRANGLER_LOG: "log" } },
  );
  const complaint = stripVTControlCharacters(stderr).trim();
  if (status !== 0 && NO_SUCH_WORKER.test(complaint)) return undefined;
  // Notices may come before the list.
  const list = status === 0 ? /^\[\]?$[^]*/m.exec(stdout)?.[0] : undefined;
  if (list === undefined) {
    const advice =
      "If you are not signed in, run `npx wrangler login` or set CLOUDFLARE_API_TOKEN.";
    fail(
      `${complaint}\n\nwrangler could not list the Worker's secrets, so nothing was deployed.\n${advice}`,
    );
  }
  return secretList.parse(JSON.parse(list)).map(({ name }) => name);
}

/** Returns wrangler's exit code. */
export function deploy(wrangler: string, args: readonly string[]): number {
  return (
    spawnSync(process.execPath, [wrangler, "deploy", ...args], { stdio: "inherit" }).status ?? 1
  );
}
