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
import type { Finding } from "../protocol.ts";
import { echoesOf, idKindOf } from "./ids.ts";

const PROMPT = words(`messages input instructions prompt suffix tools functions response_format text
  prediction documents chat_template chat_template_kwargs previous_input_messages`);

/** The effect of an object whose `id` stands for a stored prompt, voice or recording. */
const storedIfId = ({ value }: BodyMember): Effect =>
  isSet(valueAt(value, "/id")) ? "state" : "harmless";

const isOnlyForGoogle = (options: unknown): boolean =>
  isRecord(options) && Object.keys(options).every((key) => key === "google");

/** OpenRouter reads a stored preset, or a search of the web, from the model's name. */
function modelName({ value }: BodyMember): Effect {
  const name = asName(value) ?? "";
  return name.includes("@preset/") ? "state" : name.includes(":online") ? "price" : "harmless";
}

const fields = new Map<string, Rule>([
  ...PROMPT.map((name): [string, Rule] => [name, "harmless"]),
  ...compatible.FIELDS,

  ...each(
    "harmless",
    `betas dimensions echo encoding_format frequency_penalty function_call include logprobs
    moderation parallel_tool_calls personality presence_penalty prompt_cache_key reasoning_effort
    safety_identifier seed stop store stream stream_options temperature tool_choice top_logprobs
    top_p truncation verbosity`,
  ),
  ...each("freeForm", "client_metadata logit_bias metadata"),
  ...each(
    "price",
    `audio context_management max_tool_calls modalities multi_agent prompt_cache_options
    prompt_cache_retention reasoning service_tier web_search_options`,
  ),
  ...each("state", "background conversation previous_response_id"),
  ["prompt", storedIfId],
  ["model", modelName],
  // vLLM stores a response under this id, over any other that has it.
  ["request_id", ({ parent }) => ("input" in parent ? "state" : "harmless")],

  // Azure
  ...each("freeForm", "user_security_context"),
  ...each("state", "agent agent_reference data_sources"),
  // Google's own options. Some routers merge any other into the body, unseen by the gateway.
  ...each("harmless", "google"),
  ["extra_body", ({ value }) => (isOnlyForGoogle(value) ? "harmless" : "unknown")],
  // Alibaba, Cerebras, DeepSeek, Groq, Mistral, Perplexity, Together, Voyage, xAI and Z.ai
  ...each(
    "harmless",
    `citation_options clear_thinking context_length_exceeded_behavior exclude_domains
    include_domains input_type last_updated_after_filter last_updated_before_filter output_dtype
    prompt_mode reasoning_history search_after_date_filter search_before_date_filter
    search_domain_filter search_language_filter search_recency_filter search_settings thinking
    translation_options truncate user_id`,
  ),
  ...each("price", "compound_custom enable_search search_mode search_options search_parameters"),
  ...each("unmetered", "safety_model"),
]);

/**
 * The effect of a nested `model`. Moderation is free, and an image tool's model is found with the
 * tool.
 */
function model({ value, parent, within }: BodyMember): Effect {
  const isModeration = within === "moderation" && asName(value)?.includes("moderation");
  return isModeration || isImageTool(parent, within) ? "harmless" : "model";
}

function isImageTool(part: JsonRecord, within: string): boolean {
  return within === "tools" && part.type === "image_generation";
}

const MEDIA = new Map<unknown, Media>([
  ...each("image", "image_url input_image computer_screenshot image_generation_call image_embeds"),
  ...each("audio", "input_audio audio_url"),
  ...each("file", "file input_file document_url video_url input_video"),
]);

const members = new Map<string, Rule>([
  ...compatible.MEMBERS,
  ...each(
    "freeForm",
    `annotations arguments attributes env headers input_schema logprobs metadata output_schema
    schema variables`,
  ),
  ...each(
    "state",
    `cached_content collection_ids comparison_response_id container_id file_id file_ids knowledge_id
    project_connection_id skill_id tunnel_id vector_store_ids`,
  ),
  ...each(storedIfId, "audio voice"),
  ...each(dataOrAddress, "audio_url document_url file_url image_url video_url"),
  ["url", (member) => (member.within.endsWith("_url") ? dataOrAddress(member) : "harmless")],
  ["container", (member) => (isRecord(member.value) ? storedIfId(member) : "state")],
  // vLLM finds an attachment in its cache by this, whoever sent it.
  ["uuid", ({ parent }) => (MEDIA.has(parent.type) ? "state" : "harmless")],
  ["model", model],
  ["ttl", "price"],
]);

const tools = new Map<string, Effect>([
  ...compatible.TOOLS,
  ...each(
    "harmless",
    `apply_patch computer computer_use computer_use_preview custom function local_shell namespace
    tool_search`,
  ),
  ...each(
    "price",
    `code_interpreter file_search image_generation mcp programmatic_tool_calling shell web_search
    web_search_2025_08_26 web_search_preview web_search_preview_2025_03_11`,
  ),
  // Groq, Moonshot and xAI
  ...each("price", "browser_search builtin_function code_execution x_search"),
]);

/** The types of item that have to be looked up, unless they bring one of these members. */
const CONTENT_OF = new Map<unknown, string[]>([
  ["item_reference", []],
  ["reasoning", ["/encrypted_content", "/content/0"]],
  ["compaction", ["/encrypted_content"]],
  ["image_generation_call", ["/result"]],
  ["file_search_call", ["/results"]],
]);
const ITEM_LABELS = new Set(["id", "type", "role", "status", "agent"]);

function isReference(item: JsonRecord): boolean {
  const content = CONTENT_OF.get(item.type);
  return content
    ? !content.some((pointer) => isSet(valueAt(item, pointer)))
    : Object.keys(item).every((key) => ITEM_LABELS.has(key) || item[key] === null);
}

const DEFAULT_IMAGE_MODEL = "gpt-image-1";

function impliedBy(part: JsonRecord, within: string): Finding | undefined {
  if (isImageTool(part, within)) {
    const value = isSet(part.model) ? asName(part.model) : DEFAULT_IMAGE_MODEL;
    return { kind: "imageModel", name: "image_generation", value };
  }
  // A shell has a fee only where it runs in the provider's container.
  if (within === "tools" && part.type === "shell")
    return { kind: "price", name: "shell", value: asName(valueAt(part, "/environment/type")) };
  if (within !== "input" || !isSet(part.id) || !isReference(part)) return undefined;
  return { kind: "state", name: asName(part.type) ?? "item_reference", value: asName(part.id) };
}

/** OpenAI's requests, and those of the servers that copy them. */
export const request: RequestGrammar = {
  catalogOf,
  fields,
  members,
  tools,
  toolTypesOf: (part, within) => (within === "tools" ? compatible.toolTypesOf(part) : []),
  impliedBy,
  idKindOf,
  echoesOf,
  prompt: PROMPT,
  mediaOf: ({ type }) => MEDIA.get(type),
  uncompacted(items) {
    const last = items.findLastIndex((item) => valueAt(item, "/type") === "compaction");
    // Compaction keeps the user's own messages as they are.
    return items.filter((item, index) => index >= last || valueAt(item, "/role") === "user");
  },
};
