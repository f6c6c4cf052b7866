/** Imports a key for HMAC with SHA-256, which signs API keys and webhooks, and may check tokens. */
export function importHmacKey(secret: Uint8Array): Promise<CryptoKey> {
  const algorithm = { name: "HMAC", hash: "SHA-256" };
  return crypto.subtle.importKey("raw", secret as Uint8Array<ArrayBuffer>, algorithm, false, [
    "sign",
    "verify",
  ]);
}
