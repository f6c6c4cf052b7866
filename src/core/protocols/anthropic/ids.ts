import { valueAt, type JsonRecord } from "../../../lib/util/json.ts";
import type { IdKind } from "../llm/grammar.ts";
import { providerId, recordsIn, type IdGrammar } from "../llm/made-ids.ts";

const ID_KINDS = new Map<string, IdKind>([
  ["previous_message_id", "response"],
  ["container", "container"],
  ["file_id", "file"],
  ["token", "token"],
  ["fallback_credit_token", "token"],
]);

export function idKindOf(name: string): IdKind | undefined {
  return ID_KINDS.get(name);
}

const CODE_RESULTS = new Set<unknown>([
  "code_execution_tool_result",
  "bash_code_execution_tool_result",
]);

/** The files that the provider made of what code wrote in its container. */
function filesIn(block: JsonRecord): (string | undefined)[] {
  const outputs = CODE_RESULTS.has(block.type) ? valueAt(block, "/content/content") : [];
  return recordsIn(outputs).map((output) => providerId("file", output.file_id));
}

/** The ids in a message, or in the delta that ends one. */
function idsInMessage(message: JsonRecord): (string | undefined)[] {
  return [
    providerId("response", message.id),
    providerId("container", valueAt(message, "/container/id")),
    providerId("token", valueAt(message, "/stop_details/resumption/token")),
    providerId("token", valueAt(message, "/stop_details/fallback_credit_token")),
    ...recordsIn(message.content).flatMap(filesIn),
  ];
}

/** All that is read of a content block for its ids. */
export const BLOCK_SHAPE = {
  type: "id",
  content: { content: { "*": { file_id: "id" } } },
} as const;

/** Messages, which a thread goes on from, with their containers, files and tokens. */
export const ids: IdGrammar = {
  shape: {
    id: "id",
    type: "id",
    container: { id: "id" },
    stop_details: { fallback_credit_token: "id", resumption: { token: "id" } },
    content: { "*": BLOCK_SHAPE },
  },
  idsIn(json) {
    switch (json.type) {
      case "message":
        return idsInMessage(json);
      case "message_start":
        return recordsIn(json.message).flatMap(idsInMessage);
      case "message_delta":
        return recordsIn(json.delta).flatMap(idsInMessage);
      case "content_block_start":
        return recordsIn(json.content_block).flatMap(filesIn);
      default:
        return [];
    }
  },
};
