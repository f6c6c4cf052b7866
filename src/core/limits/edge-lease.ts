import {
  LEASE_BLOCK_MS,
  LEASE_MARGIN_MS,
  LEASE_RENEW_MS,
  LEASE_TERM_MS,
  POOL_KEPT_MS,
  type LeaseAsk,
  type LeaseEnd,
  type LeaseGrant,
} from "./lease.ts";
import type { Refused } from "./limit-checker.ts";
import type { LimitStatus, Violation } from "./limit.ts";

const POOL_SLOTS_MIN = 8;
/** A request that has neither left its slot nor been adopted by this age was dropped without its clean-up. */
const SLOT_AGE_MS_MAX = 2000;
/**
 * A pause this long ends a flood. No ration names a shorter wait, so a caller who obeys it makes one.
 * It is longer than a clock can lag, or a flood would seem to pause.
 */
export const QUIET_MS = 120;

/** A running request's place in a lease's pool. */
export interface PoolSlot {
  readonly takenAtMs: number;
}

/** The refusal with waits that outlast the ration, so that a retry is never refused by the same one. */
function outlasting(refused: Refused, termMs: number): Refused {
  const lengthened = (it: Violation): Violation => ({ ...it, waitMs: Math.max(it.waitMs, termMs) });
  const [longest, ...others] = refused.violations;
  return { ...refused, violations: [lengthened(longest), ...others.map(lengthened)] };
}

/** One lease as its isolate counts it, from the first ask until its last request has left the pool. */
export class EdgeLease {
  readonly id: string;
  #granted = 0;
  #used = 0;
  /** The last ask, and whether it is still under way. */
  #ask: LeaseAsk | undefined;
  #askedAtMs = -Infinity;
  #isAsking = false;
  /** How long the next ask may go unanswered before it is repeated, once. */
  #repeatAfterMs = Infinity;
  #isEnded = false;
  #expiresAtMs = -Infinity;
  #renewAtMs = -Infinity;
  /** The rest at which a renewal is due before its time. */
  #renewAtRest = -Infinity;
  #readings: readonly LimitStatus[] = [];
  #isRation = false;
  #refusal: Refused | undefined;

  /** The total of slots. It is infinite if no limit counts these requests in flight. */
  #slots = Infinity;
  #adoptions = 0;
  /** The oldest first. */
  readonly #pooled = new Set<PoolSlot>();
  readonly #adopting = new Set<PoolSlot>();
  /** The most slots that were wanted at once since the last ask. */
  #peakSlots = 0;

  constructor(id: string) {
    this.id = id;
  }

  get expiresAtMs(): number {
    return this.#expiresAtMs;
  }

  /** When a request that has not been adopted must end, as the object may then give its slot away. */
  get poolEndsAtMs(): number {
    return this.#expiresAtMs + POOL_KEPT_MS - LEASE_MARGIN_MS;
  }

  get lastAsk(): LeaseAsk | undefined {
    return this.#ask;
  }

  get isAsking(): boolean {
    return this.#isAsking;
  }

