import type { JsonBody } from "../../../lib/http/json-body.ts";
import { isRecord, type JsonRecord } from "../../../lib/util/json.ts";
import { estimateTokens } from "./estimate.ts";
import {
  effectOf,
  mediaOfType,
  nameIn,
  words,
  type Media,
  type RequestGrammar,
} from "./grammar.ts";

/** What an attachment counts as, whatever its size. The provider's own usage corrects it. */
const MEDIA_TOKENS: Record<Media, number> = { image: 1600, audio: 2000, file: 4000 };
const DATA_URL = /^data:([\w/.+;=-]{1,100});base64,/;

/** The marks that a provider puts around each message, part or tool. */
const FRAMING_TOKENS = 3;
/** Settings, ids and notes on earlier output, which the model does not read. */
const UNREAD = new Set(
  words(`type role status id cache_control detail annotations citations logprobs reasoning_details
    summary responseMimeType responseModalities thinkingConfig`),
);

/** What a family's template says about tools, before it lists the first. */
const TOOL_PREAMBLES: readonly [family: RegExp, tokens: number][] = [
  [/claude|llama-?4/i, 480],
  [/deepseek|qwen|glm|kimi|llama|gpt-oss/i, 150],
];

/** What a tool that the provider runs adds, in instructions of its own and in results. */
const HOSTED_TOOL_TOKENS = 2000;

/** The members that hold encrypted reasoning, history or search results, in base64. */
const SEALED = new Set(words("signature thoughtSignature encrypted_content encrypted_stdout"));
const SEALED_CHARS_PER_TOKEN = 5;
/** The size of a sealed value's nonce, tag and padding. */
const SEALED_ENVELOPE_CHARS = 400;
/** The types of reasoning, which providers leave out of the prompt once the user has spoken again. */
const REASONING = new Set<unknown>(["reasoning", "thinking", "redacted_thinking"]);

const RESULT_KEYS = ["tool_use_id", "functionResponse", "function_response"];

/**
 * Whether an item starts a user's turn. Tools' results go under the user's role too, but do not
 * start a turn.
 */
function startsTurn(item: unknown): boolean {
  if (!isRecord(item) || item.role !== "user") return false;
  const isResult = (part: unknown): boolean =>
    isRecord(part) && RESULT_KEYS.some((key) => key in part);
  return ![item.content ?? item.parts].flat().some(isResult);
}

/** Estimates the tokens that a provider will count in a request, in time linear in its size. */
export function estimateInput(
  { value: body, abridged }: JsonBody<JsonRecord>,
  model: string,
  grammar: RequestGrammar,
  ignoresReasoning: boolean,
): number {
  /** The names of tools that were searched for or called, and so are loaded. */
  const loaded = new Set<unknown>();
  const deferred: [name: unknown, tokens: number][] = [];
  let isEarlierTurn = false;

  function countField(value: unknown, name: string): number {
    const all = Array.isArray(value) ? value : [value];
    const items = grammar.uncompacted?.(all) ?? all;
    const turn = items.findLastIndex(startsTurn);
    let tokens = 0;
    for (const [index, item] of items.entries()) {
      isEarlierTurn = index < turn;
      tokens += count(item, name);
    }
    return tokens;
  }

  function count(value: unknown, within: string): number {
    if (typeof value === "string") {
      const type = within.endsWith("url") ? DATA_URL.exec(value)?.[1] : undefined;
      return type === undefined
        ? measureWhole(value, estimateTokens)
        : MEDIA_TOKENS[mediaOfType(type)];
    }
    // A prompt may be given as token ids.
    if (typeof value === "number") return 1;
    if (Array.isArray(value))
      return value.reduce<number>((sum, item) => sum + count(item, within), 0);
    return isRecord(value) ? countPart(value, within) : 0;
  }

  function countPart(part: JsonRecord, within: string): number {
    const media = grammar.mediaOf(part);
    // A server may ignore a stray `type` and read the text beside it.
    if (media) return MEDIA_TOKENS[media] + count([part.content, part.text], within);

    let tokens = FRAMING_TOKENS;
    for (const type of grammar.toolTypesOf(part, within))
      if (grammar.tools.get(nameIn(grammar, type)) === "price") tokens += HOSTED_TOOL_TOKENS;
    for (const key of Object.keys(part)) tokens += countMember(part, key, within);
    if (within !== "tools") loaded.add(part.tool_name ?? part.name);
    else if (part.defer_loading === true) {
      deferred.push([part.name, tokens]);
      return FRAMING_TOKENS;
    }
    return tokens;
  }

  function countMember(parent: JsonRecord, key: string, within: string): number {
    const name = nameIn(grammar, key);
    const value = parent[key];
    if (UNREAD.has(name)) return 0;
    const isSealed = SEALED.has(name) || (name === "data" && REASONING.has(parent.type));
    if (isSealed && typeof value === "string") {
      const isReasoning = name === "thoughtSignature" || REASONING.has(parent.type);
      // The signature of thinking that is given as text adds nothing to it.
      if (isReasoning && (ignoresReasoning || isEarlierTurn || parent.thinking)) return 0;
      const chars = measureWhole(value, (piece) => piece.length);
      return Math.ceil(Math.max(0, chars - SEALED_ENVELOPE_CHARS) / SEALED_CHARS_PER_TOKEN);
    }
    const effect = effectOf(grammar.members.get(name), { value, parent, within });
    return effect === "freeForm" ? countJson(value) : count(value, name);
  }

  function countJson(value: unknown): number {
    if (value === null) return 0;
    return measureWhole(typeof value === "string" ? value : JSON.stringify(value), estimateTokens);
  }

  /** Measures a text together with the long strings that were left out of it. */
  function measureWhole(text: string, measure: (piece: string) => number): number {
    let total = 0;
    for (const piece of abridged?.expand(text) ?? [text]) total += measure(piece);
    return total;
  }

  const hasTools = Array.isArray(body.tools) && body.tools.length > 0;
  const preamble = hasTools ? TOOL_PREAMBLES.find(([family]) => family.test(model))?.[1] : 0;
  let estimate = FRAMING_TOKENS + (preamble ?? 0);
  for (const [key, value] of Object.entries(body)) {
    const name = nameIn(grammar, key);
    if (!grammar.prompt.includes(name)) continue;
    const isFreeForm = grammar.fields.get(name) === "freeForm";
    estimate += isFreeForm ? countJson(value) : countField(value, name);
  }
  for (const [name, size] of deferred) if (loaded.has(name)) estimate += size;
  return estimate;
}
