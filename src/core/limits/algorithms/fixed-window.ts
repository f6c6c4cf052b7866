import { Counter, type Period, type Refund } from "./counter.ts";

/** When the window that holds `atMs` ends. Windows are counted from the start of 1970, in UTC. */
export function nextWindowMs({ ms, months }: Period, atMs: number): number {
  if (ms === 0) return Infinity;
  if (months === undefined) return (Math.floor(atMs / ms) + 1) * ms;
  const date = new Date(atMs);
  const month = (date.getUTCFullYear() - 1970) * 12 + date.getUTCMonth();
  return Date.UTC(1970, (Math.floor(month / months) + 1) * months);
}

/** A count that starts again with each calendar window. A balance is a window that never ends. */
export class FixedWindow extends Counter<number> {
  #spent = 0;
  #resetAtMs = nextWindowMs(this.rate.period, this.atMs);

  spent(): number {
    return this.#spent;
  }

  waitMs(cost: number): number {
    return cost <= this.remaining() ? 0 : this.#resetAtMs - this.atMs;
  }

  fullAtMs(): number {
    return this.#spent === 0 ? this.atMs : this.#resetAtMs;
  }

  override windowEndMs(): number {
    return this.#resetAtMs - 1;
  }

  charge(amount: number): void {
    this.#spent += amount;
  }

  chargeRefundable(amount: number): Refund {
    this.charge(amount);
    const chargedWindow = this.#resetAtMs;
    return (refund) => {
      if (this.#resetAtMs !== chargedWindow) return 0;
      this.#spent -= refund;
      return refund;
    };
  }

  state(): number {
    return this.#spent;
  }

  restore(state: number): void {
    this.#spent = state;
  }

  protected elapse(nowMs: number): void {
    if (nowMs < this.#resetAtMs) return;
    this.#spent = 0;
    this.#resetAtMs = nextWindowMs(this.rate.period, nowMs);
  }
}
