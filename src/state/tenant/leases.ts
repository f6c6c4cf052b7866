import { QUIET_MS } from "../../core/limits/edge-lease.ts";
import { isMetered } from "../../core/limits/hold.ts";
import { LeaseOffers } from "../../core/limits/lease-offers.ts";
import {
  ADOPT_AFTER_MS,
  LEASE_MARGIN_MS,
  LEASE_RENEW_MS,
  LEASE_TERM_MS,
  POOL_KEPT_MS,
  type LeaseAsk,
  type LeaseDeclined,
  type LeaseEnd,
  type LeaseGrant,
} from "../../core/limits/lease.ts";
import type { LimitChecker, Refused } from "../../core/limits/limit-checker.ts";
import {
  capacityOf,
  isCountCost,
  isRateCost,
  partitionKey,
  type LimitCost,
  type Violation,
} from "../../core/limits/limit.ts";
import { INHERITED, LeaseBook, times, type Lease } from "./lease-book.ts";
import { COVER_AHEAD_MS, LeaseCover, type CoverStorage } from "./lease-cover.ts";
import { increaseOf, isLeasableCost, rationOf, type Books } from "./lease-grants.ts";
import { ParkedCalls } from "./parked-calls.ts";

export const LEASES_MAX = 2048;
/** With `PARTITION_CHARS_MAX`, it keeps the cover well within the size of a row. */
const PARTITIONS_MAX = 512;
const PARTITION_CHARS_MAX = 512;
const LEASE_HOLD_MS = LEASE_TERM_MS + LEASE_MARGIN_MS;
/** The longest that a hold can have left: that of a cover which was written just before a restart. */
const LEASE_HOLD_MS_MAX = LEASE_HOLD_MS + COVER_AHEAD_MS;
/** How long a repeated `adopt` is known as one. A request gives up sooner, and a lease can last for days. */
const ADOPTION_KEPT_MS = 2 * POOL_KEPT_MS;

/** The answer while a limit is short or a change is waiting, and where no lease is to be expected. */
const NOT_NOW: LeaseDeclined = { kind: "declined", retryInMs: LEASE_RENEW_MS };
export const NOT_LEASED: LeaseDeclined = { kind: "declined", retryInMs: 2000 };

export interface Clock {
  readonly now: () => number;
  readonly sleep: (durationMs: number) => Promise<void>;
}

/** Whether a lease's costs are still those that it was opened with. */
function areAlike(a: readonly LimitCost[], b: readonly LimitCost[]): boolean {
  const isSame = (it: LimitCost, other: LimitCost | undefined): boolean =>
    other?.amount === it.amount && partitionKey(other) === partitionKey(it);
  return a.length === b.length && a.every((it, index) => isSame(it, b[index]));
}

/**
 * The object's side of the lease protocol, which `core/limits/lease.ts` defines. Every use is held
 * before it happens and charged no earlier than it happened, so no limit is passed.
 *
 * A timer may be late, so `expire` must be called before anything reads the limits.
 */
export class Leases {
  readonly parked: ParkedCalls;
  readonly #limitChecker: LimitChecker;
  readonly #clock: Clock;
  readonly #onStored: () => void;
  readonly #book: LeaseBook;
  readonly #cover: LeaseCover;
  readonly #offers = new LeaseOffers();
  readonly #books: Books;
  /** The changes that wait for every lease to end. */
  readonly #changes: (() => void)[] = [];
  #nextEndMs = Infinity;
  #isWatching = false;

  /** Takes up where the object's last instance stopped. `onStored` says that storage now has a row. */
  constructor(
    storage: CoverStorage,
    limitChecker: LimitChecker,
    clock: Clock,
    onStored: () => void = () => {},
  ) {
    this.#limitChecker = limitChecker;
    this.#clock = clock;
    this.#onStored = onStored;
    this.#book = new LeaseBook(limitChecker);
    this.#cover = new LeaseCover(storage, limitChecker);
    this.#books = { limitChecker, book: this.#book, offers: this.#offers };
    this.parked = new ParkedCalls(clock.now, LEASE_HOLD_MS_MAX + LEASE_MARGIN_MS, () =>
      this.#watch(),
    );
    const cover = this.#cover.read();
    // Isolates may still be admitting on what the last instance granted.
    if (cover)
      this.#put({ ...unused(INHERITED, cover.amounts, cover.untilMs), granted: 1, pool: 1 });
  }

  get isEmpty(): boolean {
    return this.#book.size === 0;
  }

