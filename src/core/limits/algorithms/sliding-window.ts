import { Counter, type Refund } from "./counter.ts";

const SLICES_PER_PERIOD = 60;

type Slice = [firstMs: number, lastMs: number, amount: number];

/**
 * A sliding log, bounded by merging charges that lie within a sixtieth of the period.
 *
 * A slice expires with its last charge. Unlike the usual estimate from two weighted windows, this
 * never admits more than the amount in any period; it may return spend a sixtieth of a period late.
 */
export class SlidingWindow extends Counter<Slice[]> {
  #slices: Slice[] = [];

  spent(): number {
    return this.#slices.reduce((sum, [, , amount]) => sum + amount, 0);
  }

  waitMs(cost: number): number {
    let excess = this.spent() + cost - this.rate.capacity;
    let fitsAtMs = this.atMs;
    for (const slice of this.#slices) {
      if (excess <= 0) break;
      excess -= slice[2];
      fitsAtMs = this.#expiryMs(slice);
    }
    return fitsAtMs - this.atMs;
  }

  fullAtMs(): number {
    const latest = this.#slices.findLast(([, , amount]) => amount > 0);
    return latest ? this.#expiryMs(latest) : this.atMs;
  }

  charge(amount: number): void {
    this.#currentSlice()[2] += amount;
  }

  chargeRefundable(amount: number): Refund {
    const slice = this.#currentSlice();
    slice[2] += amount;
    return (refund) => {
      if (this.#expiryMs(slice) <= this.atMs) return 0;
      slice[2] -= refund;
      return refund;
    };
  }

  state(): Slice[] {
    return this.#slices.map((slice) => [...slice]);
  }

  restore(state: Slice[]): void {
    this.#slices = state.map((slice) => [...slice]);
  }

  protected elapse(nowMs: number): void {
    while (this.#slices[0] && this.#expiryMs(this.#slices[0]) <= nowMs) this.#slices.shift();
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
