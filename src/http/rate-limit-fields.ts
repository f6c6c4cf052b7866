import type { Reading } from "../limits/limit.ts";

/** Structured Fields allow no more digits. */
const INTEGER_MAX = 999_999_999_999_999;

const seconds = (ms: number): number => Math.min(Math.ceil(ms / 1000), INTEGER_MAX);

function policyItem({ name, limit, periodMs }: Reading): string {
  if (periodMs === undefined) return `"${name}";q=${limit};qu="concurrent-requests"`;
  // A window is whole seconds, so a period such as 2.5 s is stated as the same pace over 5 s.
  let periods = 1;
  while ((periodMs * periods) % 1000 !== 0) periods++;
  return `"${name}";q=${Math.min(limit * periods, INTEGER_MAX)};w=${seconds(periodMs * periods)}`;
}

function stateItem({ name, remaining, refillMs }: Reading): string {
  const item = `"${name}";r=${Math.min(remaining, INTEGER_MAX)}`;
  return refillMs === undefined ? item : `${item};t=${seconds(refillMs)}`;
}

/**
 * Adds the fields of the IETF RateLimit draft (10) to any that the upstream sent. Shadow limits are
 * left out, as a client would slow down for them.
 */
export function appendRateLimitFields(headers: Headers, readings: readonly Reading[]): void {
  const enforced = readings.filter(({ shadow }) => !shadow);
  if (enforced.length === 0) return;
  headers.append("ratelimit-policy", enforced.map(policyItem).join(", "));
  headers.append("ratelimit", enforced.map(stateItem).join(", "));
}
