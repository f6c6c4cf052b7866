import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import Anthropic from "@anthropic-ai/sdk";
import { ApiError, GoogleGenAI } from "@google/genai";
import OpenAI, { AzureOpenAI } from "openai";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { callerOn } from "../support/caller.ts";
import { sse } from "../support/events.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { LIMITS, llmRoutes, PRICES } from "../support/llm-rig.ts";
import { APIS, provide, sendJson, startStream, streamOf, TOOL } from "../support/provider.ts";
import { startUpstream } from "../support/upstream.ts";
import { eventually } from "../support/wire.ts";

const USAGE = { input: 700, output: 50 };
const model = "big-1";
const messages = [{ role: "user", content: "Hi" }];
const parameters = { type: "object", properties: { city: { type: "string" } } };

let gateway;
let upstream;
/** How the upstream answers each tenant. */
const handlers = new Map();

beforeAll(async () => {
  upstream = await startUpstream((request, response) =>
    handlers.get(request.headers["sluice-tenant"])({ request, response }),
  );
  gateway = await startGateway({
    auth: { default_plan: "roomy", jwt: JWT },
    plans: {
      roomy: { limits: LIMITS },
      paced: { limits: { pace: { tokens: "500/s", burst: 750 } } },
      monthly: { limits: { monthly: { tokens: "1000/month" } } },
      prepaid: { limits: { prepaid: { tokens: "1000/total" } } },
    },
    upstreams: { mock: { url: upstream.url, prices: PRICES } },
    routes: [...llmRoutes("llm"), ...llmRoutes("beating", { stream: { heartbeat: "50ms" } })],
  });
});

afterAll(async () => {
  upstream.stop();
  await gateway?.stop();
});

// Each client below gives `plain(withTool)` and `stream(withTool)`, which yield pieces of text or calls.

const parsedCall = (call) => call && { name: call.name, arguments: JSON.parse(call.arguments) };

function chatClient(sdk) {
  const tools = [{ type: "function", function: { name: TOOL.name, parameters } }];
  const create = (withTool, stream) =>
    sdk.chat.completions.create({
      model,
      messages,
      max_tokens: 500,
      stream,
      ...(withTool && { tools }),
    });
  const piece = (message) => message.content ?? parsedCall(message.tool_calls?.[0].function);
  return {
    plain: async (withTool) => piece((await create(withTool, false)).choices[0].message),
    async *stream(withTool) {
      for await (const chunk of await create(withTool, true)) yield piece(chunk.choices[0].delta);
    },
  };
}

function responsesClient(sdk) {
  const tools = [{ type: "function", name: TOOL.name, parameters }];
  const create = (withTool, stream) =>
    sdk.responses.create({
      model,
      input: "Hi",
      max_output_tokens: 500,
      stream,
      ...(withTool && { tools }),
    });
  return {
    async plain(withTool) {
      const response = await create(withTool, false);
      return response.output_text || parsedCall(response.output[0]);
    },
    async *stream(withTool) {
      for await (const event of await create(withTool, true))
        yield event.delta ?? parsedCall(event.item);
    },
  };
}

function anthropicClient(sdk) {
  const tools = [{ name: TOOL.name, input_schema: parameters }];
  const request = (withTool) => ({ model, messages, max_tokens: 500, ...(withTool && { tools }) });
  const piece = ({ content: [block] }) =>
    block.text ?? { name: block.name, arguments: block.input };
  return {
    plain: async (withTool) => piece(await sdk.messages.create(request(withTool))),
    async *stream(withTool) {
      if (withTool) return yield piece(await sdk.messages.stream(request(true)).finalMessage());
      const events = await sdk.messages.create({ ...request(false), stream: true });
      for await (const event of events) yield event.delta?.text;
    },
  };
}

