import { describe, expect, test } from "vitest";
import { finalCost } from "../../../../../src/core/cost/final-cost.ts";
import { PROTOCOLS } from "../../../../../src/core/protocols/index.ts";
import { relayed } from "../../../../../tools/fuzz/relayed.ts";
import { data } from "../../../../support/provider.ts";

const QUOTE = { kind: "model", inputTokens: 9000, outputTokens: 50_000 };
const DONE = "data: [DONE]\n\n";

const byteByByte = (text) => Array.from(Buffer.from(text), (byte) => Uint8Array.of(byte));

function charge(evidence) {
  const { tokens, basis } = finalCost(QUOTE, "working", evidence);
  const { input = 0, cached = 0, cacheWrite = 0, output = 0 } = evidence.usage ?? {};
  return { tokens, basis, kinds: [input, cached, cacheWrite, output] };
}

function plain(protocol, text) {
  const scanner = PROTOCOLS[protocol].createBodyScanner();
  for (const byte of byteByByte(text)) scanner.push(byte);
  return charge(scanner.observedUsage());
}

function streamed(protocol, text, format = "sse") {
  const { output, report } = relayed({ protocol, format }, byteByByte(text));
  return { ...charge(report.evidence), failure: report.failure, text: output.toString() };
}

const events = (all) => all.map(data).join("");
const say = (content, more) => ({ choices: [{ index: 0, delta: { content } }], ...more });
const stop = (more) => ({ choices: [{ index: 0, delta: {}, finish_reason: "stop" }], ...more });
const chat = (input, output, more) => ({
  prompt_tokens: input,
  completion_tokens: output,
  ...more,
});
const claude = (input, output, more) => ({ input_tokens: input, output_tokens: output, ...more });
const start = (usage) => ({ type: "message_start", message: { usage } });
const end = (usage) => ({ type: "message_delta", delta: { stop_reason: "end_turn" }, usage });
const USAGE = chat(70, 5);

// Each result is fresh input, cached input, cache writes and output.
// prettier-ignore
test.for([
  ["under x_groq", "openai", { x_groq: { usage: USAGE } }, [70, 0, 0, 5]],
  ["in two places", "openai", { x_groq: { usage: USAGE }, usage: USAGE }, [70, 0, 0, 5]],
  ["in each choice", "openai", { choices: [{ index: 0, usage: USAGE }, { index: 1, usage: chat(70, 8) }] }, [70, 0, 0, 13]],
  ["in choices and for all", "openai", { choices: [{ index: 0, usage: chat(70, 13) }, { index: 1, usage: chat(70, 13) }], usage: chat(70, 13) }, [70, 0, 0, 13]],
  ["in a result", "openai", { success: true, result: { usage: USAGE } }, [70, 0, 0, 5]],
  ["in a response", "gemini", { response: { usageMetadata: { promptTokenCount: 70, totalTokenCount: 75 } } }, [70, 0, 0, 5]],
  ["in llama.cpp's timings", "openai", { timings: { cache_n: 20, prompt_n: 50, predicted_n: 5 } }, [50, 20, 0, 5]],
  ["beside timings", "openai", { usage: USAGE, timings: { prompt_n: 1, predicted_n: 6 } }, [70, 0, 0, 5]],
  ["in Ollama's words", "openai", { prompt_eval_count: 70, eval_count: 5 }, [70, 0, 0, 5]],
  ["in Cohere's words", "openai", { usage: { billed_units: claude(70, 5), tokens: claude(270, 9) } }, [70, 0, 0, 5]],
  ["in Bedrock's words", "openai", { usage: { inputTokens: 50, cacheReadInputTokens: 20, outputTokens: 5, totalTokens: 75 } }, [50, 20, 0, 5]],
  ["in snake case", "gemini", { usage_metadata: { prompt_token_count: 70, thoughts_token_count: 5 } }, [70, 0, 0, 5]],
  ["in OpenAI's words", "anthropic", { usage: chat(70, 5, { cached_tokens: 20 }) }, [50, 20, 0, 5]],
  ["as text and fractions", "openai", { usage: chat("70", 4.2) }, [70, 0, 0, 5]],
  ["beside zeros in other words", "openai", { usage: { ...chat(0, 0), ...claude(70, 5) } }, [70, 0, 0, 5]],
  ["with Mistral's cache", "openai", { usage: chat(70, 5, { num_cached_tokens: 20 }) }, [50, 20, 0, 5]],
  ["with DeepSeek's cache", "openai", { usage: chat(70, 5, { prompt_cache_hit_tokens: 20 }) }, [50, 20, 0, 5]],
  ["with Claude's cache inside the prompt", "openai", { usage: chat(70, 5, { cache_creation_input_tokens: 20, total_tokens: 75 }) }, [50, 0, 20, 5]],
  ["with Claude's cache beside the prompt", "openai", { usage: chat(70, 5, { cache_read_input_tokens: 20, total_tokens: 95 }) }, [70, 20, 0, 5]],
  ["with cache writes by lifetime only", "anthropic", { usage: claude(70, 5, { cache_creation: { ephemeral_1h_input_tokens: 20 } }) }, [70, 0, 20, 5]],
  ["with reasoning in the total only", "openai", { usage: chat(70, 5, { total_tokens: 175 }) }, [70, 0, 0, 105]],
  ["with reasoning beyond the output", "openai", { usage: chat(70, 5, { reasoning_tokens: 100 }) }, [70, 0, 0, 105]],
  ["with Perplexity's research", "openai", { usage: chat(70, 5, { total_tokens: 75, citation_tokens: 30, reasoning_tokens: 100 }) }, [70, 0, 0, 135]],
  ["with a hosted tool's model", "openai", { usage: claude(9, 3), tool_usage: { image_gen: claude(100, 2500), web_search: { num_requests: 1 } } }, [109, 0, 0, 2503]],
  ["with an advisor", "anthropic", { usage: claude(70, 5, { iterations: [claude(70, 5, { type: "message" }), claude(800, 90, { type: "advisor_message" })] }) }, [870, 0, 0, 95]],
  ["with many compactions", "anthropic", { usage: claude(70, 5, { iterations: Array(100).fill(claude(10, 1, { type: "compaction" })) }) }, [1070, 0, 0, 105]],
  ["and not in what a model or a caller wrote", "openai", { usage: USAGE, metadata: { usage: chat(1, 900) }, content: [{ input: { usage: chat(1, 900) } }] }, [70, 0, 0, 5]],
])("usage is read %s, from a body and from an event (%s)", ([, protocol, json, kinds]) => {
  const expected = { kinds, tokens: kinds.reduce((a, b) => a + b), basis: "reported" };
  expect(plain(protocol, JSON.stringify(json, null, 2))).toEqual(expected);
  expect(streamed(protocol, events([json, json]) + DONE)).toMatchObject(expected);
});