  /**
   * Charges what an ask reports, and grants what it can for `termMs`. Without `costs`, it declines.
   * Call `expire` before working those out, as it may let a change through.
   */
  renew(
    ask: LeaseAsk,
    costs: readonly LimitCost[] | undefined,
    termMs: number = LEASE_TERM_MS,
  ): LeaseGrant | LeaseDeclined {
    const nowMs = this.#clock.now();
    const known = this.#book.get(ask.id);
    if (known ? !known.isOpen : ask.isRenewal) return { kind: "declined", retryInMs: 0 };
    const before = known && this.#report(known, ask.used, nowMs);
    if (!costs?.every(isLeasableCost)) return NOT_LEASED;
    const charged = costs.filter(({ amount }) => amount > 0);
    if (termMs <= 0 || this.#changes.length > 0) return NOT_NOW;
    if (before ? !areAlike(before.costs, charged) : !this.#hasRoomFor(charged)) return NOT_NOW;

    const perSecond = Math.max(1, Math.round(ask.perSecond));
    const lease = { ...(before ?? unused(ask.id, charged, nowMs)), costs: charged, perSecond };
    this.#book.put(lease);
    const hasRestarted = this.#book.get(INHERITED)?.isOpen;
    // After a restart all isolates ask anew, for less room. The first must leave some for the rest.
    const wantedMax = hasRestarted ? ask.used + (perSecond * LEASE_RENEW_MS) / 1000 : Infinity;
    const wanted = Math.min(ask.wanted, Math.ceil(wantedMax));
    const grant = this.#grant(lease, { ...ask, wanted }, termMs, nowMs);
    if (grant) return grant;
    if (!before) this.#book.delete(ask.id);
    // A restart has ended every lease, so only these asks tell how heavy the traffic is.
    if (hasRestarted)
      for (const cost of charged) this.#offers.noteDeclined(partitionKey(cost), perSecond, nowMs);
    return NOT_NOW;
  }

  /** Takes a lease back. Returns what one use of it cost, if it was known. */
  end({ id, used, running }: LeaseEnd): readonly LimitCost[] | undefined {
    const nowMs = this.#clock.now();
    this.expire(nowMs);
    const known = this.#book.get(id);
    if (!known) return undefined;
    if (known.isRefundable) this.#refund(known, used, nowMs);
    const lease = known.isOpen ? this.#report(known, used, nowMs) : known;
    const untilMs = known.isOpen ? nowMs + ADOPT_AFTER_MS + LEASE_MARGIN_MS : known.untilMs;
    const pool = Math.min(lease.pool, running);
    if (pool === 0) this.#book.delete(id);
    else this.#put({ ...lease, isOpen: false, isRefundable: false, pool, untilMs });
    this.#afterReturn(nowMs);
    return lease.costs;
  }

  /**
   * Gives up the slot of a lease's pool that a request runs on. Returns whether a pool had it, so
   * that the request may have an ordinary slot whether or not one is free.
   */
  takeFromPool(id: string, requestId: string, nowMs: number): boolean {
    const lease = this.#book.get(id);
    // An inherited pool is not divided by lease, so the request counts twice until that lapses.
    if (!lease) return this.#book.get(INHERITED) !== undefined;
    const { adoptedAtMs } = lease;
    if (lease.pool === 0 || adoptedAtMs.has(requestId)) return false;
    for (const [earlier, atMs] of adoptedAtMs) {
      if (nowMs - atMs < ADOPTION_KEPT_MS) break;
      adoptedAtMs.delete(earlier);
    }
    adoptedAtMs.set(requestId, nowMs);
    this.#book.put({ ...lease, pool: lease.pool - 1 });
    return true;
  }

  /** The partitions in which a refusal rests on leases that may soon give something back. */
  awaitedBy(refused: Refused, costs: readonly LimitCost[], nowMs: number): string[] {
    if (this.isEmpty || costs.some((it) => it.amount > capacityOf(it.limit))) return [];
    const violated = costs.filter((it) => violationOf(refused, it));
    if (violated.some((it) => this.#offers.isFlooded(partitionKey(it), nowMs))) return [];
    return violated.filter((it) => this.#isAwaited(it, nowMs)).map(partitionKey);
  }

  /** Notes a refusal that is given. If it could not wait for leases, it names no more than their term. */
  noteRefusal(refused: Refused, costs: readonly LimitCost[], nowMs: number): Refused {
    let { violations, readings } = refused;
    for (const cost of costs) {
      const violation = violationOf(refused, cost);
      if (!violation || isMetered(cost.limit)) continue;
      const key = partitionKey(cost);
      this.#offers.noteRefusal(key, nowMs);
      const held = this.#book.totalOf(key)?.amount ?? 0;
      if (!isRateCost(cost)) continue;
      const replace = (by: Violation): void => {
        violations = violations.map((it) => (it === violation ? by : it)) as typeof violations;
        violations.sort((a, b) => b.waitMs - a.waitMs || 0);
      };
      if (this.#offers.isRationed(key, nowMs)) {
        // Rations are as good as spent, and without `held` the Worker may repeat the refusal.
        readings = readings.map((it) => (it.name === violation.name ? { ...it, held: 0 } : it));
        replace({ ...violation, waitMs: Math.max(violation.waitMs, QUIET_MS) });
        continue;
      }
      if (held === 0) continue;
      const free = this.#limitChecker.leasable(cost, nowMs) ?? 0;
      const shortfall = { needed: cost.amount, free, held };
      if (cost.amount <= free + held)
        replace({ ...violation, isBalance: undefined, waitMs: LEASE_HOLD_MS, shortfall });
    }
    return { ...refused, violations, readings };
  }

  /**
   * Makes a change at a moment when no lease is out, so that it holds from its answer. No lease is
   * granted or renewed while a change waits, so any number of them wait for one term together.
   */
  whenReturned<Result>(change: () => Result): Result | Promise<Awaited<Result>> {
    this.expire(this.#clock.now());
    if (this.#book.openCount === 0) return this.#change(change);
    return new Promise((resolve) => {
      this.#changes.push(() => resolve((async () => this.#change(change))() as Awaited<Result>));
      this.#watch();
    });
  }

  /** Charges the leases that have run out, each as of that moment, and drops the pools that have lapsed. */
  expire(nowMs: number): void {
    if (this.isEmpty) return;
    // A clock that has stepped back must not make a hold last until it has caught up.
    const hasSteppedBack = this.#nextEndMs > nowMs + LEASE_HOLD_MS_MAX + POOL_KEPT_MS;
    if (nowMs < this.#nextEndMs && !hasSteppedBack) return;
    this.#nextEndMs = Infinity;
    for (const known of this.#book.list().sort((a, b) => a.untilMs - b.untilMs)) {
      let lease = { ...known, untilMs: Math.min(known.untilMs, nowMs + LEASE_HOLD_MS_MAX) };
      if (lease.isOpen && lease.untilMs <= nowMs) lease = this.#chargeWhole(lease);
      if (endOf(lease) <= nowMs) this.#book.delete(lease.id);
      else if (lease.isOpen !== known.isOpen || lease.untilMs !== known.untilMs) this.#put(lease);
      else this.#nextEndMs = Math.min(this.#nextEndMs, endOf(lease));
    }
    this.#afterReturn(nowMs);
  }

  /** Gives up every pool, before the storage is deleted. */
  forget(): void {
    for (const { id } of this.#book.list()) this.#book.delete(id);
    this.#cover.delete();
  }

  #grant(asked: Lease, ask: LeaseAsk, termMs: number, nowMs: number): LeaseGrant | undefined {
    const increase = increaseOf(this.#books, asked, ask, nowMs);
    if (!increase) return undefined;
    const rationed = increase.rationed.map(({ cost }) => partitionKey(cost));
    const keys = asked.costs.map(partitionKey);
    if (keys.some((key) => this.parked.awaits(key) && !rationed.includes(key))) return undefined;

    const lease = {
      ...asked,
      granted: asked.granted + increase.uses,
      slots: asked.slots + increase.slots,
      pool: asked.pool + increase.slots,
      untilMs: Math.max(asked.untilMs, nowMs + termMs + LEASE_MARGIN_MS),
    };
    this.#put(lease);
    this.#store(keys, lease.untilMs, nowMs);
    this.#watch();
    for (const key of rationed) this.#offers.noteRation(key, nowMs);
    const [tightest] = increase.rationed;
    if (tightest) this.parked.retry();
    return {
      kind: "leased",
      granted: lease.granted,
      slots: lease.costs.some(isCountCost) ? lease.slots : undefined,
      forMs: termMs,
      readings: this.#limitChecker.read(lease.costs, nowMs),
      ration: tightest && rationOf(this.#limitChecker, lease, tightest, nowMs),
    };
  }

  #hasRoomFor(costs: readonly LimitCost[]): boolean {
    const added = costs.filter((it) => !this.#book.totalOf(partitionKey(it)));
    return (
      this.#book.size < LEASES_MAX &&
      this.#book.partitionCount + added.length <= PARTITIONS_MAX &&
      added.every(({ partition }) => partition.length <= PARTITION_CHARS_MAX)
    );
  }

  /** Makes sure that storage stands for a grant before it leaves. */
  #store(keys: readonly string[], untilMs: number, nowMs: number): void {
    const holdings = keys.flatMap((key) => this.#book.totalOf(key) ?? []);
    if (this.#cover.covers(holdings, untilMs)) return;
    if (!this.#cover.isStored) this.#onStored();
    const inheritedUntilMs = this.#book.get(INHERITED)?.untilMs ?? -Infinity;
    this.#cover.writeAhead(this.#book.totals(), nowMs + LEASE_HOLD_MS, inheritedUntilMs, nowMs);
  }

  /** Turns what a lease has used since its last report from a hold into a charge. */
  #report(before: Lease, used: number, nowMs: number): Lease {
    const added = Math.min(used, before.granted) - before.used;
    if (!(added > 0)) return before;
    const lease = { ...before, used: before.used + added };
    this.#book.put(lease);
    this.#cover.charge(times(lease.costs.filter(isRateCost), added), nowMs);
    return lease;
  }

  #chargeWhole(lease: Lease): Lease {
    const { id, untilMs } = lease;
    const costs = times(lease.costs.filter(isRateCost), lease.granted - lease.used);
    const ended = { ...lease, isOpen: false, isRefundable: id !== INHERITED };
    // A cover is only an upper bound, and the leases behind it had no more than the limit had room for.
    const charges =
      id === INHERITED
        ? costs.map((it) => ({
            ...it,
            amount: Math.min(it.amount, this.#limitChecker.unspent(it, untilMs)),
          }))
        : costs;
    this.#cover.charge(
      charges.filter(({ amount }) => amount > 0),
      untilMs,
    );
    return ended;
  }

  #refund(lease: Lease, used: number, nowMs: number): void {
    const unspent = lease.granted - Math.max(used, lease.used);
    if (!(unspent > 0)) return;
    for (const cost of times(lease.costs.filter(isRateCost), unspent))
      this.#limitChecker.giveBack(cost, cost.amount, lease.untilMs, nowMs);
  }

  #isAwaited(cost: LimitCost, nowMs: number): boolean {
    const key = partitionKey(cost);
    if (!this.#book.totalOf(key)?.amount) return false;
    // A pool that is overdue, or that a restart has left, will not come back before it lapses.
    const isDue = ({ id, pool, untilMs, costs }: Lease): boolean =>
      id !== INHERITED &&
      pool > 0 &&
      nowMs < untilMs &&
      costs.some((it) => partitionKey(it) === key);
    return isRateCost(cost) || this.#book.list().some(isDue);
  }

  /** Goes on with whatever waited for leases to end. */
  #afterReturn(nowMs: number): void {
    if (this.#book.openCount === 0) {
      const pools = this.#book.totals().filter(({ amount }) => amount > 0);
      const untilMs = Math.max(nowMs - POOL_KEPT_MS, ...this.#book.list().map((it) => it.untilMs));
      if (pools.length > 0) this.#cover.write(pools, untilMs);
      else this.#cover.delete();
      for (const change of this.#changes.splice(0)) change();
    }
    this.parked.retry();
  }

  #change<Result>(change: () => Result): Result {
    // A reset gives back what an expiry has charged, so no refund may do so again.
    for (const lease of this.#book.list()) this.#book.put({ ...lease, isRefundable: false });
    this.#offers.forget();
    return change();
  }

  #put(lease: Lease): void {
    this.#book.put(lease);
    this.#nextEndMs = Math.min(this.#nextEndMs, endOf(lease));
  }

  /** Runs the timer that ends leases, only while there are any: a timer keeps the object billed. */
  #watch(): void {
    if (this.#isWatching || this.isEmpty) return;
    this.#isWatching = true;
    // No hold is shorter than the margin, so none that is granted meanwhile is missed.
    const waitMs = Math.max(1, Math.min(this.#nextEndMs - this.#clock.now(), LEASE_MARGIN_MS));
    void this.#clock.sleep(waitMs).then(() => {
      this.#isWatching = false;
      this.expire(this.#clock.now());
      this.parked.retry();
      this.#watch();
    });
  }
}

function unused(id: Lease["id"], costs: readonly LimitCost[], untilMs: number): Lease {
  const counts = { used: 0, granted: 0, slots: 0, pool: 0, perSecond: 0 };
  return { id, costs, untilMs, isOpen: true, adoptedAtMs: new Map(), ...counts };
}

/** When a lease's hold ends, or once that has ended, when its pool lapses. */
function endOf({ isOpen, untilMs }: Lease): number {
  return isOpen ? untilMs : untilMs + POOL_KEPT_MS;
}

/** What a refusal says of one of its costs. */
function violationOf({ violations }: Refused, { limit }: LimitCost): Violation | undefined {
  return violations.find(({ name }) => name === limit.name);
}
