import type { LimitStatus } from "../../limits/limit.ts";

/**
 * The headers that describe the operator's account at the provider, which is none of a tenant's
 * business.
 */
export const PROVIDER_QUOTA =
  /^(?:x-ratelimit-|anthropic-ratelimit-|anthropic-priority-|ratelimit(?:$|-))/;

export type QuotaFields = (
  status: LimitStatus,
  nowMs: number,
) => Record<string, string | undefined>;

/** Replaces the provider's quota headers with the tenant's tightest request and token limits. */
export function replaceQuotaHeaders(
  headers: Headers,
  statuses: readonly LimitStatus[],
  fieldsOf: QuotaFields | undefined,
  nowMs: number,
): void {
  const providers = [...headers.keys()].filter((name) => PROVIDER_QUOTA.test(name));
  for (const name of providers) headers.delete(name);

  for (const meter of ["requests", "tokens"]) {
    const [tightest] = statuses
      .filter((status) => status.meter === meter && !status.shadow && !status.isCovered)
      .toSorted((a, b) => a.remaining - b.remaining);
    for (const [name, value] of Object.entries((tightest && fieldsOf?.(tightest, nowMs)) ?? {})) {
      if (value !== undefined) headers.set(name, value);
    }
  }
}
