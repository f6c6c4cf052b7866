import { setTimeout as sleep } from "node:timers/promises";
import { createGzip, gunzipSync, gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { NDJSON, parseSse, SSE, sse, withoutPings } from "../support/events.ts";
import {
  ask,
  charged,
  converse,
  llmRoutes,
  PRICES,
  routedLogs,
  useLlmRig,
} from "../support/llm-rig.ts";
import { APIS, data, JSON_TYPE, sendJson, startStream, streamOf } from "../support/provider.ts";
import { startUpstream } from "../support/upstream.ts";
import { eventually } from "../support/wire.ts";

const rig = useLlmRig(async (url) => {
  const gone = await startUpstream();
  gone.stop();
  return {
    upstreams: {
      gone: { url: gone.url, prices: PRICES },
      slow: { url, prices: PRICES, timeout: "500ms" },
    },
    routes: [
      ...llmRoutes("gone", { upstream: "gone" }),
      ...llmRoutes("slow", { upstream: "slow" }),
      ...llmRoutes("stateful", { provider_state: true }),
      ...llmRoutes("beating", { stream: { heartbeat: "100ms" } }),
    ],
  };
});

const NAMES = Object.keys(APIS);
const MODES = NAMES.flatMap((name) => [
  [name, "plain"],
  [name, "streamed"],
]);
const USAGE = { input: 7, output: 5 };
const ASKS_FOR_USAGE = { stream_options: { include_usage: true } };
const { chat, responses, anthropic, gemini } = APIS;

/** Waits for the log line of the caller's only request, and checks that the ledger agrees with it. */
async function settled(caller, expected) {
  await eventually(() => routedLogs(caller)).toMatchObject([expected]);
  const [{ tokens = 0, spend = 0 }] = routedLogs(caller);
  await eventually(() => charged(caller)).toEqual({ tokens, spend, requests: 1 });
  return tokens;
}

/** Nothing shows that the gateway has noticed, as it goes on reading. */
async function leave(client) {
  client.reset();
  await sleep(80);
}

describe("reported usage", () => {
  test.for(MODES)("%s, %s, is charged at the model's prices", async ([name, mode]) => {
    const caller = await rig.caller();
    const usage = { input: 1000, cached: 600, output: 50 };
    await converse(caller, name, usage, { stream: mode === "streamed" });
    // 400 at 2, 600 at 0.5 and 50 at 10 per million.
    await settled(caller, { model: "big-1", tokens: 1050, spend: 0.0016, usage: "reported" });
  });

  test.for([false, true])("cache writes have their own price (stream: %s)", async (stream) => {
    const caller = await rig.caller();
    const usage = { input: 1000, cached: 600, written: 300, output: 50 };
    await converse(caller, "anthropic", usage, { stream });
    await settled(caller, { tokens: 1050, spend: 0.0019 });
  });

  const thinking = {
    promptTokenCount: 100,
    toolUsePromptTokenCount: 20,
    candidatesTokenCount: 10,
    thoughtsTokenCount: 300,
    totalTokenCount: 430,
  };
  const embed = { path: "/v1/embeddings", body: '{"model":"big-1","input":["a","b"]}' };
  const vectors = Array.from({ length: 200 }, () => ({ embedding: Array(1536).fill(0.0123456) }));

  // prettier-ignore
  test.for([
    ["thoughts as output and tool prompts as input", "gemini", {}, 200, { usageMetadata: thinking }, 430, 0.00334],
    ["embeddings, after megabytes of vectors", "chat", embed, 200, { data: vectors, usage: { prompt_tokens: 8, total_tokens: 8 } }, 8, 0.000016],
    ["an error that reports usage", "chat", {}, 400, { error: {}, usage: { prompt_tokens: 7, completion_tokens: 5 } }, 12, 0.000064],
    ["the usage, not an answer that quotes one", "chat", {}, 200, chat.answer({ text: '"usage":{"prompt_tokens":0,"completion_tokens":0}', usage: USAGE }), 12, 0.000064],
    ["a stream that comes as one JSON array", "gemini", { path: "/v1beta/models/big-1:streamGenerateContent" }, 200, [gemini.answer({ usage: { input: 7, output: 1 } }), gemini.answer({ usage: USAGE })], 12, 0.000064],
  ])("charges %s", async ([, name, fields, status, body, tokens, spend]) => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask(name, fields));
    sendJson(response, body, { status });
    expect(await client.finished()).toMatchObject({ status, text: JSON.stringify(body) });
    await settled(caller, { tokens, spend, usage: "reported" });
  });

  const beside = data({
    choices: [{ index: 0, delta: { content: "!" }, finish_reason: "stop" }],
    usage: { prompt_tokens: 7, completion_tokens: 5 },
  });
  const ended = (type) => sse(type, { type, response: responses.answer({ usage: USAGE }) });
  const totals = (usage) => sse("message_delta", { type: "message_delta", delta: {}, usage });
  const running = (output) => data(gemini.answer({ text: "a", usage: { input: 7, output } }));

  // prettier-ignore
  test.for([
    ["beside a choice", "chat", 12, [chat.delta("a"), beside, "data: [DONE]\n\n"]],
    ["after a chunk without choices", "chat", 12, [data({ choices: [], prompt_filter_results: [] }), beside, "data: [DONE]\n\n"]],
    ["in response.incomplete", "responses", 12, [responses.opening(), ended("response.incomplete")]],
    ["in response.failed", "responses", 12, [responses.opening(), ended("response.failed")]],
    ["as running totals", "gemini", 12, [running(1), running(3), running(5)]],
    ["as running totals", "anthropic", 39, [
      anthropic.opening({ usage: { input: 30 } }),
      totals({ output_tokens: 4 }),
      totals({ input_tokens: 30, output_tokens: 9 }),
      sse("message_stop", { type: "message_stop" }),
    ]],
  ])("usage %s is charged once, and passed on (%s)", async ([, name, tokens, events]) => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask(name, { stream: true }));
    startStream(response).end(events.join(""));
    expect(withoutPings((await client.finished()).text)).toBe(events.join(""));
    await settled(caller, { tokens, usage: "reported" });
  });

  test.for([
    ["says nothing", undefined, false],
    ["declines it", { include_usage: false }, false],
    ["asks for it", { include_usage: true }, true],
  ])("a chat stream is metered when the caller %s", async ([, options, isShown]) => {
    const caller = await rig.caller();
    const fields = { stream: true, extra: { stream_options: options } };
    const { text } = await converse(caller, "chat", USAGE, fields);
    expect(withoutPings(text)).toBe(streamOf(chat, { usage: isShown ? USAGE : undefined }));
    await settled(caller, { tokens: 12, usage: "reported" });
  });
});

