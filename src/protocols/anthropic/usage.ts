import { isRecord, valueAt, type JsonRecord } from "../../http/json.ts";
import type { EventReading } from "../../llm/inspector.ts";
import { sumKnown, type UsageGrammar } from "../../llm/tally.ts";

const ITERATIONS_MAX = 32;

/** Here the input figure leaves out what was read from the cache or written to it. */
export const usage: UsageGrammar = {
  key: "usage",
  read(figure, latest) {
    // Compaction is billed, but left out of the totals.
    const compactions = Array.from(
      { length: ITERATIONS_MAX },
      (_, index) => `/iterations/${index}`,
    ).filter((root) => valueAt(latest, `${root}/type`) === "compaction");
    const total = (name: string): number | undefined =>
      sumKnown(...["", ...compactions].map((root) => figure(`${root}/${name}`)));
    return {
      input: total("input_tokens"),
      cached: total("cache_read_input_tokens"),
      cacheWrite: total("cache_creation_input_tokens"),
      output: total("output_tokens"),
    };
  },
};

export function readEvent(json: JsonRecord, { name }: { name: string | undefined }): EventReading {
  switch (json.type ?? name) {
    case "message_start":
      return { usage: valueAt(json, "/message/usage") };
    case "content_block_delta":
      return { output: json.delta };
    case "message_delta":
      return { usage: json.usage, isLast: isRecord(json.usage) };
    case "message_stop":
    case "error":
      return { isLast: true };
    default:
      return {};
  }
}
