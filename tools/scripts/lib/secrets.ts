import { appendFileSync } from "node:fs";
import { parse as parseDotenv } from "dotenv";
import {
  GENERATED_SECRETS,
  randomSecret,
  SECRETS_FILE,
  type Variables,
} from "../../../cli/project/dev-secrets.ts";
import { readText } from "../../../cli/project/files.ts";

/** A new value for every secret, kept nowhere. */
export function throwawaySecrets(): Variables {
  return Object.fromEntries(GENERATED_SECRETS.map((name) => [name, randomSecret()]));
}

/** Reads the development secrets, after adding a random value for each one that is missing. */
export function ensureDevSecrets(): Variables {
  const text = readText(SECRETS_FILE) ?? "";
  const secrets = parseDotenv(text);
  let separator = text === "" || text.endsWith("\n") ? "" : "\n";
  for (const name of GENERATED_SECRETS.filter((wanted) => !(wanted in secrets))) {
    secrets[name] = randomSecret();
    appendFileSync(SECRETS_FILE, `${separator}${name}=${secrets[name]}\n`, { mode: 0o600 });
    separator = "";
  }
  return secrets;
}
