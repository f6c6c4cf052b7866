import { divideUp, TokenBucket } from "./token-bucket.ts";

/**
 * A leaky bucket used as a queue: a request starts when all that came before it has drained, and is
 * refused if that would take longer than `delayMsMax`.
 */
export class LeakyBucket extends TokenBucket {
  override delayMs(): number {
    return this.drainMs(this.level);
  }

  override waitMs(): number {
    return Math.max(0, this.delayMs() - this.rate.delayMsMax);
  }

  /** How many requests of cost 1 could join the queue now. */
  override remaining(): number {
    const { amount, delayMsMax, period } = this.rate;
    if (amount === 0) return 0;
    return divideUp(BigInt(delayMsMax) * BigInt(amount) - this.level + 1n, period.ms);
  }
}
