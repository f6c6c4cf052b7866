import { isBucket } from "./algorithms/index.ts";
import type { Claim, CounterCache } from "./counter-cache.ts";
import {
  isCountCost,
  isRateCost,
  limitKey,
  type CountLimit,
  type Limit,
  type LimitCost,
  type LimitStatus,
  type RateMeter,
  type Violation,
} from "./limit.ts";
import type { OpenCharge } from "./settlement.ts";
import { Slots, type SlotHold } from "./slots.ts";

/**
 * The wait that a refusal for slots names. Nobody knows when one will be freed, so it is only a
 * pace.
 */
const SLOT_RETRY_MS = 1000;
export const SLOWDOWN_MS = 10_000;

export interface HoldOptions {
  /** The backstop after which slots are freed though nobody released them. */
  readonly lifetimeMs: number;
  /** Meters whose charge stays open until it is settled. */
  readonly refundable?: readonly RateMeter[];
}

interface Overflowed {
  /** The limits that went by their shared partition. Absent if none did. */
  readonly overflowed?: readonly string[];
}

export interface Admitted extends Overflowed {
  readonly kind: "admitted";
  readonly readings: LimitStatus[];
  /** How long a leaky bucket holds the request back. */
  readonly delayMs: number;
  /** Shadow limits that would have refused. */
  readonly shadowed: string[];
  readonly holding: SlotHold | undefined;
  readonly openCharges: OpenCharge[];
}

export interface Refused extends Overflowed {
  readonly kind: "refused";
  readonly readings: LimitStatus[];
  /** The limits that refused, the longest wait first. */
  readonly violations: [Violation, ...Violation[]];
}

/** Decides on every limit that applies to a request, and charges all of them or none. */
export class LimitChecker {
  readonly #counters: CounterCache;
  readonly #slots = new Slots();

  constructor(counters: CounterCache) {
    this.#counters = counters;
  }

  decide(
    limitCosts: readonly LimitCost[],
    options: HoldOptions,
    nowMs: number,
  ): Admitted | Refused {
    const { claims, counts, waitsMs } = this.#assess(limitCosts, nowMs);
    // Even a refusal adopts a changed rate, or its wait would not be true.
    for (const { limit, stored } of claims) stored.counterAt(limit.rate, nowMs);
    const [longest, ...others] = violationsOf([...waitsMs].filter(([limit]) => !limit.shadow));
    if (longest) {
      const readings = this.#statuses(claims, counts, nowMs);
      return { kind: "refused", readings, violations: [longest, ...others], ...overflowOf(claims) };
    }

    // A shadow limit is not charged for what it would refuse, so it stands where it would if enforced.
    const fits = ({ limit }: { limit: Limit }): boolean => !waitsMs.has(limit);
    const { delayMs, openCharges } = charge(claims.filter(fits), options, nowMs);
    const taken = counts.filter(fits);
    const deadlineMs = nowMs + delayMs + options.lifetimeMs;
    return {
      kind: "admitted",
      holding: taken.length > 0 ? this.#slots.take(taken, deadlineMs) : undefined,
      readings: this.#statuses(claims, counts, nowMs),
      shadowed: [...waitsMs.keys()].map(({ name }) => name),
      delayMs,
      openCharges,
      ...overflowOf(claims),
    };
  }

