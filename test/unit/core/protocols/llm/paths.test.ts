import { expect, test } from "vitest";
import { describeAt } from "../../../support/llm.ts";

const VERTEX = "/v1beta1/projects/example.com:p/locations/us-east5";

// prettier-ignore
test.each([
  ["openai", "/v1/responses/compact?beta=true", "in-body"],
  ["openai", "/v1beta/openai/chat/completions", "in-body"],
  ["openai", "/models/chat/completions?api-version=1", "in-body"],
  ["openai", `${VERTEX}/endpoints/openapi/chat/completions`, "in-body"],
  ["openai", "/openai/deployments/my%20model:2/embeddings", "my model:2"],
  ["anthropic", `${VERTEX}/publishers/anthropic/models/c@1:streamRawPredict`, "c@1"],
  ["anthropic", `${VERTEX}/publishers/anthropic/models/count-tokens:rawPredict`, "in-body"],
  ["gemini", "/v1beta/models/m%2D1:generateContent?%24alt=json%3Benum-encoding%3Dint", "m-1"],
  ["gemini", "/v1beta/tunedModels/t-1:streamGenerateContent?alt=sse", "tunedModels/t-1"],
  ["gemini", `${VERTEX}/endpoints/12:generateContent`, "endpoints/12"],
  ["gemini", `${VERTEX}/publishers/meta/models/l:computeTokens`, "meta/l"],
])("%s reads POST %s as a call of %s", (protocol, path, model) => {
  expect(describeAt(protocol, path, { model: "in-body" }).calls).toEqual([{ model }]);
});

// prettier-ignore
test.each([
  ["openai", "/openai/deployments/a%20b/chat/completions", "c d", "/openai/deployments/c%20d/chat/completions"],
  ["anthropic", `${VERTEX}/publishers/anthropic/models/a:rawPredict`, "c@1", `${VERTEX}/publishers/anthropic/models/c@1:rawPredict`],
  ["gemini", "/v1beta/tunedModels/t:generateContent", "m", "/v1beta/models/m:generateContent"],
  ["gemini", "/v1beta/models/m:generateContent", "tunedModels/t", "/v1beta/tunedModels/t:generateContent"],
  ["gemini", `${VERTEX}/endpoints/1:generateContent`, "m", `${VERTEX}/publishers/google/models/m:generateContent`],
  ["gemini", `${VERTEX}/endpoints/1:generateContent`, "meta/l", `${VERTEX}/publishers/meta/models/l:generateContent`],
])("%s moves %s to the model %s", (protocol, path, model, moved) => {
  expect(describeAt(protocol, path, {}).generation.rewrite("{}", { model })).toEqual({ path: moved });
});

test.each([
  ["openai", "/v1/models?limit=5", undefined],
  ["openai", "/v1/models/ft:gpt:org::a1", "ft:gpt:org::a1"],
  ["openai", "/v1/models/meta/llama:8b", "meta/llama:8b"],
  ["openai", "/v1beta/openai/models/models%2Fm", "models/m"],
  ["anthropic", "/v1/models/c%401?beta=true", "c@1"],
  ["gemini", "/v1beta/tunedModels?pageSize=5", undefined],
  ["gemini", "/v1beta1/publishers/google/models/m", "m"],
])("%s reads GET %s as asking for the model %s", (protocol, path, model) => {
  expect(describeAt(protocol, path).catalog).toEqual({ model });
});

test.each([
  ["openai", "/openai/deployments/small%2Fx/chat/completions", {}],
  ["openai", "/openai/deployments/small%252Fx/chat/completions", {}],
  ["openai", "/openai/deployments/%ff/chat/completions", {}],
  ["openai", "/v1beta/models/veo/operations/1"],
  ["gemini", "/v1beta/models/small%2Fx:generateContent", {}],
  ["gemini", "/v1beta/models/m:generateContent?$alt=proto", {}],
  ["gemini", "/v1beta/models/m:generateContent?$fields=candidates", {}],
  ["gemini", `${VERTEX}/publishers/google/models/imagen-4.0:predict`, {}],
  ["gemini", `${VERTEX}/publishers/google/models/multimodalembedding@001:predict`, {}],
  ["gemini", `${VERTEX}/endpoints/text-embedding-005:predict`, {}],
  ["gemini", "/v1beta/models/veo/operations/1"],
  ["gemini", "/v1beta/tunedModels/t:getIamPolicy"],
])("%s does not offer %s", (protocol, path, ...body) => {
  expect(describeAt(protocol, path, ...body).code).toBe("no_route");
});

test.each(["gemini-embedding-001", "text-embedding-005", "text-multilingual-embedding-002"])(
  "Vertex AI's :predict embeds with %s",
  (model) => {
    const { generation, findings } = describeAt(
      "gemini",
      `${VERTEX}/publishers/google/models/${model}:predict`,
      { instances: [{ content: "word ".repeat(500) }], parameters: { autoTruncate: false } },
    );
    expect(findings).toEqual([]);
    expect(generation).toMatchObject({ model, choices: 0, takesCap: false });
    expect(generation.inputTokens).toBeGreaterThan(450);
  },
);
