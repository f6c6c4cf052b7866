import { setBounded } from "../../lib/util/bounded-map.ts";
import { REPEAT_MS_MAX } from "./shed-cache.ts";
import type { Outcome, Shed } from "./types.ts";

const SETBACKS_MAX = 10_000;
/** How long a failure that names no wait sets a member back. */
const FAILURE_MS = 5000;
const SETBACK_MS_MAX = 60_000;
/** From here on, the calls in flight may take all that a provider's quota has left. */
const QUOTA_SPENT_FROM = 0.95;

/** How long an answer says that a member is better left alone. A breaker judges failures by itself. */
function setbackMsOf({ kind, retryAfterMs, quotas }: Outcome, hasBreaker: boolean): number {
  if (kind === "served") {
    const spent = quotas?.filter(({ used }) => used >= QUOTA_SPENT_FROM) ?? [];
    return Math.max(0, ...spent.map(({ resetMs = FAILURE_MS }) => resetMs));
  }
  const isFailure = kind === "failed" || kind === "overloaded";
  return isFailure && hasBreaker ? 0 : (retryAfterMs ?? FAILURE_MS);
}

/**
 * The members of pools that have lately shed, failed or run out of quota, as one isolate has seen
 * it. Such a member is asked last, and never left out. A key names a member, a tenant and a model,
 * so that one tenant's failures move no other.
 */
export class Setbacks {
  readonly #untilMs = new Map<string, number>();

  has(key: string, nowMs: number): boolean {
    return (this.#untilMs.get(key) ?? 0) > nowMs;
  }

  /** Asking an upstream's object again is cheap, so a shed counts for a moment only. */
  noteShed(key: string, { isRepeatable, retryAfterMs = 0 }: Shed, nowMs: number): void {
    if (isRepeatable) this.#note(key, Math.min(retryAfterMs, REPEAT_MS_MAX), nowMs);
  }

  noteOutcome(key: string, outcome: Outcome, hasBreaker: boolean, nowMs: number): void {
    this.#note(key, Math.min(setbackMsOf(outcome, hasBreaker), SETBACK_MS_MAX), nowMs);
  }

  #note(key: string, durationMs: number, nowMs: number): void {
    if (durationMs > 0 && !this.has(key, nowMs + durationMs))
      setBounded(this.#untilMs, key, nowMs + durationMs, SETBACKS_MAX);
  }
}