describe("a content type that does not fit the body", () => {
  const events = streamOf(chat, { usage: USAGE });
  const whole = JSON.stringify(chat.answer({ text: "Hi", usage: USAGE }), null, 1);
  const lines = events.replaceAll("data: ", "").replace("[DONE]\n\n", "");

  test.for([
    [undefined, true, events, streamOf(chat, {})],
    ["application/json", true, events, streamOf(chat, {})],
    [NDJSON, true, events, streamOf(chat, {})],
    ["application/json", true, lines, lines],
    ["application/json", false, events, events],
    ["application/json", true, whole, whole],
    [SSE, true, whole, whole],
    [SSE, false, whole, whole],
    [NDJSON, true, whole, whole],
  ])("%s, with stream %s, changes no charge (%#)", async ([type, stream, sent, received]) => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("chat", { stream }));
    response.writeHead(200, type && { "content-type": type }).write(sent.slice(0, 3));
    response.end(sent.slice(3));
    expect((await client.finished()).text).toBe(received);
    await settled(caller, { tokens: 12, usage: "reported" });
  });

  test("a silent stream without one gets its heartbeats", async () => {
    const caller = await rig.caller();
    const fields = { stream: true, route: "beating" };
    const { client, response } = await caller.call(...ask("chat", fields));
    response.flushHeaders();
    await eventually(() => client.text()).toContain(": ping");
    response.end(events);
    await settled(caller, { tokens: 12, usage: "reported" });
  });

  test("an error's JSON under a stream's type arrives as it is", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("gemini", { stream: true }));
    const text = JSON.stringify({ error: { code: 400, message: "No" } }, null, 1);
    response.writeHead(400, { "content-type": SSE }).end(text);
    expect(await client.finished()).toMatchObject({ status: 400, text });
    await settled(caller, { usage: "refunded" });
  });
});

