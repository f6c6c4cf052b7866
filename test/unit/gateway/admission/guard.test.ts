import { describe, expect, test } from "vitest";
import { FINDINGS_MAX } from "../../../../src/core/protocols/llm/guard.ts";
import { quote } from "../../../../src/gateway/admission/quote.ts";
import { describeCall } from "../../support/llm.ts";
import { parseWith } from "../../support/policy.ts";

const { policy } = parseWith(`
[plans.one]
models = ["m"]
[plans.capped]
max_output = 2000
[plans.counted.limits]
cheap = { requests = "5/day", when = { model = ["cheap", "gpt-image-*"] } }

[upstreams.llm]
url = "https://llm.example.com"
prices = { m = { input = 2, output = 8 }, cheap = { input = 1, output = 4 }, dear = { input = 1, output = 9 }, "gpt-image-1" = { input = 5, output = 40 } }

[[routes]]
name = "strict"
path = "/strict/*"
upstream = "llm"
protocol = "openai"

[[routes]]
name = "open"
path = "/open/*"
upstream = "llm"
protocol = "openai"
provider_state = true
allow = ["my_option", "my_tool", "myTool", "lora", "openrouter:advisor", "code_interpreter", "file_search", "googleMaps"]
`);

function classifyResponse(name, body, { route = "strict", plan = "free" } = {}) {
  const routed = policy.routes.find((it) => it.name === route);
  const { code = "admitted", message } = quote(describeCall(name, body), routed, policy.plan(plan));
  return { code, message };
}

const said = (part, role = "user") => ({ messages: [{ role, content: [part] }] });
const parts = (part) => ({ contents: [{ role: "user", parts: [part] }] });
const added = (definition) =>
  said({ type: "tool_addition", tool: { type: "tool_definition", definition } }, "system");
const advisor = (model) => ({ type: "advisor_20260301", name: "advisor", model });

// prettier-ignore
test.each([
  ["responses", "resp_1", { previous_response_id: "resp_1" }],
  ["responses", "conv_1", { conversation: { id: "conv_1" } }],
  ["responses", "pmpt_1", { prompt: { id: "pmpt_1" } }],
  ["responses", undefined, { background: true }],
  ["responses", "msg_1", { input: [{ id: "msg_1", type: null }] }],
  ["responses", "msg_1", { input: [{ type: "item_reference", id: "msg_1", note: "x" }] }],
  ["responses", "rs_1", { input: [{ type: "reasoning", id: "rs_1", summary: [] }] }],
  ["responses", "ig_1", { input: [{ type: "image_generation_call", id: "ig_1" }] }],
  ["responses", "ws_1", { input: [{ type: "web_search_call", id: "ws_1", status: "completed" }] }],
  ["responses", "vs_1", { input: [{ type: "additional_tools", tools: [{ type: "file_search", vector_store_ids: ["vs_1"] }] }] }],
  ["responses", "cntr_1", { tools: [{ type: "code_interpreter", container: "cntr_1" }] }],
  ["responses", "tun_1", { tools: [{ type: "mcp", tunnel_id: "tun_1" }] }],
  ["responses", "resp_1", { input: "Hi", request_id: "resp_1" }],
  ["responses", "resp_1", { prompt_cache_options: { comparison_response_id: "resp_1" } }],
  ["compact", "resp_1", { previous_response_id: "resp_1" }],
  ["chat", "audio_1", { messages: [{ role: "assistant", audio: { id: "audio_1" } }] }],
  ["chat", "voice_1", { audio: { format: "mp3", voice: { id: "voice_1" } } }],
  ["chat", "s3://bucket/a.png", said({ type: "image_url", image_url: { url: "s3://bucket/a.png" } })],
  ["chat", "seen", said({ type: "image_url", image_url: null, uuid: "seen" })],
  ["chat", "@preset/p", { preset: "@preset/p" }],
  ["chat", "cachedContents/1", { extra_body: { google: { cached_content: "cachedContents/1" } } }],
  ["anthropic", "msg_1", { thread: { type: "continue", previous_message_id: "msg_1" } }],
  ["anthropic", undefined, { thread: { type: "fork", from: "msg_1" } }],
  ["anthropic", "msg_1", { diagnostics: { previous_message_id: "msg_1" } }],
  ["anthropic", "r", { resumption: { type: "enabled", token: "r" } }],
  ["anthropic", "c", { fallback_credit_token: "c" }],
  ["anthropic", "container_1", { container: { id: "container_1" } }],
  ["anthropic", "skill_1", { container: { skills: [{ type: "custom", skill_id: "skill_1" }] } }],
  ["gemini", "t", { continuation_token: "t" }],
  ["gemini", undefined, { outputConfig: { outputUriPrefix: "gs://bucket/" } }],
  ["gemini", "fileSearchStores/1", { tools: { file_search: { file_search_store_names: ["fileSearchStores/1"] } } }],
  ["gemini", undefined, { tools: [{ retrieval: { vertexAiSearch: { datastore: "d" } } }] }],
  ["gemini", "secrets/1", { tools: [{ googleMaps: { authConfig: { apiKeyConfig: { apiKeySecret: "secrets/1" } } } }] }],
  ...["gs://b/a", "files/1", "https://storage.googleapis.com/b/a", "https://proxy.example.com/v1beta/files/1"]
    .map((uri) => ["gemini", uri, parts({ file_data: { file_uri: uri } })]),
])("%s names the stored %s, in %j", (name, id, body) => {
  const stored = describeCall(name, body).findings.filter(({ kind }) => kind === "state");
  expect(stored.map(({ value }) => value)).toEqual([id]);
  // An id that an answer can make is left for the tenant's object to check.
  const isOwnable = /^(?:(?:resp|msg|rs|ig|ws|cntr|audio|container)_1|[rct])$/.test(id) && !body.request_id;
  expect(stored[0].providerId?.split(":")[1]).toBe(isOwnable ? id : undefined);
  const { code, message = "" } = classifyResponse(name, body);
  expect(code === "provider_state").toBe(!isOwnable);
  expect(/`store: false`.*`provider_state`/.test(message)).toBe(!isOwnable);
  expect(classifyResponse(name, body, { route: "open" }).code).toBe("admitted");
});

