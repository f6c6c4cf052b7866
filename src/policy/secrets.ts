import { isRecord } from "../lib/util/json.ts";
import type { Issue, Path } from "./issue.ts";

const REFERENCE = /\$\{\s*([^}]*?)\s*\}/g;

/** A Worker's variables, secrets and bindings. */
export type Bindings = Readonly<Record<string, unknown>>;

export interface Substituted {
  readonly value: unknown;
  readonly issues: Issue[];
  /** Puts `${NAME}` back wherever a message quotes a string that held a secret. */
  readonly redact: (message: string) => string;
}

/** Replaces each `${NAME}` in a policy's strings with the Worker's secret of that name. */
export function substituteSecrets(input: unknown, secrets: Bindings): Substituted {
  const issues: Issue[] = [];
  const originals = new Map<string, string>();

  function fill(text: string, path: Path): string {
    // Taken as written, a mistyped reference would be a secret that anyone can guess.
    if (/\$\{[^}]*$|^\$[A-Z][A-Z\d_]*$/.test(text)) {
      issues.push({ path, message: 'looks like a mistyped secret; write it as "${NAME}"' });
    }
    const filled = text.replace(REFERENCE, (reference, name: string) => {
      const secret = secrets[name];
      if (typeof secret === "string" && secret !== "") return secret;
      const fix = `run "wrangler secret put ${name}", or for local use add it to .dev.vars and restart`;
      issues.push({ path, message: `the secret ${name} is not set; ${fix}` });
      return reference;
    });
    if (filled !== text) originals.set(JSON.stringify(filled), JSON.stringify(text));
    return filled;
  }

  function walk(value: unknown, path: Path): unknown {
    if (typeof value === "string") return fill(value, path);
    if (Array.isArray(value)) return value.map((item, index) => walk(item, [...path, index]));
    if (!isRecord(value)) return value;
    // zod passes over this key in silence.
    if (Object.hasOwn(value, "__proto__")) {
      issues.push({ path: [...path, "__proto__"], message: "cannot be a key; use another name" });
    }
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, walk(item, [...path, key])]),
    );
  }

  const redact = (message: string): string =>
    [...originals].reduce((text, [filled, original]) => text.split(filled).join(original), message);
  return { value: walk(input, []), issues, redact };
}
