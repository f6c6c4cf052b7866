import { json } from "node:stream/consumers";
import { SSE, sse } from "./events.ts";

export const JSON_TYPE = { "content-type": "application/json" };
export const TOOL = { name: "weather", arguments: { city: "Київ" } };
const TOOL_JSON = JSON.stringify(TOOL.arguments);

export const data = (value) => `data: ${JSON.stringify(value)}\n\n`;
const typed = (type, fields) => sse(type, { type, ...fields });

// Each API below is a mock of a provider's wire format. Its functions take a `usage` of
// `{ input, output, cached, written }`, where `input` includes the two kinds of cached tokens.
// A stream is `opening`, any number of `delta` or one `toolDelta`, and `closing`.

const chatUsage = (usage) =>
  usage && {
    prompt_tokens: usage.input,
    completion_tokens: usage.output,
    total_tokens: usage.input + usage.output,
    prompt_tokens_details: { cached_tokens: usage.cached ?? 0 },
  };
const chatCall = {
  id: "call_1",
  type: "function",
  function: { name: TOOL.name, arguments: TOOL_JSON },
};
const chatChunk = (choices, usage = null) =>
  data({ id: "chat_1", object: "chat.completion.chunk", choices, usage });
const chatDelta = (delta, reason = null) => chatChunk([{ index: 0, delta, finish_reason: reason }]);
const chatEnd = (usage) => `${usage ? chatChunk([], chatUsage(usage)) : ""}data: [DONE]\n\n`;

const chat = {
  protocol: "openai",
  path: () => "/v1/chat/completions",
  request: ({ model, text, cap, stream }) => ({
    model,
    messages: [{ role: "user", content: text }],
    max_completion_tokens: cap,
    stream,
  }),
  answer: ({ text, usage, tool }) => ({
    id: "chat_1",
    object: "chat.completion",
    choices: [
      {
        index: 0,
        message: { role: "assistant", ...(tool ? { tool_calls: [chatCall] } : { content: text }) },
        finish_reason: tool ? "tool_calls" : "stop",
      },
    ],
    usage: chatUsage(usage),
  }),
  opening: () => chatDelta({ role: "assistant" }),
  delta: (content) => chatDelta({ content }),
  toolDelta: () => chatDelta({ tool_calls: [{ index: 0, ...chatCall }] }),
  closing: ({ usage, tool }) => chatDelta({}, tool ? "tool_calls" : "stop") + chatEnd(usage),
};

const completions = {
  protocol: "openai",
  path: () => "/v1/completions",
  request: ({ model, text, cap, stream }) => ({ model, prompt: text, max_tokens: cap, stream }),
  answer: ({ text, usage }) => ({ choices: [{ index: 0, text }], usage: chatUsage(usage) }),
  opening: () => "",
  delta: (text) => chatChunk([{ index: 0, text, finish_reason: null }]),
  closing: ({ usage }) =>
    chatChunk([{ index: 0, text: "", finish_reason: "stop" }]) + chatEnd(usage),
};

const responseCall = {
  type: "function_call",
  call_id: "c1",
  name: TOOL.name,
  arguments: TOOL_JSON,
};

const responses = {
  protocol: "openai",
  path: () => "/v1/responses",
  request: ({ model, text, cap, stream }) => ({
    model,
    input: text,
    max_output_tokens: cap,
    stream,
  }),
  answer: ({ text, usage, tool }) => ({
    id: "resp_1",
    object: "response",
    status: "completed",
    output: [tool ? responseCall : { type: "message", content: [{ type: "output_text", text }] }],
    usage: usage && {
      input_tokens: usage.input,
      output_tokens: usage.output,
      total_tokens: usage.input + usage.output,
      input_tokens_details: { cached_tokens: usage.cached ?? 0 },
    },
  }),
  opening: () =>
    typed("response.created", { response: { id: "resp_1", status: "in_progress", usage: null } }),
  delta: (delta) => typed("response.output_text.delta", { delta }),
  toolDelta: () => typed("response.output_item.done", { item: responseCall }),
  closing: (reply) => typed("response.completed", { response: responses.answer(reply) }),
};

