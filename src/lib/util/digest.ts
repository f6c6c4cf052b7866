import { base64url } from "jose";
import { toBytes } from "./bytes.ts";

/** A short stand-in for a value that is too long to keep or too private to log. */
export async function digest(value: string | Uint8Array): Promise<string> {
  const bytes = typeof value === "string" ? toBytes(value) : (value as Uint8Array<ArrayBuffer>);
  const hash = await crypto.subtle.digest("SHA-256", bytes);
  return base64url.encode(new Uint8Array(hash, 0, 18));
}

/**
 * Whether two secrets are equal. It compares digests, so the time taken says nothing about the
 * secret.
 */
export async function isSameSecret(given: string, expected: string): Promise<boolean> {
  const salt = crypto.randomUUID();
  return (await digest(salt + given)) === (await digest(salt + expected));
}
