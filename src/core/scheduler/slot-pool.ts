import { Heap } from "../../lib/util/heap.ts";
import type { Capacity, TrafficClass } from "./types.ts";
import type { Waiter } from "./waiter.ts";

interface Hold {
  readonly waiter: Waiter;
  readonly untilMs: number;
}

/**
 * Who holds an upstream's slots, and whether more fit. `limit` is the present one, at most the
 * ceiling. Reservations shrink in proportion to it.
 */
export class SlotPool {
  /**
   * The most slots. Lowering it frees nothing: calls in flight keep their slots, and no more fit
   * until they end.
   */
  ceiling = Infinity;
  #unlent: readonly TrafficClass[] = [];
  readonly #holds = new Map<Waiter, Hold>();
  readonly #byLifetime = new Heap<Hold>((a, b) => a.untilMs - b.untilMs);
  readonly #usedByClass = new Map<string, number>();
  readonly #usedByTenant = new Map<string, number>();
  #used = 0;

  constructor(capacity: Capacity) {
    this.resize(capacity);
  }

  resize({ slots, classes }: Capacity): void {
    this.ceiling = slots ?? Infinity;
    this.#unlent = classes.filter(({ lends, reservedSlots }) => !lends && reservedSlots > 0);
  }

  get used(): number {
    return this.#used;
  }

  get nextOverdueMs(): number {
    return this.#byLifetime.first?.untilMs ?? Infinity;
  }

  usedBy(className: string): number {
    return this.#usedByClass.get(className) ?? 0;
  }

  usedByTenant(tenant: string): number {
    return this.#usedByTenant.get(tenant) ?? 0;
  }

  /**
   * Whether the waiter's tenant stays within a limit of its own, or the waiter within its class's
   * part of that.
   */
  fitsTenant({ request }: Waiter, trafficClass: TrafficClass, limit: number): boolean {
    const fits = this.usedByTenant(request.tenant) + Math.min(request.slots, limit) <= limit;
    return fits || request.slots <= this.idleReserved(trafficClass, limit);
  }

  /** The most that a class could hold, were nothing else running. */
  reachOf(className: string, limit: number = this.ceiling): number {
    return this.#unlent
      .filter(({ name }) => name !== className)
      .reduce((reach, other) => reach - this.#reserved(other, limit), limit);
  }

  idleReserved(trafficClass: TrafficClass, limit: number): number {
    return Math.max(0, this.#reserved(trafficClass, limit) - this.usedBy(trafficClass.name));
  }

  /**
   * Whether a waiter's slots fit now. `claimants` are classes that lend, but want their reserved
   * slots now.
   */
  fits(
    { request, className }: Waiter,
    limit: number,
    claimants: readonly TrafficClass[] = [],
  ): boolean {
    const keptBack = [...this.#unlent, ...claimants]
      .filter(({ name }) => name !== className)
      .reduce((sum, other) => sum + this.idleReserved(other, limit), 0);
    // A call that is larger than a lowered limit runs once it has all there is.
    const needed = Math.min(request.slots, Math.max(1, this.reachOf(className, limit)));
    return this.#used + keptBack + needed <= limit && this.fitsCeiling(request.slots);
  }

  fitsCeiling(slots: number): boolean {
    return this.#used + slots <= this.ceiling;
  }

  take(waiter: Waiter, nowMs: number): void {
    const hold = { waiter, untilMs: nowMs + waiter.request.lifetimeMs };
    this.#holds.set(waiter, hold);
    this.#byLifetime.set(hold);
    this.#count(waiter, waiter.request.slots);
  }

  /** Frees a waiter's slots once, however often it is asked. */
  release(waiter: Waiter): void {
    const hold = this.#holds.get(waiter);
    if (!hold) return;
    this.#holds.delete(waiter);
    this.#byLifetime.delete(hold);
    this.#count(waiter, -waiter.request.slots);
  }

  releaseOverdue(nowMs: number): void {
    while (this.#byLifetime.first && this.nextOverdueMs <= nowMs) {
      this.release(this.#byLifetime.first.waiter);
    }
  }

  /**
   * A class's reserved slots under `limit`. A small reservation keeps one slot, as long as that
   * leaves one for the other classes.
   */
  #reserved(trafficClass: TrafficClass, limit: number): number {
    if (trafficClass.reservedSlots === 0 || this.ceiling === Infinity) return 0;
    const shareOf = ({ reservedSlots }: TrafficClass): number =>
      Math.floor((reservedSlots * limit) / this.ceiling);
    const share = shareOf(trafficClass);
    if (share > 0) return share;
    const keptBack = this.#unlent.reduce((sum, other) => sum + Math.max(1, shareOf(other)), 0);
    return keptBack < limit ? 1 : 0;
  }

  #count({ className, request: { tenant } }: Waiter, slots: number): void {
    this.#used += slots;
    this.#usedByClass.set(className, this.usedBy(className) + slots);
    const tenantsSlots = this.usedByTenant(tenant) + slots;
    if (tenantsSlots > 0) this.#usedByTenant.set(tenant, tenantsSlots);
    else this.#usedByTenant.delete(tenant);
  }
}
