import { isRecord } from "../../../lib/util/json.ts";
import type { Tokens } from "../../cost/money.ts";
import { isTokenCount } from "../../cost/observed-usage.ts";

/**
 * The spellings of each figure. Servers that copy one API often count in another's words, so every
 * protocol knows them all.
 */
const SPELLINGS = {
  /** All of the input, cached or not. */
  prompt: [
    "prompt_tokens",
    "promptTokens",
    "promptTokenCount",
    "prompt_token_count",
    "prompt_eval_count",
  ],
  /**
   * All of the input for OpenAI. For Anthropic and Bedrock, it leaves out `cacheRead` and
   * `cacheCreation`.
   */
  input: [
    "input_tokens",
    "inputTokens",
    "inputTokenCount",
    "billed_units.input_tokens",
    "tokens.input_tokens",
    "prompt_n",
  ],
  /** What Gemini's own tools add to the prompt. */
  toolPrompt: ["toolUsePromptTokenCount", "tool_use_prompt_token_count"],
  cached: [
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "prompt_token_details.cached_tokens",
    "input_token_details.cached_tokens",
    "promptTokensDetails.cachedTokens",
    "cached_tokens",
    "num_cached_tokens",
    "prompt_cache_hit_tokens",
    "cached_prompt_text_tokens",
    "cachedContentTokenCount",
    "cached_content_token_count",
  ],
  cacheWrite: [
    "prompt_tokens_details.cache_write_tokens",
    "input_tokens_details.cache_write_tokens",
    "prompt_tokens_details.cache_creation_tokens",
    "prompt_tokens_details.cache_creation_input_tokens",
  ],
  cacheRead: [
    "cache_read_input_tokens",
    "cacheReadInputTokens",
    "cacheReadInputTokenCount",
    "cache_n",
  ],
  cacheCreation: [
    "cache_creation_input_tokens",
    "cacheWriteInputTokens",
    "cacheWriteInputTokenCount",
  ],
  cacheCreationShort: ["cache_creation.ephemeral_5m_input_tokens"],
  cacheCreationLong: ["cache_creation.ephemeral_1h_input_tokens"],
  output: [
    "completion_tokens",
    "output_tokens",
    "completionTokens",
    "outputTokens",
    "outputTokenCount",
    "candidatesTokenCount",
    "candidates_token_count",
    "billed_units.output_tokens",
    "tokens.output_tokens",
    "eval_count",
    "predicted_n",
  ],
  /** Gemini's thinking, which is never part of `output`. */
  thoughts: ["thoughtsTokenCount", "thoughts_token_count"],
  /** Reasoning, which is part of `output` on most servers. */
  reasoning: [
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "reasoning_tokens",
  ],
  /** Perplexity's citations, which it bills with its reasoning on top of its total. */
  citations: ["citation_tokens"],
  total: ["total_tokens", "totalTokens", "totalTokenCount", "total_token_count"],
};

type Name = keyof typeof SPELLINGS;
/** A report's figures, under one name for each meaning. */
export type TokenCounts = Partial<Record<Name, number>>;

const NAMES = Object.keys(SPELLINGS) as Name[];
const PATHS = NAMES.flatMap((name) =>
  SPELLINGS[name].map((spelling) => ({ name, keys: spelling.split(".") })),
);
/**
 * The figures that only grow. The others can fall, as when the end of a stream tells what was
 * cached.
 */
const RUNNING_TOTALS = new Set<Name>(["output", "thoughts", "reasoning", "citations"]);
const NUMERAL = /^\s*\d+(?:\.\d+)?\s*$/;

/**
 * Reads a figure as a count. Protobuf's JSON writes 64-bit counts as text, and servers that
 * estimate give fractions.
 */
export function toCount(figure: unknown): number | undefined {
  const number = typeof figure === "string" && NUMERAL.test(figure) ? Number(figure) : figure;
  const count = typeof number === "number" && number >= 0 ? Math.ceil(Math.abs(number)) : undefined;
  return isTokenCount(count) ? count : undefined;
}

/** Reads a report's figures. Of two spellings of a figure, the first that is not zero counts. */
export function readCounts(usage: unknown, onBadFigure: () => void): TokenCounts {
  const counts: TokenCounts = {};
  if (usage !== undefined && usage !== null && !isRecord(usage)) onBadFigure();
  if (!isRecord(usage)) return counts;
  for (const { name, keys } of PATHS) {
    const figure = keys.reduce<unknown>((at, key) => (isRecord(at) ? at[key] : undefined), usage);
    if (figure === undefined || figure === null) continue;
    const count = toCount(figure);
    if (count === undefined) onBadFigure();
    else counts[name] ||= count;
  }
  return counts;
}

/**
 * Combines two reports. A figure that is zero or absent in the later report keeps its earlier
 * value.
 */
export function mergeCounts(earlier: TokenCounts, later: TokenCounts): TokenCounts {
  const merged = { ...earlier };
  for (const name of NAMES) {
    const [before = 0, now] = [earlier[name], later[name]];
    if (now !== undefined)
      merged[name] = RUNNING_TOTALS.has(name) ? Math.max(before, now) : now || before;
  }
  // This zero erases nothing: all of the input has turned out to be cached.
  if (later.input === 0 && cacheOf(later) > 0 && cacheOf(earlier) === 0) merged.input = 0;
  return merged;
}

function creationOf(counts: TokenCounts): number {
  const { cacheCreation, cacheCreationShort = 0, cacheCreationLong = 0 } = counts;
  return cacheCreation || cacheCreationShort + cacheCreationLong;
}

function cacheOf(counts: TokenCounts): number {
  return (counts.cacheRead ?? 0) + creationOf(counts);
}

function sumKnown(...figures: (number | undefined)[]): number | undefined {
  const known = figures.filter((figure) => figure !== undefined);
  return known.length > 0 ? known.reduce((a, b) => a + b) : undefined;
}

/** All of the input. Outside Anthropic's API, the figures must show whether they count the cache apart. */
function wholeInput(counts: TokenCounts, isCacheApart: boolean): number | undefined {
  const { prompt, input, cached, output = 0, total } = counts;
  const cache = cacheOf(counts);
  if (isCacheApart && input !== undefined && input + cache > 0) return input + cache;
  const stated = sumKnown(prompt || (input ?? prompt), counts.toolPrompt);
  if (stated === undefined) return total === undefined && cache > 0 ? cache : undefined;
  const isApart =
    cache > stated || (total ? total === stated + cache + output : !prompt && !cached);
  return isApart ? stated + cache : stated;
}

/**
 * Sorts counts into the kinds that are priced. A total stands in for a missing input, and otherwise
 * shows reasoning that `output` leaves out.
 */
export function toTokens(counts: TokenCounts, isCacheApart: boolean): Partial<Tokens> {
  const { total, reasoning = 0, citations } = counts;
  const stated = sumKnown(counts.output, counts.thoughts);
  const input =
    wholeInput(counts, isCacheApart) ??
    (total === undefined ? undefined : Math.max(0, total - (stated ?? 0)));
  let output = total === undefined ? stated : Math.max(stated ?? 0, total - (input ?? 0));
  if (citations) output = (output ?? 0) + citations + reasoning;
  else if (!total && reasoning > (output ?? 0)) output = (output ?? 0) + reasoning;
  if (input === undefined) return { output };

  const cached = Math.min(counts.cacheRead || (counts.cached ?? 0), input);
  const cacheWrite = Math.min(creationOf(counts) || (counts.cacheWrite ?? 0), input - cached);
  return { input: input - cached - cacheWrite, cached, cacheWrite, output };
}
