import type { Head } from "../../http/head.ts";
import { asName, isRecord, type JsonRecord } from "../../http/json.ts";
import { firstSet, type Media, type PromptGrammar } from "../../llm/input.ts";
import { endpointPattern, type Endpoint } from "../../llm/request.ts";

/** The API takes every name in camelCase and in snake_case. */
function spellings(...names: string[]): string[] {
  const toSnakeCase = (name: string): string =>
    name.replace(/[A-Z]/g, (it) => `_${it.toLowerCase()}`);
  return [...new Set(names.flatMap((name) => [name, toSnakeCase(name)]))];
}

const KINDS = new Map<string, Endpoint["kind"]>([
  ["generateContent", "generate"],
  ["streamGenerateContent", "generate"],
  ["embedContent", "embed"],
  ["batchEmbedContents", "embed"],
  ["countTokens", "count"],
]);

/** The optional parts are Vertex AI's. */
const PATH = endpointPattern(
  "(?:/projects/[\\w.-]+/locations/[\\w-]+)?(?:/publishers/google)?/models/([\\w.@-]+):(\\w+)",
);

/** Google's APIs can be asked for another format or for some fields only, which would hide the usage. */
function reshapesAnswer({ url, headers }: Head): boolean {
  const isHarmless = ([name, value]: [string, string]): boolean =>
    name === "alt" ? ["sse", "json"].includes(value) : !/^\$|^(?:fields|callback)$/.test(name);
  return headers.has("x-goog-fieldmask") || ![...url.searchParams].every(isHarmless);
}

export function endpointOf(path: string, head: Head, body?: JsonRecord): Endpoint | undefined {
  const [, model = "", method = ""] = PATH.exec(path) ?? [];
  const kind = KINDS.get(method);
  if (!kind || reshapesAnswer(head)) return undefined;
  // A cap is written into the configuration that the request already has.
  const configs = spellings("generationConfig").toSorted(
    (a, b) => Number(isRecord(body?.[b])) - Number(isRecord(body?.[a])),
  );
  const setting = (name: string): string[][] =>
    configs.flatMap((config) => spellings(name).map((key) => [config, key]));
  const withModel = (other: string): string =>
    `${path.slice(0, -`${model}:${method}`.length)}${encodeURIComponent(other)}:${method}`;
  return {
    kind,
    inPath: { model, withModel },
    caps: setting("maxOutputTokens"),
    choices: setting("candidateCount"),
    isStream: method === "streamGenerateContent" && head.url.searchParams.get("alt") === "sse",
  };
}

function mediaOf(part: JsonRecord): Media | undefined {
  const attachment = part.inlineData ?? part.inline_data ?? part.fileData ?? part.file_data;
  if (!isRecord(attachment)) return undefined;
  const type = asName(attachment.mimeType ?? attachment.mime_type) ?? "";
  return type.startsWith("image/") ? "image" : type.startsWith("audio/") ? "audio" : "file";
}

const STATE_KEYS = spellings("cachedContent", "fileSearch", "retrieval");
const PUBLIC_VIDEO = /^https:\/\/(?:(?:www\.|m\.)?youtube\.com|youtu\.be)\//;

function stateIn(part: JsonRecord): string | undefined {
  const hasStoredFile = [part.fileUri, part.file_uri].some(
    (uri) => typeof uri === "string" && !PUBLIC_VIDEO.test(uri),
  );
  return hasStoredFile ? "fileUri" : firstSet(part, STATE_KEYS);
}

const FREE_FORM = new Set(
  spellings(
    "args",
    "response",
    "parameters",
    "parametersJsonSchema",
    "responseSchema",
    "responseJsonSchema",
    "labels",
  ),
);

export const prompt: PromptGrammar = {
  members: spellings(
    "contents",
    "content",
    "requests",
    "systemInstruction",
    "tools",
    "generationConfig",
  ),
  freeForm: FREE_FORM,
  mediaOf,
  stateIn,
};
