import * as list from "@pydantic/genai-prices";
import { beforeAll, describe, expect, test } from "vitest";
import manifest from "../../../../package.json" with { type: "json" };
import { dearestPrice } from "../../../../src/core/cost/dearest-price.ts";
import { finalCost } from "../../../../src/core/cost/final-cost.ts";
import { costNanos, NO_TOKENS, toNanos } from "../../../../src/core/cost/money.ts";
import { PROTOCOLS } from "../../../../src/core/protocols/index.ts";
import { TOOL_USES_MAX } from "../../../../src/core/protocols/llm/detail-tracker.ts";
import { FINDINGS_MAX } from "../../../../src/core/protocols/llm/guard.ts";
import { selectPrice } from "../../../../src/gateway/admission/select-price.ts";
import {
  findListed,
  loadPriceList,
  PRICE_LIST,
  PROVIDERS,
} from "../../../../src/policy/list-prices.ts";
import { relayed } from "../../../../tools/fuzz/relayed.ts";
import { data } from "../../../support/provider.ts";
import { describeCall } from "../../support/llm.ts";
import { parseWith } from "../../support/policy.ts";

const NOW_MS = Date.parse("2026-11-02T12:00:00Z");
const upstreamWith = (name, keys) =>
  `[upstreams.${name}]\nurl = "https://llm.example.com"\n${keys}`;
const { policy } = parseWith(`
${["openai", "anthropic", "google", "azure", "deepseek", "perplexity", "openrouter"].map((id) => upstreamWith(id, `provider = "${id}"`)).join("\n")}
${upstreamWith("flat", 'prices."*" = { input = 1, output = 4 }')}
${upstreamWith("mixed", 'provider = "openai"\nprices."gpt-4o" = { input = 1, output = 4, max_output = 900 }')}
${upstreamWith("own", "prices.m = { input = 1, output = 4 }")}
prices.full = { input = 1, output = 4, cache_write_1h = 3, audio_input = 10, audio_output = 20, web_search = 0.01, tiers = { fast = 6, flex = 0.5 } }
`);

beforeAll(loadPriceList);

const PROTOCOL_OF = { chat: "openai", responses: "openai" };

/** `at` is an upstream and a model. */
function select(at, endpoint, body = {}, allow = []) {
  const [name, model] = at.split(" ");
  const where = { route: { allowedNames: new Set(allow) }, upstream: policy.upstreams.get(name) };
  return selectPrice(model, describeCall(endpoint, body).findings, where, NOW_MS);
}

/** The dollars charged for an answer. A list of events is streamed. */
function charge(at, endpoint, body, answer) {
  const protocol = PROTOCOL_OF[endpoint] ?? endpoint;
  const scanner = PROTOCOLS[protocol].createBodyScanner();
  scanner.push(Buffer.from(JSON.stringify(answer)));
  const observed = Array.isArray(answer)
    ? relayed({ protocol, format: "sse" }, [Buffer.from(answer.map(data).join(""))]).report.evidence
    : scanner.observedUsage();
  const quote = {
    kind: "model",
    price: select(at, endpoint, body).price,
    inputTokens: 0,
    outputTokens: 1e6,
  };
  const { spend } = finalCost(quote, "working", observed);
  expect(Number.isInteger(spend)).toBe(true);
  return { dollars: spend / 1e9, hadBadFigure: observed.hadBadFigure ?? false };
}

const used = (input, output, more) => ({
  usage: { input_tokens: input, output_tokens: output, ...more },
});
const chatUsed = (input, output, more) => ({
  usage: { prompt_tokens: input, completion_tokens: output, ...more },
});
const googleUsed = (input, output, more) => ({
  usageMetadata: { promptTokenCount: input, candidatesTokenCount: output, ...more },
});
const tool = (type, more) => ({ tools: [{ type, ...more }] });
const modality = (name, tokenCount) => [{ modality: name, tokenCount }];
const search = (type) => ({ type: "web_search_call", status: "completed", action: { type } });
const grounded = { candidates: [{ groundingMetadata: { webSearchQueries: ["a", "b", "b", ""] } }] };
const HOUR = { cache_control: { type: "ephemeral", ttl: "1h" } };
const PRIORITY = { service_tier: "priority" };
const AUDIO = { modalities: ["text", "audio"] };
const GOOGLE_SEARCH = { tools: [{ google_search: {} }] };
const CLAUDE = "anthropic claude-sonnet-4-5";

