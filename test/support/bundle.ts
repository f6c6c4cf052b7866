import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Bundles the Worker as a deploy would, once for the whole run. */
export default function bundle(project) {
  const folder = mkdtempSync(join(tmpdir(), "sluicegate-bundle-"));
  execFileSync("npx", ["wrangler", "deploy", "--dry-run", "--outdir", folder], {
    env: { ...process.env, WRANGLER_SEND_METRICS: "false" },
  });
  project.provide("bundleFolder", folder);
  return () => rmSync(folder, { recursive: true });
}
