const BASE64_SECRET = /^whsec_((?:[\da-z+/]{4})*(?:[\da-z+/]{2}(?:==)?|[\da-z+/]{3}=?)?)$/i;

/** The key in `WEBHOOK_SECRET`: base64 behind `whsec_`, as Standard Webhooks writes it, or else plain text. */
export function readWebhookKey(secret: unknown): Uint8Array | undefined {
  if (typeof secret !== "string") return undefined;
  const base64 = BASE64_SECRET.exec(secret)?.[1];
  if (base64 === undefined && secret.startsWith("whsec_")) return undefined;
  const key =
    base64 === undefined
      ? new TextEncoder().encode(secret)
      : Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
  return key.length > 0 ? key : undefined;
}
