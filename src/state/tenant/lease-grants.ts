import type { LeaseOffers } from "../../core/limits/lease-offers.ts";
import { renewalOf, type Offer, type Pace } from "../../core/limits/lease-shares.ts";
import type { LeaseAsk, Ration } from "../../core/limits/lease.ts";
import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import {
  isCountCost,
  isRateCost,
  partitionKey,
  type LimitCost,
  type Violation,
} from "../../core/limits/limit.ts";
import type { Lease, LeaseBook } from "./lease-book.ts";

/** The fewest uses that are worth a lease's two calls. */
const LEASED_USES_MIN = 3;

export interface RationedLimit {
  readonly cost: LimitCost;
  readonly pace: Pace;
}

/** What a lease gets on top of what it has. */
export interface Increase {
  readonly uses: number;
  readonly slots: number;
  /** The rationed limits that it meets, the one that gave least first. */
  readonly rationed: readonly RationedLimit[];
}

export interface Books {
  readonly limitChecker: LimitChecker;
  readonly book: LeaseBook;
  readonly offers: LeaseOffers;
}

/** Whether holds can stand for a cost. A leaky bucket, a shadow limit and an overflow judge each request. */
export function isLeasableCost({ limit, allowances }: LimitCost): boolean {
  if (limit.shadow || allowances) return false;
  return !("rate" in limit) || limit.rate.algorithm !== "leaky-bucket";
}

/** What one limit offers a lease that is in the book already. */
function offerOf(
  { limitChecker, book, offers }: Books,
  cost: LimitCost,
  lease: Lease,
  ask: LeaseAsk,
  nowMs: number,
): Offer | undefined {
  const key = partitionKey(cost);
  const [free, total] = [limitChecker.leasable(cost, nowMs), book.totalOf(key)];
  if (free === undefined || !total) return undefined;
  const supply = {
    rate: isRateCost(cost) ? cost.limit.rate : undefined,
    cost: cost.amount,
    free: Math.floor(free / cost.amount),
    held: Math.ceil((total.amount - total.inherited) / cost.amount),
    perSecond: total.perSecond / cost.amount,
    leases: total.openLeases,
  };
  const { perSecond, granted, used, pool, slots } = lease;
  const want = isRateCost(cost)
    ? { perSecond, rest: granted - used, wanted: ask.wanted - used }
    : { perSecond, rest: pool, wanted: pool + ask.slots - slots };
  return offers.offer(key, supply, want, nowMs);
}

/** Works out what all of a lease's limits allow together. Returns nothing if that is not worth a lease. */
export function increaseOf(
  books: Books,
  lease: Lease,
  ask: LeaseAsk,
  nowMs: number,
): Increase | undefined {
  let uses = Math.max(0, ask.wanted - lease.granted);
  let slots = Math.max(0, ask.slots - lease.slots);
  const rationed: (RationedLimit & { more: number })[] = [];
  for (const cost of lease.costs) {
    const offer = offerOf(books, cost, lease, ask, nowMs);
    if (!offer) return undefined;
    const { more, pace } = offer;
    if (isCountCost(cost)) slots = Math.min(slots, more);
    else if (pace) rationed.push({ cost, pace, more });
    else uses = Math.min(uses, more);
  }
  if (!lease.costs.some(isCountCost)) slots = 0;
  else if (lease.pool + slots === 0) return undefined;

  const rest = lease.granted - lease.used;
  const [tightest] = rationed.sort((a, b) => a.more - b.more);
  if (!tightest)
    return rest + uses >= Math.min(LEASED_USES_MIN, Math.max(1, ask.wanted - lease.used))
      ? { uses, slots, rationed }
      : undefined;
  // The last of a limit that is not rationed goes only to requests that ask the object.
  if (rest + uses === 0 && tightest.more > 0) return undefined;
  return { uses: Math.min(uses, tightest.more), slots, rationed };
}

/** The terms of a ration that has been entered in the book, with the refusal for what it does not cover. */
export function rationOf(
  limitChecker: LimitChecker,
  lease: Lease,
  { cost, pace }: RationedLimit,
  nowMs: number,
): Ration {
  const { name, meter, isPerUser } = cost.limit;
  const [own] = limitChecker.wouldRefuse([cost], nowMs);
  const others = lease.costs.filter((it) => it !== cost);
  const renewal = renewalOf(pace, lease.granted - lease.used, own?.waitMs ?? 0);
  const waitMs = Math.max(renewal.renewInMs, own?.waitMs ?? 0);
  const violations: [Violation, ...Violation[]] = [
    { name, meter, ...(isPerUser && { isPerUser }), ...own, waitMs },
    ...limitChecker.wouldRefuse(others.filter(isRateCost), nowMs),
  ];
  violations.sort((a, b) => b.waitMs - a.waitMs || 0);
  const readings = lease.costs.flatMap((it) => {
    const statuses = limitChecker.read([it], nowMs);
    if (it !== cost) return statuses;
    return statuses.map((status) => ({
      ...status,
      remaining: 0,
      refillMs: status.refillMs === undefined ? undefined : waitMs,
    }));
  });
  return { ...renewal, refused: { kind: "refused", violations, readings } };
}