function geminiClient(sdk) {
  const tools = [{ functionDeclarations: [{ name: TOOL.name, parametersJsonSchema: parameters }] }];
  const request = (withTool) => ({
    model,
    contents: "Hi",
    config: { maxOutputTokens: 500, ...(withTool && { tools }) },
  });
  function piece(response) {
    const call = response.functionCalls?.[0];
    return call ? { name: call.name, arguments: call.args } : response.text;
  }
  return {
    plain: async (withTool) => piece(await sdk.models.generateContent(request(withTool))),
    async *stream(withTool) {
      for await (const chunk of await sdk.models.generateContentStream(request(withTool)))
        yield piece(chunk);
    },
  };
}

const openai = (base, apiKey) => new OpenAI({ baseURL: `${base}/openai/v1`, apiKey });
const azure = (base, apiKey) =>
  new AzureOpenAI({ endpoint: `${base}/openai`, apiKey, apiVersion: "2024-10-21" });
const anthropic = (base, apiKey) => new Anthropic({ baseURL: `${base}/anthropic`, apiKey });
const gemini = (base, apiKey) =>
  new GoogleGenAI({ apiKey, httpOptions: { baseUrl: `${base}/gemini` } });

const GEMINI_ERRORS = {
  APIError: ApiError,
  RateLimitError: ApiError,
  AuthenticationError: ApiError,
};

// prettier-ignore
const CLIENTS = [
  { name: "OpenAI chat", api: APIS.chat, connect: openai, drive: chatClient, errors: OpenAI },
  { name: "OpenAI responses", api: APIS.responses, connect: openai, drive: responsesClient, errors: OpenAI },
  { name: "Azure chat", api: APIS.chat, connect: azure, drive: chatClient, errors: OpenAI },
  { name: "Azure responses", api: APIS.responses, connect: azure, drive: responsesClient, errors: OpenAI },
  { name: "Anthropic", api: APIS.anthropic, connect: anthropic, drive: anthropicClient, errors: Anthropic },
  { name: "Gemini", api: APIS.gemini, connect: gemini, drive: geminiClient, errors: GEMINI_ERRORS },
];

/** A new tenant with its SDK. `handler` plays the provider. */
async function tenantWith(connect, handler, { plan = "roomy", route = "llm" } = {}) {
  const caller = await callerOn(gateway, plan);
  handlers.set(caller.tenant, handler);
  const key = caller.headers.authorization.replace("Bearer ", "");
  const lines = () =>
    gateway.logs().filter((line) => line.tenant === caller.tenant && line.route?.startsWith(route));
  return {
    key,
    sdk: connect(`${gateway.url}/${route}`, key),
    statuses: () => eventually(() => lines().map(({ status }) => status)),
    left: (name) => eventually(() => caller.remaining(name)),
  };
}

async function collect(stream, pieces = []) {
  for await (const piece of stream) if (piece) pieces.push(piece);
  return pieces;
}

const failure = (promise) =>
  promise.then(
    () => expect.unreachable("it succeeded"),
    (error) => error,
  );