describe("refunds", () => {
  const REFUNDED = { tokens: 0, spend: 0, requests: 1 };

  test("a stream that holds only an error costs only the request, and names no account", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("responses", { stream: true }));
    const error = (id) => sse("error", { type: "error", error: { message: `Busy in ${id}` } });
    startStream(response).end(error("org-A1b2c3"));
    expect((await client.finished()).text).toBe(error("[redacted]"));
    await settled(caller, { tokens: 0, usage: "refunded" });
  });

  test.for([302, 400, 429, 500])("a %i without usage costs only the request", async (status) => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("chat", { stream: true }));
    sendJson(response, { error: { message: "no" } }, { status, headers: { "retry-after": "17" } });
    const expected = {
      status,
      headers: { "retry-after": "17" },
      text: '{"error":{"message":"no"}}',
    };
    expect(await client.finished()).toMatchObject(expected);
    await settled(caller, { usage: "refunded" });
    expect(await charged(caller)).toEqual(REFUNDED);
  });

  test("an unreachable upstream costs only the request", async () => {
    const caller = await rig.caller();
    const { status, text } = await caller.send(...ask("chat", { route: "gone" }));
    expect([status, JSON.parse(text).error.code]).toEqual([502, "upstream_unreachable"]);
    await eventually(() => charged(caller)).toEqual(REFUNDED);
  });

  test("a reset before the headers costs only the request", async () => {
    const caller = await rig.caller();
    const { client, request } = await caller.call(...ask("chat"));
    request.socket.resetAndDestroy();
    expect((await client.finished()).status).toBe(502);
    await eventually(() => charged(caller)).toEqual(REFUNDED);
  });
});

describe("a client that leaves", () => {
  const HIDDEN = { input: 1000, cached: 600, output: 900 };
  const EXACT = { outcome: "client_left", tokens: 1900, spend: 0.0101, usage: "reported" };

  test.for(NAMES)("a stream pays the provider's figure, and no more is read (%s)", async (name) => {
    const caller = await rig.caller();
    const api = APIS[name];
    const { client, response } = await caller.call(...ask(name, { stream: true }));
    startStream(response).write(api.opening({ usage: HIDDEN }) + api.delta("First"));
    await eventually(() => client.text()).toContain("First");
    await leave(client);
    response.write(api.delta(" word") + api.closing({ usage: HIDDEN }));
    await settled(caller, EXACT);
    await eventually(() => rig.upstream.open.has(response)).toBe(false);
  });

  test.for([false, true])("before the headers pays it too (stream: %s)", async (stream) => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("chat", { stream }));
    await leave(client);
    if (stream) startStream(response).end(streamOf(chat, { usage: HIDDEN }));
    else sendJson(response, chat.answer({ text: "Hi", usage: HIDDEN }));
    await settled(caller, EXACT);
  });

  test.for([true, false])("a plain body pays it too (length known: %s)", async (isKnown) => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("chat"));
    const text = JSON.stringify(chat.answer({ text: "Hi", usage: HIDDEN }));
    const length = isKnown ? { "content-length": text.length } : {};
    response.writeHead(200, { ...JSON_TYPE, ...length }).write(text.slice(0, 20));
    await client.head;
    await leave(client);
    response.end(text.slice(20));
    await settled(caller, EXACT);
  });

  test("pays nothing for a call that the provider then refuses", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("chat"));
    await leave(client);
    sendJson(response, { error: { message: "No" } }, { status: 400 });
    await settled(caller, { outcome: "client_left", usage: "refunded" });
  });
});

