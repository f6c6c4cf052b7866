import { valueAt, type JsonRecord } from "../../http/json.ts";
import { firstSet, type Media, type PromptGrammar } from "../../llm/input.ts";
import { endpointPattern, type Endpoint } from "../../llm/request.ts";

const ENDPOINTS = new Map<string, Endpoint>([
  [
    "chat/completions",
    {
      kind: "generate",
      caps: [["max_completion_tokens"], ["max_tokens"]],
      choices: [["n"]],
      mustAskForUsage: true,
    },
  ],
  [
    "completions",
    {
      kind: "generate",
      caps: [["max_tokens"]],
      choices: [["n"], ["best_of"]],
      mustAskForUsage: true,
    },
  ],
  ["responses", { kind: "generate", caps: [["max_output_tokens"]] }],
  ["responses/input_tokens", { kind: "count" }],
  ["embeddings", { kind: "embed" }],
]);

const PATH = endpointPattern(`(?:/deployments/([\\w.-]+))?/(${[...ENDPOINTS.keys()].join("|")})`);

export function endpointOf(path: string, _: unknown, body?: JsonRecord): Endpoint | undefined {
  const [, deployment, name = ""] = PATH.exec(path) ?? [];
  const endpoint = ENDPOINTS.get(name);
  if (!endpoint) return undefined;
  // A list of numbers is one prompt, given as token ids.
  const prompts = Array.isArray(body?.prompt)
    ? body.prompt.filter((it) => typeof it !== "number").length
    : 0;
  const withModel = (model: string): string =>
    `${path.slice(0, -`${deployment}/${name}`.length)}${encodeURIComponent(model)}/${name}`;
  return {
    ...endpoint,
    prompts: Math.max(1, prompts),
    inPath: deployment === undefined ? undefined : { model: deployment, withModel },
  };
}

const MEDIA = new Map<unknown, Media>([
  ["image_url", "image"],
  ["input_image", "image"],
  ["computer_screenshot", "image"],
  ["image_generation_call", "image"],
  ["input_audio", "audio"],
  ["audio_url", "audio"],
  ["file", "file"],
  ["input_file", "file"],
  ["video_url", "file"],
]);

const STATE_KEYS = [
  "previous_response_id",
  "conversation",
  "background",
  "file_id",
  "file_ids",
  "vector_store_ids",
  "container_id",
  "skill_id",
];

function stateIn(part: JsonRecord): string | undefined {
  // As a setting of image generation, `background` is a word.
  const key = firstSet(
    part,
    STATE_KEYS.filter((it) => it !== "background" || part.type !== "image_generation"),
  );
  if (key !== undefined) return key;
  const isBareId =
    "id" in part && Object.keys(part).every((it) => it === "id" || part[it] === null);
  if (part.type === "item_reference" || isBareId) return "An item given by its id";
  if (part.type === "reasoning" && !part.encrypted_content && !valueAt(part, "/content/0"))
    return "A reasoning item without encrypted_content";
  if (typeof part.container === "string") return "container";
  return valueAt(part, "/prompt/id") === undefined ? undefined : "prompt.id";
}

const FREE_FORM = new Set([
  "parameters",
  "schema",
  "metadata",
  "variables",
  "headers",
  "logit_bias",
]);

export const prompt: PromptGrammar = {
  members: [
    "messages",
    "input",
    "instructions",
    "prompt",
    "suffix",
    "tools",
    "functions",
    "response_format",
    "text",
    "prediction",
  ],
  freeForm: FREE_FORM,
  mediaOf: ({ type }) => MEDIA.get(type),
  stateIn,
};