// prettier-ignore
test.for([
  ["zeros", "openai", [stop({ usage: USAGE }), { choices: [], usage: chat(0, 0, { total_tokens: 0 }) }], [70, 0, 0, 5]],
  ["nulls", "openai", [stop({ usage: USAGE }), { usage: chat(null, null) }, { usage: null }, { usage: {} }], [70, 0, 0, 5]],
  ["a smaller output", "openai", [stop({ usage: USAGE }), { usage: chat(70, 1) }], [70, 0, 0, 5]],
  ["the other half", "openai", [say("", { usage: { prompt_tokens: 70 } }), stop({ usage: { completion_tokens: 5 } })], [70, 0, 0, 5]],
  ["more text", "openai", [say("Hello", { usage: USAGE }), say(" there"), stop()], [70, 0, 0, 5]],
  ["zeroed input", "anthropic", [start(claude(70, 1, { cache_read_input_tokens: 20 })), end(claude(0, 5, { cache_read_input_tokens: 0 }))], [70, 20, 0, 5]],
  ["the cache's share", "anthropic", [start(claude(70, 0)), end(claude(10, 5, { cache_read_input_tokens: 60 }))], [10, 60, 0, 5]],
  ["word that all was cached", "anthropic", [start(claude(70, 0)), end(claude(0, 5, { cache_read_input_tokens: 70 }))], [0, 70, 0, 5]],
  ["a report without iterations", "anthropic", [end(claude(70, 1, { iterations: [claude(900, 10, { type: "compaction" })] })), end(claude(70, 5))], [970, 0, 0, 15]],
  ["a report without thoughts", "gemini", [{ usageMetadata: { promptTokenCount: 70, thoughtsTokenCount: 30 } }, { candidates: [{ finishReason: "STOP" }], usageMetadata: { candidatesTokenCount: 5 } }], [70, 0, 0, 35]],
])("a report stands when it is followed by %s (%s)", ([, protocol, all, kinds]) => {
  const expected = { kinds, basis: "reported" };
  expect(streamed(protocol, events(all))).toMatchObject({ ...expected, failure: undefined });
  expect(plain(protocol, JSON.stringify(all))).toMatchObject(expected);
});