const own = { id: "1", file_id: "f", model: "dear", container: "c", tools: [{ type: "odd" }] };
const schema = { type: "object", properties: { id: { type: "string" } }, default: own };

// prettier-ignore
test.each([
  ["chat", { top_k: 40, some_switch: true, unused: null, models: [] }],
  ["chat", { chat_template_kwargs: own, guided_json: schema, metadata: own, samplers: ["top_k"] }],
  ["chat", { tools: [{ function: { name: "f", parameters: schema } }], plugins: [{ id: "response-healing" }] }],
  ["chat", { moderation: { model: "omni-moderation-latest" }, request_id: "mine" }],
  ["chat", said({ type: "image_url", image_url: { url: "data:image/png;base64,AA" } })],
  ["chat", said({ type: "image_url", image_url: { url: "https://storage.googleapis.com/b/a.png" } })],
  ["responses", { input: [{ type: "mcp_list_tools", id: "1", tools: [{ name: "f", input_schema: schema, annotations: own }] }] }],
  ["responses", { input: [{ type: "tool_search_call", id: "1", arguments: own }] }],
  ["responses", { input: [{ type: "reasoning", id: "rs_1", encrypted_content: "AA" }] }],
  ["responses", { tools: [{ type: "function", name: "f", output_schema: schema }], text: { format: { schema } } }],
  // Codex CLI and Claude Code send these, though the SDKs' types lack them.
  ["responses", { client_metadata: { "x-codex-installation-id": "1", model: "dear" } }],
  ["anthropic", { safeguards: [{ type: "dangerous_tool_use", classifier_context: own }] }],
  ["anthropic", { thread: { type: "create" }, resumption: { type: "enabled" }, diagnostics: { previous_message_id: null } }],
  ["anthropic", { container: { skills: [{ type: "anthropic", skill_id: "pptx" }] } }],
  ["anthropic", said({ type: "fallback", from: { model: "dear" }, to: { model: "cheap" } }, "assistant")],
  ["anthropic", { ...added({ name: "f", input_schema: schema }), tools: [{ type: "mcp_toolset", configs: { model: {} } }] }],
  ["gemini", { tools: [{ function_declarations: [{ name: "f", parameters_json_schema: schema }] }], ...parts({ functionCall: { args: own } }) }],
  ["gemini", { requests: [{ model: "models/m" }], ...parts({ fileData: { fileUri: "https://example.com/files/a.pdf" } }) }],
])("%s admits %j", (name, body) => {
  expect(classifyResponse(name, body, { plan: "one" })).toEqual({ code: "admitted" });
});