// prettier-ignore
test.each([
  ["the standard tier", "openai gpt-4o", "chat", {}, chatUsed(1000, 100), 0.0035],
  ["a dated name", "openai gpt-4o-2024-08-06", "chat", {}, chatUsed(1000, 100), 0.0035],
  ["the tier that was asked for", "openai gpt-4o", "chat", PRIORITY, chatUsed(1000, 100), 0.00595],
  ["the tier that served", "openai gpt-4o", "chat", {}, { ...chatUsed(1000, 100), ...PRIORITY }, 0.00595],
  ["a downgrade", "openai gpt-4o", "chat", PRIORITY, { ...chatUsed(1000, 100), service_tier: "default" }, 0.0035],
  ["a tier without a price", "openai gpt-4o", "chat", PRIORITY, { ...chatUsed(1000, 100), service_tier: "constructor" }, 0.00595],
  ["flex, confirmed", "openai gpt-5.4", "responses", { service_tier: "flex" }, [{ type: "response.completed", response: { ...used(1000, 100), service_tier: "flex" } }], 0.002],
  ["flex, unconfirmed", "openai gpt-5.4", "responses", { service_tier: "flex" }, used(1000, 100), 0.004],
  ["the longest short context", "openai gpt-5.4", "responses", {}, used(272_000, 1000), 0.695],
  ["a long context, cached in part", "openai gpt-5.4", "responses", {}, used(272_001, 1000, { input_tokens_details: { cached_tokens: 272_000 } }), 0.158505],
  ["two short prompts", CLAUDE, "anthropic", {}, used(50_000, 0, { iterations: [{ type: "compaction", input_tokens: 180_000, output_tokens: 0 }] }), 0.69],
  ["both kinds of cache write", CLAUDE, "anthropic", HOUR, used(0, 0, { cache_creation_input_tokens: 3000, cache_creation: { ephemeral_5m_input_tokens: 2000, ephemeral_1h_input_tokens: 1000 } }), 0.0135],
  ["an hour's write that is not told apart", CLAUDE, "anthropic", HOUR, used(0, 0, { cache_creation_input_tokens: 1000 }), 0.006],
  ["reported searches", CLAUDE, "anthropic", tool("web_search_20250305"), used(1000, 0, { server_tool_use: { web_search_requests: 3 } }), 0.033],
  ["a search in a stream that broke off", CLAUDE, "anthropic", tool("web_search_20250305"), [{ type: "message_start", message: used(1000, 0) }, { type: "content_block_start", content_block: { type: "web_search_tool_result", content: [] } }], 0.013],
  ["listed searches", "openai gpt-4o", "responses", tool("web_search"), { ...used(1000, 0), output: [search("search"), search("open_page"), search("search"), { type: "file_search_call" }] }, 0.025],
  ["a search that is streamed and listed", "openai gpt-4o", "responses", tool("web_search_preview"), [{ type: "response.output_item.done", item: search("search") }, { type: "response.completed", response: { ...used(1000, 0), output: [search("search")] } }], 0.0125],
  ["Gemini 3's queries", "google gemini-3-flash-preview", "gemini", GOOGLE_SEARCH, { ...grounded, ...googleUsed(1000, 0) }, 0.0285],
  ["Gemini 2's grounded prompt", "google gemini-2.5-flash", "gemini", GOOGLE_SEARCH, { ...grounded, ...googleUsed(1000, 0) }, 0.0353],
  ["a model that always searches", "openai gpt-4o-mini-search-preview", "chat", {}, chatUsed(1000, 0), 0.01015],
  ["a fee for the call", "perplexity sonar", "chat", { web_search_options: {} }, chatUsed(1000, 0), 0.013],
  ["audio", "openai gpt-audio", "chat", AUDIO, chatUsed(1000, 100, { prompt_tokens_details: { audio_tokens: 600 }, completion_tokens_details: { audio_tokens: 80 } }), 0.02552],
  ["audio that is not told apart", "openai gpt-audio", "chat", AUDIO, chatUsed(0, 100), 0.0064],
  ["audio, cached in part", "google gemini-2.5-flash", "gemini", {}, googleUsed(1000, 0, { cachedContentTokenCount: 500, promptTokensDetails: modality("AUDIO", 800), cacheTokensDetails: modality("AUDIO", 400) }), 0.000473],
  ["an image", "google gemini-2.5-flash-image", "gemini", {}, googleUsed(0, 1300, { candidatesTokensDetails: modality("IMAGE", 1290) }), 0.038725],
  ["an image tool's model", "openai gpt-4o", "responses", tool("image_generation"), { ...used(1000, 100), tool_usage: { image_gen: used(100, 1000).usage } }, 0.044],
  ["an image without its tokens", "openai gpt-4o", "responses", tool("image_generation"), { ...used(1000, 100), output: [{ type: "image_generation_call" }] }, 0.3235],
  ["the policy's price over the list's", "mixed gpt-4o", "chat", {}, chatUsed(1000, 100), 0.0014],
  ["the list's price beside the policy's", "mixed gpt-4o-mini", "chat", {}, chatUsed(1000, 100), 0.00021],
  ["an hour's write by default", "own m", "anthropic", HOUR, used(0, 0, { cache_creation_input_tokens: 1000 }), 0.002],
  ["a tier of the policy's, which spares the fees", "own full", "anthropic", { speed: "fast", ...HOUR }, used(1000, 100, { service_tier: "standard", speed: "fast", cache_creation_input_tokens: 1000, server_tool_use: { web_search_requests: 1 } }), 0.0364],
  ["a fast call served at the standard speed", "own full", "anthropic", { speed: "fast" }, used(1000, 100, { speed: "standard" }), 0.0014],
])("%s: at %s", (_, at, endpoint, body, answer, dollars) => {
  expect(charge(at, endpoint, body, answer)).toEqual({ dollars, hadBadFigure: false });
});

