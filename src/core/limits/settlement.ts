import type { RateMeter } from "./limit.ts";
import type { Settle } from "./stored-counter.ts";

export type Amounts = Partial<Readonly<Record<RateMeter, number>>>;

export interface OpenCharge {
  readonly meter: RateMeter;
  readonly amount: number;
  readonly settle: Settle;
}

/** The refundable charges of one request, which are closed together and once. */
export class Settlement {
  #charges: readonly OpenCharge[];
  readonly #reserved: Amounts;

  /**
   * Takes a request's open charges. `reserved` is the whole request's. A limit that met only part
   * of a batch holds part of it.
   */
  constructor(charges: readonly OpenCharge[], reserved: Amounts) {
    this.#charges = charges;
    this.#reserved = reserved;
  }

  /** Closes the charges at what was used. A meter that `used` does not name keeps its reservation. */
  settle(used: Amounts, nowMs: number): void {
    const charges = this.#charges;
    this.#charges = [];
    for (const { meter, amount, settle } of charges) {
      const total = used[meter];
      const whole = this.#reserved[meter] ?? amount;
      if (total === undefined) settle(amount, nowMs);
      else settle(amount === whole ? total : Math.ceil(total * (amount / whole)), nowMs);
    }
  }
}
