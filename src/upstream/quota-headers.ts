const pairs = (names: string[], format: (part: string, name: string) => string): string[][] =>
  names.map((name) => [format("limit", name), format("remaining", name)]);

/** Each is the header of a limit, and that of what remains of it. */
const QUOTAS = [
  ...pairs(["requests", "tokens", "project-tokens"], (part, name) => `x-ratelimit-${part}-${name}`),
  ...pairs(
    ["requests", "tokens", "input-tokens", "output-tokens"],
    (part, name) => `anthropic-ratelimit-${name}-${part}`,
  ),
];

/** The fullest of the quotas that a provider's headers describe, from 0 to 1. */
export function quotaUsed(headers: Headers): number | undefined {
  let fullest: number | undefined;
  for (const [limitName = "", remainingName = ""] of QUOTAS) {
    const limit = Number(headers.get(limitName));
    const remaining = limit > 0 ? Number.parseFloat(headers.get(remainingName) ?? "") : Number.NaN;
    if (remaining >= 0) fullest = Math.max(fullest ?? 0, 1 - remaining / limit);
  }
  return fullest;
}