describe("a bad figure credits nobody", () => {
  test.each([-5, 1e99, "many", {}, true])("%j is left out", (figure) => {
    const usage = { prompt_tokens_details: { audio_tokens: figure }, num_search_queries: figure };
    expect(charge("own full", "chat", {}, chatUsed(1000, 0, usage))).toEqual({
      dollars: 0.001,
      hadBadFigure: true,
    });
  });

  test("too many searches give way to those that the answer shows", () => {
    const answer = {
      ...used(0, 0, { num_search_queries: TOOL_USES_MAX + 1 }),
      output: [search("search")],
    };
    expect(charge("own full", "responses", {}, answer)).toEqual({
      dollars: 0.01,
      hadBadFigure: true,
    });
  });

  test("a part is no larger than its kind", () => {
    const usage = { prompt_tokens_details: { audio_tokens: 9e8 } };
    expect(charge("own full", "chat", {}, chatUsed(1000, 0, usage)).dollars).toBe(0.01);
  });
});

// prettier-ignore
test.each([
  ["own m", "chat", "service_tier", PRIORITY],
  ["own m", "chat", "service_tier", { service_tier: { name: "priority" } }],
  ["own m", "gemini", "service_tier", { service_tier: "PRIORITY" }],
  ["own m", "chat", "modalities", AUDIO],
  ["own m", "chat", "web_search_options", { web_search_options: {} }],
  ["own m", "chat", "plugins", { plugins: [{ id: "web" }] }],
  ["own m", "chat", "model", { model: "m:online" }],
  ["own m", "responses", "web_search_preview_2025_03_11", tool("web_search_preview_2025_03_11")],
  ["own m", "responses", "image_generation", tool("image_generation")],
  ["own m", "gemini", "google_search", GOOGLE_SEARCH],
  ["flat m", "anthropic", "speed", { speed: "fast" }],
  ["mixed gpt-4o", "responses", "web_search", tool("web_search")],
  ["azure gpt-4o", "chat", "service_tier", PRIORITY],
  ["openai gpt-4o", "responses", "code_interpreter", tool("code_interpreter")],
  ["openai gpt-4o", "responses", "shell", tool("shell", { environment: { type: "container_auto" } })],
  [CLAUDE, "anthropic", "speed", { speed: "fast" }],
  [CLAUDE, "anthropic", "inference_geo", { inference_geo: "us" }],
  [CLAUDE, "anthropic", "code_execution_20250825", tool("code_execution_20250825")],
])("%s on %s cannot price %s, which the route must allow", (at, endpoint, name, body) => {
  expect(select(at, endpoint, body)).toMatchObject({
    code: "bad_request",
    message: expect.stringContaining(`add "${name}" to the route's \`allow\``),
  });
  expect(select(at, endpoint, body, [name]).price).toEqual(select(at, endpoint).price);
});

// prettier-ignore
test.each([
  ...["auto", "default", "flex", "on_demand", null].map((tier) => ["own m", "chat", { service_tier: tier }]),
  ["own m", "anthropic", { service_tier: "standard_only", speed: "standard", inference_geo: "global", ...tool("web_fetch_20250910") }],
  ["own m", "responses", tool("shell", { environment: { type: "local" } })],
  ["own m", "gemini", { tools: [{ code_execution: {} }, { urlContext: {} }] }],
  ["own unpriced", "chat", PRIORITY],
  ["flat m", "responses", tool("code_interpreter")],
])("%s on %s admits %j", (at, endpoint, body) => {
  expect(select(at, endpoint, body)).toEqual(select(at, endpoint));
});

test("a tier cannot hide behind the bound on findings", () => {
  const modalities = Array.from({ length: FINDINGS_MAX }, (_, index) => `m${index}`);
  expect(select("openai gpt-4o", "chat", { modalities, ...PRIORITY }).code).toBe("bad_request");
});

test.each([
  "openai no-such-model",
  "openai whisper-1",
  "openai my-moderation-tune",
  "openrouter google/lyria-3-pro-preview",
])("%s has no price", (at) => {
  expect(select(at, "chat").price).toBeUndefined();
});

