import { sha256 } from "hono/utils/crypto";

const HEADERS = ["idempotency-key", "x-idempotency-key"];

/** A UUID, as some servers take no other key. It is quoted if the caller's was. */
async function scopedKey(written: string, tenant: string): Promise<string> {
  const quoted = /^"(.*)"$/.exec(written)?.[1];
  const hex = (await sha256(JSON.stringify([tenant, quoted ?? written]))) ?? "";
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
