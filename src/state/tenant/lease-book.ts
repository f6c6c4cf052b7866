import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import { isCountCost, isRateCost, partitionKey, type LimitCost } from "../../core/limits/limit.ts";
import type { SlotHold } from "../../core/limits/slots.ts";
import type { Holding } from "./lease-cover.ts";

/** The id of the one lease that stands for all those of the object's last instance. */
export const INHERITED = Symbol("inherited");
export type LeaseId = string | typeof INHERITED;

export interface Lease {
  readonly id: LeaseId;
  /** What one use takes. */
  readonly costs: readonly LimitCost[];
  /** Whether its isolate may still admit on it. After that, only its pool is left. */
  readonly isOpen: boolean;
  readonly used: number;
  readonly granted: number;
  /** The total of slots granted, and those that it still has. */
  readonly slots: number;
  readonly pool: number;
  readonly perSecond: number;
  /** When its hold ends. Once it is returned: by when its pool should be empty. */
  readonly untilMs: number;
  /** Whether it ran out and was charged whole, so that a late report may get something back. */
  readonly isRefundable?: boolean;
  /** The requests that have lately taken their slot out of the pool, and when. The oldest is first. */
  readonly adoptedAtMs: Map<string, number>;
}

/** What all leases take of one partition. */
export interface Total extends Holding {
  readonly perSecond: number;
  readonly openLeases: number;
  readonly leases: number;
}

export function times<Cost extends LimitCost>(costs: readonly Cost[], count: number): Cost[] {
  return costs.map((cost) => ({ ...cost, amount: cost.amount * count }));
}

/** How many times a lease holds one of its costs: its rest for a rate, and its pool for slots. */
function countOf({ isOpen, granted, used, pool }: Lease, cost: LimitCost): number {
  if (!isRateCost(cost)) return pool;
  return isOpen ? granted - used : 0;
}

function heldBy(lease: Lease): LimitCost[] {
  return lease.costs.map((cost) => ({ ...cost, amount: cost.amount * countOf(lease, cost) }));
}

/** An object's leases. It keeps their room taken in the limits, and their totals by partition. */
export class LeaseBook {
  readonly #limitChecker: LimitChecker;
  readonly #leases = new Map<LeaseId, Lease>();
  readonly #pools = new Map<LeaseId, SlotHold>();
  readonly #totals = new Map<string, Total>();
  #openCount = 0;

  constructor(limitChecker: LimitChecker) {
    this.#limitChecker = limitChecker;
  }

  get size(): number {
    return this.#leases.size;
  }

  get openCount(): number {
    return this.#openCount;
  }

  get partitionCount(): number {
    return this.#totals.size;
  }

  get(id: LeaseId): Lease | undefined {
    return this.#leases.get(id);
  }

  list(): Lease[] {
    return [...this.#leases.values()];
  }

  totalOf(key: string): Total | undefined {
    return this.#totals.get(key);
  }

  totals(): Total[] {
    return [...this.#totals.values()];
  }

  /** Adds a lease, or replaces the one of its id. */
  put(lease: Lease): void {
    this.delete(lease.id);
    this.#leases.set(lease.id, lease);
    this.#limitChecker.hold(heldBy(lease));
    const slots = times(lease.costs.filter(isCountCost), lease.pool);
    if (lease.pool > 0) this.#pools.set(lease.id, this.#limitChecker.takeSlots(slots, Infinity));
    this.#count(lease, 1);
  }

  delete(id: LeaseId): void {
    const lease = this.#leases.get(id);
    if (!lease) return;
    this.#leases.delete(id);
    this.#limitChecker.release(heldBy(lease));
    this.#pools.get(id)?.release();
    this.#pools.delete(id);
    this.#count(lease, -1);
  }

  #count(lease: Lease, sign: 1 | -1): void {
    const open = lease.isOpen ? sign : 0;
    this.#openCount += open;
    for (const cost of lease.costs) {
      const key = partitionKey(cost);
      const total = this.#totals.get(key);
      const amount = sign * cost.amount * countOf(lease, cost);
      const leases = (total?.leases ?? 0) + sign;
      if (leases === 0) this.#totals.delete(key);
      else
        this.#totals.set(key, {
          limit: total && sign < 0 ? total.limit : cost.limit,
          partition: cost.partition,
          amount: (total?.amount ?? 0) + amount,
          inherited: (total?.inherited ?? 0) + (lease.id === INHERITED ? amount : 0),
          perSecond: (total?.perSecond ?? 0) + open * cost.amount * lease.perSecond,
          openLeases: (total?.openLeases ?? 0) + open,
          leases,
        });
    }
  }
}
