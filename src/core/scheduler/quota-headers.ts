import type { Quota } from "./types.ts";

const headersOf = (pattern: string): Record<"limit" | "remaining" | "reset", string> => ({
  limit: pattern.replace("*", "limit"),
  remaining: pattern.replace("*", "remaining"),
  reset: pattern.replace("*", "reset"),
});

/** The three headers of each quota. Asking for each limit by name is cheaper than walking a response's headers. */
const QUOTAS = [
  ...["requests", "tokens", "project-tokens"].map((name) => `x-ratelimit-*-${name}`),
  ...["requests", "tokens", "input-tokens", "output-tokens"].map(
    (name) => `anthropic-ratelimit-${name}-*`,
  ),
].map(headersOf);

const UNITS_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|[smhd])/g;
/** The number of seconds from which a reset is a Unix time, and not a wait. */
const UNIX_SECONDS_MIN = 1e9;

/**
 * The wait until a quota's reset. OpenAI writes a duration such as `6m0s`, Anthropic a date, and
 * compatible servers bare seconds.
 */
function readResetMs(written: string, nowMs: number): number | undefined {
  if (written === "") return undefined;
  if (written.replace(DURATION_PART, "") === "") {
    return [...written.matchAll(DURATION_PART)].reduce(
      (sum, [, amount, unit = ""]) => sum + Number(amount) * (UNITS_MS[unit] ?? 0),
      0,
    );
  }
  const seconds = Number(written);
  if (seconds < UNIX_SECONDS_MIN) return seconds < 0 ? undefined : seconds * 1000;
  const resetMs = (Number.isNaN(seconds) ? Date.parse(written) : seconds * 1000) - nowMs;
  return Number.isNaN(resetMs) ? undefined : Math.max(0, resetMs);
}

/** The quotas that a provider's headers describe, the fullest first. */
export function readQuotas(headers: Headers, nowMs: number): Quota[] {
  const quotas: Quota[] = [];
  for (const names of QUOTAS) {
    const limit = Number(headers.get(names.limit));
    const remaining = limit > 0 ? Number.parseFloat(headers.get(names.remaining) ?? "") : -1;
    if (!(remaining >= 0)) continue;
    const resetMs = readResetMs(headers.get(names.reset) ?? "", nowMs);
    quotas.push({ used: Math.max(0, 1 - remaining / limit), resetMs });
  }
  return quotas.sort((a, b) => b.used - a.used);
}
