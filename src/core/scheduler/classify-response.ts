import type { Head } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { isAboutBilling, isAccountError } from "./account-errors.ts";
import { readQuotas } from "./quota-headers.ts";
import type { Outcome } from "./types.ts";

/** Finds the wait that Google gives in the body, in a `google.rpc.RetryInfo`. */
const RETRY_DELAY = /"retryDelay"\s*:\s*"(\d+(?:\.\d+)?)s"/;
const IDEMPOTENT_METHODS = new Set(["GET", "HEAD", "OPTIONS", "PUT", "DELETE"]);
/** The statuses that say that the work was not done. */
const NOT_DONE_STATUSES = new Set([408, 429, 503, 529]);

export function readRetryAfterMs(headers: Headers, nowMs: number): number | undefined {
  const exactMs = Number.parseFloat(headers.get("retry-after-ms") ?? "");
  if (exactMs >= 0) return exactMs;
  const written = headers.get("retry-after") ?? "";
  const waitMs = /^\d+(?:\.\d+)?$/.test(written)
    ? Number(written) * 1000
    : Date.parse(written) - nowMs;
  return Number.isNaN(waitMs) ? undefined : Math.max(0, waitMs);
}

function readRetryDelayMs(bodyStart: string): number | undefined {
  const [, seconds] = RETRY_DELAY.exec(bodyStart) ?? [];
  return seconds === undefined ? undefined : Math.ceil(Number(seconds) * 1000);
}

function kindOf(status: number, bodyStart: string, isOperators: boolean): Outcome["kind"] {
  if (isOperators && isAccountError(status, bodyStart)) return "unpaid";
  if (status === 429) return isAboutBilling(bodyStart) ? "unpaid" : "throttled";
  if (status === 503 || status === 529) return "overloaded";
  return status >= 500 ? "failed" : "served";
}

/**
 * What an answer says about the upstream. `bodyStart` is needed of a 400, 403, 429 or 503 only.
 * `isOperators` says that the call went to an LLM provider on the operator's account.
 */
export function classifyResponse(
  { status, headers }: Response,
  bodyStart: string,
  nowMs: number,
  isOperators = false,
): Outcome {
  const kind = kindOf(status, bodyStart, isOperators);
  const asksToWait = kind === "throttled" || kind === "overloaded";
  const quotas = readQuotas(headers, nowMs);
  return {
    kind,
    retryAfterMs: asksToWait
      ? (readRetryAfterMs(headers, nowMs) ?? readRetryDelayMs(bodyStart))
      : undefined,
    ...(quotas[0] && { quotaUsed: quotas[0].used, quotas }),
  };
}

/** Whether the request that met this answer can be sent again without its work being done twice. */
export function canRepeat(head: Head, answer: Response | Refusal): boolean {
  const isUndone =
    answer instanceof Refusal ? answer.details.wasNeverSent : NOT_DONE_STATUSES.has(answer.status);
  return isUndone === true || isIdempotent(head);
}

export function isIdempotent({ method, headers }: Omit<Head, "url">): boolean {
  return IDEMPOTENT_METHODS.has(method) || headers.has("idempotency-key");
}
