import { NANOS_PER_UNIT } from "./money.ts";

const DECIMALS = String(NANOS_PER_UNIT).length - 1;

/**
 * An amount for a bill, which prints as a plain decimal with every digit. A float would print a
 * billionth as `1e-9`, and lose it in a sum of millions.
 */
export class Money {
  readonly #nanos: bigint;

  /** `nanos` may not be negative. */
  constructor(nanos: bigint) {
    this.#nanos = nanos;
  }

  toString(): string {
    const digits = String(this.#nanos).padStart(DECIMALS + 1, "0");
    return `${digits.slice(0, -DECIMALS)}.${digits.slice(-DECIMALS)}`.replace(/\.?0*$/, "");
  }

  /** Makes `JSON.stringify` write those digits as a number. */
  toJSON(): unknown {
    return (JSON as JSON & { rawJSON(text: string): unknown }).rawJSON(this.toString());
  }
}