describe("usage that never arrives", () => {
  // About 100 tokens of prompt and 200 of output, far below the cap.
  const PROMPT = { text: "word ".repeat(100), cap: 50_000, route: "beating" };
  const WORDS = Array(20).fill(" and so on for ten words in each small event");

  /** `inputTokens` is given for a call that was cut short, whose output may be 100 tokens a second instead. */
  async function expectEstimate(caller, tokensSeen, inputTokens) {
    const tokens = await settled(caller, { usage: "estimated" });
    expect(tokens).toBeGreaterThan(tokensSeen * 0.9);
    const byTime = inputTokens ? inputTokens * 1.6 + routedLogs(caller)[0].duration_ms / 10 : 0;
    expect(tokens).toBeLessThan(Math.max(tokensSeen * 1.6, byTime));
    expect((await charged(caller)).spend).toBeGreaterThan(0);
  }

  /** A stream of which the client has received `WORDS`. */
  async function halfway(name) {
    const caller = await rig.caller();
    const ends = await caller.call(...ask(name, { ...PROMPT, stream: true }));
    const api = APIS[name];
    const sent = api.opening({ usage: { input: 100 } }) + WORDS.map(api.delta).join("");
    startStream(ends.response).write(sent);
    // Gemini's heartbeats are the start of a data line, and spaces.
    const received = () =>
      withoutPings(ends.client.text())
        .replaceAll(/^data: +/gm, "data: ")
        .replace(/data: $/, "");
    await eventually(received).toBe(sent);
    return { caller, ...ends, after: () => received().slice(sent.length) };
  }

  test.for(NAMES)("a stream that is left pays for what was sent (%s)", async (name) => {
    const { caller, client, response } = await halfway(name);
    await leave(client);
    response.end();
    await expectEstimate(caller, 300, 100);
  });

  const ENDINGS = {
    "is reset inside an event": (response) =>
      response.write('data: {"cho', () => response.socket.resetAndDestroy()),
    "closes before its end": (response) => response.end(),
  };

  test.for(NAMES.flatMap((name) => Object.keys(ENDINGS).map((ending) => [name, ending])))(
    "a %s stream that %s ends in an error, and what was sent is charged",
    async ([name, ending]) => {
      const { caller, client, response, after } = await halfway(name);
      ENDINGS[ending](response);
      await client.finished();
      expect(parseSse(after())).toMatchObject([
        { data: { error: { message: expect.any(String) } } },
      ]);
      expect(after()).toContain("upstream_broken");
      await expectEstimate(caller, 300);
    },
  );

  test.for(MODES)("a whole answer without usage is estimated (%s, %s)", async ([name, mode]) => {
    const caller = await rig.caller();
    const stream = mode === "streamed";
    const { client, response } = await caller.call(...ask(name, { ...PROMPT, stream }));
    if (stream) startStream(response).end(streamOf(APIS[name], { words: WORDS }));
    else sendJson(response, APIS[name].answer({ text: WORDS.join("") }));
    expect((await client.finished()).text).not.toContain("error");
    await expectEstimate(caller, 300);
  });

  test("running totals that lag behind the text do not make leaving free", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("gemini", { ...PROMPT, stream: true }));
    const early = data({ usageMetadata: { promptTokenCount: 100, totalTokenCount: 100 } });
    startStream(response).write(early + gemini.delta(WORDS.join("")));
    await eventually(() => client.text()).toContain(WORDS.join(""));
    await leave(client);
    response.end();
    await expectEstimate(caller, 300, 100);
  });

  test("a stream that closes with one of two choices unfinished ends in an error", async () => {
    const caller = await rig.caller();
    const fields = { stream: true, extra: { n: 2 } };
    const { client, response } = await caller.call(...ask("chat", fields));
    const choices = [
      { index: 1, delta: { content: "Half a" }, finish_reason: null },
      { index: 0, delta: { content: "Whole." }, finish_reason: "stop" },
    ];
    startStream(response).end(choices.map((choice) => data({ choices: [choice] })).join(""));
    expect((await client.finished()).text).toContain("upstream_broken");
  });

  test("a plain answer that breaks off is charged as far as it came", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("chat", PROMPT));
    const text = JSON.stringify(chat.answer({ text: WORDS.join(""), usage: USAGE }));
    const part = text.slice(0, text.indexOf("finish_reason"));
    response.writeHead(200, JSON_TYPE).write(part);
    await eventually(() => client.text()).toBe(part);
    response.socket.resetAndDestroy();
    await expectEstimate(caller, 300);
  });

  test("a time-out costs the input, and 100 tokens a second", async () => {
    const caller = await rig.caller();
    const { client } = await caller.call(...ask("chat", { ...PROMPT, route: "slow" }));
    expect((await client.finished()).status).toBe(504);
    await expectEstimate(caller, 160, 100);
  });

  test.for([504, 524])("so does a %i, within the call's cap", async (status) => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("chat", { cap: 3 }));
    await sleep(50);
    sendJson(response, { error: { message: "Timed out" } }, { status });
    expect((await client.finished()).status).toBe(504);
    const tokens = await settled(caller, { usage: "estimated" });
    expect((await charged(caller)).spend).toBeCloseTo(((tokens - 3) * 2 + 3 * 10) / 1e6, 9);
  });

  test("a background response costs its estimated input and its whole cap", async () => {
    const caller = await rig.caller();
    const fields = { route: "stateful", extra: { background: true } };
    const { client, response } = await caller.call(...ask("responses", fields));
    sendJson(response, { object: "response", status: "queued", output: [], usage: null });
    await client.finished();
    await settled(caller, { status: 200, tokens: 5 + 1000, usage: "estimated" });
  });

  test.for([
    ["negative", -5000],
    ["a word", "many"],
    ["an object", {}],
  ])("usage that is %s is ignored and logged", async ([, figure]) => {
    for (const stream of [false, true]) {
      const caller = await rig.caller();
      await converse(caller, "chat", { input: figure, output: figure }, { ...PROMPT, stream });
      await expectEstimate(caller, 100);
      expect(routedLogs(caller)).toMatchObject([{ usage_ignored: true }]);
    }
  });

  test("more cached tokens than input never lower the charge below the output's", async () => {
    const caller = await rig.caller();
    await converse(caller, "chat", { input: 10, cached: 1_000_000, output: 100 });
    await settled(caller, { status: 200 });
    expect((await charged(caller)).spend).toBeGreaterThanOrEqual(0.001);
  });
});

