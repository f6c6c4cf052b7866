import { isRecord, type JsonRecord } from "../../../lib/util/json.ts";
import type { EventSummary } from "../llm/inspector.ts";
import type { Shape } from "../llm/usage-reports.ts";
import { ITEM_SHAPE } from "./ids.ts";

export const eventShape: Shape = {
  type: true,
  choices: { "*": { index: true, finish_reason: true, delta: {}, message: {} } },
  item: {
    ...ITEM_SHAPE,
    type: true,
    status: true,
    action: { type: true },
  },
};

const LAST_EVENTS = new Set([
  "response.completed",
  "response.incomplete",
  "response.done",
  "image_generation.completed",
]);
const ERROR_EVENTS = new Set(["response.failed", "error"]);

function summarizeResponseEvent(json: JsonRecord, type: string): EventSummary {
  return {
    output: type.endsWith(".delta") ? json.delta : undefined,
    beginsPart: type.startsWith("response.output_item.") || type.startsWith("image_generation."),
    isLast: LAST_EVENTS.has(type),
    isError: ERROR_EVENTS.has(type),
  };
}

/**
 * Sums up one event. A server that cannot stream sends its whole answer, with `output` or a
 * choice's `message`.
 */
export function summarizeEvent(json: JsonRecord, type: unknown): EventSummary {
  if (Array.isArray(json.output)) return { output: json.output, isLast: true };
  if (!Array.isArray(json.choices) && typeof type === "string" && type !== "message")
    return summarizeResponseEvent(json, type);
  const choices = Array.isArray(json.choices) ? json.choices.filter(isRecord) : [];
  return {
    output: choices.map(({ delta, text, message }) => delta ?? text ?? message),
    choices: choices.map(({ index, finish_reason, delta, message }) => ({
      index,
      isFinished: Boolean(finish_reason) || (!delta && isRecord(message)),
    })),
    isUsageOnly: isRecord(json.usage) && choices.length === 0 && !json.error,
  };
}
