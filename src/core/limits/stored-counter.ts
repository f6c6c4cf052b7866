import type { Counter, Rate } from "./algorithms/counter.ts";
import { MultiRateCounter, type MultiRateSnapshot } from "./multi-rate-counter.ts";

const PRECHARGE_MS = 1000;
const PRECHARGE_SHARE_OF_REMAINING = 0.1;
/**
 * The least traffic that is precharged. Below it, a precharge and the write that ends it cost more
 * rows than they save.
 */
const PRECHARGE_FROM_CHARGES_PER_SECOND = 4;
/** The pause in traffic after which a precharge is replaced by the exact figure. */
export const PAUSE_MS = 500;

/** Spend that is stored in advance, so that it can be granted from memory until `untilMs`. */
interface Precharge {
  readonly amount: number;
  readonly untilMs: number;
}

export interface CounterRecord extends MultiRateSnapshot {
  /** The open precharge, under the name that storage has for it. */
  readonly lease?: Precharge;
}

/** Stores a counter. `fullAtMs` is when the record may be deleted. */
export type SaveCounter = (record: CounterRecord, fullAtMs: number) => void;

/** Closes a refundable charge at what was really used. It must be called exactly once. */
export type Settle = (used: number, nowMs: number) => void;

/**
 * Reads a record as if its whole precharge had been spent, as late as it could have been. Charged
 * any earlier, it would refill and give spend back. A precharge is a fraction of what was left, so
 * this never makes debt.
 */
export function recoverCounter(record: CounterRecord, nowMs: number): MultiRateCounter {
  const counter = new MultiRateCounter(record);
  if (record.lease) {
    counter.advance(Math.min(nowMs, record.lease.untilMs));
    counter.charge(record.lease.amount);
  }
  return counter;
}

/** One partition's counter, with the rule that spend is stored before it is granted. */
export class StoredCounter {
  readonly #counter: MultiRateCounter;
  readonly #save: SaveCounter;
  #precharge: Precharge | undefined;
  #prechargeLeft = 0;
  #refundedUnderPrecharge = 0;
  // Sums that fade over a second, so each is about the last second's traffic.
  #recentAmount = 0;
  #recentCharges = 0;
  #lastChargeMs = -Infinity;

  constructor(counter: MultiRateCounter, save: SaveCounter) {
    this.#counter = counter;
    this.#save = save;
  }

  /** Whether storage alone could stand in for this counter. */
  get isIdle(): boolean {
    return !this.#precharge && !this.#counter.hasOpenCharges;
  }

  /** Refills at full speed, also for the time since the counter was last read. */
  endSlowdown(): void {
    this.#counter.current.slowdown = undefined;
  }

  /** The counter as of now, under the rate that applies now. */
  counterAt(rate: Rate, nowMs: number): Counter {
    const counter = this.#counter;
    counter.advance(nowMs);
    const before = counter.current;
    if (before.rate === rate) return before;
    const { capacity } = before.rate;
    // Unless it is stored, each restart would carry the spend over anew, and no wait would be true.
    if (counter.adopt(rate)) this.#write(undefined);
    // The precharge was sized for the old rate.
    if (counter.current !== before || rate.capacity !== capacity) this.#prechargeLeft = 0;
    return counter.current;
  }

  /** The counter as of now under `rate`, without putting that rate in force. */
  peekAt(rate: Rate, nowMs: number): Counter {
    this.#counter.advance(nowMs);
    return this.#counter.peek(rate);
  }

  /** A copy of what is spent, for a partition that starts where this one stands. */
  copyAt(rate: Rate, nowMs: number): MultiRateCounter {
    this.#counter.advance(nowMs);
    const copy = new MultiRateCounter(this.#counter.snapshot());
    copy.adopt(rate);
    return copy;
  }

  charge(amount: number): void {
    this.#counter.charge(amount);
    this.#cover(amount);
  }

  chargeRefundable(amount: number): Settle {
    const admitter = this.#counter.current;
    const close = this.#counter.chargeRefundable(amount);
    this.#cover(amount);
    return (used, nowMs) => {
      this.#counter.advance(nowMs);
      const { returned, added } = close(used);
      if (returned > 0) this.#noteRefund(returned);
      if (added === 0) return;
      // A precharge stands for spend under the rate in force.
      if (admitter === this.#counter.current) this.#cover(added);
      else this.#write(undefined);
    };
  }

  /** Spends in memory only. The caller must have stored the amount elsewhere, until it calls `write`. */
  chargeUnwritten(rate: Rate, amount: number, nowMs: number): void {
    this.#counter.advance(nowMs);
    this.#counter.chargeUnder(rate, amount);
  }

  giveBack(amount: number, chargedAtMs: number, nowMs: number): void {
    this.#counter.advance(nowMs);
    this.#counter.giveBack(amount, chargedAtMs);
    this.write();
  }

  /** Stores the exact figure. */
  write(): void {
    this.#write(undefined);
  }

  endPrechargeIfPaused(nowMs: number): void {
    if (this.#precharge && Math.abs(nowMs - this.#lastChargeMs) >= PAUSE_MS) this.#write(undefined);
  }

  #cover(amount: number): void {
    const { atMs } = this.#counter.current;
    const fade = Math.exp((this.#lastChargeMs - atMs) / PRECHARGE_MS);
    this.#recentAmount = this.#recentAmount * fade + amount;
    this.#recentCharges = this.#recentCharges * fade + 1;
    this.#lastChargeMs = atMs;

    if (this.#precharge && atMs <= this.#precharge.untilMs && amount <= this.#prechargeLeft) {
      this.#prechargeLeft -= amount;
    } else {
      this.#write(this.#nextPrecharge());
    }
  }

  /**
   * Stores refunds once they outgrow the precharge. An unwritten one is lost in a crash, which may
   * cost one precharge at most.
   */
  #noteRefund(amount: number): void {
    this.#refundedUnderPrecharge += amount;
    if (this.#prechargeLeft + this.#refundedUnderPrecharge > (this.#precharge?.amount ?? 0)) {
      this.#write(undefined);
    }
  }

  #nextPrecharge(): Precharge | undefined {
    if (this.#recentCharges < PRECHARGE_FROM_CHARGES_PER_SECOND) return undefined;
    const counter = this.#counter.current;
    const amount = Math.floor(
      Math.min(this.#recentAmount, counter.remaining() * PRECHARGE_SHARE_OF_REMAINING),
    );
    if (amount === 0) return undefined;
    return { amount, untilMs: Math.min(counter.atMs + PRECHARGE_MS, counter.windowEndMs()) };
  }

  #write(precharge: Precharge | undefined): void {
    const record: CounterRecord = { lease: precharge, ...this.#counter.snapshot() };
    this.#save(record, (precharge ? recoverCounter(record, Infinity) : this.#counter).fullAtMs());
    this.#precharge = precharge;
    this.#prechargeLeft = precharge?.amount ?? 0;
    this.#refundedUnderPrecharge = 0;
  }
}
