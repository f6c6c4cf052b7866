import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { parseEnv } from "node:util";

/** Wrangler reads this file for local runs only. It never uploads it. */
const SECRETS_FILE = ".dev.vars";
const SECRET_NAMES = ["JWT_SECRET", "WEBHOOK_SECRET", "KEY_SECRET", "ADMIN_TOKEN"];

type Secrets = Record<string, string | undefined>;

function randomSecret(): string {
  return randomBytes(32).toString("hex");
}

/** A new value for every secret, kept nowhere. */
export function throwawaySecrets(): Record<string, string> {
  return Object.fromEntries(SECRET_NAMES.map((name) => [name, randomSecret()]));
}

/** Reads the development secrets, after adding a random value for each one that is missing. */
export function ensureDevSecrets(): Secrets {
  const text = existsSync(SECRETS_FILE) ? readFileSync(SECRETS_FILE, "utf8") : "";
  const secrets = parseEnv(text) as Secrets;
  let separator = text === "" || text.endsWith("\n") ? "" : "\n";
  for (const name of SECRET_NAMES.filter((wanted) => !(wanted in secrets))) {
    secrets[name] = randomSecret();
    appendFileSync(SECRETS_FILE, `${separator}${name}=${secrets[name]}\n`, { mode: 0o600 });
    separator = "";
  }
  return secrets;
}
