import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { parse as parseToml } from "smol-toml";
import { formatPath } from "../../src/policy/issue.ts";
import { CONFIG_FILES, findConfig, parseConfig, readConfig } from "../project/worker.ts";
import { findAdditions } from "./additions.ts";
import { amendJson } from "./amend-json.ts";
import { amendToml } from "./amend-toml.ts";
import { ENTRY_FILE, wranglerTemplate } from "./templates.ts";

/** The name of the configuration that wrangler would read in `dir`, whether or not it is there yet. */
export function configNameIn(dir: string): string {
  // Wrangler prefers a wrangler.jsonc in any folder above to a wrangler.toml in this one.
  const own = CONFIG_FILES.find((name) => existsSync(join(dir, name)));
  return own ?? basename(findConfig(dir) ?? "wrangler.toml");
}

export function configTemplate(file: string, workerName: string): string {
  const toml = wranglerTemplate(workerName);
  return file.endsWith(".toml") ? toml : `${JSON.stringify(parseToml(toml), undefined, 2)}\n`;
}

/** The file that the Worker starts from, relative to its configuration. */
export function entryOf(file: string): string {
  const config = readConfig(file);
  return (typeof config === "string" ? undefined : config.main) ?? ENTRY_FILE;
}

/** Adds what the gate needs to a user's configuration, and returns the keys that gained something. */
export function amendConfig(file: string): string[] {
  const config = readConfig(file);
  if (typeof config === "string") return [];
  const amend = file.endsWith(".toml") ? amendToml : amendJson;
  const bytes = readFileSync(file);
  let text = new TextDecoder().decode(bytes);
  // In another encoding, the user's comments could not be written back as they were.
  if (text.includes("\ufffd")) return [];

  const keys: string[] = [];
  for (const addition of findAdditions(config)) {
    const amended = amend(text, addition);
    // What cannot be added is left to the user, whom the cautions tell.
    if (typeof parseConfig(file, amended) === "string") continue;
    text = amended;
    keys.push(formatPath(addition.path));
  }
  if (keys.length > 0) writeFileSync(file, text);
  return keys;
}
