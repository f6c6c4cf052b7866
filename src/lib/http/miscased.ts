import { isRecord, pointerKeys } from "../util/json.ts";
import { Refusal } from "./refusal.ts";

/**
 * Refuses a key that differs from one of `keys` only in case. Some servers, Go's among them, match
 * keys without regard to case. They would read `"Method"` as the `method` that the gateway never
 * saw.
 */
export function refuseMiscasedKey(record: object, keys: readonly string[]): Refusal | undefined {
  for (const written of Object.keys(record)) {
    if (keys.includes(written)) continue;
    const folded = written.toLowerCase().toUpperCase();
    const meant = keys.find((key) => key.toUpperCase() === folded);
    if (meant)
      return new Refusal("bad_request", `The key "${written}" must be spelled "${meant}".`);
  }
  return undefined;
}

export function refuseMiscasedPath(root: unknown, pointer: string): Refusal | undefined {
  let value = root;
  for (const key of pointerKeys(pointer)) {
    if (typeof value !== "object" || value === null) return undefined;
    const refusal = isRecord(value) ? refuseMiscasedKey(value, [key]) : undefined;
    if (refusal) return refusal;
    value = Reflect.get(value, key);
  }
  return undefined;
}
