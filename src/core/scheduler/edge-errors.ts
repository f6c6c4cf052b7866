import { Refusal } from "../../lib/http/refusal.ts";

/**
 * Cloudflare's statuses for an origin that refused the connection, has no route or address, or
 * failed the TLS handshake.
 */
const NEVER_SENT_STATUSES = new Set([521, 523, 525, 526, 530]);
/**
 * Cloudflare's statuses for an origin that may have read the request: a 522 also stands for one
 * that it did not acknowledge.
 */
const BROKEN_STATUSES = new Set([520, 522, 527]);
const TIMED_OUT_STATUS = 524;

/**
 * The refusal for one of Cloudflare's own error statuses. On Cloudflare, a `fetch` that gets no
 * answer from the origin resolves with an error page.
 */
export function refusalOfEdgeError(status: number): Refusal | undefined {
  const wasNeverSent = NEVER_SENT_STATUSES.has(status);
  const isTimeout = status === TIMED_OUT_STATUS;
  if (!isTimeout && !wasNeverSent && !BROKEN_STATUSES.has(status)) return undefined;
  const details = { cause: `Cloudflare answered ${status}`, wasNeverSent };
  return isTimeout ? timedOut(details) : unreachable(details);
}

export function timedOut(details?: Refusal["details"]): Refusal {
  return new Refusal("upstream_timeout", "The upstream did not answer in time.", details);
}

export function unreachable(details: Refusal["details"]): Refusal {
  return new Refusal("upstream_unreachable", "The upstream could not be reached.", details);
}
