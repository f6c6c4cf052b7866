import { asName, isRecord, type JsonRecord } from "../../../lib/util/json.ts";
import {
  each,
  mediaOfType,
  words,
  type BodyMember,
  type Effect,
  type Media,
  type RequestGrammar,
  type Rule,
} from "../llm/grammar.ts";
import { idKindOf } from "./ids.ts";
import { catalogOf } from "./paths.ts";

const PROMPT = words(
  "contents content instances requests systemInstruction tools generationConfig",
);

/**
 * The rules that hold wherever they stand, as a request to count tokens may wrap a whole other
 * request.
 */
const ANYWHERE: [string, Rule][] = [
  ...each("freeForm", "labels"),
  ...each("price", "serviceTier"),
  // `outputConfig` has the answer's media written to the operator's bucket.
  ...each("state", "cachedContent continuationToken modelArmorConfig outputConfig"),
];

const fields = new Map<string, Rule>([
  ...PROMPT.map((name): [string, Rule] => [name, "harmless"]),
  ...ANYWHERE,
  ...each(
    "harmless",
    `autoTruncate embedContentConfig generateContentRequest model outputDimensionality
    parameters safetySettings store taskType title toolConfig`,
  ),
]);

const WEB_HOST = /^https?:\/\/([\w.-]+)(?::\d+)?(?:[/?]|$)/i;
const GOOGLE_HOST = /(?:^|\.)(?:googleapis|google)\.com\.?$/i;
const FILES_API = /\/v\d\w*\/files\//;

/**
 * The effect of `fileUri`. Google fetches a web address as anyone might, but may read its own with
 * the operator's rights.
 */
function fileUri({ value }: BodyMember): Effect {
  const uri = asName(value) ?? "";
  const host = WEB_HOST.exec(uri)?.[1];
  return host === undefined || GOOGLE_HOST.test(host) || FILES_API.test(uri) ? "state" : "price";
}

const members = new Map<string, Rule>([
  ...ANYWHERE,
  ...each(
    "freeForm",
    `args customConfigs headers parameters parametersJsonSchema partMetadata response
    responseJsonSchema responseSchema schema`,
  ),
  ...each("cap", "candidateCount maxOutputTokens"),
  ...each("price", "imageConfig mediaResolution modelConfig responseModalities speechConfig"),
  ...each("model", "model modelName"),
  ...each("unmetered", "autoMode llmRanker"),
  // Among them are the operator's secrets and service accounts, with which a tool could sign in.
  ...each(
    "state",
    `apiKeySecret apiKeySecretVersion credentialSecret fileSearchStoreNames gcsUri
    googleServiceAccountConfig oauthConfig oidcConfig`,
  ),
  ["fileUri", fileUri],
  ["voice", ({ value }) => (/^voices?[/_]/.test(asName(value) ?? "") ? "state" : "harmless")],
]);

const tools = new Map<string, Effect>([
  ...each("harmless", "computerUse functionDeclarations"),
  ...each(
    "price",
    `codeExecution enterpriseWebSearch exaAiSearch fileSearch googleMaps googleSearch
    googleSearchRetrieval mcpServers parallelAiSearch urlContext`,
  ),
  ...each("state", "retrieval"),
]);

function mediaOf(part: JsonRecord): Media | undefined {
  const attachment = part.inlineData ?? part.inline_data ?? part.fileData ?? part.file_data;
  if (!isRecord(attachment)) return undefined;
  return mediaOfType(asName(attachment.mimeType ?? attachment.mime_type) ?? "");
}

/** Gemini's requests, in which every name may be written in camelCase or in snake_case. */
export const request: RequestGrammar = {
  catalogOf,
  fields,
  members,
  tools,
  nameOf: (key) => key.replace(/(?<!^)_([a-z])/g, (_, letter: string) => letter.toUpperCase()),
  toolTypesOf: (part, within) =>
    within === "tools" ? Object.keys(part).filter((key) => part[key] !== null) : [],
  idKindOf,
  prompt: PROMPT,
  mediaOf,
};