describe.for(CLIENTS)("$name", ({ api, connect, drive, errors }) => {
  async function start({ handler = (ends) => provide(api, ends, USAGE), ...options } = {}) {
    const tenant = await tenantWith(connect, handler, options);
    return { ...tenant, client: drive(tenant.sdk) };
  }

  test.for([
    ["a plain answer", (client) => client.plain(), "Hello there"],
    ["a stream", (client) => collect(client.stream()), ["Hello", " there"]],
    ["a tool call", (client) => client.plain(true), TOOL],
    ["a streamed tool call", (client) => collect(client.stream(true)), [TOOL]],
  ])("gets %s, charged as reported", async ([, call, expected]) => {
    const { client, left, key } = await start();
    expect(await call(client)).toEqual(expected);
    await left("tokens").toBe(100_000 - 750);
    await left("spend").toBe(9.9981);
    expect(JSON.stringify(upstream.seen.at(-1).headers)).not.toContain(key);
  });

  test("reads a stream with heartbeats between its events", async () => {
    function handler({ response }) {
      const events = streamOf(api, { usage: USAGE }).split(/(?<=\n\n)/);
      startStream(response);
      const timer = setInterval(
        () => (events.length > 0 ? response.write(events.shift()) : response.end()),
        120,
      );
      response.on("close", () => clearInterval(timer));
    }
    const { client } = await start({ handler, route: "beating" });
    expect(await collect(client.stream())).toEqual(["Hello", " there"]);
  });

  test.for([
    ["monthly", "rate_limited"],
    ["prepaid", "balance_exhausted"],
  ])(
    "raises its rate-limit error at a spent %s budget, and does not retry",
    async ([plan, code]) => {
      const { client, left, statuses } = await start({ plan });
      await client.plain();
      await left(plan).toBe(250);

      for (const call of [() => client.plain(), () => collect(client.stream())]) {
        const error = await failure(call());
        expect(error).toBeInstanceOf(errors.RateLimitError);
        expect(error).toMatchObject({ status: 429, message: expect.stringContaining(plan) });
        expect(JSON.stringify(error.error ?? error.message)).toContain(code);
      }
      await statuses().toEqual([200, 429, 429]);
    },
  );

  test("is admitted at its first retry, after the stated wait", async () => {
    const handler = (ends) => provide(api, ends, { input: 1000, output: 0 });
    const { client, statuses } = await start({ plan: "paced", handler });
    await client.plain();
    await statuses().toEqual([200]);
    // Gemini's client leaves retries to the application, which finds the wait in the error.
    const retry = async (error) => {
      const { details } = JSON.parse(error.message).error;
      const { retryDelay } = details.find((detail) => detail.retryDelay);
      await sleep(Number.parseFloat(retryDelay) * 1000);
      return client.plain();
    };
    const answer = connect === gemini ? client.plain().catch(retry) : client.plain();
    expect(await answer).toBe("Hello there");
    await statuses().toEqual([200, 429, 200]);
  });

  test.for([
    ["is reset", (response) => response.socket.resetAndDestroy()],
    ["closes before its end", (response) => response.end()],
  ])("raises after the text of a stream that %s", async ([, cut]) => {
    let open;
    function handler({ response }) {
      open = startStream(response);
      open.write(api.opening({ usage: USAGE }) + api.delta("Hello"));
    }
    const { client } = await start({ handler });
    const pieces = [];
    const raised = failure(collect(client.stream(), pieces));
    await eventually(() => pieces).toEqual(["Hello"]);
    cut(open);
    expect(await raised).toBeInstanceOf(errors.APIError);
    expect(pieces).toEqual(["Hello"]);
  });

  test("raises its authentication error for a wrong key", async () => {
    const error = await failure(drive(connect(`${gateway.url}/llm`, randomUUID())).plain());
    expect(error).toBeInstanceOf(errors.AuthenticationError);
    expect(error.status).toBe(401);
  });
});

test("OpenAI's client draws images and moderates, and each call is charged", async () => {
  const caller = await callerOn(gateway, "roomy");
  const apiKey = caller.headers.authorization.replace("Bearer ", "");
  const client = new OpenAI({ baseURL: `${gateway.url}/llm/openai/v1`, apiKey, maxRetries: 0 });
  const used = async () => 100_000 - (await caller.remaining("tokens"));
  const willReply = (reply) => handlers.set(caller.tenant, ({ response }) => reply(response));
  const image = { b64_json: "QUJD".repeat(50_000) };
  const usage = { input_tokens: 10, output_tokens: 272, total_tokens: 282 };
  const request = { model, prompt: "A cat", quality: "low", background: "opaque" };

  willReply((response) => sendJson(response, { created: 1, data: [image], usage }));
  expect((await client.images.generate(request)).data).toEqual([image]);
  await eventually(used).toBe(282);

  const events = [
    { type: "image_generation.partial_image", ...image },
    { type: "image_generation.completed", ...image, usage },
  ];
  willReply((response) => startStream(response).end(events.map((it) => sse(it.type, it)).join("")));
  const received = [];
  for await (const event of await client.images.generate({ ...request, stream: true }))
    received.push(event);
  expect(received).toEqual(events);
  await eventually(used).toBe(564);

  willReply((response) => sendJson(response, { results: [{ flagged: false }] }));
  const { results } = await client.moderations.create({ model, input: "word ".repeat(100) });
  expect(results).toEqual([{ flagged: false }]);
  await eventually(used).toBeGreaterThan(564 + 90);
});
