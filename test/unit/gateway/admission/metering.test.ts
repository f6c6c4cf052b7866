import { expect, test } from "vitest";
import { finalCost } from "../../../../src/core/cost/final-cost.ts";
import { PROTOCOLS } from "../../../../src/core/protocols/index.ts";
import { quote } from "../../../../src/gateway/admission/quote.ts";
import { Refusal } from "../../../../src/lib/http/refusal.ts";
import { parseWith } from "../../support/policy.ts";

const { policy } = parseWith("[plans.capped]\nmax_output = 2000");
const PATHS = {
  openai: "/v1/chat/completions",
  anthropic: "/v1/messages",
  gemini: "/v1beta/models/m:generateContent",
};

function quoteOf(protocol, body, query = "") {
  const head = { method: "POST", url: new URL(`http://g/${query}`), headers: new Headers() };
  const value = { model: "m", ...body };
  const request = PROTOCOLS[protocol].describe(
    head,
    { text: JSON.stringify(value), value },
    PATHS[protocol],
  );
  return request instanceof Refusal
    ? request
    : quote(request, policy.routes[0], policy.plan("capped"));
}

function follow(protocol, events, body = {}) {
  const inspector = PROTOCOLS[protocol].createInspector([], {});
  for (const json of events) inspector.inspect({ json, data: JSON.stringify(json) });
  const { tokens } = finalCost(
    quoteOf(protocol, body).terms,
    "working",
    inspector.findings().evidence,
  );
  return { tokens, isComplete: inspector.mayEndOn("") };
}

const words = (count) => "word ".repeat(count);
const delta = (content, more) => ({ choices: [{ delta: { content }, ...more }] });
const long = { messages: [{ role: "user", content: words(5000) }] };

test.each([
  ["bad_request", "anthropic", { fallbacks: [{ model: "big" }] }],
  ["bad_request", "anthropic", { tools: [{ type: "advisor", model: "big" }] }],
  ["bad_request", "anthropic", { max_tokens: 16_000, thinking: { budget_tokens: 8000 } }],
  ["bad_request", "openai", { max_tokens: 0 }],
  ["provider_state", "openai", { input: [{ type: "reasoning", id: "no id", content: [] }] }],
  ["no_route", "gemini", {}, "?fields=candidates"],
  ["no_route", "gemini", {}, "?alt=proto"],
])("%s: %s, %j %s", (code, protocol, body, query) => {
  expect(quoteOf(protocol, body, query).code).toBe(code);
});

test("a stray type does not hide a message's text", () => {
  const messages = [{ ...long.messages[0], type: "image_url" }];
  expect(quoteOf("openai", { messages }).terms.inputTokens).toBeGreaterThan(5000);
});

test("usage that follows the finish stands against any estimate", () => {
  const usage = { prompt_tokens: 10, completion_tokens: 5 };
  const events = [delta(words(500), { finish_reason: "stop" }), { ...delta(""), usage }];
  expect(follow("openai", events)).toEqual({ tokens: 15, isComplete: true });
});

test("a stream is not complete while one choice goes on", () => {
  expect(
    follow("openai", [delta("a", { finish_reason: "stop" }), delta("b", { index: 1 })]).isComplete,
  ).toBe(false);
});

test("output far beyond an ignored cap is charged", () => {
  expect(follow("openai", [delta(words(500))], { max_tokens: 1 }).tokens).toBeGreaterThan(450);
});

test("an opening usage of zero does not make leaving free", () => {
  const start = {
    type: "message_start",
    message: { usage: { input_tokens: 0, output_tokens: 0 } },
  };
  expect(follow("anthropic", [start], long).tokens).toBeGreaterThan(4500);
});

test("compaction is charged on top of the totals", () => {
  const counts = { input_tokens: 20, output_tokens: 4 };
  const iterations = [
    { type: "compaction", input_tokens: 900, output_tokens: 100 },
    { type: "message", ...counts },
  ];
  expect(
    follow("anthropic", [{ type: "message_delta", usage: { ...counts, iterations } }]).tokens,
  ).toBe(1024);
});
