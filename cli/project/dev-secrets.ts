import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { parse as parseDotenv } from "dotenv";
import { expand } from "dotenv-expand";
import { ROLE_SECRETS } from "../../src/policy/roles.ts";
import { readText } from "./files.ts";

export type Variables = Record<string, string>;

/** Wrangler reads this file for local runs only. It never uploads it. */
export const SECRETS_FILE = ".dev.vars";
/** The gateway reads these by name, with no mention in the policy. */
export const OWN_SECRETS = ["WEBHOOK_SECRET", "KEY_SECRET", ...Object.values(ROLE_SECRETS)];
/** Those that a new project gets random values for. */
export const GENERATED_SECRETS = ["JWT_SECRET", ...OWN_SECRETS];
/** Stands for a secret that only the user knows. */
export const PLACEHOLDER = "replace-me";

export function randomSecret(): string {
  return randomBytes(32).toString("hex");
}

/** What `wrangler dev` would load: `.dev.vars.<env>`, else `.dev.vars`, else the `.env` files merged. */
export function readDevSecrets(folder: string, env?: string): Variables {
  const read = (name: string): string | undefined => readText(join(folder, name));
  const own = (env ? read(`${SECRETS_FILE}.${env}`) : undefined) ?? read(SECRETS_FILE);
  if (own !== undefined) return parseDotenv(own);

  const layers = [".env", ".env.local", ...(env ? [`.env.${env}`, `.env.${env}.local`] : [])];
  const entries = layers.flatMap((name) => Object.entries(parseDotenv(read(name) ?? "")));
  // Wrangler fills in `$NAME` for these files only, and not from the shell's variables.
  return expand({ parsed: Object.fromEntries(entries), processEnv: {} }).parsed ?? {};
}
