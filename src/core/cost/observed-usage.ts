import type { Tokens, UsageDetails } from "./usage-details.ts";

/** What a call used or may use. `spend` is in nanos. */
export interface Cost {
  readonly tokens?: number;
  readonly spend?: number;
}

/** What a response has shown of its cost so far. */
export interface ObservedUsage {
  /** An LLM provider's own counts. */
  readonly usage?: Partial<Tokens>;
  /** What else the provider has said that bears on the price. */
  readonly details?: UsageDetails;
  /** Whether the provider's output count covers all of the output. */
  readonly isUsageFinal?: boolean;
  /** An estimate of the output that went by. */
  readonly outputTokensSeen?: number;
  /** Whether the answer held the provider's error, and no sign of any work. */
  readonly isErrorOnly?: boolean;
  /** The cost that the upstream stated in `Sluice-Usage`. */
  readonly reported?: Cost;
  /** Whether some figure was negative, absurd or not a number, and was left out. */
  readonly hadBadFigure?: boolean;
}

/**
 * The most tokens that one response can use. A larger figure is an error, and would put a tenant in
 * debt for ever.
 */
export const TOKENS_PER_RESPONSE_MAX = 1e9;

export function isTokenCount(value: unknown): value is number {
  return Number.isInteger(value) && Number(value) >= 0 && Number(value) <= TOKENS_PER_RESPONSE_MAX;
}

/** Combines two observations of a response. A later figure replaces an earlier one. */
export function mergeObservedUsage(earlier: ObservedUsage, later: ObservedUsage): ObservedUsage {
  return {
    ...earlier,
    ...later,
    reported: { ...earlier.reported, ...later.reported },
    hadBadFigure: earlier.hadBadFigure || later.hadBadFigure,
  };
}
