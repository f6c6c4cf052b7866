import { SIZES } from "../llm/compatible.ts";
import { endpointPattern, modelInPath, SEGMENT, VERTEX_LOCATION } from "../llm/paths.ts";
import type { LlmEndpoint } from "../llm/request.ts";
import { readMaxUses } from "../llm/tool-uses.ts";

/** The Messages endpoint. A cap of 0 warms the cache. */
const MESSAGES: LlmEndpoint = {
  kind: "generate",
  sizes: { ...SIZES, caps: [["max_tokens"]], allowsZero: true },
  readToolUses: readMaxUses,
};

const VERTEX = `${VERTEX_LOCATION}/publishers/anthropic/models/(${SEGMENT})(:rawPredict|:streamRawPredict)`;
const PATH = endpointPattern(`(?:/messages(/count_tokens)?|${VERTEX})`);

export function endpointOf(path: string): LlmEndpoint | undefined {
  const match = PATH.exec(path);
  if (!match) return undefined;
  const [, counts, segment, method = ""] = match;
  if (counts !== undefined || segment === "count-tokens") return { kind: "count" };
  if (segment === undefined) return MESSAGES;
  const inPath = modelInPath(path, segment, method);
  return inPath && { ...MESSAGES, inPath };
}
