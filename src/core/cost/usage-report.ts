import { MONEY_MAX, toNanos } from "./money.ts";
import {
  isTokenCount,
  TOKENS_PER_RESPONSE_MAX,
  type Cost,
  type ObservedUsage,
} from "./observed-usage.ts";

export const USAGE_HEADER = "sluice-usage";
/** Captures the report in an SSE comment. */
export const USAGE_COMMENT = /^: ?sluice-usage(?:[\s:](.*))?$/is;

/** An amount in a usage report. Some languages print a small amount as `3e-05`. */
const AMOUNT = /^(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;

/** Reads an upstream's own report of what a call cost, such as `tokens=1200, spend=0.03`. */
export function readUsageReport(report: string): ObservedUsage {
  const reported: { tokens?: number; spend?: number } = {};
  let hadBadFigure = false;
  for (const member of report.split(/[,;]/).filter((text) => text.trim() !== "")) {
    const [name, written = ""] = member.split("=").map((part) => part.trim().toLowerCase());
    const value = AMOUNT.test(written) ? Number(written) : Number.NaN;
    if (name === "tokens" && isTokenCount(value)) reported.tokens = value;
    else if (name === "spend" && value <= MONEY_MAX) reported.spend = toNanos(value);
    // Most likely the rest of "1,200" or "0,03", whose first part must not count either.
    else if (/^\d+$/.test(name ?? "")) return { hadBadFigure: true };
    else hadBadFigure = true;
  }
  return { reported, hadBadFigure };
}

/**
 * What a piece of work used. `spend` is in the currency of the policy's prices.
 *
 * @example
 * c.var.sluice.reportUsage({ tokens: 1200, spend: 0.004 });
 */
export interface Usage {
  readonly tokens?: number;
  readonly spend?: number;
}

export function costOf({ tokens, spend }: Usage): Cost {
  if (tokens !== undefined && !isTokenCount(tokens))
    throw new RangeError(`tokens must be a whole number from 0 to ${TOKENS_PER_RESPONSE_MAX}`);
  if (spend !== undefined && !(typeof spend === "number" && spend >= 0 && spend <= MONEY_MAX))
    throw new RangeError(`spend must be a number from 0 to ${MONEY_MAX}`);
  return {
    ...(tokens !== undefined && { tokens }),
    ...(spend !== undefined && { spend: toNanos(spend) }),
  };
}
