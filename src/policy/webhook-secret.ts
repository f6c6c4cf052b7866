import { fromBase64, toBytes } from "../lib/util/bytes.ts";

const BASE64_SECRET = /^whsec_((?:[\da-z+/]{4})*(?:[\da-z+/]{2}(?:==)?|[\da-z+/]{3}=?)?)$/i;

/** The parts of a secret that is a list while it rotates. */
export function splitSecrets(list: unknown): string[] {
  const parts = typeof list === "string" ? list.split(",") : [];
  return parts.map((part) => part.trim()).filter(Boolean);
}

function readKey(secret: string): Uint8Array | undefined {
  if (!secret.startsWith("whsec_")) return toBytes(secret);
  const base64 = BASE64_SECRET.exec(secret)?.[1];
  return base64 ? fromBase64(base64) : undefined;
}

/**
 * The keys in `WEBHOOK_SECRET`, each base64 behind `whsec_`, as Standard Webhooks writes it, or else
 * plain text. If one is malformed there are none, so that a rotation cannot half work.
 */
export function readWebhookKeys(list: unknown): Uint8Array[] {
  const keys = splitSecrets(list).map(readKey);
  return keys.every((key) => key !== undefined) ? keys : [];
}
