import { costNanos, MONEY_MAX, toNanos, totalTokens, type Price, type Tokens } from "./money.ts";
import type { Cost, ObservedUsage } from "./observed-usage.ts";

export interface ModelQuote {
  readonly kind: "model";
  readonly price: Price | undefined;
  readonly inputTokens: number;
  /** What is reserved for the output of all choices. */
  readonly outputTokens: number;
  /** Whether the provider will stop at `outputTokens`. */
  readonly isOutputCapped: boolean;
  readonly runsInBackground: boolean;
  /** Whether the output is images, whose tokens cannot be estimated from the answer. */
  readonly makesImages?: boolean;
  /** The output cap to write into the request, if the caller's own is missing or too high. */
  readonly outputCapToWrite: number | undefined;
}

export interface FlatQuote {
  readonly kind: "flat";
  /** What an answer costs if the upstream reports nothing. */
  readonly unreported: Cost;
}

/** How far a request got. `working` covers all from its sending to the end of a 2xx answer. */
export type Stage = "unsent" | "working" | "failed";

/** A call's tokens as its charge shows them. No token is in two: `input` is what was not read from a cache. */
export interface TokenCounts {
  readonly input: number;
  readonly cached: number;
  readonly output: number;
}

export interface FinalCost extends Cost {
  readonly counts?: TokenCounts;
  readonly basis: "reported" | "estimated" | "refunded";
}

const REFUNDED: FinalCost = { tokens: 0, spend: 0, basis: "refunded" };

function finalFlatCost(unreported: Cost, stage: Stage, { reported }: ObservedUsage): FinalCost {
  const fallback = stage === "working" ? { ...unreported, basis: "estimated" as const } : REFUNDED;
  const hasReport = reported?.tokens !== undefined || reported?.spend !== undefined;
  return hasReport ? { ...fallback, ...reported, basis: "reported" } : fallback;
}

function estimateOutput(quote: ModelQuote, seen: number): number {
  if (quote.runsInBackground || quote.makesImages) return quote.outputTokens;
  // Far more than the cap is not the estimate's error: the server has ignored the cap.
  return quote.isOutputCapped && seen <= 2 * quote.outputTokens
    ? Math.min(seen, quote.outputTokens)
    : seen;
}

function tokenCounts(tokens: Tokens): TokenCounts {
  const { cached, output } = tokens;
  return { input: totalTokens(tokens) - cached - output, cached, output };
}

function finalModelCost(quote: ModelQuote, stage: Stage, observed: ObservedUsage): FinalCost {
  const { usage = {}, isUsageFinal = false, outputTokensSeen = 0 } = observed;
  const hasUsage = usage.input !== undefined || usage.output !== undefined;
  if (observed.isErrorOnly || (stage !== "working" && !hasUsage)) return REFUNDED;

  const finalOutput = isUsageFinal ? usage.output : undefined;
  // Some servers open a stream with zeros, and count at its end.
  const isPlaceholder = !isUsageFinal && !usage.input && !usage.cached && !usage.cacheWrite;
  const tokens: Tokens = {
    input: (isPlaceholder ? undefined : usage.input) ?? quote.inputTokens,
    cached: usage.cached ?? 0,
    cacheWrite: usage.cacheWrite ?? 0,
    output: finalOutput ?? Math.max(usage.output ?? 0, estimateOutput(quote, outputTokensSeen)),
  };
  const isReported = usage.input !== undefined && tokens.output === (finalOutput ?? 0);
  return {
    tokens: totalTokens(tokens),
    counts: tokenCounts(tokens),
    spend:
      quote.price && Math.min(costNanos(tokens, quote.price, observed.details), toNanos(MONEY_MAX)),
    basis: isReported && isUsageFinal ? "reported" : "estimated",
  };
}

/** What a request has cost: the upstream's figures where it gave them, and estimates for the rest. */
export function finalCost(
  quote: ModelQuote | FlatQuote,
  stage: Stage,
  observed: ObservedUsage,
): FinalCost {
  return quote.kind === "flat"
    ? finalFlatCost(quote.unreported, stage, observed)
    : finalModelCost(quote, stage, observed);
}
