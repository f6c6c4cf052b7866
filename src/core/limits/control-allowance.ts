/** What a caller that has made no call may send at once. */
export const CONTROL_BURST = 10;
const REFILL_PER_SECOND = 1;
const EARNED_PER_CALL = 2;
export const CONTROL_BALANCE_MAX = 1000;

/**
 * How many control messages, such as MCP's cancellations and responses, may pass without meeting
 * the limits. Refusing one leaves a server working or waiting for nothing, but anyone can give a
 * message that shape. So the allowance is small, and grows with the calls that were admitted.
 */
export class ControlAllowance {
  #balance = CONTROL_BURST;
  #atMs = -Infinity;

  covers(cost: number, nowMs: number): boolean {
    const refill = (Math.max(0, nowMs - this.#atMs) * REFILL_PER_SECOND) / 1000;
    this.#balance = Math.max(this.#balance, Math.min(CONTROL_BURST, this.#balance + refill));
    this.#atMs = Math.max(this.#atMs, nowMs);
    return cost <= this.#balance;
  }

  spend(cost: number): void {
    this.#balance -= cost;
  }

  earn(calls: number): void {
    this.#balance = Math.min(CONTROL_BALANCE_MAX, this.#balance + calls * EARNED_PER_CALL);
  }
}