  get #freeSlots(): number {
    return this.#slots - this.#adoptions - this.#pooled.size;
  }

  /** Counts one request, if the lease has room for it now. */
  use(nowMs: number): boolean {
    if (nowMs >= this.#expiresAtMs || this.#used >= this.#granted) return false;
    this.#peakSlots = Math.max(this.#peakSlots, this.#pooled.size + 1);
    if (this.#freeSlots <= 0) return false;
    this.#used++;
    return true;
  }

  /** Whether `use` would count a request now. */
  hasRoom(nowMs: number): boolean {
    return nowMs < this.#expiresAtMs && this.#used < this.#granted && this.#freeSlots > 0;
  }

  /** Takes back a use that was counted after `lastAsk`, unless the object has since been told of it. */
  takeBack(lastAsk: LeaseAsk | undefined): boolean {
    if (this.#isEnded || lastAsk !== this.#ask) return false;
    this.#used--;
    return true;
  }

  /** Takes the slot of the request that `use` has just counted, if the lease has a pool. */
  takeSlot(nowMs: number): PoolSlot | undefined {
    if (this.#slots === Infinity) return undefined;
    const slot = { takenAtMs: nowMs };
    this.#pooled.add(slot);
    return slot;
  }

  /** Notes that a request calls `adopt`. Its slot never comes back to the pool. */
  startAdoption(slot: PoolSlot): void {
    if (!this.#pooled.delete(slot)) return;
    this.#adoptions++;
    this.#adopting.add(slot);
  }

  /**
   * Notes that a request has ended, or that its adoption has. Returns the end to send again, if it
   * was the last in the pool of a lease that has ended.
   */
  leave(slot: PoolSlot): LeaseEnd | undefined {
    const wasCounted = this.#pooled.delete(slot) || this.#adopting.delete(slot);
    const isLast = wasCounted && this.#isEnded && this.#pooled.size + this.#adopting.size === 0;
    return isLast ? this.end() : undefined;
  }

  /** The refusal to give, if the lease is a ration that is used up. */
  refusal(nowMs: number): Refused | undefined {
    return nowMs < this.#expiresAtMs && this.#used >= this.#granted ? this.#refusal : undefined;
  }

  /** Leaves what the ration does not cover to the object, until the next grant. */
  stopRefusing(): void {
    this.#refusal = undefined;
  }

  isRation(nowMs: number): boolean {
    return nowMs < this.#expiresAtMs && this.#isRation;
  }

  /** Where the limits stood at the last grant, with what this lease has left. A request takes `cost` of each. */
  readings(cost: number): LimitStatus[] {
    const uses = this.#granted - this.#used;
    const slots = this.#slots === Infinity ? 0 : this.#freeSlots;
    return this.#readings.map((it) => ({
      ...it,
      remaining: it.remaining + cost * (it.meter === "requests" ? uses : slots),
    }));
  }

  isRenewalDue(nowMs: number): boolean {
    if (!this.#ask) return false;
    if (this.#isAsking) return nowMs - this.#askedAtMs >= this.#repeatAfterMs;
    if (nowMs >= this.#renewAtMs) return true;
    if (this.#used > this.#ask.used && this.#granted - this.#used <= this.#renewAtRest) return true;
    // An object that gave fewer slots than were asked for has no more to give.
    return !this.#refusal && this.#freeSlots <= 0 && this.#slots >= this.#ask.slots;
  }

  /** Whether an ask has gone unanswered for longer than its grant could last. Its request may have died. */
  isSilent(nowMs: number): boolean {
    return this.#isAsking && nowMs - this.#askedAtMs >= LEASE_TERM_MS;
  }

  /** Whether a slot has been lost. Only the lease's end gets it back, as its request might yet be running. */
  hasLostSlot(nowMs: number): boolean {
    const [oldest] = this.#pooled;
    return oldest !== undefined && nowMs - oldest.takenAtMs >= SLOT_AGE_MS_MAX;
  }

  /** Makes the next ask, for a block that lasts at `perSecond`, and for twice the slots that were lately wanted. */
  ask(perSecond: number, nowMs: number): LeaseAsk {
    this.#ask = {
      id: this.id,
      isRenewal: this.#ask !== undefined,
      used: this.#used,
      wanted: this.#used + Math.ceil((perSecond * LEASE_BLOCK_MS) / 1000),
      slots: this.#adoptions + Math.max(POOL_SLOTS_MIN, 2 * this.#peakSlots),
      perSecond,
    };
    if (this.#isAsking) this.#repeatAfterMs = Infinity;
    this.#askedAtMs = nowMs;
    this.#isAsking = true;
    this.#peakSlots = this.#pooled.size;
    return this.#ask;
  }

  /** Gives up on the ask that is under way, and makes another due. */
  askAgain(): void {
    this.#isAsking = false;
    this.#renewAtMs = -Infinity;
  }

  isLastAsk(ask: LeaseAsk): boolean {
    return ask === this.#ask;
  }

  /** Takes the answer to the ask that is under way. */
  accept({ granted, slots = Infinity, forMs, readings, ration }: LeaseGrant, nowMs: number): void {
    this.#isAsking = false;
    this.#granted = granted;
    this.#slots = slots;
    this.#renewAtRest = ration ? (ration.renewAtRest ?? -Infinity) : (granted - this.#used) / 2;
    this.#readings = readings;
    this.#isRation = ration !== undefined;
    this.#expiresAtMs = this.#askedAtMs + forMs;
    // A ration refuses everything while its renewal is held up, and a window never makes that good.
    this.#repeatAfterMs = ration ? QUIET_MS + 2 * (nowMs - this.#askedAtMs) : Infinity;
    const usualAtMs = this.#askedAtMs + LEASE_RENEW_MS;
    // A ration that lapsed while its renewal travelled would let the flood through to the object.
    const latestAtMs = Math.max(usualAtMs, this.#expiresAtMs - 2 * (nowMs - this.#askedAtMs));
    this.#renewAtMs = ration ? Math.min(nowMs + ration.renewInMs, latestAtMs) : usualAtMs;
    const waitMs = Math.max(QUIET_MS, this.#expiresAtMs - nowMs);
    this.#refusal = ration && !ration.fits ? outlasting(ration.refused, waitMs) : undefined;
  }

  /** Returns the message that gives the lease back. Nothing may be admitted on it afterwards. */
  end(): LeaseEnd {
    this.#isEnded = true;
    return { id: this.id, used: this.#used, running: this.#pooled.size + this.#adopting.size };
  }
}
