import { isRecord, valueAt, type JsonRecord } from "../../../lib/util/json.ts";
import type { IdKind } from "../llm/grammar.ts";
import { providerId, recordsIn, type IdGrammar } from "../llm/made-ids.ts";

const ID_KINDS = new Map<string, IdKind>([
  ["previous_response_id", "response"],
  ["comparison_response_id", "response"],
  ["container", "container"],
  ["container_id", "container"],
  ["file_id", "file"],
  ["file_ids", "file"],
  ["audio", "audio"],
]);
const ITEM_TYPE =
  /^(?:item_reference|message|reasoning|compaction|program|mcp_\w+|\w+_(?:call|output))$/;

export function idKindOf(name: string): IdKind | undefined {
  return ID_KINDS.get(name) ?? (ITEM_TYPE.test(name) ? "item" : undefined);
}

/** The ids that a request gives its own items. Compaction, for one, sends those items back. */
export function echoesOf({ input }: JsonRecord): (string | undefined)[] {
  return recordsIn(input).map(({ id }) => providerId("item", id));
}

function idsInItem(item: JsonRecord): (string | undefined)[] {
  // Some servers let the model name its calls, and give the item that name too.
  if ((item.role ?? "assistant") !== "assistant" || item.id === item.call_id) return [];
  const files = recordsIn(item.content)
    .flatMap(({ annotations }) => recordsIn(annotations))
    .filter(({ type }) => type === "container_file_citation");
  return [
    providerId("item", item.id),
    providerId("container", item.container_id ?? valueAt(item, "/environment/container_id")),
    ...files.map((file) => providerId("file", file.file_id)),
  ];
}

function idsInResponse({ id, object, output }: JsonRecord): (string | undefined)[] {
  // All but the last item of a compaction are the caller's own.
  const items = object === "response.compaction" ? recordsIn(output).slice(-1) : recordsIn(output);
  return [providerId("response", id), ...items.flatMap(idsInItem)];
}

function audioIdIn(message: unknown): string | undefined {
  const audio = isRecord(message) ? message.audio : undefined;
  return isRecord(audio) ? providerId("audio", audio.id) : undefined;
}

const AUDIO = { audio: { id: "id" } } as const;

/** All that is read of an item for its ids. */
export const ITEM_SHAPE = {
  id: "id",
  role: "id",
  call_id: "id",
  container_id: "id",
  environment: { container_id: "id" },
  content: { "*": { annotations: { "*": { type: "id", file_id: "id" } } } },
} as const;

/** Responses with their items, containers and files, and the audio of Chat Completions. */
export const ids: IdGrammar = {
  shape: {
    id: "id",
    object: "id",
    choices: { "*": { message: AUDIO, delta: AUDIO } },
    output: { "*": ITEM_SHAPE },
  },
  idsIn(json) {
    if (json.choices !== undefined) {
      return recordsIn(json.choices).map(({ message, delta }) => audioIdIn(message ?? delta));
    }
    if (Array.isArray(json.output)) return idsInResponse(json);
    if (typeof json.type !== "string" || !json.type.startsWith("response.")) return [];
    if (json.type.startsWith("response.output_item."))
      return recordsIn(json.item).flatMap(idsInItem);
    return recordsIn(json.response).flatMap(idsInResponse);
  },
};
