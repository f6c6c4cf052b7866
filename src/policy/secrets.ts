import { isRecord } from "../http/json.ts";
import type { Fault, Path } from "./fault.ts";

const REFERENCE = /\$\{\s*([^}]*?)\s*\}/g;

export interface Substituted {
  readonly value: unknown;
  readonly faults: Fault[];
  /** Puts `${NAME}` back wherever a message quotes a string that held a secret. */
  readonly redact: (message: string) => string;
}

/** Replaces each `${NAME}` in a policy's strings with the Worker's secret of that name. */
export function substituteSecrets(
  input: unknown,
  secrets: Readonly<Record<string, unknown>>,
): Substituted {
  const faults: Fault[] = [];
  const originals = new Map<string, string>();

  function fill(text: string, path: Path): string {
    // Taken as written, a mistyped reference would be a secret that anyone can guess.
    if (/\$\{[^}]*$|^\$[A-Z][A-Z\d_]*$/.test(text)) {
      faults.push({ path, message: 'looks like a mistyped secret; write it as "${NAME}"' });
    }
    const filled = text.replace(REFERENCE, (reference, name: string) => {
      const secret = secrets[name];
      if (typeof secret === "string" && secret !== "") return secret;
      const fix = `run "wrangler secret put ${name}", or add it to .dev.vars for local use`;
      faults.push({ path, message: `the secret ${name} is not set; ${fix}` });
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
      faults.push({ path: [...path, "__proto__"], message: "cannot be a key; use another name" });
    }
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, walk(item, [...path, key])]),
    );
  }

  return {
    value: walk(input, []),
    faults,
    redact: (message) =>
      [...originals].reduce(
        (text, [filled, original]) => text.split(filled).join(original),
        message,
      ),
  };
}