// prettier-ignore
test.each([
  ["chat", "my_option", { my_option: "x" }],
  ["anthropic", "my_option", { my_option: { id: "x" } }],
  ["gemini", "my_option", { my_option: [] }],
  ["chat", "lora", { lora: [{ id: 0, scale: 1 }] }],
  ["chat", "my_tool", { tools: [{ my_tool: {} }] }],
  ["chat", "my_tool", { messages: [{ role: "system", tools: [{ type: "my_tool" }] }] }],
  ["responses", "my_tool", { tools: [{ type: "namespace", tools: [{ type: "my_tool" }] }] }],
  ["responses", "my_tool", { input: [{ type: "tool_search_output", tools: [{ type: "my_tool" }] }] }],
  ["anthropic", "my_tool", added({ type: "my_tool" })],
  ["gemini", "myTool", { tools: [{ functionDeclarations: [], myTool: {} }] }],
])("%s refuses %s in %j, unless the route allows it", (name, unknown, body) => {
  expect(classifyResponse(name, body)).toEqual({
    code: "bad_request",
    message: expect.stringMatching(new RegExp(`"${unknown}".*\`allow\``)),
  });
  expect(classifyResponse(name, body, { route: "open" }).code).toBe("admitted");
});

test.each([{ extra_body: { max_tokens: 9999 } }, { plugins: [{ id: "fusion" }] }])(
  "a known field is refused where it holds more: %j",
  (body) => expect(classifyResponse("chat", body).code).toBe("bad_request"),
);

// prettier-ignore
describe.each([
  ["anthropic", "a tool", (model) => ({ tools: [advisor(model)] })],
  ["anthropic", "a message", (model) => added(advisor(model))],
  ["anthropic", "fallbacks", (model) => ({ fallbacks: [{ model }] })],
  ["chat", "models", (model) => ({ models: [model] })],
  ["chat", "an allowed tool", (model) => ({ tools: [{ type: "openrouter:advisor", parameters: { model } }] })],
  ["gemini", "routing", (model) => ({ generation_config: { routing_config: { manual_mode: { model_name: model } } } })],
])("a second model on %s, in %s", (name, _, bodyWith) => {
  test.each([
    ["cheap", "free", "admitted"],
    ["cheap", "one", "model_not_allowed"],
    ["cheap", "capped", "bad_request"],
    ["cheap", "counted", "bad_request"],
    ["dear", "free", "bad_request"],
    ["unpriced", "free", "bad_request"],
  ])("%s on the plan %s: %s", (model, plan, code) => {
    expect(classifyResponse(name, bodyWith(model), { route: "open", plan }).code).toBe(code);
  });
});

test("fallbacks that the provider would choose are refused", () => {
  expect(classifyResponse("anthropic", { fallbacks: "default" }).code).toBe("bad_request");
});

test.each([
  [undefined, "capped", "admitted"],
  [undefined, "one", "model_not_allowed"],
  [undefined, "counted", "bad_request"],
  ["m", "one", "admitted"],
])("an image tool with the model %s, on the plan %s: %s", (model, plan, code) => {
  const body = { tools: [{ type: "image_generation", model, background: "auto" }] };
  expect(classifyResponse("responses", body, { plan }).code).toBe(code);
});

test("what changes the price or the cap is reported", () => {
  const { findings } = describeCall("anthropic", {
    max_tokens: 5,
    speed: "fast",
    system: [{ type: "text", text: "Hi", cache_control: { ttl: "1h" } }],
    tools: [{ type: "web_search_20250305", name: "web_search" }],
  });
  expect(findings).toEqual([
    { kind: "cap", name: "max_tokens", value: "5" },
    { kind: "price", name: "speed", value: "fast", surcharge: { kind: "tier", tier: "fast" } },
    { kind: "price", name: "ttl", value: "1h", surcharge: { kind: "hourCache" } },
    { kind: "price", name: "web_search_20250305", surcharge: { kind: "fee", fee: "webSearch" } },
  ]);
});

test("findings beyond the bound become one that names no id", () => {
  const findingsOf = (length) =>
    describeCall("responses", { input: Array.from({ length }, (_, id) => ({ id: `i${id}` })) })
      .findings;
  expect(findingsOf(FINDINGS_MAX).at(-1).value).toBe(`i${FINDINGS_MAX - 1}`);
  expect(findingsOf(3 * FINDINGS_MAX).slice(FINDINGS_MAX)).toEqual([
    { kind: "state", name: "more than 1000 names" },
  ]);
});
