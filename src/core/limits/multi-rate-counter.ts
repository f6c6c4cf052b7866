import { DAY_MS } from "../../lib/util/units.ts";
import type { Counter, Rate, Refund } from "./algorithms/counter.ts";
import {
  countsAlike,
  createCounter,
  restoreCounter,
  takeSnapshot,
  type CounterSnapshot,
} from "./algorithms/index.ts";

export const RATES_PER_PARTITION_MAX = 8;
/** The least time for which a replaced rate goes on counting, as it may come back in a deploy. */
const KEPT_MS_MIN = DAY_MS;

/** One rate's counter. */
interface Track {
  readonly counter: Counter;
  /** When something was last admitted under this rate. */
  chargedAtMs: number;
  /** When the counter may be forgotten, once another rate is in force. */
  keptUntilMs: number;
}

/** What one counter holds of a refundable charge. */
interface Share {
  readonly track: Track;
  readonly held: number;
  /** The use up to which nothing is charged again. */
  readonly counted: number;
  readonly refund: Refund;
}

interface RefundableCharge {
  readonly amount: number;
  readonly shares: Share[];
}

interface EarlierSnapshot extends CounterSnapshot {
  readonly chargedAtMs: number;
  /** When the counter may be forgotten. Null is never. */
  readonly keptUntilMs: number | null;
}

/** The counter of the rate in force, and those of the rates before it. */
export interface MultiRateSnapshot extends CounterSnapshot {
  readonly earlier?: readonly EarlierSnapshot[];
}

/** Closes a refundable charge. Says the most that any counter gave back, and took in addition. */
export type Close = (used: number) => { returned: number; added: number };

/** A bucket's debt, cut down to what a slower bucket pays off in the same time. */
function debtUnder(rate: Rate, from: Counter): number {
  const old = from.rate;
  if (rate.algorithm !== "token-bucket" || old.algorithm !== "token-bucket") return 0;
  const debt = from.spent() - old.capacity;
  if (debt <= 0) return 0;
  const speed = (rate.amount * old.period.ms) / (old.amount * rate.period.ms);
  return Math.floor(debt * Math.min(1, speed));
}

/** What a new rate takes over: what is spent, but no more than it could have admitted itself. */
function carriedOver(rate: Rate, { counter, chargedAtMs }: Track): number {
  const { ms } = counter.rate.period;
  // What a day, a month or a balance counts may be so old that the new rate would have refilled it.
  const usedUp = createCounter(rate, ms === 0 || ms >= DAY_MS ? chargedAtMs : counter.atMs);
  usedUp.charge(usedUp.remaining() + debtUnder(rate, counter));
  usedUp.advance(counter.atMs);
  return Math.min(counter.spent(), usedUp.spent());
}

/**
 * What one partition has spent, counted under each rate that its limit has lately had.
 *
 * Each counter refills at its own rate only, so no visit to a faster rate gives anything back. Every
 * charge goes to all of them, but only the rate that admitted it can be put in debt: an hour at
 * 1,000 a second uses up 10 a minute, and does not block it for months.
 */
export class MultiRateCounter {
  #current: Track;
  #earlier: Track[];
  readonly #open = new Set<RefundableCharge>();

