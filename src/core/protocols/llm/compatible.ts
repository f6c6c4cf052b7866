import { asName, isRecord, valueAt, type JsonRecord } from "../../../lib/util/json.ts";
import type { MemberPath } from "./caps.ts";
import { each, isSet, words, type BodyMember, type Effect, type Rule } from "./grammar.ts";

// What routers and self-hosted servers add to both OpenAI's API and Anthropic's.

const paths = (names: string): MemberPath[] => words(names).map((name) => name.split("."));

/** Where some server looks for the output's size, whichever endpoint is called. */
export const SIZES = {
  otherCaps: paths(`max_tokens max_completion_tokens max_output_tokens max_new_tokens max_length
    max_gen_len max_tokens_to_sample n_predict num_predict options.num_predict`),
  floors: paths("min_tokens min_new_tokens min_length"),
  choices: paths("n best_of n_cmpl num_return_sequences num_generations candidate_count"),
};

const PLUGINS = new Map<unknown, Effect>([
  ...each("harmless", "context-compression moderation response-healing"),
  ...each("price", "file-parser web web-fetch"),
]);

/** The effect of OpenRouter's `plugins`. Those that are not listed choose models, or ask several. */
function plugins({ value }: BodyMember): Effect {
  const effects = [value ?? []].flat().map((plugin) => PLUGINS.get(valueAt(plugin, "/id")));
  if (effects.includes(undefined)) return "unmetered";
  return effects.includes("price") ? "price" : "harmless";
}

export const FIELDS: readonly [string, Rule][] = [
  ...Object.values(SIZES).flatMap((group) => group.flatMap(([name = ""]) => each("cap", name))),

  // OpenRouter
  ...each("harmless", "debug route session_id transforms usage user"),
  ...each("freeForm", "trace"),
  ...each("price", "cache_control image_config provider stop_server_tools_when"),
  ...each("model", "fallbacks models"),
  ...each("state", "preset"),
  ["plugins", plugins],

  // vLLM
  ...each(
    "harmless",
    `allowed_token_ids bad_words cache_salt chat_template_content_format embed_dtype endianness
    guided_choice guided_decoding_backend guided_grammar guided_regex guided_whitespace_pattern
    logprob_token_ids repetition_detection stop_token_ids structural_tag truncation_side`,
  ),
  ...each(
    "freeForm",
    `chat_template_kwargs documents guided_json media_io_kwargs mm_processor_kwargs
    structured_outputs vllm_xargs`,
  ),
  ...each("price", "chat_template priority"),
  ...each("state", "ec_transfer_params kv_transfer_params"),
  ...each("unmetered", "logits_processors prompt_embeds"),

  // Ollama
  ...each("harmless", "keep_alive think"),
  ...each("freeForm", "format"),

  // llama.cpp
  ...each(
    "harmless",
    `continue_final_message dry_sequence_breakers generation_prompt grammar grammar_triggers
    preserved_tokens reasoning_budget_end_tag reasoning_budget_message reasoning_budget_start_tag
    reasoning_format samplers`,
  ),
  ...each("freeForm", "json_schema"),
  // An adapter is a model that no plan can name, and an answer of chosen fields can lack its usage.
  ...each("unmetered", "lora response_fields"),
];

const routerTools = (effect: Effect, names: string): [string, Effect][] =>
  words(names).map((name) => [`openrouter:${name}`, effect]);

export const TOOLS: readonly [string, Effect][] = [
  ...routerTools("harmless", "apply_patch datetime experimental__search_models tool_search"),
  ...routerTools("price", "bash shell web_fetch web_search"),
  ...routerTools("state", "files"),
  // Each runs other models, and the answer is not known to count their tokens.
  ...routerTools("unmetered", "advisor fusion image_generation subagent"),
];

export const MEMBERS: readonly [string, Rule][] = [
  // A function's parameters are a schema. Those of OpenRouter's own tools are their settings.
  [
    "parameters",
    ({ parent }) => (asName(parent.type)?.startsWith("openrouter:") ? "harmless" : "freeForm"),
  ],
  ...each("model", "allowed_models analysis_models"),
];

/**
 * The types that a tool declares. A tool without a type is the caller's own if it has a name.
 * Otherwise a server may go by its keys.
 */
export function toolTypesOf(tool: JsonRecord): string[] {
  if (isSet(tool.type)) return [asName(tool.type) ?? "type"];
  return isSet(tool.name) || isRecord(tool.function) ? [] : Object.keys(tool);
}