  /** The limits that have no room, shadow ones too. Charges nothing. */
  wouldRefuse(limitCosts: readonly LimitCost[], nowMs: number): Violation[] {
    return violationsOf([...this.#assess(limitCosts, nowMs).waitsMs]);
  }

  /** Slows the refill of the buckets among `limitCosts`, for `forMs`. A factor of 1 ends that. */
  slow(limitCosts: readonly LimitCost[], factor: number, nowMs: number, forMs = SLOWDOWN_MS): void {
    const slowdown = {
      permille: Math.max(1, Math.round(factor * 1000)),
      untilMs: nowMs + forMs,
    };
    for (const { limit, stored } of this.#counters.claim(limitCosts.filter(isRateCost), nowMs)) {
      if (factor >= 1) stored.endSlowdown();
      else if (isBucket(limit.rate)) stored.counterAt(limit.rate, nowMs).slowdown = slowdown;
    }
  }

  /** Reads the status of each limit. Charges nothing. */
  read(limitCosts: readonly LimitCost[], nowMs: number): LimitStatus[] {
    this.#slots.releaseOverdue(nowMs);
    const claims = this.#counters.claim(limitCosts.filter(isRateCost), nowMs);
    return this.#statuses(claims, limitCosts.filter(isCountCost), nowMs);
  }

  /** Finds the counters and slots, and in `waitsMs` the limits that lack room. */
  #assess(
    limitCosts: readonly LimitCost[],
    nowMs: number,
  ): { claims: Claim[]; counts: LimitCost<CountLimit>[]; waitsMs: Map<Limit, number> } {
    this.#slots.releaseOverdue(nowMs);
    const claims = this.#counters.claim(limitCosts.filter(isRateCost), nowMs);
    const counts = limitCosts.filter(isCountCost);
    const waitsMs = new Map<Limit, number>();
    const note = (limit: Limit, waitMs: number): void => {
      if (waitMs > (waitsMs.get(limit) ?? 0)) waitsMs.set(limit, waitMs);
    };
    for (const claim of claims) note(claim.limit, rateWaitMs(claim, nowMs));
    for (const limitCost of counts) note(limitCost.limit, this.#slotWaitMs(limitCost));
    return { claims, counts, waitsMs };
  }

  #slotWaitMs(limitCost: LimitCost<CountLimit>): number {
    if (limitCost.amount > limitCost.limit.slots) return Infinity;
    return limitCost.amount > this.#slots.remaining(limitCost) ? SLOT_RETRY_MS : 0;
  }

  /** One status for each limit: of several partitions, the emptiest. */
  #statuses(claims: Claim[], counts: LimitCost<CountLimit>[], nowMs: number): LimitStatus[] {
    const lowest = new Map<string, LimitStatus>();
    const note = (limit: Limit, status: LimitStatus): void => {
      const key = limitKey(limit);
      const known = lowest.get(key);
      if (!known || status.remaining < known.remaining) lowest.set(key, status);
    };
    for (const claim of claims) note(claim.limit, readRate(claim, nowMs));
    for (const limitCost of counts) {
      const { name, meter, shadow, slots } = limitCost.limit;
      const remaining = this.#slots.remaining(limitCost);
      note(limitCost.limit, { name, meter, shadow, limit: slots, remaining });
    }
    return [...lowest.values()];
  }
}

/** Lists violations, the longest wait first, and of endless ones, that which no top-up could end. */
function violationsOf(waitsMs: readonly [Limit, number][]): Violation[] {
  const violations = waitsMs.map(([limit, waitMs]): Violation => {
    const { name, meter, isPerUser } = limit;
    const isBalance = "rate" in limit && limit.rate.algorithm === "balance";
    return {
      name,
      meter,
      waitMs,
      ...(isBalance && { isBalance }),
      ...(isPerUser && { isPerUser }),
    };
  });
  return violations.toSorted(
    (a, b) => b.waitMs - a.waitMs || Number(!!a.isBalance) - Number(!!b.isBalance),
  );
}

function overflowOf(claims: readonly Claim[]): Overflowed | undefined {
  if (!claims.some(({ isShared }) => isShared)) return undefined;
  const names = claims.filter(({ isShared }) => isShared).map(({ limit }) => limit.name);
  return { overflowed: [...new Set(names)] };
}

function rateWaitMs({ limit, stored, amount }: Claim, nowMs: number): number {
  if (amount === 0) return 0;
  if (amount > limit.rate.capacity) return Infinity;
  const counter = stored.peekAt(limit.rate, nowMs);
  const waitMs = counter.waitMs(amount);
  // After the clock has stepped back, refill resumes only when it has caught up.
  return waitMs === 0 ? 0 : waitMs + counter.atMs - nowMs;
}

function charge(
  claims: readonly Claim[],
  options: HoldOptions,
  nowMs: number,
): Pick<Admitted, "delayMs" | "openCharges"> {
  let delayMs = 0;
  const openCharges: OpenCharge[] = [];
  for (const { limit, stored, amount } of claims) {
    const counter = stored.counterAt(limit.rate, nowMs);
    if (!limit.shadow) delayMs = Math.max(delayMs, counter.delayMs());
    if (options.refundable?.includes(limit.meter)) {
      openCharges.push({ meter: limit.meter, amount, settle: stored.chargeRefundable(amount) });
    } else {
      stored.charge(amount);
    }
  }
  return { delayMs, openCharges };
}

function readRate({ limit, stored }: Claim, nowMs: number): LimitStatus {
  const { name, meter, shadow, rate } = limit;
  const counter = stored.peekAt(rate, nowMs);
  const remaining = counter.remaining();
  if (rate.algorithm === "balance") return { name, meter, shadow, limit: rate.amount, remaining };
  // Written out, as spreading one object into a larger one is several times slower.
  return {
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
}
