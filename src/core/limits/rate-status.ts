import { HELD_RETRY_MS, isOnlyHeld, type Shortfall } from "../cost/fit.ts";
import { withSpent } from "./algorithms/index.ts";
import type { Claim } from "./counter-cache.ts";
import { isBudget, isMetered } from "./hold.ts";
import type { LimitStatus } from "./limit.ts";

/** Why a limit has no room. */
export interface Lack {
  readonly waitMs: number;
  readonly shortfall?: Shortfall;
}

/** Why a claim does not fit beside what is `held` of its partition. Returns nothing if it fits. */
export function rateLack(
  { limit, stored, amount }: Claim,
  held: number,
  nowMs: number,
): Lack | undefined {
  if (amount === 0) return undefined;
  const { rate } = limit;
  const counter = stored.peekAt(rate, nowMs);
  const waitWith = (taken: number): number => {
    if (amount > rate.capacity) return Infinity;
    const waitMs = withSpent(counter, taken).waitMs(amount);
    // After the clock has stepped back, refill resumes only when it has caught up.
    return waitMs === 0 ? 0 : waitMs + counter.atMs - nowMs;
  };
  if (!isBudget(limit)) {
    // A pace holds the likely case, so its wait takes that as spent.
    const waitMs = waitWith(held);
    return waitMs === 0 ? undefined : { waitMs };
  }
  const shortfall = { needed: amount, free: rate.capacity - counter.spent() - held, held };
  if (amount <= shortfall.free) return undefined;
  return { waitMs: isOnlyHeld(shortfall) ? HELD_RETRY_MS : waitWith(0), shortfall };
}

/** Where a partition stands, with what is `held` taken as spent. */
export function readRate({ limit, stored }: Claim, held: number, nowMs: number): LimitStatus {
  const { name, meter, shadow, rate } = limit;
  const spent = stored.peekAt(rate, nowMs);
  const counter = withSpent(spent, held);
  const remaining = counter.remaining();
  // Written out, as spreading one object into a larger one is several times slower.
  const status: LimitStatus =
    rate.algorithm === "balance"
      ? { name, meter, shadow, limit: rate.amount, remaining }
      : {
          name,
          meter,
          shadow,
          limit: rate.amount,
          remaining,
          periodMs: rate.period.ms,
          refillMs: remaining < rate.capacity ? counter.waitMs(remaining + 1) : 0,
          refillFactor: counter.slowdown && counter.slowdown.permille / 1000,
          fullMs: rate.amount === 0 ? 0 : counter.fullAtMs() - counter.atMs,
        };
  const debt = remaining === 0 && isMetered(limit) ? spent.debt() : 0;
  return held > 0 || debt > 0 ? Object.assign(status, { held, debt }) : status;
}