const anthropicUsage = (usage) =>
  usage && {
    input_tokens: usage.input - (usage.cached ?? 0) - (usage.written ?? 0),
    cache_read_input_tokens: usage.cached ?? null,
    cache_creation_input_tokens: usage.written ?? null,
    output_tokens: usage.output,
  };
const toolUse = (input) => ({ type: "tool_use", id: "toolu_1", name: TOOL.name, input });
const blockDelta = (delta) => typed("content_block_delta", { index: 0, delta });

const anthropic = {
  protocol: "anthropic",
  path: () => "/v1/messages",
  request: ({ model, text, cap, stream }) => ({
    model,
    messages: [{ role: "user", content: text }],
    max_tokens: cap,
    stream,
  }),
  answer: ({ text, usage, tool }) => ({
    id: "msg_1",
    type: "message",
    role: "assistant",
    content: [tool ? toolUse(TOOL.arguments) : { type: "text", text }],
    usage: anthropicUsage(usage),
  }),
  opening: ({ usage, tool }) =>
    typed("message_start", {
      message: { ...anthropic.answer({ usage: usage && { ...usage, output: 1 } }), content: [] },
    }) +
    typed("content_block_start", {
      index: 0,
      content_block: tool ? toolUse({}) : { type: "text", text: "" },
    }),
  delta: (text) => blockDelta({ type: "text_delta", text }),
  toolDelta: () => blockDelta({ type: "input_json_delta", partial_json: TOOL_JSON }),
  closing: ({ usage, tool }) =>
    typed("content_block_stop", { index: 0 }) +
    typed("message_delta", {
      delta: { stop_reason: tool ? "tool_use" : "end_turn" },
      usage: usage && { input_tokens: null, output_tokens: usage.output },
    }) +
    typed("message_stop"),
};

const geminiCall = { functionCall: { name: TOOL.name, args: TOOL.arguments } };
const candidates = (part, finishReason) => [
  { index: 0, content: { role: "model", parts: [part] }, finishReason },
];

const gemini = {
  protocol: "gemini",
  path: ({ model, stream }) =>
    `/v1beta/models/${model}:${stream ? "streamGenerateContent?alt=sse" : "generateContent"}`,
  request: ({ text, cap }) => ({
    contents: [{ role: "user", parts: [{ text }] }],
    generationConfig: cap === undefined ? undefined : { maxOutputTokens: cap },
  }),
  answer: ({ text, usage, tool }) => ({
    candidates: candidates(tool ? geminiCall : { text }, "STOP"),
    usageMetadata: usage && {
      promptTokenCount: usage.input,
      cachedContentTokenCount: usage.cached,
      candidatesTokenCount: usage.output,
      totalTokenCount: usage.input + usage.output,
    },
  }),
  opening: () => "",
  delta: (text) => data({ candidates: candidates({ text }) }),
  toolDelta: () => data({ candidates: candidates(geminiCall) }),
  closing: ({ usage }) => data(gemini.answer({ text: "", usage })),
};

export const APIS = { chat, completions, responses, anthropic, gemini };

/** The text of a whole stream. */
export function streamOf(api, { words = ["Hello", " there"], ...rest }) {
  const reply = { text: words.join(""), ...rest };
  const middle = reply.tool ? api.toolDelta() : words.map(api.delta).join("");
  return api.opening(reply) + middle + api.closing(reply);
}

export function sendJson(response, body, { status = 200, headers } = {}) {
  response.writeHead(status, { ...JSON_TYPE, ...headers }).end(JSON.stringify(body));
}

export function startStream(response, headers) {
  response.writeHead(200, { "content-type": SSE, ...headers }).flushHeaders();
  return response;
}

/**
 * Answers as a provider would: plain or streamed as asked, with a call if tools are offered,
 * and with usage in a stream of completions only on request. Resolves with the request's body.
 */
export async function provide(api, { request, response }, usage) {
  const body = await json(request);
  const tool = "tools" in body;
  if (body.stream || request.url.includes(":streamGenerateContent")) {
    const withholds = [chat, completions].includes(api) && !body.stream_options?.include_usage;
    startStream(response).end(streamOf(api, { tool, usage: withholds ? undefined : usage }));
  } else {
    sendJson(response, api.answer({ text: "Hello there", tool, usage }));
  }
  return body;
}
