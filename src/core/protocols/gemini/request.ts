import type { Head } from "../../../lib/http/head.ts";
import { editItems, memberText, setMember } from "../../../lib/http/json-edit.ts";
import { isRecord, parseJson, type JsonRecord } from "../../../lib/util/json.ts";
import type { MemberPath } from "../llm/caps.ts";
import type { LlmEndpoint } from "../llm/request.ts";
import { callOf, modelOfResource, resourceOf } from "./paths.ts";

const KINDS = new Map<string, LlmEndpoint["kind"]>([
  ["generateContent", "generate"],
  ["streamGenerateContent", "generate"],
  ["embedContent", "embed"],
  ["batchEmbedContents", "embed"],
  ["countTokens", "count"],
  ["computeTokens", "count"],
]);

/**
 * The models that embed text through Vertex AI's `:predict`. Others answer there without counting
 * tokens.
 */
const TEXT_EMBEDDER = /^(?:gemini-|text-?|text-multilingual-)embedding-[\w.@-]+$/;

/**
 * The formats that can be metered. Google's generated clients ask for
 * `$alt=json;enum-encoding=int`.
 */
const FORMAT = /^(json|sse)(?:;enum-encoding=int)?$/;

/** Whether a request asks for another format or for some fields only, which would hide the usage. */
function reshapesAnswer({ url, headers }: Head): boolean {
  const isHarmless = ([name, value]: [string, string]): boolean =>
    /^\$?alt$/.test(name)
      ? FORMAT.test(value)
      : /^\$(?:prettyPrint|\.xgafv)$/.test(name) || !/^\$|^(?:fields|callback)$/.test(name);
  return headers.has("x-goog-fieldmask") || ![...url.searchParams].every(isHarmless);
}

const CONFIGS = ["generationConfig", "generation_config"];
const CAPS = ["maxOutputTokens", "max_output_tokens"];

/**
 * The complaint about a field in two spellings, of which a server may keep either, and so drop the
 * cap.
 */
function findTwoSpellings(body: JsonRecord, config: unknown): string | undefined {
  const isTwice = (record: unknown, keys: string[]): boolean =>
    isRecord(record) && keys.every((key) => key in record);
  const keys = isTwice(body, CONFIGS) ? CONFIGS : isTwice(config, CAPS) ? CAPS : undefined;
  return keys && `Send either ${keys.join(" or ")}, not both.`;
}

/** Replaces a model's name where embeddings and counts of tokens repeat it. */
function renameRepeats(text: string, from: string, to: string): string {
  const renameAt = (json: string, object: string | undefined, ...path: string[]): string => {
    const name = object?.startsWith("{") && parseJson(memberText(object, "model") ?? "null");
    const isRepeat = typeof name === "string" && modelOfResource(name) === from;
    return isRepeat ? setMember(json, [...path, "model"], resourceOf(to, "models")) : json;
  };
  let body = renameAt(text, text.trimStart());
  for (const key of ["generateContentRequest", "generate_content_request"])
    body = renameAt(body, memberText(body, key), key);
  const hasItems = /^\[\s*[^\s\]]/.test(memberText(body, "requests") ?? "");
  return hasItems ? editItems(body, "requests", (item) => renameAt(item, item)) : body;
}

export function endpointOf(
  path: string,
  head: Head,
  body: JsonRecord = {},
): LlmEndpoint | undefined {
  const call = callOf(path);
  const embedsText = call?.method === "predict" && TEXT_EMBEDDER.test(call.inPath.model);
  const kind = embedsText ? "embed" : KINDS.get(call?.method ?? "");
  if (!call || !kind || reshapesAnswer(head)) return undefined;
  const { inPath, method, isVertex } = call;
  // A cap is written under the spellings that the request already uses.
  const config = CONFIGS.find((key) => key in body) ?? "generationConfig";
  const settings = body[config];
  const cap = CAPS.find((key) => isRecord(settings) && key in settings) ?? "maxOutputTokens";
  const choices = ["candidateCount", "candidate_count"].map((key): MemberPath => [config, key]);
  const format = head.url.searchParams.get("alt") ?? head.url.searchParams.get("$alt");
  return {
    kind,
    inPath,
    sizes: kind === "generate" ? { caps: [[config, cap]], choices } : undefined,
    isStream: method === "streamGenerateContent" && format?.startsWith("sse") === true,
    ignoresReasoning: isVertex || inPath.model.startsWith("gemini-2"),
    repeatsModel: (name) => modelOfResource(name) === inPath.model,
    renameRepeats: (text, model) => renameRepeats(text, inPath.model, model),
    ambiguity: findTwoSpellings(body, settings),
  };
}
