/**
 * The pause before the next attempt: half of a doubling step, and up to as much again by chance, so
 * that callers who failed together do not return together.
 */
export function backoffMs(
  failedAttempts: number,
  firstMs: number,
  maxMs: number,
  random: number,
): number {
  const stepMs = Math.min(firstMs * 2 ** (failedAttempts - 1), maxMs);
  return Math.ceil((stepMs / 2) * (1 + random));
}
