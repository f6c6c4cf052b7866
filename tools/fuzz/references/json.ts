// What a JSON text holds, found with `JSON.parse` and one pattern.
import { isUtf8 } from "node:buffer";

export interface ReferenceJson {
  readonly text: string;
  readonly value: unknown;
  readonly depth: number;
  readonly hasDuplicateKey: boolean;
}

const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/g;

function countKeys(root: unknown): number {
  let keys = 0;
  const values = [root];
  for (const value of values) {
    if (typeof value !== "object" || value === null) continue;
    if (!Array.isArray(value)) keys += Object.keys(value).length;
    for (const member of Object.values(value)) values.push(member);
  }
  return keys;
}

/** Undefined for anything but JSON in UTF-8. */
export function readJson(bytes: Uint8Array): ReferenceJson | undefined {
  if (!isUtf8(bytes)) return undefined;
  const text = new TextDecoder().decode(bytes);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return undefined;
  }
  const structure = text.replace(STRING, "");
  let [level, depth] = [0, 0];
  for (const char of structure) {
    if (char === "{" || char === "[") depth = Math.max(depth, ++level);
    if (char === "}" || char === "]") level--;
  }
  // Each key that is written has a colon, and a repeated one is lost in parsing.
  return {
    text,
    value,
    depth,
    hasDuplicateKey: structure.split(":").length - 1 > countKeys(value),
  };
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The member at `path`, with null for a missing one taken as undefined. */
export function memberAt(root: unknown, ...path: string[]): unknown {
  return (
    path.reduce(
      (value, key) => (isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined),
      root,
    ) ?? undefined
  );
}

export function withMember(
  root: unknown,
  [key, ...rest]: readonly string[],
  value: unknown,
): unknown {
  if (key === undefined) return value;
  return { ...(isObject(root) ? root : {}), [key]: withMember(memberAt(root, key), rest, value) };
}
