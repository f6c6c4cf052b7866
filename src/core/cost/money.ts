import {
  FEES,
  KINDS,
  PARTS,
  type Counts,
  type Fee,
  type Part,
  type Tokens,
  type UsageDetails,
} from "./usage-details.ts";

export type { Tokens };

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

export const NO_TOKENS: Tokens = { input: 0, cached: 0, cacheWrite: 0, output: 0 };

/**
 * Nanos per million tokens of each kind, and of each part that is priced apart. A tool's fee is in
 * nanos per use, and `call` in nanos per call.
 */
export type Rates = Tokens & Readonly<Partial<Record<Part | Fee | "call", number>>>;

/** A model's price. It is plain data, and its own rates are those of the tier that was selected. */
export interface Price extends Rates {
  /** The rates of the whole call once its prompt is longer, in rising order. */
  readonly longContexts?: readonly (Rates & { readonly aboveTokens: number })[];
  /** The price of each tier that has one, for an answer that says which served it. */
  readonly tiers?: Readonly<Record<string, Price>>;
  /** The price of the model behind the request's image tool. */
  readonly imageTool?: Price;
  /** Nanos for each image, where an endpoint for images is not priced by its tokens. */
  readonly perImage?: number;
  /** What the request implies, for an answer that does not say. `Infinity` is all of a kind. */
  readonly assumed?: Counts;
  /** The tools with a fee that the request offers to the model. */
  readonly offeredFees?: readonly Fee[];
  /** The most uses of a tool that are billed. */
  readonly feeUsesMax?: number;
}

/** The price of a call that draws `count` images. All of its output is images unless its answer says otherwise. */
export function priceOfImages(price: Price, count: number): Price {
  const call = (price.call ?? 0) + count * (price.perImage ?? 0);
  return { ...price, call, assumed: { ...price.assumed, imageOutput: Infinity } };
}

/** The tokens of a large image of high quality, for an image whose tokens are not reported. */
export const IMAGE_TOKENS_MAX = 8000;

export function totalTokens(tokens: Tokens): number {
  return KINDS.reduce((sum, kind) => sum + tokens[kind], 0);
}

function ratesOf(price: Price, tokens: Tokens, { tier = "", promptTokens }: UsageDetails): Rates {
  const { tiers = {} } = price;
  const served = (Object.hasOwn(tiers, tier) && tiers[tier]) || price;
  const length = promptTokens ?? totalTokens(tokens) - tokens.output;
  return served.longContexts?.findLast(({ aboveTokens }) => length > aboveTokens) ?? served;
}

/** A cost in millionths of a nano, which is exact. No part counts for more than its kind has left. */
function scaledCost(tokens: Tokens, price: Price, details: UsageDetails): bigint {
  const rates = ratesOf(price, tokens, details);
  const { assumed = {}, feeUsesMax = Infinity } = price;
  let sum = BigInt(rates.call ?? 0) * TOKENS_PER_PRICE;
  for (const kind of KINDS) {
    let left = tokens[kind];
    for (const part of PARTS[kind]) {
      const rate = rates[part];
      if (rate === undefined) continue;
      const count = Math.min(details[part] ?? assumed[part] ?? 0, left);
      sum += BigInt(count) * BigInt(rate);
      left -= count;
    }
    sum += BigInt(left) * BigInt(rates[kind]);
  }
  for (const fee of FEES) {
    const uses = Math.min(details[fee] ?? assumed[fee] ?? 0, feeUsesMax);
    sum += BigInt(uses) * BigInt(rates[fee] ?? 0) * TOKENS_PER_PRICE;
  }
  return sum;
}

/** An image tool's model has its own price, and all of its output is images unless it says otherwise. */
function scaledCostWithImages(tokens: Tokens, price: Price, details: UsageDetails): bigint {
  const { imageTool, images = 0 } = details;
  if (!price.imageTool || (!imageTool && images === 0)) return scaledCost(tokens, price, details);
  const rest = { ...tokens };
  for (const kind of KINDS) rest[kind] -= Math.min(imageTool?.tokens[kind] ?? 0, rest[kind]);
  const used = imageTool?.tokens ?? { ...NO_TOKENS, output: images * IMAGE_TOKENS_MAX };
  const counts = { imageOutput: used.output, ...imageTool?.counts };
  return scaledCost(rest, price, details) + scaledCost(used, price.imageTool, counts);
}

/** What a call costs at a price. It is rounded up once, so that no call with a price is free. */
export function costNanos(tokens: Tokens, price: Price, details: UsageDetails = {}): number {
  const scaled = scaledCostWithImages(tokens, price, details);
  return Number((scaled + TOKENS_PER_PRICE - 1n) / TOKENS_PER_PRICE);
}
