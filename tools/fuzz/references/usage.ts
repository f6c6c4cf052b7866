// Each provider's usage in its own words, added up without the gateway's table of spellings.
import { isObject, memberAt } from "./json.ts";

export const USAGE_KEYS = { openai: "usage", anthropic: "usage", gemini: "usageMetadata" } as const;
export type Provider = keyof typeof USAGE_KEYS;

/** The members that each provider's sum below knows of. */
const KNOWN_KEYS = {
  openai:
    /^(?:(?:prompt|input|completion|output|total|cached|cache_write)_tokens|(?:prompt|input)_tokens_details)$/,
  anthropic: /^(?:(?:input|output|cache_read_input|cache_creation_input)_tokens|iterations|type)$/,
  gemini: /^(?:prompt|toolUsePrompt|cachedContent|candidates|thoughts|total)TokenCount$/,
};

/** Whether a report keeps to its provider's own words, outside which this reference has no answer. */
export function isNative(provider: Provider, usage: unknown): boolean {
  if (Array.isArray(usage)) return usage.every((item) => isNative(provider, item));
  if (!isObject(usage)) return true;
  return Object.entries(usage).every(
    ([key, value]) => KNOWN_KEYS[provider].test(key) && isNative(provider, value),
  );
}

/** The believable counts among an object's members. Numerals count, and fractions are rounded up. */
function counts(usage: unknown, ...keys: string[]): number[] {
  return keys
    .map((key) => memberAt(usage, key))
    .map((it) => (typeof it === "string" && /^\d+(?:\.\d+)?$/.test(it.trim()) ? Number(it) : it))
    .filter((it): it is number => typeof it === "number" && it >= 0 && it <= 1e9)
    .map((it) => Math.ceil(it));
}

const sum = (figures: number[]): number => figures.reduce((a, b) => a + b, 0);

/** Of two spellings, the first that is not zero. */
const either = (figures: number[]): number[] => figures.slice(figures[0] ? 0 : -1).slice(0, 1);

/** A total fills in for a missing input, and otherwise shows output that was not itemised. */
function againstTotal(inputs: number[], output: number, [total = 0]: number[]): [number, number] {
  const input = inputs.length > 0 ? sum(inputs) : Math.max(0, total - output);
  return [input, Math.max(output, total - input)];
}

/** All input tokens, cached or not, and all output tokens. */
export function inputAndOutput(
  provider: Provider,
  usage: Record<string, unknown>,
): [number, number] {
  switch (provider) {
    case "openai":
      return againstTotal(
        either(counts(usage, "prompt_tokens", "input_tokens")),
        sum(either(counts(usage, "completion_tokens", "output_tokens"))),
        counts(usage, "total_tokens"),
      );
    case "gemini":
      return againstTotal(
        counts(usage, "promptTokenCount", "toolUsePromptTokenCount"),
        sum(counts(usage, "candidatesTokenCount", "thoughtsTokenCount")),
        counts(usage, "totalTokenCount"),
      );
    case "anthropic": {
      const iterations: unknown[] = Array.isArray(usage.iterations) ? usage.iterations : [];
      const inTotals: unknown[] = ["message", "fallback_message"];
      const billed = [
        usage,
        ...iterations.filter((it) => !inTotals.includes(memberAt(it, "type"))),
      ];
      const total = (...keys: string[]): number => sum(billed.flatMap((it) => counts(it, ...keys)));
      return [
        total("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
        total("output_tokens"),
      ];
    }
  }
}
