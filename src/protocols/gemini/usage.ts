import { isRecord, valueAt, type JsonRecord } from "../../http/json.ts";
import type { EventReading } from "../../llm/inspector.ts";
import { fromInclusive, sumKnown, type UsageGrammar } from "../../llm/tally.ts";

/** Thoughts are billed as output, and the prompts of built-in tools as input. */
export const usage: UsageGrammar = {
  key: "usageMetadata",
  read: (figure) =>
    fromInclusive({
      input: sumKnown(figure("/promptTokenCount"), figure("/toolUsePromptTokenCount")),
      cached: figure("/cachedContentTokenCount"),
      output: sumKnown(figure("/candidatesTokenCount"), figure("/thoughtsTokenCount")),
      total: figure("/totalTokenCount"),
    }),
};

export function readEvent(json: JsonRecord): EventReading {
  const candidates = Array.isArray(json.candidates) ? json.candidates.filter(isRecord) : [];
  const isStopped =
    isRecord(json.error) || valueAt(json, "/promptFeedback/blockReason") !== undefined;
  return {
    usage: json.usageMetadata,
    output: candidates.map(({ content }) => content),
    choices: candidates.map(({ index, finishReason }) => ({
      index,
      isFinished: Boolean(finishReason),
    })),
    isLast: isStopped,
  };
}