describe("framing", () => {
  const [first, last] = [say("Hi"), stop({ usage: USAGE })].map((it) => JSON.stringify(it));
  const whole = { choices: [{ message: { content: "Hi" } }], usage: USAGE };

  test.for([
    ["no last blank line", `data: ${first}\n\ndata: ${last}\n`],
    ["no last line end", `data: ${first}\n\ndata: ${last}`],
    ["an unfinished [DONE]", `data: ${last}\n\ndata:[DONE] `],
    ["no space after the colon", `data:${first}\r\rdata:${last}\r\r`],
    ["no blank lines", `data: ${first}\ndata: ${last}\ndata: [DONE]\n`],
    ["a doubled field", `data: data: ${last}\n\n`],
    ["a BOM in the middle", `data: ${first}\n\n\ufeffdata: ${last}\n\n`],
    ["data on several lines", `data: ${last.replace(",", ",\ndata: ")}\n\n`],
    ["usage behind [DONE]", `data: ${first}\n\n${DONE}data: ${last}\n\n`],
    ["junk behind [DONE]", `data: ${last}\n\n${DONE}0`],
    ["NDJSON", `${first}\n${last}\n`],
    ["a list", `[${first},\n${last}]`],
    ["a whole answer", JSON.stringify(whole, null, 2)],
  ])("with %s, a stream is passed on as it is and charged as reported", ([, text]) => {
    const expected = { tokens: 75, basis: "reported" };
    expect(streamed("openai", text)).toMatchObject({ ...expected, text, failure: undefined });
    expect(plain("openai", `\ufeff${text.replace('\ndata: "', '"')}`)).toMatchObject(expected);
  });

  test("NDJSON is read line by line", () => {
    const text = `${first}\r\n${last}`;
    expect(streamed("openai", text, "ndjson")).toMatchObject({ tokens: 75, text });
  });

  test("a last event is closed if an error must follow, and left out if it is cut", () => {
    const broken = { failure: "upstream_broken", text: `data: ${first}\n\n` };
    expect(streamed("openai", `data: ${first}`)).toMatchObject(broken);
    expect(streamed("openai", `${broken.text}data: ${last.slice(0, -1)}`)).toMatchObject(broken);
  });

  test("an opening report does not end a stream", () => {
    const text = events([{ choices: [], usage: chat(70, 0) }, say("Hi")]);
    expect(streamed("openai", text).failure).toBe("upstream_broken");
  });
});

describe("errors under a 200", () => {
  const error = { message: "Busy", input: "a" };
  const created = { type: "response.created", response: { error: null, usage: null } };
  const failed = { type: "response.failed", response: { error, usage: claude(0, 0) } };
  const FREE = { tokens: 0, basis: "refunded" };

  test.for([
    ["openai", [{ error }]],
    ["openai", [say(""), { error: "Busy" }]],
    ["openai", [created, failed]],
    ["anthropic", [{ type: "ping" }, { type: "error", error }]],
    ["gemini", [{ error }]],
  ])("cost nothing alone (%s, %j)", ([protocol, all]) => {
    expect(streamed(protocol, events(all))).toMatchObject({ ...FREE, failure: undefined });
    expect(plain(protocol, JSON.stringify(all.at(-1)))).toMatchObject(FREE);
  });

  test.for([
    ["text", [say("Hi"), { error }]],
    ["hidden work", [created, { type: "response.output_item.added" }, { type: "error" }]],
  ])("do not make %s free", ([, all]) => {
    expect(streamed("openai", events(all)).tokens).toBeGreaterThanOrEqual(QUOTE.inputTokens);
  });
});

test("a stream that is cut short costs its last report, and an estimate of what followed", () => {
  const reported = say("word ".repeat(100), { usage: chat(70, 40) });
  expect(streamed("openai", events([reported])).tokens).toBe(110);
  expect(streamed("openai", events([reported, say("word")])).tokens).toBe(112);
});

test("an opening report does not stand for a long answer", () => {
  const text = { type: "content_block_delta", delta: { text: "word ".repeat(100) } };
  const { tokens, basis } = streamed("anthropic", events([start(claude(70, 1)), text, end()]));
  expect([tokens > 160, basis]).toEqual([true, "estimated"]);
});

test("each text of Vertex AI's largest batch of embeddings is charged", () => {
  const embeddings = { statistics: { truncated: false, token_count: 4 }, values: [0.5, -0.25] };
  const predictions = Array.from({ length: 250 }, () => ({ embeddings }));
  expect(plain("gemini", JSON.stringify({ predictions }))).toEqual({
    tokens: 1000,
    basis: "reported",
    kinds: [1000, 0, 0, 0],
  });
});
