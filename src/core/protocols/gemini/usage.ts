import { isRecord, valueAt, type JsonRecord } from "../../../lib/util/json.ts";
import type { EventSummary } from "../llm/inspector.ts";
import type { Shape } from "../llm/usage-reports.ts";

export const eventShape: Shape = {
  candidates: { "*": { index: true, finishReason: true, finish_reason: true } },
  promptFeedback: { blockReason: true },
};

export function summarizeEvent(json: JsonRecord): EventSummary {
  const candidates = Array.isArray(json.candidates) ? json.candidates.filter(isRecord) : [];
  return {
    output: candidates.map(({ content }) => content),
    choices: candidates.map(({ index, finishReason, finish_reason }) => ({
      index,
      isFinished: Boolean(finishReason ?? finish_reason),
    })),
    isLast: valueAt(json, "/promptFeedback/blockReason") !== undefined,
  };
}
