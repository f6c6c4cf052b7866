import type { FlatQuote, ModelQuote } from "../../core/cost/final-cost.ts";
import { likelyCosts, withCap, type Demand } from "../../core/cost/fit.ts";
import { costNanos, priceOfImages, totalTokens } from "../../core/cost/money.ts";
import type { Cost } from "../../core/cost/observed-usage.ts";
import type { Call } from "../../core/limits/descriptor.ts";
import { isShown } from "../../core/protocols/llm/model-list.ts";
import type { Description, Generation } from "../../core/protocols/protocol.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import type { ModelFacts } from "../../policy/models.ts";
import type { Plan } from "../../policy/plans.ts";
import type { Route, Target } from "../../policy/policy.ts";
import { demandOf } from "./demand.ts";
import { refuseFindings, refuseModel } from "./findings.ts";
import { selectPrice } from "./select-price.ts";

/** The calls with what each must reserve, and the terms on which they will be settled. */
export interface Quote {
  readonly calls: readonly Call[];
  readonly terms: ModelQuote | FlatQuote | undefined;
  /** How much a call to a model may use. */
  readonly demand?: Demand;
  /** Whether a budget or a pace has lowered the call's cap, or only the uses of its tools. */
  readonly isLowered?: boolean;
}

export const NO_SUCH_MODEL = new Refusal(
  "not_found",
  "The model does not exist, or is not in your plan.",
);

function quoteModel(
  generation: Generation,
  route: Route,
  plan: Plan | undefined,
  target: Target,
  { price, outputTokensMax: largest = Infinity }: ModelFacts,
): ModelQuote {
  const { inputTokens, outputCap: asked, takesCap, choices, makesImages } = generation;
  const caps = [plan?.outputTokensMax, target.outputTokensMax].filter((cap) => cap !== undefined);
  const allowed = caps.length > 0 && !makesImages ? Math.min(largest, ...caps) : undefined;
  const reserved = Math.min(
    asked ?? Math.min(route.defaultOutputTokens, largest),
    allowed ?? Infinity,
  );
  const cap = asked !== undefined || route.enforcesOutput ? reserved : allowed;
  return {
    kind: "model",
    price,
    inputTokens,
    outputTokens: reserved * choices,
    isOutputCapped: cap === reserved && (takesCap || choices === 0),
    runsInBackground: generation.runsInBackground ?? false,
    makesImages,
    outputCapToWrite: takesCap && cap !== asked ? cap : undefined,
  };
}

/** A model without a price reserves an infinite amount, which no `spend` limit will admit. */
function modelReserve({ inputTokens, outputTokens, price }: ModelQuote): Required<Cost> {
  const tokens = { input: inputTokens, output: outputTokens, cached: 0, cacheWrite: 0 };
  if (!price) return { tokens: totalTokens(tokens), spend: Infinity };
  const isFree = totalTokens(price) === 0;
  return { tokens: totalTokens(tokens), spend: Math.max(costNanos(tokens, price), isFree ? 0 : 1) };
}

/** Any hold above zero meets a spent budget. One of zero only opens a charge for a later report. */
function quoteFlat(calls: readonly Call[], { tokens = 0, spend = 0 }: Cost): Quote {
  const holds = {
    full: { tokens: tokens || 1, spend: spend || 1 },
    light: { tokens: 1, spend: 1 },
    none: { tokens: 0, spend: 0 },
  };
  const count = calls.filter(({ work = "full" }) => work === "full").length;
  return {
    calls: calls.map(({ work = "full", ...call }) => ({ ...call, reserve: holds[work] })),
    terms: { kind: "flat", unreported: { tokens: tokens * count, spend: spend * count } },
  };
}

/** Works out what a request must reserve, unless its plan or route does not allow it. */
export function quote(
  request: Description,
  route: Route,
  plan: Plan | undefined,
  target: Target = route.targets[0],
): Quote | Refusal {
  const { generation, findings = [] } = request;
  const { model: replacement } = target;
  const listed = request.catalog?.model;
  if (listed !== undefined && !isShown(plan?.models, undefined, listed)) return NO_SUCH_MODEL;
  const calls =
    generation && replacement
      ? request.calls.map((call) => ({ ...call, model: replacement }))
      : request.calls;
  for (const { model } of calls) {
    if (model === undefined) continue;
    const refusal =
      refuseModel(model, plan) ?? refuseFindings(findings, { model, route, plan, target });
    if (refusal) return refusal;
  }

  if (!generation)
    return route.reserve ? quoteFlat(calls, route.reserve) : { calls, terms: undefined };
  const where = { route, upstream: target.upstream };
  let facts = selectPrice(replacement ?? generation.model, findings, where, Date.now());
  if (facts instanceof Refusal) return facts;
  if (generation.makesImages && facts.price)
    facts = { ...facts, price: priceOfImages(facts.price, generation.choices) };
  const terms = quoteModel(generation, route, plan, target, facts);
  const { outputCapToWrite: cap } = terms;
  if (cap !== undefined && cap <= generation.thinkingTokens) {
    const message = `The output is capped at ${cap} tokens here, so the thinking budget must be less.`;
    return new Refusal("bad_request", message);
  }
  const demand = demandOf(generation, terms, route, facts);
  return { calls: calls.map((call) => ({ ...call, reserve: modelReserve(terms) })), terms, demand };
}

/** The quote of the same call, sent with the cap that a budget or a pace has left it. */
export function lowerCap(quoted: Quote, cap: number | undefined): Quote {
  const { calls, terms } = quoted;
  const demand = quoted.demand && withCap(quoted.demand, cap);
  if (!demand || demand === quoted.demand || terms?.kind !== "model") return quoted;
  if (demand.outputMax === quoted.demand?.outputMax) return { ...quoted, demand, isLowered: true };
  const reserve = likelyCosts(demand);
  const outputTokens = demand.outputMax * demand.choices;
  return {
    ...quoted,
    calls: calls.map((call) => ({ ...call, reserve })),
    terms: { ...terms, outputTokens, isOutputCapped: true, outputCapToWrite: cap },
    demand,
    isLowered: true,
  };
}

/** The cap that the gateway sends in place of the caller's own, if any. */
export function writtenCap({ terms }: Quote): number | undefined {
  return terms?.kind === "model" ? terms.outputCapToWrite : undefined;
}

export function unpricedModel(calls: readonly Call[]): string | undefined {
  return calls.find(({ reserve }) => reserve?.spend === Infinity)?.model;
}

export function modelNotPriced(upstream: string, model: string, violated: string[]): Refusal {
  const entry = `upstreams.${upstream}.prices.${JSON.stringify(model)}`;
  const message = `The model has no price, and a spend limit applies. The policy needs ${entry}, or a \`provider\` that lists the model.`;
  return new Refusal("model_not_priced", message, { violated });
}
