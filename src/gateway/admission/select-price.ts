import type { Price } from "../../core/cost/money.ts";
import type { Surcharge } from "../../core/cost/surcharge.ts";
import type { Finding } from "../../core/protocols/protocol.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { loadedPriceList, loadPriceList } from "../../policy/list-prices.ts";
import type { ModelFacts } from "../../policy/models.ts";
import type { Route } from "../../policy/policy.ts";
import type { Upstream } from "../../policy/upstreams.ts";
import type { Operation } from "../routing/operation.ts";

/** Gemini before version 3 bills one search for a prompt, however many it makes. */
const BILLS_ONE_SEARCH = /(?:^|\/)gemini-[12]\b/;
/** OpenAI's models that search before every answer, and bill for that, whatever the request says. */
const ALWAYS_SEARCHES = /(?:^|\/)gpt-.*-search-(?:preview|api)\b/;
const SEARCH: Finding = {
  kind: "price",
  name: "web_search_options",
  surcharge: { kind: "fee", fee: "webSearch", isCertain: true },
};
const TOOLS = new Set<Surcharge["kind"]>(["fee", "unseenFee", "imageTool"]);

/** Loads the list prices, if this is the first call that needs them. Only then is there anything to await. */
export function loadPricesFor({ description, route }: Operation): Promise<unknown> | undefined {
  if (!description.generation || loadedPriceList()) return undefined;
  return route.targets.some(({ upstream }) => upstream.provider) ? loadPriceList() : undefined;
}

/** A price with one surcharge selected, or `undefined` if it has no rate for that. */
function withSurcharge(
  price: Price,
  surcharge: Surcharge,
  priceOf: (model: string) => Price | undefined,
): Price | undefined {
  const { assumed, tiers, offeredFees = [] } = price;
  switch (surcharge.kind) {
    case "tier": {
      const tier = tiers && Object.hasOwn(tiers, surcharge.tier) && tiers[surcharge.tier];
      if (!tier) return undefined;
      // Of two tiers in one request, a server reads only one.
      return tier.output < price.output ? price : { ...price, longContexts: undefined, ...tier };
    }
    case "hourCache":
      // A model that has no price for writing to the cache has none that depends on the time.
      return price.hourCacheWrite === undefined && price.cacheWrite > price.input
        ? undefined
        : { ...price, assumed: { ...assumed, hourCacheWrite: Infinity } };
    case "audioOutput":
      return price.audioOutput === undefined
        ? undefined
        : { ...price, assumed: { ...assumed, audioOutput: Infinity } };
    case "fee": {
      const { fee, isCertain } = surcharge;
      // Perplexity's fee for a call covers its search.
      if (price[fee] === undefined) return isCertain && price.call ? price : undefined;
      const offered = { ...price, offeredFees: [...offeredFees, fee] };
      return isCertain ? { ...offered, assumed: { ...assumed, [fee]: 1 } } : offered;
    }
    case "imageTool": {
      const imageTool = surcharge.model === undefined ? undefined : priceOf(surcharge.model);
      if (!imageTool) return undefined;
      return (price.imageTool?.output ?? 0) > imageTool.output ? price : { ...price, imageTool };
    }
    case "unseenFee":
    case "unpriced":
      return undefined;
  }
}

function refuseUnpriced(finding: Finding, model: string): Refusal {
  const { name, value } = finding;
  const selected = value === undefined ? `"${name}"` : `"${name}" (${JSON.stringify(value)})`;
  const [what, fix] =
    finding === SEARCH ? ["A search", "Use another model"] : [selected, "Leave it out"];
  const message = `${what} costs extra, and the gateway has no price for that with the model ${JSON.stringify(model)}. ${fix}, or ask the operator to price it, or to add "${name}" to the route's \`allow\`.`;
  return new Refusal("bad_request", message);
}

/**
 * What is known of a model, with the price that a request selects. What would cost more than that
 * price can say is refused, unless the route allows it.
 */
export function selectPrice(
  model: string,
  findings: readonly Finding[],
  { route, upstream }: { readonly route: Route; readonly upstream: Upstream },
  nowMs: number,
): ModelFacts | Refusal {
  const facts = upstream.modelOf(model, nowMs);
  const priceOf = (other: string): Price | undefined => upstream.modelOf(other, nowMs).price;
  let { price } = facts;
  if (!price) return facts;
  for (const finding of ALWAYS_SEARCHES.test(model) ? [...findings, SEARCH] : findings) {
    const { surcharge } = finding;
    if (!surcharge) continue;
    const selected = withSurcharge(price, surcharge, priceOf);
    const isIncluded = facts.isFlatRate === true && TOOLS.has(surcharge.kind);
    if (selected) price = selected;
    else if (!isIncluded && !route.allowedNames.has(finding.name))
      return refuseUnpriced(finding, model);
  }
  if (price.offeredFees && BILLS_ONE_SEARCH.test(model)) price = { ...price, feeUsesMax: 1 };
  return { ...facts, price };
}
