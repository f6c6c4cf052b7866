import { toBytes } from "../util/bytes.ts";

const HEADERS = ["idempotency-key", "x-idempotency-key"];

/**
 * Derives a tenant's key for the upstream: a UUID, as some servers take no other key. It is quoted
 * if the caller's was.
 */
async function scopedKey(written: string, tenant: string): Promise<string> {
  const quoted = /^"(.*)"$/.exec(written)?.[1];
  const scoped = toBytes(JSON.stringify([tenant, quoted ?? written]));
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", scoped));
  const hex = Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
  const uuid = hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, "$1-$2-4$3-8$4-$5");
  return quoted === undefined ? uuid : `"${uuid}"`;
}

/** Replaces a request's idempotency key with one that only the same key of the same tenant gives. */
export async function scopeIdempotencyKey(headers: Headers, tenant: string): Promise<void> {
  for (const name of HEADERS) {
    const written = headers.get(name);
    if (written) headers.set(name, await scopedKey(written, tenant));
  }
}
