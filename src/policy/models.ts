import { toNanos, type Price } from "../core/cost/money.ts";
import { STANDARD_TIER } from "../core/cost/usage-details.ts";
import { setBounded } from "../lib/util/bounded-map.ts";
import { NAME_CHARS_MAX } from "../lib/util/names.ts";
import { compilePattern } from "../lib/util/pattern.ts";
import { findListed, loadedPriceList, type ListedModel } from "./list-prices.ts";
import type { UpstreamConfig } from "./schema.ts";

/** What is known of one model at one upstream. */
export interface ModelFacts {
  readonly price?: Price;
  /** Whether the price is the policy's `*`, at an upstream that names no provider. */
  readonly isFlatRate?: boolean;
  readonly contextTokens?: number;
  /** The largest output cap that the model accepts. */
  readonly outputTokensMax?: number;
}

export type ModelLookup = (model: string, nowMs: number) => ModelFacts;

type WrittenPrice = UpstreamConfig["prices"][string];

/** What Anthropic, and those who resell it, bill for an hour in the cache, as a multiple of `input`. */
const HOUR_CACHE_FACTOR = 2;
/** List prices change on a date, or with the time of day, and always on a quarter of an hour. */
const LIST_PERIOD_MS = 15 * 60_000;
export const LISTED_MODELS_MAX = 200;

/** A tier multiplies the rates of tokens, and leaves the tools' fees as they are. */
function toPrice(written: WrittenPrice, factor: number): Price {
  const { input, cached = input, cache_write: cacheWrite = input, output } = written;
  const rate = (amount: number): number => toNanos(amount * factor);
  const { audio_input, audio_output, image_output, web_search, file_search } = written;
  return {
    input: rate(input),
    cached: rate(cached),
    cacheWrite: rate(cacheWrite),
    output: rate(output),
    hourCacheWrite: rate(written.cache_write_1h ?? Math.max(cacheWrite, HOUR_CACHE_FACTOR * input)),
    ...(audio_input !== undefined && { audioInput: rate(audio_input) }),
    ...(audio_output !== undefined && { audioOutput: rate(audio_output) }),
    ...(image_output !== undefined && { imageOutput: rate(image_output) }),
    ...(written.image !== undefined && { perImage: toNanos(written.image) }),
    ...(web_search !== undefined && { webSearch: toNanos(web_search) }),
    ...(file_search !== undefined && { fileSearch: toNanos(file_search) }),
  };
}

function compilePrice(written: WrittenPrice): Price {
  const standard = toPrice(written, 1);
  if (!written.tiers) return standard;
  const tiers = Object.entries(written.tiers).map(
    ([name, factor]) => [name, toPrice(written, factor)] as const,
  );
  return { ...standard, tiers: { ...Object.fromEntries(tiers), [STANDARD_TIER]: standard } };
}

/** Finds the entry of `prices` for a model: its exact name, or else the pattern that spells out most of it. */
export function compilePriceKeys(keys: readonly string[]): (model: string) => string | undefined {
  const precisionOf = (key: string): number =>
    key.includes("*") ? key.replaceAll("*", "").length : Number.MAX_SAFE_INTEGER;
  const rows = keys
    .toSorted((a, b) => precisionOf(b) - precisionOf(a))
    .map((key) => ({ key, matches: compilePattern(key) }));
  return (model) => rows.find(({ matches }) => matches(model))?.key;
}

/** The list is searched from its start for every name, so its answers are kept. */
function cacheListed(provider: string): (model: string, nowMs: number) => ListedModel | undefined {
  const known = new Map<string, { period: number; listed: ListedModel | undefined }>();
  return (model, nowMs) => {
    const list = loadedPriceList();
    if (!list || model.length > NAME_CHARS_MAX) return undefined;
    const period = Math.floor(nowMs / LIST_PERIOD_MS);
    const kept = known.get(model);
    if (kept?.period === period) return kept.listed;
    const listed = findListed(list, provider, model, nowMs);
    setBounded(known, model, { period, listed }, LISTED_MODELS_MAX);
    return listed;
  };
}

/** An entry of `prices` replaces the list's price whole, as it may be in another currency. */
export function compileModels({ prices, provider }: UpstreamConfig): ModelLookup {
  const keyOf = compilePriceKeys(Object.keys(prices));
  const own = new Map<string | undefined, ModelFacts>(
    Object.entries(prices).map(([key, written]) => [
      key,
      {
        price: compilePrice(written),
        isFlatRate: key === "*" && provider === undefined,
        outputTokensMax: written.max_output,
      },
    ]),
  );
  const listedAs = provider && cacheListed(provider);
  return (model, nowMs) => ({ ...listedAs?.(model, nowMs), ...own.get(keyOf(model)) });
}
