import { Counter, type Period, type Refund } from "./counter.ts";

/** The last month that a `Date` can hold, counted from the start of 1970. */
const MONTHS_MAX = 3_285_000;

/** The number of the window that holds `atMs`. Windows are counted from the start of 1970, in UTC. */
function windowOf({ ms, months }: Period, atMs: number): number {
  if (months === undefined) return Math.floor(atMs / ms);
  const date = new Date(atMs);
  return Math.floor(((date.getUTCFullYear() - 1970) * 12 + date.getUTCMonth()) / months);
}

/** When the window that holds `atMs` ends, or with `windows`, the last of that many. */
export function nextWindowMs(period: Period, atMs: number, windows = 1): number {
  const { ms, months } = period;
  if (ms === 0) return Infinity;
  const next = windowOf(period, atMs) + windows;
  if (months === undefined) return next * ms;
  return next * months > MONTHS_MAX ? Infinity : Date.UTC(1970, next * months);
}

/** What is spent, and if there is debt, how much of it is that. */
type State = number | [spent: number, overdrawn: number];

/**
 * A count that starts again with each calendar window, from the debt that the last one left.
 * A balance is a window that never ends.
 */
export class FixedWindow extends Counter<State> {
  #spent = 0;
  /** What did not fit when it was charged. Spend that only a lowered limit puts over is no debt. */
  #overdrawn = 0;
  #resetAtMs = nextWindowMs(this.rate.period, this.atMs);

  spent(): number {
    return this.#spent;
  }

  override debt(): number {
    return this.rate.algorithm === "balance"
      ? super.debt()
      : Math.min(this.#overdrawn, super.debt());
  }

  waitMs(cost: number): number {
    return cost <= this.remaining() ? 0 : this.#clearsAtMs(cost) - this.atMs;
  }

  fullAtMs(): number {
    return this.#spent === 0 ? this.atMs : this.#clearsAtMs(this.rate.capacity);
  }

  override windowEndMs(): number {
    return this.#resetAtMs - 1;
  }

  charge(amount: number): void {
    this.#overdrawn = this.debt() + Math.max(0, amount - this.remaining());
    this.#spent += amount;
  }

  chargeRefundable(amount: number): Refund {
    this.charge(amount);
    const chargedWindow = this.#resetAtMs;
    return (refund) => (this.#resetAtMs === chargedWindow ? this.#takeBack(refund) : 0);
  }

  giveBack(amount: number, chargedAtMs: number): void {
    if (nextWindowMs(this.rate.period, chargedAtMs) === this.#resetAtMs) this.#takeBack(amount);
  }

  state(): State {
    const hasDebt = this.#overdrawn > 0 && this.rate.algorithm !== "balance";
    return hasDebt ? [this.#spent, this.#overdrawn] : this.#spent;
  }

  restore(state: State): void {
    [this.#spent, this.#overdrawn] = typeof state === "number" ? [state, 0] : state;
  }

  protected elapse(nowMs: number): void {
    if (nowMs < this.#resetAtMs) return;
    const { period, capacity } = this.rate;
    const idleWindows = windowOf(period, nowMs) - windowOf(period, this.#resetAtMs);
    this.#spent = Math.max(0, this.debt() - idleWindows * capacity);
    this.#overdrawn = Math.max(0, this.#spent - capacity);
    this.#resetAtMs = nextWindowMs(period, nowMs);
  }

  #takeBack(amount: number): number {
    const returned = Math.min(amount, this.#spent);
    this.#spent -= returned;
    this.#overdrawn = Math.max(0, this.#overdrawn - returned);
    return returned;
  }

  /** The start of the first later window in which the debt leaves room for `cost`. */
  #clearsAtMs(cost: number): number {
    const { period, capacity } = this.rate;
    const debt = this.debt();
    if (debt === 0) return this.#resetAtMs;
    return nextWindowMs(period, this.atMs, Math.max(1, Math.ceil((debt + cost) / capacity)));
  }
}