test("moderation is free", () => {
  expect(select("openai omni-moderation-latest", "chat").price).toEqual(NO_TOKENS);
});

test("the list gives the context, and the policy the largest output", () => {
  expect(select("mixed gpt-4o", "chat")).toMatchObject({
    contextTokens: 128_000,
    outputTokensMax: 900,
  });
});

test("a price that changes with the time of day is looked up again", () => {
  const { modelOf } = policy.upstreams.get("deepseek");
  const hours = Array.from({ length: 24 }, (_, hour) => NOW_MS + hour * 3_600_000);
  const listed = (atMs) =>
    list.calcPrice({}, "deepseek-chat", { providerId: "deepseek", timestamp: new Date(atMs) });
  const rates = hours.map((atMs) => modelOf("deepseek-chat", atMs).price.input);
  expect(rates).toEqual(hours.map((atMs) => toNanos(listed(atMs).model_price.input_mtok)));
  expect(new Set(rates).size).toBe(2);
});

// prettier-ignore
test.each([
  [CLAUDE, "anthropic", {}, 1000, false, [3.75, 15, 0, 0]],
  [CLAUDE, "anthropic", { ...HOUR, ...tool("web_search_20250305") }, 200_001, true, [12, 22.5, 0, 0.01]],
  ["openai gpt-4o", "chat", PRIORITY, 1000, false, [4.25, 17, 0, 0]],
  ["openai gpt-5.4", "chat", { service_tier: "flex" }, 1000, false, [2.5, 15, 0, 0]],
  ["openai gpt-4o", "responses", tool("image_generation"), 1000, true, [2.5, 10, 0, 0.4]],
  ["google gemini-2.5-flash", "gemini", {}, 1000, false, [0.3, 2.5, 0, 0]],
  ["google gemini-2.5-flash", "gemini", {}, 1000, true, [1, 2.5, 0, 0]],
  ["perplexity sonar", "chat", {}, 1000, false, [1, 1, 0.012, 0]],
])("the dearest price at %s, on %s with %j", (at, endpoint, body, inputTokensMax, hasMedia, dollars) => {
  const dearest = dearestPrice(select(at, endpoint, body).price, inputTokensMax, hasMedia);
  expect(Object.values(dearest)).toEqual(dollars.map(toNanos));
});

describe("the list", () => {
  test("is the release whose date and providers are stated", async () => {
    expect(manifest.dependencies["@pydantic/genai-prices"]).toBe(PRICE_LIST.version);
    expect((await list.waitForUpdate()).map(({ id }) => id)).toEqual(PROVIDERS);
  });

  test.each(["openai", "anthropic", "google"])(
    "sums %s's prices as the gateway does",
    (providerId) => {
      const tokens = { input: 300_001, cached: 7000, cacheWrite: 500, output: 1300 };
      const details = { hourCacheWrite: 200, audioInput: 900, imageOutput: 1000, webSearch: 2 };
      const usage = {
        input_tokens: 307_501,
        cache_read_tokens: 7000,
        cache_write_tokens: 500,
        cache_write_1h_tokens: 200,
        input_audio_tokens: 900,
        cache_audio_read_tokens: 0,
        output_tokens: 1300,
        output_image_tokens: 1000,
        web_searches: 2,
      };
      const priced = list
        .findProvider({ providerId })
        .models.map(({ id }) => [id, findListed(list, providerId, id, NOW_MS)?.price])
        .filter(([, price]) => price);
      expect(priced.length).toBeGreaterThan(20);
      for (const [id, price] of priced) {
        const { total_price } = list.calcPrice(usage, id, {
          providerId,
          timestamp: new Date(NOW_MS),
        });
        expect(Math.abs(costNanos(tokens, price, details) - total_price * 1e9), id).toBeLessThan(
          1.01,
        );
      }
    },
  );
});

test.each([
  ["openai", "max_completion_tokens"],
  ["azure", "max_completion_tokens"],
  ["deepseek", "max_tokens"],
])("the provider %s reads its cap in %s", (name, field) => {
  expect(policy.upstreams.get(name).capField).toBe(field);
});

test.each([
  'provider = "opneai"',
  "prices.m = { input = 1, output = 1, tiers = { fast = -1 } }",
  "prices.m = { input = 1, output = 1, web_search = nan }",
])("%s is an error", (keys) => expect(parseWith(upstreamWith("llm", keys)).errors).toHaveLength(1));

test("a model that always searches needs a price for that, or the route's leave", () => {
  const at = "openai gpt-4o-search-preview";
  expect(select(at, "chat").message).toMatch(/^A search costs extra.*"web_search_options"/);
  expect(select(at, "chat", {}, ["web_search_options"]).price.input).toBe(toNanos(2.5));
});
