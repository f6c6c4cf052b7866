import * as z from "zod";
import { parse as parseDotenv } from "dotenv";
import type { Host } from "../../src/policy/host.ts";
import { formatPath, type Issue } from "../../src/policy/issue.ts";
import { findIssues, type Bindings } from "../../src/policy/load.ts";
import { splitSecrets } from "../../src/policy/webhook-secret.ts";
import { admitsCallers, secretsIn, textsIn } from "../check/secret-uses.ts";
import { fail } from "../command.ts";
import { OWN_SECRETS, PLACEHOLDER, type Variables } from "../project/dev-secrets.ts";
import { readText } from "../project/files.ts";

/** Stands for a deployed secret, which nobody can read back. It passes as an address, a header and a key. */
const STAND_IN = "https://a-deployed-secret.invalid/unread";

/** A policy, and as much as can be known of the Worker that will run it. */
export interface Release {
  readonly written: object;
  readonly host: Host | undefined;
  /** Variables, service bindings and the secrets that go up with this deploy. */
  readonly known: Bindings;
}

/** As wrangler reads `--secrets-file`. */
export function readSecretsFile(file: string): Variables {
  const text = readText(file) ?? fail(`There is no ${file}. Check the path of --secrets-file.`);
  if (!text.trimStart().startsWith("{")) return parseDotenv(text);
  try {
    return z.record(z.string(), z.string()).parse(JSON.parse(text));
  } catch {
    return fail(`${file} must be one JSON object of strings, or NAME=value lines.`);
  }
}

function referencedSecrets(written: object): string[] {
  return [...new Set(textsIn(written).flatMap(({ text }) => secretsIn(text)))];
}

/** The Worker's bindings, supposing that every secret is set. */
export function supposedBindings({ written, known }: Release): Bindings {
  const names = [...referencedSecrets(written), ...OWN_SECRETS];
  return { ...Object.fromEntries(names.map((name) => [name, STAND_IN])), ...known };
}

/** The policy's faults, apart from those that a stand-in may have caused. */
export function findCertainIssues(release: Release): Issue[] {
  const { written, known, host } = release;
  const unread = textsIn(written)
    .filter(({ text }) => secretsIn(text).some((name) => !(name in known)))
    .map(({ path }) => formatPath(path));
  return findIssues(written, supposedBindings(release), host).filter(
    // Faults of spelling quote the value. A key that is unknown is so whatever it holds.
    ({ path, message }) => !unread.includes(formatPath(path)) || message.includes("known key"),
  );
}

/** The secrets that the deployed Worker must already have, or it answers 500. */
export function neededSecrets(release: Release): string[] {
  const { written, known, host } = release;
  const supposed = supposedBindings(release);
  const countIssues = (bindings: Bindings): number => findIssues(written, bindings, host).length;
  const own = OWN_SECRETS.filter(
    (name) => countIssues({ ...supposed, [name]: undefined }) > countIssues(supposed),
  );
  return [...new Set([...referencedSecrets(written), ...own])].filter((name) => !(name in known));
}

/** The secrets that let their holder in, or sign in the gateway's name. */
function guardingSecrets(written: object): string[] {
  const admitting = textsIn(written).filter(admitsCallers);
  return [...OWN_SECRETS, ...admitting.flatMap(({ text }) => secretsIn(text))];
}

export function findWrittenSecrets(written: object): Issue[] {
  const message =
    'is a development secret, as it stands in the policy; write "${NAME}", and set a new value with "wrangler secret put NAME"';
  return textsIn(written)
    .filter((use) => admitsCallers(use) && secretsIn(use.text).length === 0)
    .map(({ path }) => ({ path, message }));
}

/** Variables are uploaded as plain text, and are usually committed. */
export function findSecretsInVariables(written: object, vars: Bindings): string[] {
  return [...new Set(guardingSecrets(written))]
    .filter((name) => name in vars)
    .map(
      (name) =>
        `${name}: is a development secret, as it is a plain variable; remove it, and set a new value with "wrangler secret put ${name}"`,
    );
}

/** A provider's key may well be the same in development. The gateway's own secrets may not. */
export function findReusedSecrets(
  written: object,
  uploaded: Variables,
  development: readonly string[],
): string[] {
  const guarding = guardingSecrets(written);
  // KEY_SECRET and WEBHOOK_SECRET are lists while they rotate, in development too.
  const partsOf = (value: string): string[] => [value.trim(), ...splitSecrets(value)];
  const unsafe = new Set([PLACEHOLDER, ...development.flatMap(partsOf)]);
  const isReused = (value: string): boolean => partsOf(value).some((part) => unsafe.has(part));
  return Object.entries(uploaded)
    .filter(
      ([name, value]) => value === PLACEHOLDER || (guarding.includes(name) && isReused(value)),
    )
    .map(([name]) => `${name}: has its development value; give it a new one`);
}
