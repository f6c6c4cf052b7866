/**
 * The nanos in one unit of the operator's currency. Money is counted in whole nanos, so that sums
 * never drift.
 */
export const NANOS_PER_UNIT = 1e9;
/** The largest amount in a policy or a report. Its nanos, and some debt on top, are still exact. */
export const MONEY_MAX = 4_000_000;

const TOKENS_PER_PRICE = 1_000_000n;

export function toNanos(amount: number): number {
  return Math.round(amount * NANOS_PER_UNIT);
}

export function fromNanos(nanos: number): number {
  return nanos / NANOS_PER_UNIT;
}

/** An amount in its meter's units, as people read it: money as a decimal. */
export function shown(amount: number, meter: string): number {
  return meter === "spend" ? fromNanos(amount) : amount;
}

/** The kinds of token that are priced apart. No token is counted in two of them. */
const KINDS = ["input", "cached", "cacheWrite", "output"] as const;

export type Tokens = Readonly<Record<(typeof KINDS)[number], number>>;
/** A model's price for each kind of token, in nanos per million. */
export type Price = Readonly<Record<keyof Tokens, number>>;

export function totalTokens(tokens: Tokens): number {
  return KINDS.reduce((sum, kind) => sum + tokens[kind], 0);
}

/** What tokens cost at a price. It is rounded up once, so that no call with a price is free. */
export function costNanos(tokens: Tokens, price: Price): number {
  const scaled = KINDS.reduce((sum, kind) => sum + BigInt(tokens[kind]) * BigInt(price[kind]), 0n);
  return Number((scaled + TOKENS_PER_PRICE - 1n) / TOKENS_PER_PRICE);
}
