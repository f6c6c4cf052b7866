import { Counter, type Refund } from "./counter.ts";

/** The lowest level between one open refundable charge and the next. */
interface Trough {
  level: bigint;
}

const least = (a: bigint, b: bigint): bigint => (a < b ? a : b);

export function divideUp(dividend: bigint, divisor: number): number {
  if (dividend <= 0n) return 0;
  return divisor === 0 ? Infinity : Number((dividend - 1n) / BigInt(divisor) + 1n);
}

/**
 * A token bucket, kept as the level of what was spent, which drains at the rate.
 *
 * The level is scaled by the period in milliseconds. Each millisecond then drains exactly `amount`,
 * and no rounding can build up.
 */
export class TokenBucket extends Counter<string> {
  protected level = 0n;
  readonly #troughs: Trough[] = [];

  spent(): number {
    return divideUp(this.level, this.rate.period.ms);
  }

  waitMs(cost: number): number {
    return this.drainMs(this.level - this.scale(this.rate.capacity - cost));
  }

  fullAtMs(): number {
    return this.atMs + this.drainMs(this.level);
  }

  charge(amount: number): void {
    this.level += this.scale(amount);
  }

  /**
   * Spends `amount`, and returns its refund. The refund leaves the bucket as if the charge had been
   * smaller from the start. Had the bucket then run full, the refill beyond that point would have
   * been lost. So a refund is capped by the lowest level since its charge, and never returns what
   * refill has already replaced.
   */
  chargeRefundable(amount: number): Refund {
    this.charge(amount);
    const trough: Trough = { level: this.level };
    this.#troughs.push(trough);

    return (refund) => {
      const index = this.#troughs.indexOf(trough);
      const since = this.#troughs.slice(index);
      const returned = since.reduce((low, { level }) => least(low, level), this.scale(refund));
      this.level -= returned;
      for (const later of since) later.level -= returned;

      this.#troughs.splice(index, 1);
      const earlier = this.#troughs[index - 1];
      if (earlier) earlier.level = least(earlier.level, trough.level);
      return divideUp(returned, this.rate.period.ms);
    };
  }

  giveBack(amount: number, chargedAtMs: number): void {
    const drained = BigInt(Math.max(0, this.atMs - chargedAtMs)) * BigInt(this.rate.amount);
    const left = this.scale(amount) - drained;
    if (left > 0n) this.level -= least(this.level, left);
    const latest = this.#troughs.at(-1);
    if (latest) latest.level = least(latest.level, this.level);
  }

  state(): string {
    return String(this.level);
  }

  restore(state: string): void {
    this.level = BigInt(state);
  }

  protected elapse(nowMs: number): void {
    const { permille = 1000, untilMs = 0 } = this.slowdown ?? {};
    const slowMs = Math.max(0, Math.min(nowMs, untilMs) - this.atMs);
    const microseconds = BigInt(nowMs - this.atMs - slowMs) * 1000n + BigInt(slowMs * permille);
    this.level -= least(this.level, (microseconds * BigInt(this.rate.amount)) / 1000n);
    const latest = this.#troughs.at(-1);
    if (latest) latest.level = least(latest.level, this.level);
  }

  protected scale(amount: number): bigint {
    return BigInt(amount) * BigInt(this.rate.period.ms);
  }

  /**
   * How long `level` takes to drain. A slowdown is taken to last, since it may be renewed during
   * the wait.
   */
  protected drainMs(level: bigint): number {
    const fullSpeedMicroseconds = divideUp(level * 1000n, this.rate.amount);
    return Math.ceil(fullSpeedMicroseconds / (this.slowdown?.permille ?? 1000));
  }
}
