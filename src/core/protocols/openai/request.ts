import type { JsonRecord } from "../../../lib/util/json.ts";
import { SIZES } from "../llm/compatible.ts";
import { endpointPattern, modelInPath, SEGMENT, VERTEX_LOCATION } from "../llm/paths.ts";
import type { LlmEndpoint } from "../llm/request.ts";
import { readMaxToolCalls } from "../llm/tool-uses.ts";
import { imageRequest, imageTokensMax } from "./images.ts";

const ENDPOINTS: Readonly<Record<string, LlmEndpoint>> = {
  "chat/completions": {
    kind: "generate",
    // A server that does not go by `max_tokens` refuses it. Many ignore `max_completion_tokens`.
    sizes: { ...SIZES, caps: [["max_tokens"]], usesCapField: true },
    mustAskForUsage: true,
  },
  completions: {
    kind: "generate",
    sizes: { ...SIZES, caps: [["max_tokens"]], allowsZero: true },
    mustAskForUsage: true,
  },
  responses: {
    kind: "generate",
    sizes: { ...SIZES, caps: [["max_output_tokens"]] },
    readToolUses: readMaxToolCalls,
  },
  "responses/compact": { kind: "generate" },
  "responses/input_tokens": { kind: "count" },
  embeddings: { kind: "embed" },
  moderations: { kind: "embed", defaultModel: "omni-moderation-latest" },
  "images/generations": {
    kind: "generate",
    grammar: imageRequest,
    sizes: { caps: [], choices: SIZES.choices },
    imageTokensMax,
  },
};

const AZURE = `/deployments/(${SEGMENT})|/models`;
const VERTEX = `${VERTEX_LOCATION}/endpoints/(?:openapi|(${SEGMENT}))`;
const PATH = endpointPattern(`(?:${AZURE}|${VERTEX})?/(${Object.keys(ENDPOINTS).join("|")})`);

export function endpointOf(path: string, _: unknown, body?: JsonRecord): LlmEndpoint | undefined {
  const [, deployment, vertexEndpoint, name = ""] = PATH.exec(path) ?? [];
  const endpoint = ENDPOINTS[name];
  const segment = deployment ?? vertexEndpoint;
  const inPath = segment === undefined ? undefined : modelInPath(path, segment, `/${name}`);
  if (!endpoint || (segment !== undefined && !inPath)) return undefined;
  // A list of numbers is one prompt, given as token ids.
  const prompts = Array.isArray(body?.prompt)
    ? body.prompt.filter((it) => typeof it !== "number").length
    : 0;
  return { ...endpoint, prompts: Math.max(1, prompts), inPath };
}
