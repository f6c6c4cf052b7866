import { asName, isRecord, valueAt, type JsonRecord } from "../../../lib/util/json.ts";
import * as compatible from "../llm/compatible.ts";
import {
  dataOrAddress,
  each,
  isSet,
  words,
  type BodyMember,
  type Effect,
  type Media,
  type RequestGrammar,
  type Rule,
} from "../llm/grammar.ts";
import { catalogOf } from "../llm/paths.ts";
import { idKindOf } from "./ids.ts";

const PROMPT = words("system messages tools output_format output_config chat_template_kwargs");

/** The effect of `container`. A new container has no id yet, and a new thread no earlier message. */
const container = ({ value }: BodyMember): Effect =>
  isRecord(value) && !isSet(value.id) ? "price" : "state";
const thread = ({ value }: BodyMember): Effect =>
  valueAt(value, "/type") === "create" || isSet(valueAt(value, "/previous_message_id"))
    ? "harmless"
    : "state";

const fields = new Map<string, Rule>([
  ...PROMPT.map((name): [string, Rule] => [name, "harmless"]),
  ...compatible.FIELDS,
  ...each(
    "harmless",
    `anthropic_beta anthropic_version betas billing_policy diagnostics model resumption safeguards
    server_timeout_minutes stop_sequences stream temperature thinking tool_choice top_k top_p`,
  ),
  ...each("freeForm", "metadata"),
  ...each("price", "compaction context_management inference_geo mcp_servers service_tier speed"),
  ...each("state", "fallback_credit_token user_profile_id workspace_id"),
  ["container", container],
  ["thread", thread],
]);

const members = new Map<string, Rule>([
  ...compatible.MEMBERS,
  ...each(
    "freeForm",
    "classifier_context configs input input_examples input_schema schema trigger",
  ),
  ...each("state", "file_id previous_message_id"),
  ...each("price", "speed ttl"),
  // A `fallback` block only records which models answered an earlier turn.
  ["model", ({ within }) => (["from", "to", "fallbacks"].includes(within) ? "harmless" : "model")],
  ["skill_id", ({ parent }) => (parent.type === "anthropic" ? "harmless" : "state")],
  ["token", ({ within }) => (within === "resumption" ? "state" : "harmless")],
  ["bill_to", ({ value }) => (value === "self" ? "harmless" : "state")],
  ["url", (member) => (member.within === "source" ? dataOrAddress(member) : "harmless")],
]);

const tools = new Map<string, Effect>([
  ...compatible.TOOLS,
  ...each(
    "harmless",
    `bash_20241022 bash_20250124 browser_toolset_20260801 computer_20241022 computer_20250124
    computer_20251124 computer_toolset_20260801 custom memory_20250818 text_editor_20241022
    text_editor_20250124 text_editor_20250429 text_editor_20250728 tool_reference
    tool_search_tool_bm25 tool_search_tool_bm25_20251119 tool_search_tool_regex
    tool_search_tool_regex_20251119 wait_20261101`,
  ),
  ...each(
    "price",
    `advisor_20260301 code_execution_20250522 code_execution_20250825 code_execution_20260120
    code_execution_20260521 mcp_toolset web_fetch_20250910 web_fetch_20260209 web_fetch_20260309
    web_fetch_20260318 web_search_20250305 web_search_20260209 web_search_20260318`,
  ),
]);

function mediaOf(part: JsonRecord): Media | undefined {
  if (part.type === "image") return "image";
  const isText = ["text", "content"].includes(asName(valueAt(part, "/source/type")) ?? "");
  return part.type === "document" && !isText ? "file" : undefined;
}

/**
 * Whether a block is a compaction's summary. A block without content records a compaction that
 * failed.
 */
function isSummary(block: unknown): boolean {
  return (
    isRecord(block) &&
    block.type === "compaction" &&
    isSet(block.content ?? block.encrypted_content)
  );
}

/** The messages from the last summary on. The model reads nothing before that. */
function uncompacted(messages: readonly unknown[]): readonly unknown[] {
  const blocksOf = (message: unknown): unknown[] => [valueAt(message, "/content")].flat();
  const last = messages.findLastIndex((message) => blocksOf(message).some(isSummary));
  if (last < 0) return messages;
  const blocks = blocksOf(messages[last]);
  return [{ content: blocks.slice(blocks.findLastIndex(isSummary)) }, ...messages.slice(last + 1)];
}

/** Anthropic's requests. A message may define a tool too, in a `tool_addition` block. */
export const request: RequestGrammar = {
  catalogOf,
  fields,
  members,
  tools,
  toolTypesOf: (part, within) =>
    within === "tools" || within === "definition" ? compatible.toolTypesOf(part) : [],
  idKindOf,
  prompt: PROMPT,
  mediaOf,
  uncompacted,
};
