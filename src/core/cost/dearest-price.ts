import { costNanos, IMAGE_TOKENS_MAX, NO_TOKENS, type Price, type Rates } from "./money.ts";
import { PARTS, STANDARD_TIER, type Part } from "./usage-details.ts";

/** The most that a request can be charged for each thing that it uses. */
export interface DearestPrice {
  /** Nanos per million tokens of input. */
  readonly input: number;
  /** Nanos per million tokens of output. */
  readonly output: number;
  /** Nanos for the call itself. */
  readonly perCall: number;
  /** Nanos for one use of the dearest tool that the request offers. */
  readonly perToolUse: number;
}

/** What an image tool may read for one image: its prompt, and the pictures that it edits. */
const IMAGE_INPUT_TOKENS = 8000;

function imageNanosMax(price: Price): number {
  const tokens = { ...NO_TOKENS, input: IMAGE_INPUT_TOKENS, output: IMAGE_TOKENS_MAX };
  return costNanos(tokens, price, { imageInput: tokens.input, imageOutput: tokens.output });
}

/**
 * The dearest rates of the price that a request has selected, for a prompt of at most
 * `inputTokensMax`. Audio, images and video can be in the prompt only if it `mayHoldMedia`.
 */
export function dearestPrice(
  price: Price,
  inputTokensMax: number,
  mayHoldMedia: boolean,
): DearestPrice {
  // A provider may serve the standard tier in place of the one that was asked for.
  const all = [price, price.tiers?.[STANDARD_TIER] ?? price].flatMap((it) => [
    it,
    ...(it.longContexts ?? []).filter(({ aboveTokens }) => inputTokensMax > aboveTokens),
  ]);
  const most = (keys: readonly (keyof Rates)[]): number =>
    Math.max(0, ...all.flatMap((rates) => keys.map((key) => rates[key] ?? 0)));
  const inputParts: Part[] = mayHoldMedia ? [...PARTS.input, ...PARTS.cached] : [];
  if (price.assumed?.hourCacheWrite) inputParts.push("hourCacheWrite");
  return {
    input: most(["input", "cached", "cacheWrite", ...inputParts]),
    output: most(["output", ...PARTS.output]),
    perCall: most(["call"]),
    perToolUse: Math.max(
      most(price.offeredFees ?? []),
      price.imageTool ? imageNanosMax(price.imageTool) : 0,
    ),
  };
}
