import { isRecord, valueAt, type JsonRecord } from "../../http/json.ts";
import type { EventReading } from "../../llm/inspector.ts";
import { fromInclusive, type UsageGrammar } from "../../llm/tally.ts";

/** Chat and completions speak of prompt and completion; Responses, of input and output. */
export const usage: UsageGrammar = {
  key: "usage",
  read(figure) {
    const detail = (name: string): number | undefined =>
      figure(`/prompt_tokens_details/${name}`) ?? figure(`/input_tokens_details/${name}`);
    return fromInclusive({
      input: figure("/prompt_tokens") ?? figure("/input_tokens"),
      cached: detail("cached_tokens"),
      cacheWrite: detail("cache_write_tokens"),
      output: figure("/completion_tokens") ?? figure("/output_tokens"),
      total: figure("/total_tokens"),
    });
  },
};

const LAST_EVENTS = new Set<unknown>([
  "response.completed",
  "response.incomplete",
  "response.failed",
  "error",
]);

export function readEvent(json: JsonRecord, { name }: { name: string | undefined }): EventReading {
  const type = json.type ?? name;
  if (!Array.isArray(json.choices) && typeof type === "string") {
    const output = type.endsWith(".delta") ? json.delta : undefined;
    return { usage: valueAt(json, "/response/usage"), output, isLast: LAST_EVENTS.has(type) };
  }
  const choices = Array.isArray(json.choices) ? json.choices.filter(isRecord) : [];
  const hasUsage = isRecord(json.usage);
  const output = choices.map((choice) => choice.delta ?? choice.text);
  const isUsageOnly = hasUsage && choices.length === 0;
  return {
    usage: json.usage,
    output,
    choices: choices.map(({ index, finish_reason }) => ({
      index,
      isFinished: Boolean(finish_reason),
    })),
    isUsageOnly,
    isLast: isUsageOnly || isRecord(json.error),
  };
}
