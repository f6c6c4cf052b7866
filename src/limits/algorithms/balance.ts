import { Counter, type Refund } from "./counter.ts";

/** A prepaid amount, which time never refills. Raising the rate's amount tops it up. */
export class Balance extends Counter<number> {
  #spent = 0;

  spent(): number {
    return this.#spent;
  }

  waitMs(cost: number): number {
    return cost <= this.remaining() ? 0 : Infinity;
  }

  fullAtMs(): number {
    return this.#spent === 0 ? this.atMs : Infinity;
  }

  charge(amount: number): void {
    this.#spent += amount;
  }

  chargeRefundable(amount: number): Refund {
    this.charge(amount);
    return (refund) => {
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

  protected elapse(): void {}
}
