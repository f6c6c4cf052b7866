import { Refusal } from "../../lib/http/refusal.ts";
import { digest } from "../../lib/util/digest.ts";
import { isRecord } from "../../lib/util/json.ts";
import type { Receipt } from "../../state/tenant/receipts.ts";

export const IDEMPOTENCY_KEY_CHARS_MAX = 255;

// An empty key is refused: its sender believes that a repeat is safe.
const BAD_KEY = new Refusal(
  "bad_request",
  `Idempotency-Key: must have 1 to ${IDEMPOTENCY_KEY_CHARS_MAX} characters; use the payment's id`,
);

function withSortedKeys(_key: string, value: unknown): unknown {
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1)));
}

/** Reads a request's `Idempotency-Key`, if it has one. Bodies that differ only in order or spacing are the same. */
export async function readReceipt(
  headers: Pick<Headers, "get">,
  body: unknown,
): Promise<Receipt | Refusal | undefined> {
  const key = headers.get("idempotency-key")?.replace(/^"(.*)"$/, "$1");
  if (key === undefined) return undefined;
  if (key === "" || key.length > IDEMPOTENCY_KEY_CHARS_MAX) return BAD_KEY;
  return { key, fingerprint: await digest(JSON.stringify(body, withSortedKeys)) };
}
