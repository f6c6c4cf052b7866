import { Counter, type Refund } from "./counter.ts";

const SLICES_PER_PERIOD = 60;

type Slice = [firstMs: number, lastMs: number, amount: number];
type State = Slice[] | { slices: Slice[]; overdrawn: number };

/**
 * A sliding log, bounded by merging charges that lie within a sixtieth of the period.
 *
 * A slice expires with its last charge. Unlike the usual estimate from two weighted windows, this
 * never admits more than the amount in any period; it may return spend a sixtieth of a period late.
 * What does not fit waits outside the log, and enters it as slices expire.
 */
export class SlidingWindow extends Counter<State> {
  #slices: Slice[] = [];
  #overdrawn = 0;

  spent(): number {
    return this.#logged() + this.#overdrawn;
  }

  override debt(): number {
    return Math.min(this.#overdrawn, super.debt());
  }

  waitMs(cost: number): number {
    return this.#fallsToAtMs(this.rate.capacity - cost) - this.atMs;
  }

  fullAtMs(): number {
    return this.#fallsToAtMs(0);
  }

  charge(amount: number): void {
    this.#overdrawn += amount;
    this.#currentSlice()[2] += this.#takeDebt();
  }

  chargeRefundable(amount: number): Refund {
    this.charge(amount);
    const slice = this.#currentSlice();
    return (refund) => (this.#expiryMs(slice) > this.atMs ? this.#takeBack(refund, slice) : 0);
  }

  giveBack(amount: number, chargedAtMs: number): void {
    const slice = this.#slices.find(([, lastMs]) => lastMs >= chargedAtMs);
    if (slice && chargedAtMs + this.rate.period.ms > this.atMs) this.#takeBack(amount, slice);
  }

  state(): State {
    const slices = this.#slices.map((slice): Slice => [...slice]);
    return this.#overdrawn > 0 ? { slices, overdrawn: this.#overdrawn } : slices;
  }

  restore(state: State): void {
    const { slices, overdrawn } = Array.isArray(state) ? { slices: state, overdrawn: 0 } : state;
    this.#slices = slices.map((slice) => [...slice]);
    this.#overdrawn = overdrawn;
  }

  protected elapse(nowMs: number): void {
    for (let first; (first = this.#slices[0]) && this.#expiryMs(first) <= nowMs;) {
      this.#skipPeriods(Math.floor((nowMs - this.#expiryMs(first)) / this.rate.period.ms));
      this.#expireFirst();
    }
  }

  #logged(): number {
    return this.#slices.reduce((sum, [, , amount]) => sum + amount, 0);
  }

  /** Takes as much of the debt as the log has room for. */
  #takeDebt(): number {
    if (this.#overdrawn === 0) return 0;
    const amount = Math.min(this.#overdrawn, Math.max(0, this.rate.capacity - this.#logged()));
    this.#overdrawn -= amount;
    return amount;
  }

  #takeBack(amount: number, slice: Slice): number {
    const ofSlice = Math.min(amount, slice[2]);
    const ofDebt = Math.min(amount - ofSlice, this.#overdrawn);
    slice[2] -= ofSlice;
    this.#overdrawn -= ofDebt;
    if (this.#overdrawn > 0) this.#currentSlice()[2] += this.#takeDebt();
    return ofDebt + ofSlice;
  }

  /** Lets debt take the oldest slice's place. Returns when that happens, or never without a slice. */
  #expireFirst(): number {
    const first = this.#slices.shift();
    if (!first) return Infinity;
    const atMs = this.#expiryMs(first);
    const amount = this.#takeDebt();
    if (amount > 0) this.#slices.push([atMs, atMs, amount]);
    return atMs;
  }

  /** Pays off whole periods of debt at once. While debt fills the log, each period repeats the last. */
  #skipPeriods(periodsMax: number): void {
    const { capacity, period } = this.rate;
    const periods = Math.min(periodsMax, Math.floor(this.#overdrawn / capacity));
    if (!(periods > 0) || capacity === 0 || this.#logged() !== capacity) return;
    this.#overdrawn -= periods * capacity;
    for (const slice of this.#slices) {
      slice[0] += periods * period.ms;
      slice[1] += periods * period.ms;
    }
  }

  /** When no more than `level` will be spent. */
  #fallsToAtMs(level: number): number {
    let atMs = this.atMs;
    if (this.#overdrawn > 0) {
      const copy = new SlidingWindow(this.rate, atMs);
      copy.restore(this.state());
      while (copy.spent() > level && atMs < Infinity) {
        copy.#skipPeriods(Infinity);
        atMs = copy.#expireFirst();
      }
      return atMs;
    }
    let excess = this.#logged() - level;
    for (const slice of this.#slices) {
      if (excess <= 0) break;
      excess -= slice[2];
      atMs = this.#expiryMs(slice);
    }
    return atMs;
  }

  #expiryMs([, lastMs]: Slice): number {
    return lastMs + this.rate.period.ms;
  }

  #currentSlice(): Slice {
    const latest = this.#slices.at(-1);
    if (latest && this.atMs - latest[0] < this.rate.period.ms / SLICES_PER_PERIOD) {
      latest[1] = this.atMs;
      return latest;
    }
    const slice: Slice = [this.atMs, this.atMs, 0];
    this.#slices.push(slice);
    return slice;
  }
}
