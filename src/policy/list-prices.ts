import type { calcPrice, ModelPrice } from "@pydantic/genai-prices";
import { toNanos, type Price, type Rates } from "../core/cost/money.ts";
import { STANDARD_TIER } from "../core/cost/usage-details.ts";

/** The release of `@pydantic/genai-prices` in use. It states no date of its own. */
export const PRICE_LIST = { version: "0.1.13", date: "2026-10-15" };

/** The list's providers, so that a policy is validated without loading it. */
// prettier-ignore
export const PROVIDERS = [
  "anthropic", "arcee", "avian", "aws", "azure", "baseten", "cerebras", "cloudflare", "cohere",
  "cursor", "databricks", "deepseek", "doubleword", "fireworks", "github-copilot", "google", "groq",
  "huggingface_cerebras", "huggingface_fireworks-ai", "huggingface_groq", "huggingface_hyperbolic",
  "huggingface_nebius", "huggingface_novita", "huggingface_nscale", "huggingface_ovhcloud",
  "huggingface_publicai", "huggingface_sambanova", "huggingface_together", "meta", "minimax",
  "mistral", "modal", "moonshotai", "novita", "openai", "openai-decisions", "openrouter",
  "ovhcloud", "perplexity", "quicksilverpro", "together", "typesafe", "voyageai", "x-ai", "zai",
  "zhipuai",
] as const;

export interface PriceList {
  readonly calcPrice: typeof calcPrice;
}

export interface ListedModel {
  readonly price: Price | undefined;
  readonly contextTokens: number | undefined;
}

/** The list's key for each rate that it may leave out. A `_kcount` is the price of 1,000 uses. */
const OPTIONAL_KEYS = Object.entries({
  hourCacheWrite: "cache_write_1h_mtok",
  audioInput: "input_audio_mtok",
  imageInput: "input_image_mtok",
  videoInput: "input_video_mtok",
  audioCached: "cache_audio_read_mtok",
  imageCached: "cache_image_read_mtok",
  audioOutput: "output_audio_mtok",
  imageOutput: "output_image_mtok",
  videoOutput: "output_video_mtok",
  reasoning: "output_reasoning_mtok",
  citations: "output_citation_mtok",
  webSearch: "web_searches_kcount",
  fileSearch: "storage_searches_kcount",
  call: "requests_kcount",
} satisfies Partial<Record<keyof Rates, string>>);

/** The list gives no rates both for a model that is free and for one whose price it lacks. */
const FREE_MODEL = /^(?:omni|text)-moderation-|^gemma-|:free$/i;

let loaded: PriceList | undefined;

/** The list, once `loadPriceList` has finished. */
export function loadedPriceList(): PriceList | undefined {
  return loaded;
}

/**
 * Evaluates the bundled list. It fetches only after its `updatePrices`, which nothing here calls.
 * A deployed Worker gets the library as tools/scripts/lib/price-list.ts packs it.
 */
export async function loadPriceList(): Promise<PriceList> {
  loaded ??= await import("@pydantic/genai-prices");
  return loaded;
}

function ratesFor(listed: ModelPrice, promptTokens: number): Rates {
  const nanosOf = (key: string): number | undefined => {
    const rate = listed[key];
    const amount =
      typeof rate === "object"
        ? (rate.tiers.findLast(({ start }) => promptTokens > start)?.price ?? rate.base)
        : rate;
    if (amount === undefined) return undefined;
    return toNanos(key.endsWith("_kcount") ? amount / 1000 : amount);
  };
  const input = nanosOf("input_mtok") ?? 0;
  const optional = OPTIONAL_KEYS.filter(([, key]) => listed[key] !== undefined);
  return {
    input,
    cached: nanosOf("cache_read_mtok") ?? input,
    cacheWrite: nanosOf("cache_write_mtok") ?? input,
    output: nanosOf("output_mtok") ?? 0,
    ...Object.fromEntries(optional.map(([name, key]) => [name, nanosOf(key)])),
  };
}

function toPrice(listed: ModelPrice): Price {
  const starts = Object.values(listed).flatMap((rate) =>
    typeof rate === "object" ? rate.tiers.map(({ start }) => start) : [],
  );
  const longContexts = [...new Set(starts)]
    .toSorted((a, b) => a - b)
    .map((aboveTokens) => ({ ...ratesFor(listed, aboveTokens + 1), aboveTokens }));
  return { ...ratesFor(listed, 0), ...(longContexts.length > 0 && { longContexts }) };
}

/**
 * Looks a model up, and gives its rates in nanos. The list's own sums are floating point, so only
 * its rates are used. A model that it prices by the hour or the page has no price here.
 */
export function findListed(
  list: PriceList,
  providerId: string,
  name: string,
  nowMs: number,
): ListedModel | undefined {
  const options = { providerId, timestamp: new Date(nowMs) };
  const found = list.calcPrice({}, name, options);
  if (!found) return undefined;
  const { model, model_price: rates } = found;
  const contextTokens = model.context_window;
  const isFree = Object.keys(rates).length === 0 && FREE_MODEL.test(name);
  if (rates.input_mtok === undefined && !isFree) return { price: undefined, contextTokens };

  const standard = toPrice(rates);
  const tiers: Record<string, Price> = {};
  for (const { service_tier: tier } of model.price_variants?.map(({ when }) => when) ?? []) {
    if (tier === undefined) continue;
    const priceContext = { service_tier: tier };
    const variant = list.calcPrice({}, name, { ...options, priceContext })?.model_price ?? rates;
    // The list answers with the standard rates for a tier that it cannot price.
    if (JSON.stringify(variant) !== JSON.stringify(rates)) tiers[tier] = toPrice(variant);
  }
  const hasTiers = Object.keys(tiers).length > 0;
  const price = hasTiers
    ? { ...standard, tiers: { ...tiers, [STANDARD_TIER]: standard } }
    : standard;
  return { price, contextTokens };
}
