import { dearestPrice } from "../../core/cost/dearest-price.ts";
import type { ModelQuote } from "../../core/cost/final-cost.ts";
import type { Demand } from "../../core/cost/fit.ts";
import { costNanos, NO_TOKENS, type Price } from "../../core/cost/money.ts";
import type { Generation } from "../../core/protocols/protocol.ts";
import type { ModelFacts } from "../../policy/models.ts";
import type { Route } from "../../policy/policy.ts";

/** What is assumed of a model whose context or largest output is not known. */
const CONTEXT_TOKENS_UNKNOWN = 200_000;
const OUTPUT_TOKENS_UNKNOWN = 128_000;
/** The largest cap that is written for a model which is not known to accept more. */
const SAFE_OUTPUT_CAP = 8192;

function pricesOf(
  price: Price,
  { inputTokens, bounds }: Generation,
  inputMax: number,
): Pick<Demand, "prices" | "spareFees"> {
  const rates = price.longContexts?.findLast((it) => inputTokens > it.aboveTokens) ?? price;
  const { input, output, perCall, perToolUse } = dearestPrice(
    price,
    inputMax,
    bounds.mayFillContext,
  );
  const fees = costNanos(NO_TOKENS, price);
  const uses = Math.min(bounds.toolUses, price.feeUsesMax ?? Infinity);
  const prices = {
    likely: { input: rates.input, output: rates.output, fees },
    dearest: { input, output, fees: Math.max(fees, perCall + uses * perToolUse) },
  };
  return { prices, spareFees: bounds.spareToolUses * perToolUse };
}

/** How much a call may use, once its plan and route have capped it. */
export function demandOf(
  generation: Generation,
  { outputCapToWrite }: ModelQuote,
  { defaultOutputTokens }: Route,
  { price, contextTokens = CONTEXT_TOKENS_UNKNOWN, outputTokensMax: largest }: ModelFacts,
): Demand {
  const { inputTokens, outputCap: asked, takesCap, choices, bounds } = generation;
  const cap = outputCapToWrite ?? asked;
  const outputMax = cap ?? largest ?? OUTPUT_TOKENS_UNKNOWN;
  // A model that accepts the cap which it would have been sent accepts a lower one too.
  const accepted = largest ?? cap ?? Math.max(SAFE_OUTPUT_CAP, defaultOutputTokens);
  const inputMax = Math.max(inputTokens, bounds.mayFillContext ? contextTokens : bounds.textTokens);
  return {
    input: inputTokens,
    inputMax,
    choices,
    rounds: bounds.outputRounds,
    output: Math.min(asked ?? defaultOutputTokens, outputMax),
    outputMax,
    outputDefault: defaultOutputTokens,
    caps: takesCap ? { min: bounds.outputCapMin, max: accepted } : undefined,
    ...(price && pricesOf(price, generation, inputMax)),
  };
}
