import { isRecord, valueAt, type JsonRecord } from "../../../lib/util/json.ts";
import type { EventSummary } from "../llm/inspector.ts";
import type { Shape } from "../llm/usage-reports.ts";
import { BLOCK_SHAPE } from "./ids.ts";

export const eventShape: Shape = {
  delta: { stop_reason: true },
  content_block: BLOCK_SHAPE,
};

export function summarizeEvent(json: JsonRecord, type: unknown): EventSummary {
  switch (type) {
    case "content_block_start":
      return { beginsPart: true };
    case "content_block_delta":
      return { output: json.delta };
    case "message_delta":
      return { isLast: isRecord(json.usage) || Boolean(valueAt(json, "/delta/stop_reason")) };
    case "message_stop":
      return { isLast: true };
    // A whole answer, from a server that cannot stream.
    case "message":
      return { output: json.content, isLast: true };
    default:
      return { isError: type === "error" };
  }
}
