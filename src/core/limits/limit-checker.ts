import type { Room } from "../cost/fit.ts";
import { isBucket, withSpent } from "./algorithms/index.ts";
import { Allowances } from "./allowances.ts";
import type { Claim, CounterCache } from "./counter-cache.ts";
import { RANKED_PARTITIONS, type Divided, type Ranked } from "./fullest-partitions.ts";
import { isBudget, isMetered, storedLimit, type HeldAmount } from "./hold.ts";
import {
  isCountCost,
  isRateCost,
  limitKey,
  partitionKey,
  type CountLimit,
  type Limit,
  type LimitCost,
  type LimitStatus,
  type RateLimit,
  type RateMeter,
  type Violation,
} from "./limit.ts";
import { markCovered, withAllowances } from "./overflow.ts";
import { rateLack, readRate, type Lack } from "./rate-status.ts";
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
  /** Takes the place of `refundable` for a request that a leaky bucket holds back. */
  readonly refundableIfDelayed?: readonly RateMeter[];
  /** Whether tokens and spend are held, until `release`, and not charged. */
  readonly holds?: boolean;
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
  readonly held: HeldAmount[];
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
  /** What all holds and leases together take of each partition. Slots are also taken in `#slots`. */
  readonly #held = new Map<string, number>();
  readonly allowances: Allowances;

  constructor(counters: CounterCache) {
    this.#counters = counters;
    this.allowances = new Allowances(counters, {
      get: (id) => this.#held.get(id) ?? 0,
      add: (id, amount) => this.#addHeld(id, amount),
    });
  }

  decide(
    limitCosts: readonly LimitCost[],
    options: HoldOptions,
    nowMs: number,
  ): Admitted | Refused {
    const { claims, combined, counts, lacks } = this.#assess(limitCosts, nowMs);
    // Even a refusal adopts a changed rate, or its wait would not be true.
    for (const { limit, stored } of claims) stored.counterAt(limit.rate, nowMs);
    const [longest, ...others] = violationsOf([...lacks].filter(([limit]) => !limit.shadow));
    if (longest) {
      const met = this.#withCombined(claims, combined, nowMs);
      const readings = markCovered(this.#statuses(met, counts, nowMs), combined);
      return { kind: "refused", readings, violations: [longest, ...others], ...overflowOf(met) };
    }

    // A shadow limit is not charged for what it would refuse, so it stands where it would if enforced.
    const fits = ({ limit }: { limit: Limit }): boolean => !lacks.has(limit);
    const fitting = claims.filter(fits);
    const delayMs = this.#delayMs(fitting, nowMs);
    const refundable = (delayMs > 0 && options.refundableIfDelayed) || options.refundable;
    const { openCharges, held } = this.#charge(fitting, { holds: options.holds, refundable });
    for (const cost of combined.filter(fits)) {
      const { limit } = cost;
      if (options.holds && isMetered(limit)) {
        const amount = this.allowances.toHeld(cost as HeldAmount, nowMs);
        this.allowances.hold(amount, nowMs);
        held.push(amount);
      } else if (refundable?.includes(limit.meter)) {
        openCharges.push(this.allowances.chargeRefundable(cost, nowMs));
      } else {
        this.allowances.charge(cost, nowMs);
      }
    }
    const met = this.#withCombined(claims, combined, nowMs);
    const taken = counts.filter(fits);
    const deadlineMs = nowMs + delayMs + options.lifetimeMs;
    return {
      kind: "admitted",
      holding: taken.length > 0 ? this.#slots.take(taken, deadlineMs) : undefined,
      readings: markCovered(this.#statuses(met, counts, nowMs), combined),
      shadowed: [...lacks.keys()].map(({ name }) => name),
      delayMs,
      openCharges,
      held,
      ...overflowOf(met),
    };
  }

  /** The limits that have no room, shadow ones too. Charges nothing. */
  wouldRefuse(limitCosts: readonly LimitCost[], nowMs: number): Violation[] {
    return violationsOf([...this.#assess(limitCosts, nowMs).lacks]);
  }

  /** The room in each of the `tokens` and `spend` limits among `limitCosts`, in their order. */
  rooms(limitCosts: readonly LimitCost[], nowMs: number): Room[] {
    return limitCosts.filter(isRateCost).flatMap((cost) => {
      const { limit } = cost;
      if (!isMetered(limit)) return [];
      if (cost.allowances) return this.allowances.room(cost as HeldAmount, nowMs);
      const [claim] = this.#counters.claim([cost], nowMs);
      if (!claim) return [];
      const { stored } = claim;
      const size = limit.rate.capacity;
      const held = this.#heldOf(claim);
      const free = size - stored.peekAt(limit.rate, nowMs).spent() - held;
      return { meter: limit.meter, isBudget: isBudget(limit), size, free, held };
    });
  }

  /** Takes room that does not refill, whether or not there is any. Only allowances need the time. */
  hold(amounts: readonly LimitCost[], nowMs: number = 0): void {
    for (const held of amounts) {
      if (held.allowances) this.allowances.hold(held as HeldAmount, nowMs);
      else this.#addHeld(partitionKey(held), held.amount);
    }
  }

  release(amounts: readonly LimitCost[]): void {
    for (const held of amounts) {
      if (held.allowances) this.allowances.release(held as HeldAmount);
      else this.#addHeld(partitionKey(held), -held.amount);
    }
  }

  /** Takes slots, whether or not any are free. */
  takeSlots(counts: readonly LimitCost<CountLimit>[], deadlineMs: number): SlotHold {
    return this.#slots.take(counts, deadlineMs);
  }

  /** What is neither spent nor held. Returns nothing for a partition that has no counter of its own. */
  leasable(cost: LimitCost, nowMs: number): number | undefined {
    this.#slots.releaseOverdue(nowMs);
    if (isCountCost(cost)) return this.#slots.remaining(cost);
    const [claim] = this.#counters.claim([cost].filter(isRateCost), nowMs);
    if (!claim || claim.partition !== cost.partition) return undefined;
    const { rate } = claim.limit;
    return rate.capacity - claim.stored.counterAt(rate, nowMs).spent() - this.#heldOf(claim);
  }

  /** What is not spent, whatever is held. */
  unspent(cost: LimitCost<RateLimit>, nowMs: number): number {
    const [claim] = this.#counters.claim([cost], nowMs);
    return claim?.stored.peekAt(cost.limit.rate, nowMs).remaining() ?? 0;
  }

  /**
   * Charges what a hold has cost, with no precharge and no write. The caller keeps its own record of
   * the amounts, which `onWritten` must delete.
   */
  chargeUnwritten(
    costs: readonly LimitCost<RateLimit>[],
    nowMs: number,
    onWritten: () => void,
  ): void {
    this.#counters.chargeUnwritten(costs, nowMs, onWritten);
    this.allowances.makeWay(costs, nowMs);
  }

  /** Forgets what one partition has spent. What is held of it stays held. */
  reset(limit: RateLimit, partition: string, nowMs: number): void {
    this.#counters.reset(limit, partition, nowMs);
  }

  writeCounters(): void {
    this.#counters.write();
  }

  /** Takes back `amount` of what a hold was charged at `chargedAtMs`. */
  giveBack(held: LimitCost<RateLimit>, amount: number, chargedAtMs: number, nowMs: number): void {
    for (const { stored } of this.#counters.claim([held], nowMs))
      stored.giveBack(amount, chargedAtMs, nowMs);
  }

  /** Slows the refill of the buckets among `limitCosts`, for `forMs`. A factor of 1 ends that. */
  slow(limitCosts: readonly LimitCost[], factor: number, nowMs: number, forMs = SLOWDOWN_MS): void {
    const slowdown = {
      permille: Math.max(1, Math.round(factor * 1000)),
      untilMs: nowMs + forMs,
    };
    const rateCosts = limitCosts.filter(isRateCost).flatMap(withAllowances);
    for (const { limit, stored } of this.#counters.claim(rateCosts, nowMs)) {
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

  /** Finds the partitions of each limit that may be its fullest: those that have spent the most, and those that hold the most. */
  fullest(limits: readonly Divided<Limit>[], nowMs: number): Ranked[] {
    this.#slots.releaseOverdue(nowMs);
    this.#counters.write();
    const rates = limits.filter((it): it is Divided => "rate" in it.limit);
    const spenders = this.#counters.fullest.read(rates, nowMs);
    return limits.map((divided) => {
      const prefix = `${limitKey(divided.limit)} `;
      const holders = [...("rate" in divided.limit ? this.#held : this.#slots.taken)]
        .filter(([id]) => id.startsWith(prefix))
        .toSorted(([, a], [, b]) => b - a)
        .slice(0, RANKED_PARTITIONS)
        .map(([id]) => id.slice(prefix.length));
      const { partitions = [], isPartial = false } =
        spenders[rates.findIndex((it) => it === divided)] ?? {};
      return { partitions: [...new Set([...partitions, ...holders])], isPartial };
    });
  }

  /** Finds the counters and slots, in `combined` the costs that have allowances, and in `lacks` the limits that lack room. */
  #assess(
    limitCosts: readonly LimitCost[],
    nowMs: number,
  ): {
    claims: Claim[];
    combined: LimitCost<RateLimit>[];
    counts: LimitCost<CountLimit>[];
    lacks: Map<Limit, Lack>;
  } {
    this.#slots.releaseOverdue(nowMs);
    const rateCosts = limitCosts.filter(isRateCost);
    const combined = rateCosts.filter((it) => it.allowances);
    const single = combined.length === 0 ? rateCosts : rateCosts.filter((it) => !it.allowances);
    const claims = this.#counters.claim(single, nowMs);
    const counts = limitCosts.filter(isCountCost);
    const lacks = new Map<Limit, Lack>();
    const note = (limit: Limit, lack: Lack | undefined): void => {
      if (lack && lack.waitMs > (lacks.get(limit)?.waitMs ?? 0)) lacks.set(limit, lack);
    };
    for (const claim of claims) note(claim.limit, rateLack(claim, this.#heldOf(claim), nowMs));
    for (const limitCost of counts) note(limitCost.limit, this.#slotLack(limitCost));
    const combinedLacks = combined.length === 0 ? [] : this.allowances.lacks(combined, nowMs);
    for (const [index, cost] of combined.entries()) {
      const lack = combinedLacks[index];
      // Where no refill can help, only the target can: by a top-up.
      const named = lack?.waitMs === Infinity ? [cost] : withAllowances(cost);
      for (const { limit } of named) note(limit, lack);
    }
    return { claims, combined, counts, lacks };
  }

  #withCombined(
    claims: Claim[],
    combined: readonly LimitCost<RateLimit>[],
    nowMs: number,
  ): Claim[] {
    return combined.length === 0 ? claims : [...claims, ...this.allowances.claims(combined, nowMs)];
  }

  #slotLack(limitCost: LimitCost<CountLimit>): Lack | undefined {
    if (limitCost.amount <= this.#slots.remaining(limitCost)) return undefined;
    return { waitMs: limitCost.amount > limitCost.limit.slots ? Infinity : SLOT_RETRY_MS };
  }

  #charge(
    claims: readonly Claim[],
    options: Pick<HoldOptions, "holds" | "refundable">,
  ): Pick<Admitted, "openCharges" | "held"> {
    const openCharges: OpenCharge[] = [];
    const held: HeldAmount[] = [];
    for (const claim of claims) {
      const { limit, partition, stored, amount } = claim;
      if (options.holds && isMetered(limit)) {
        held.push({ limit: storedLimit(limit), partition, amount });
        this.#addHeld(claim.id, amount);
      } else if (options.refundable?.includes(limit.meter)) {
        openCharges.push({ meter: limit.meter, amount, settle: stored.chargeRefundable(amount) });
      } else {
        stored.charge(amount);
      }
    }
    return { openCharges, held };
  }

  /** How long the leaky buckets among `claims` hold a request back. */
  #delayMs(claims: readonly Claim[], nowMs: number): number {
    let delayMs = 0;
    for (const claim of claims) {
      const { limit, stored } = claim;
      if (limit.shadow || limit.rate.algorithm !== "leaky-bucket") continue;
      const counter = withSpent(stored.counterAt(limit.rate, nowMs), this.#heldOf(claim));
      delayMs = Math.max(delayMs, counter.delayMs());
    }
    return delayMs;
  }

  #heldOf({ id }: Claim): number {
    return this.#held.size === 0 ? 0 : (this.#held.get(id) ?? 0);
  }

  #addHeld(id: string, amount: number): void {
    const total = (this.#held.get(id) ?? 0) + amount;
    if (total > 0) this.#held.set(id, total);
    else this.#held.delete(id);
  }

  /** One status for each limit: of several partitions, the emptiest. */
  #statuses(claims: Claim[], counts: LimitCost<CountLimit>[], nowMs: number): LimitStatus[] {
    const lowest = new Map<string, LimitStatus>();
    const note = (limit: Limit, status: LimitStatus): void => {
      const key = limitKey(limit);
      const known = lowest.get(key);
      if (!known || status.remaining < known.remaining) lowest.set(key, status);
    };
    for (const claim of claims) note(claim.limit, readRate(claim, this.#heldOf(claim), nowMs));
    for (const limitCost of counts) {
      const { name, meter, shadow, slots } = limitCost.limit;
      const remaining = this.#slots.remaining(limitCost);
      const status = { name, meter, shadow, limit: slots, remaining };
      const held = this.#held.size === 0 ? undefined : this.#held.get(partitionKey(limitCost));
      note(limitCost.limit, held ? Object.assign(status, { held, debt: 0 }) : status);
    }
    return [...lowest.values()];
  }
}

/** Lists violations, the longest wait first, and of endless ones, that which no top-up could end. */
function violationsOf(lacks: readonly [Limit, Lack][]): Violation[] {
  const violations = lacks.map(([limit, { waitMs, shortfall }]): Violation => {
    const { name, meter, isPerUser } = limit;
    const isBalance = "rate" in limit && limit.rate.algorithm === "balance" && waitMs === Infinity;
    return {
      name,
      meter,
      waitMs,
      ...(isBalance && { isBalance }),
      ...(shortfall && { shortfall }),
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