  constructor(snapshot: MultiRateSnapshot) {
    const counter = restoreCounter(snapshot);
    this.#current = { counter, chargedAtMs: snapshot.atMs, keptUntilMs: Infinity };
    this.#earlier = (snapshot.earlier ?? []).map((it) => ({
      counter: restoreCounter(it),
      chargedAtMs: it.chargedAtMs,
      keptUntilMs: it.keptUntilMs ?? Infinity,
    }));
  }

  /** The counter of the rate in force. */
  get current(): Counter {
    return this.#current.counter;
  }

  get hasOpenCharges(): boolean {
    return this.#open.size > 0;
  }

  advance(nowMs: number): void {
    this.current.advance(nowMs);
    if (this.#earlier.length === 0) return;
    this.#earlier = this.#earlier.filter(({ keptUntilMs }) => nowMs < keptUntilMs);
    for (const { counter } of this.#earlier) counter.advance(nowMs);
  }

  /** Puts a rate in force. Returns whether it is a new one that took over spend. */
  adopt(rate: Rate): boolean {
    const known = this.#trackOf(rate);
    const next = known ?? this.#start(rate);
    next.counter.rate = rate;
    if (next === this.#current) return false;

    this.#keep(this.#current);
    const others = [this.#current, ...this.#earlier.filter((it) => it !== next)];
    if (others.length >= RATES_PER_PARTITION_MAX) {
      // The one whose spend comes back soonest is the least loss.
      others.sort((a, b) => b.counter.fullAtMs() - a.counter.fullAtMs() || 0).pop();
    }
    this.#earlier = others;
    this.#current = next;
    return !known && next.counter.spent() > 0;
  }

  /** The counter that `adopt` would put in force. It is for reading only. */
  peek(rate: Rate): Counter {
    const known = this.#trackOf(rate)?.counter;
    if (known?.rate === rate) return known;
    const copy = known
      ? restoreCounter({ ...takeSnapshot(known), rate })
      : createCounter(rate, this.current.atMs);
    if (!known) copy.charge(this.#carriedOver(rate).amount);
    copy.slowdown = (known ?? this.current).slowdown;
    return copy;
  }

  charge(amount: number): void {
    this.current.charge(amount);
    this.#current.chargedAtMs = this.current.atMs;
    for (const { counter } of this.#earlier) counter.charge(Math.min(amount, counter.remaining()));
  }

  /** Spends `amount` for a call that was admitted under `rate`, whichever rate is in force by now. */
  chargeUnder(rate: Rate, amount: number): void {
    if (!this.#trackOf(rate)) this.adopt(rate);
    const admitter = this.#trackOf(rate) ?? this.#current;
    // What the admitting rate had room for is no debt, though storage may still have a smaller one.
    if (rate.capacity > admitter.counter.rate.capacity) admitter.counter.rate = rate;
    for (const { counter } of this.#tracks())
      counter.charge(counter === admitter.counter ? amount : Math.min(amount, counter.remaining()));
    admitter.chargedAtMs = admitter.counter.atMs;
    this.#keep(admitter);
  }

  giveBack(amount: number, chargedAtMs: number): void {
    for (const { counter } of this.#tracks()) counter.giveBack(amount, chargedAtMs);
  }

  /**
   * Spends `amount` refundably. The result must be called exactly once, whichever rate is in force
   * by then.
   */
  chargeRefundable(amount: number): Close {
    const admitter = this.#current;
    const fitting = (track: Track, wanted: number): number =>
      track === admitter ? wanted : Math.min(wanted, track.counter.remaining());
    const shares = this.#tracks().map((track): Share => {
      const held = fitting(track, amount);
      return { track, held, counted: held, refund: track.counter.chargeRefundable(held) };
    });
    admitter.chargedAtMs = admitter.counter.atMs;
    const open = { amount, shares };
    this.#open.add(open);

    return (used) => {
      this.#open.delete(open);
      let [returned, added] = [0, 0];
      for (const { track, held, counted, refund } of shares) {
        returned = Math.max(returned, refund(Math.max(0, held - used)));
        const excess = used > counted ? fitting(track, used - counted) : 0;
        if (excess > 0) track.counter.charge(excess);
        added = Math.max(added, excess);
      }
      if (used > amount) {
        admitter.chargedAtMs = admitter.counter.atMs;
        this.#keep(admitter);
      }
      return { returned, added };
    };
  }

  /** When no rate will have any spend left to count. */
  fullAtMs(): number {
    return this.#earlier.reduce(
      (latestMs, it) => Math.max(latestMs, Math.min(it.counter.fullAtMs(), it.keptUntilMs)),
      this.current.fullAtMs(),
    );
  }

  snapshot(): MultiRateSnapshot {
    if (this.#earlier.length === 0) return takeSnapshot(this.current);
    const earlier = this.#earlier.map(({ counter, chargedAtMs, keptUntilMs }) => ({
      ...takeSnapshot(counter),
      chargedAtMs,
      keptUntilMs: keptUntilMs === Infinity ? null : keptUntilMs,
    }));
    return { ...takeSnapshot(this.current), earlier };
  }

  #tracks(): Track[] {
    return [this.#current, ...this.#earlier];
  }

  #trackOf(rate: Rate): Track | undefined {
    return countsAlike(this.current.rate, rate)
      ? this.#current
      : this.#earlier.find(({ counter }) => countsAlike(counter.rate, rate));
  }

  #keep(track: Track): void {
    track.keptUntilMs = Math.max(track.counter.fullAtMs(), track.counter.atMs + KEPT_MS_MIN);
  }

  /** The most that any counter has to pass on, and all that this counter has spent. */
  #carriedOver(rate: Rate): { amount: number; spent: number } {
    return this.#tracks()
      .map((track) => ({ amount: carriedOver(rate, track), spent: track.counter.spent() }))
      .reduce((most, it) => (it.amount > most.amount ? it : most));
  }

  /**
   * Starts a new rate's counter. What calls in flight have reserved is taken over as refundable,
   * after all that is settled.
   */
  #start(rate: Rate): Track {
    const counter = createCounter(rate, this.current.atMs);
    counter.slowdown = this.current.slowdown;
    const track = { counter, chargedAtMs: counter.atMs, keptUntilMs: Infinity };
    const { amount, spent } = this.#carriedOver(rate);
    const reserved = [...this.#open].reduce((sum, open) => sum + open.amount, 0);
    const settled = Math.min(amount, Math.max(0, spent - reserved));
    counter.charge(settled);
    let left = amount - settled;
    for (const open of this.#open) {
      const held = Math.min(left, open.amount);
      left -= held;
      const refund = counter.chargeRefundable(held);
      open.shares.push({ track, held, counted: open.amount, refund });
    }
    return track;
  }
}
