import type { Cost, Evidence } from "./evidence.ts";
import { costNanos, MONEY_MAX, toNanos, totalTokens, type Tokens } from "./money.ts";
import type { FlatQuote, ModelQuote } from "./quote.ts";

/** How far a request got. `working` covers all from its sending to the end of a 2xx answer. */
export type Stage = "unsent" | "working" | "failed";

export interface Reckoning extends Cost {
  readonly basis: "reported" | "estimated" | "refunded" | "reserved";
}

const REFUNDED: Reckoning = { tokens: 0, spend: 0, basis: "refunded" };

function reckonFlat({ unreported }: FlatQuote, stage: Stage, { reported }: Evidence): Reckoning {
  const fallback = stage === "working" ? { ...unreported, basis: "estimated" as const } : REFUNDED;
  const hasReport = reported?.tokens !== undefined || reported?.spend !== undefined;
  return hasReport ? { ...fallback, ...reported, basis: "reported" } : fallback;
}

function estimateOutput(quote: ModelQuote, seen: number): number {
  if (quote.runsInBackground) return quote.outputTokens;
  // Far more than the cap is not the estimate's error: the server has ignored the cap.
  return quote.isOutputCapped && seen <= 2 * quote.outputTokens
    ? Math.min(seen, quote.outputTokens)
    : seen;
}

function reckonModel(quote: ModelQuote, stage: Stage, evidence: Evidence): Reckoning {
  const { usage = {}, isUsageFinal = false, outputTokensSeen = 0 } = evidence;
  const hasUsage = usage.input !== undefined || usage.output !== undefined;
  if (evidence.isErrorOnly || (stage !== "working" && !hasUsage)) return REFUNDED;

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
    spend: quote.price && Math.min(costNanos(tokens, quote.price), toNanos(MONEY_MAX)),
    basis: isReported && isUsageFinal ? "reported" : "estimated",
  };
}

/** What a request has cost: the upstream's figures where it gave them, and estimates for the rest. */
export function reckon(terms: ModelQuote | FlatQuote, stage: Stage, evidence: Evidence): Reckoning {
  return terms.kind === "flat"
    ? reckonFlat(terms, stage, evidence)
    : reckonModel(terms, stage, evidence);
}