describe("delivery", () => {
  test("a Gemini stream's heartbeats are inside data lines, and its error is bare too", async () => {
    const caller = await rig.caller();
    const fields = { stream: true, route: "beating" };
    const { client, response } = await caller.call(...ask("gemini", fields));
    startStream(response);
    await eventually(() => client.text()).toMatch(/^data: {2,}$/);
    response.write(gemini.delta("a").replaceAll("\n", "\r\n"));
    await eventually(() => client.text()).toMatch(/\ndata: +$/);
    response.end();
    expect((await client.finished()).text).toMatch(
      /^data: +\{"candidates".*\r\n\r\ndata: +(\{"error".*)\r\n\r\n\1\r\n$/,
    );
  });

  test.for(NAMES)("each event leaves as soon as it is whole, unchanged (%s)", async (name) => {
    const caller = await rig.caller();
    const extra = name === "gemini" || name === "anthropic" ? {} : ASKS_FOR_USAGE;
    const { client, response } = await caller.call(...ask(name, { stream: true, extra }));
    startStream(response);
    let sent = "";
    const events = streamOf(APIS[name], { words: ["a", "a", "🌵"], usage: USAGE }).split(
      /(?<=\n\n)/,
    );
    for (const event of events) {
      response.write(event);
      sent += event;
      await eventually(() => withoutPings(client.text())).toBe(sent);
    }
    response.end();
    expect(withoutPings((await client.finished()).text)).toBe(sent);
  });

  test("events that would be progress elsewhere are all delivered", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("chat", { stream: true }));
    const ticks = Array.from({ length: 500 }, (_, tick) =>
      sse("job.progress", { jobId: "j", percent: tick / 100 }),
    );
    const sent = ticks.join("") + streamOf(chat, {});
    startStream(response).end(sent);
    expect(withoutPings((await client.finished()).text)).toBe(sent);
  });

  describe.for([{}, { "accept-encoding": "gzip" }])("gzip, for a client with %o", (headers) => {
    const GZIP = { "content-encoding": "gzip" };

    test("a plain answer decodes as its headers say, and is charged", async () => {
      const caller = await rig.caller();
      const { client, response } = await caller.call(...ask("chat", { headers }));
      const text = JSON.stringify(chat.answer({ text: "Hello ".repeat(200), usage: USAGE }));
      const packed = gzipSync(text);
      response
        .writeHead(200, { ...JSON_TYPE, ...GZIP, "content-length": packed.length })
        .end(packed);

      const { bytes, headers: fields, complete } = await client.finished();
      const decoded = fields["content-encoding"] === "gzip" ? gunzipSync(bytes) : bytes;
      expect({ text: decoded.toString(), complete }).toEqual({ text, complete: true });
      expect(Number(fields["content-length"] ?? bytes.length)).toBe(bytes.length);
      await settled(caller, { tokens: 12, usage: "reported" });
    });

    test("events arrive one by one, and are charged", async () => {
      const caller = await rig.caller();
      const ends = await caller.call(...ask("responses", { stream: true, headers }));
      const gzip = createGzip();
      gzip.pipe(startStream(ends.response, GZIP));
      let sent = "";
      for (const event of [responses.delta("a"), responses.closing({ usage: USAGE })]) {
        sent += event;
        gzip.write(event);
        gzip.flush();
        await eventually(() => withoutPings(ends.client.text())).toBe(sent);
      }
      gzip.end();
      await settled(caller, { tokens: 12, usage: "reported" });
    });
  });
});
