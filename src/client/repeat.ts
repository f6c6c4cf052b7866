import { readRetryAfterMs } from "../core/scheduler/classify-response.ts";
import { mediaType } from "../lib/http/head.ts";
import { valueAt } from "../lib/util/json.ts";

/** The statuses that may be temporary, but do not say whether the work was done. */
const UNCERTAIN_STATUSES = new Set([408, 502, 503, 504, 529]);
const IN_BAND_FIELDS = ["/result/_meta/sluicegate~1refusal", "/error/data"];

/**
 * The wait that a response asks for. A date is read against the server's own clock, as a browser's
 * may be hours off.
 */
export function askedWaitMs({ headers }: Response): number | undefined {
  return readRetryAfterMs(headers, Date.parse(headers.get("date") ?? "") || Date.now());
}

/**
 * Whether a 200 holds the gateway's refusal. It may name a wait for other reasons, so only its body
 * counts.
 */
async function isInBandRefusal(response: Response): Promise<boolean> {
  const { status, headers } = response;
  const isJson = mediaType(headers.get("content-type")) === "application/json";
  if (status !== 200 || !isJson || !headers.has("retry-after-ms")) return false;
  const body: unknown = await response
    .clone()
    .json()
    .catch(() => undefined);
  const first: unknown = Array.isArray(body) ? body[0] : body;
  return IN_BAND_FIELDS.some(
    (fields) => valueAt(first, `${fields}/request_id`) === headers.get("x-request-id"),
  );
}

/** Whether sending the request again could help, and could not do its work twice. */
export async function mayRepeat(response: Response, isIdempotent: boolean): Promise<boolean> {
  const { status, headers, redirected } = response;
  const advice = headers.get("x-should-retry");
  // After a redirect, the answer speaks of the last request, and the first may have done the work.
  if (advice === "false" || (redirected && !isIdempotent)) return false;
  if (status < 400) return isInBandRefusal(response);
  if (advice === "true" || status === 429) return true;
  if (status === 503 && askedWaitMs(response) !== undefined) return true;
  return isIdempotent && UNCERTAIN_STATUSES.has(status);
}
