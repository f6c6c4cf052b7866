import { text as readText } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import {
  ask,
  charged,
  converse,
  LIMITS,
  llmRoutes,
  PRICES,
  refused,
  useLlmRig,
} from "../support/llm-rig.ts";
import { APIS, sendJson, startStream, streamOf } from "../support/provider.ts";
import { eventually } from "../support/wire.ts";

const rig = useLlmRig((url) => ({
  upstreams: {
    mock: {
      url,
      prices: PRICES,
      headers: { authorization: "Bearer operator-key" },
      cap_field: "max_completion_tokens",
    },
    compatible: { url, prices: PRICES },
  },
  plans: {
    capped: { limits: LIMITS, models: ["small-*", "big-1"], max_output: 200 },
    heir: { extends: "capped" },
    generous: { limits: LIMITS, max_output: 5000 },
    roomy: { limits: { ...LIMITS, tokens: { tokens: "1M/total" } } },
    unlimited: {},
    quota: {
      limits: {
        wide: { requests: "500/day" },
        narrow: { requests: "20/day" },
        monthly: { tokens: "900000/month" },
        daily: { tokens: "5000/day" },
        money: { spend: "2/day" },
      },
    },
  },
  routes: [
    ...llmRoutes("enforced", { enforce_output: true, default_output: 300 }),
    ...llmRoutes("stateful", { provider_state: true }),
    ...llmRoutes("compatible", { upstream: "compatible", allow: "my_option" }),
  ],
}));

const NAMES = Object.keys(APIS);
const USAGE = { input: 7, output: 5 };
const AZURE = (deployment) => `/openai/deployments/${deployment}/chat/completions?api-version=1`;

const words = expect.any(String);
const SHAPES = {
  openai: (_status, code) => ({ error: { message: words, type: words, code } }),
  anthropic: (_status, code) => ({ type: "error", error: { type: words, message: words, code } }),
  gemini: (status) => ({ error: { code: status, message: words, status: words } }),
};

/** The request is refused in its provider's shape, unseen by the upstream and free of tokens. */
async function expectRefusal([name, fields], status, code, claims) {
  const caller = await rig.caller(claims);
  const seenBefore = rig.upstream.seen.length;
  const answer = await refused(caller, name, fields);
  expect(answer.status, answer.text).toBe(status);
  expect(JSON.parse(answer.text)).toMatchObject(SHAPES[APIS[name].protocol](status, code));
  expect(answer.text).toContain(code);
  expect(rig.upstream.seen).toHaveLength(seenBefore);
  expect(await charged(caller)).toMatchObject({ tokens: 0, spend: 0 });
}

describe("bad input", () => {
  describe.for(NAMES)("%s", (name) => {
    test.for([
      ["a body that is not JSON", { body: '{"model": "big-1",' }, "broken_json"],
      ["an empty body", { body: "" }, "broken_json"],
      ["a body that is not an object", { body: "[]" }, "bad_request"],
      ["a negative cap", { cap: -1 }, "bad_request"],
      ["a fractional cap", { cap: 1.5 }, "bad_request"],
      ["a cap above ten million", { cap: 10_000_001 }, "bad_request"],
      ["a cap that is a word", { cap: "many" }, "bad_request"],
    ])("%s is 400", ([, fields, code]) => expectRefusal([name, fields], 400, code));
  });

  // prettier-ignore
  test.for([
    ["no model", "chat", { model: undefined }],
    ["no model", "responses", { model: undefined }],
    ["no model", "anthropic", { model: undefined }],
    ["an empty model", "chat", { model: "" }],
    ["a model that is not text", "chat", { model: 4 }],
    ...["chat", "responses", "gemini"].map((name) => ["a cap of zero", name, { cap: 0 }]),
    ...NAMES.map((name) => ["an unknown field", name, { extra: { my_option: "x" } }]),
    ["a bad cap beside a good one", "chat", { extra: { max_tokens: -1 } }],
    ["a negative number of choices", "chat", { extra: { n: -1 } }],
    ["129 choices", "chat", { cap: 1, extra: { n: 129 } }],
    ["129 candidates", "gemini", { extra: { generationConfig: { candidateCount: 129 } } }],
  ])("%s is 400 (%s)", ([, ...request]) => expectRefusal(request, 400, "bad_request"));

  test("a body is metered whatever its content type says", async () => {
    const caller = await rig.caller();
    await converse(caller, "chat", USAGE, { headers: { "content-type": "text/plain" } });
    await eventually(() => charged(caller)).toMatchObject({ tokens: 12 });
  });
});

describe("a plan's models", () => {
  test.for([
    ...NAMES.map((name) => ["capped", name, { model: "big-2" }]),
    ["heir", "chat", { model: "big-2" }],
    ["capped", "chat", { model: "small-1", path: AZURE("big-2") }],
    ["capped", "gemini", { model: "big-2", extra: { model: "small-1" } }],
  ])("the plan %s refuses %s with %j", ([plan, ...request]) =>
    expectRefusal(request, 403, "model_not_allowed", { plan }),
  );

  test("an Azure deployment is allowed and priced by its path, not by the body", async () => {
    const caller = await rig.caller({ plan: "capped" });
    await converse(caller, "chat", USAGE, { model: "small-1", path: AZURE("big-1") });
    await eventually(() => charged(caller)).toMatchObject({ spend: 0.000064 });
  });
});

describe.for(NAMES)("the output cap of %s", (name) => {
  // prettier-ignore
  test.for([
    ["is lowered to max_output", "capped", "llm", 1000, 200, 200],
    ["is lowered to an inherited max_output", "heir", "llm", 1000, 200, 200],
    ["stays if it is below max_output", "capped", "llm", 50, 50, 50],
    ["is max_output if missing", "generous", "llm", undefined, 5000, 5000],
    ["is default_output if missing and enforced", "generous", "enforced", undefined, 300, 300],
    ["is the smaller of the two", "capped", "enforced", undefined, 200, 200],
    ["stays if it is above an enforced default", "test", "enforced", 1000, 1000, 1000],
    ["stays missing if the largest output fits", "roomy", "llm", undefined, undefined, 128_000],
    ["is 8,192 if missing, and the largest output does not fit", "test", "llm", undefined, 8192, 8192],
  ])("%s", async ([, plan, route, asked, forwarded, reserved]) => {
    const caller = await rig.caller({ plan });
    const { tokens: before } = await caller.remaining();
    const [path, init] = ask(name, { route, cap: asked });
    const { request } = await caller.call(path, init);
    const [, { body }] = ask(name, { cap: forwarded });
    expect(JSON.parse(await readText(request))).toEqual(JSON.parse(body));
    expect(before - (await caller.remaining()).tokens).toBe(init.body.length + reserved);
  });
});

test("a compatible server gets the cap as max_tokens, and the fields that its route allows", async () => {
  const fields = { route: "compatible", extra: { my_option: "x" } };
  const { forwarded } = await converse(await rig.caller({ plan: "capped" }), "chat", USAGE, fields);
  expect(forwarded).toMatchObject({ max_tokens: 200, max_completion_tokens: 200, my_option: "x" });
});

test.for([
  ["anthropic", { cap: 0 }],
  ["responses", { cap: undefined, path: "/v1/responses/compact" }],
])("%s with %j is sent as it is, and charged", async ([name, fields]) => {
  const caller = await rig.caller({ plan: "capped" });
  const { forwarded } = await converse(caller, name, USAGE, fields);
  expect(forwarded).toEqual(JSON.parse(ask(name, fields)[1].body));
  await eventually(() => charged(caller)).toMatchObject({ tokens: 12 });
});

describe("forwarding", () => {
  // Parsing and writing this again would change its spacing, escapes, numbers and key order.
  const odd = (members) =>
    `\n{ "seed" : 12345678901234567890, "2":1.0, "1":1e2,\t"model":"big-1", "metadata":{"max_tokens":999},
      "messages":[{"role":"user","content":"\\u0041\\/ 🌵 \\"max_tokens\\": 999"}]${members} }\r\n`;

  async function forwarded(name, fields, plan) {
    const { request } = await (await rig.caller({ plan })).call(...ask(name, fields));
    const body = await readText(request);
    expect(request.headers["content-length"]).toBe(String(Buffer.byteLength(body)));
    return { body, url: request.url, headers: request.headers };
  }

  test.for(NAMES)("a request reaches the provider byte for byte (%s)", async (name) => {
    const path = `${APIS[name].path({ model: "big-1" })}?api-version=%20b`;
    const headers = { "anthropic-beta": "one,two" };
    const forGemini = odd("").replace("metadata", "labels").replace("messages", "contents");
    const body = name === "gemini" ? forGemini : odd("");
    expect(await forwarded(name, { body, path, headers }, "roomy")).toMatchObject({
      body,
      url: path,
      headers: { ...headers, authorization: "Bearer operator-key" },
    });
  });

  // prettier-ignore
  test.for([
    ["a lowered cap", ', "max_tokens" : 999', ', "max_tokens" : 200'],
    ["two lowered caps", ',"max_tokens":999,"max_completion_tokens":998', ',"max_tokens":200,"max_completion_tokens":200'],
    ["a lowered cap with an escaped name", ',"max\\u005ftokens":999', ',"max\\u005ftokens":200'],
    ["a null cap", ',"max_completion_tokens":null', ',"max_completion_tokens":200'],
    ["the request for usage",
      ',"max_tokens":9,"stream":true,"stream_options":{ "x":1.0, "include_usage": false }',
      ',"max_tokens":9,"stream":true,"stream_options":{ "x":1.0, "include_usage": true }'],
  ])("%s changes no other byte", async ([, sent, received]) => {
    expect((await forwarded("chat", { body: odd(sent) }, "capped")).body).toBe(odd(received));
  });

  test("added members change no other byte", async () => {
    const sent = odd(',"stream":true');
    const { body } = await forwarded("chat", { body: sent }, "capped");
    const added = { max_completion_tokens: 200, stream_options: { include_usage: true } };
    expect(JSON.parse(body)).toEqual({ ...JSON.parse(sent), ...added });
    const members = /,?"(max_completion_tokens":200|stream_options":\{"include_usage":true\})/g;
    expect(body.replace(members, "").replace(/^\n\{,/, "\n{")).toBe(sent);
  });

  test("a cap that is written twice cannot hide the larger one", async () => {
    const caller = await rig.caller({ plan: "capped" });
    const body = '{"model":"big-1","messages":[],"max_tokens":9999,"max_tokens":5}';
    const { headers, arrival } = caller.expectCall();
    const client = caller.start(...ask("chat", { body, headers }));
    const outcome = await Promise.race([
      arrival.then(({ request }) => readText(request)),
      client.finished().then(({ status }) => `refused with ${status}`),
    ]);
    expect(outcome).toMatch(/^refused with 400$|^\{(?!.*9999)/);
  });
});

describe("endpoints", () => {
  test.for([
    ["chat", "/v1/files"],
    ["chat", "/v1/batches"],
    ["chat", "/v1/images/edits"],
    ["chat", "/v1/files/chat/completions"],
    ["chat", "/v1/chat/completions/chat_1"],
    ["responses", "/v1/responses/resp_1/cancel"],
    ["anthropic", "/v1/messages/batches"],
    ["gemini", "/v1beta/cachedContents"],
    ["gemini", "/v1beta/models/big-1:batchGenerateContent"],
  ])("%s cannot meter POST %s, which is 404", ([name, path]) =>
    expectRefusal([name, { path }], 404, "no_route"),
  );

  const upgrade = {
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": btoa("sixteen letters!"),
  };

  test.for([
    { method: "GET", path: "/llm/openai/v1/chat/completions" },
    { method: "GET", path: "/llm/openai/v1/responses/resp_1" },
    { method: "DELETE", path: "/llm/openai/v1/models/big-1" },
    { method: "GET", path: "/llm/anthropic/v1/files" },
    { method: "GET", path: "/llm/openai/v1/models", headers: upgrade },
  ])("$method $path is 404 (upgrade: $headers.upgrade)", async ({ path, ...init }) => {
    const caller = await rig.caller();
    expect((await caller.send(path, init)).status).toBe(404);
  });

  test.for([
    ["chat", "/chat/completions"],
    ["chat", "/api/v1/chat/completions"],
    ["gemini", "/v1/projects/p/locations/l/publishers/google/models/big-1:generateContent"],
    ["responses", "/openai/responses?api-version=1"],
  ])("%s is metered at %s", async ([name, path]) => {
    const caller = await rig.caller();
    await converse(caller, name, USAGE, { path });
    await eventually(() => charged(caller)).toMatchObject({ tokens: 12 });
  });

  test.for([
    ["GET", "chat", "/v1/models"],
    ["GET", "chat", "/v1/models/big-1"],
    ["GET", "anthropic", "/v1/models"],
    ["GET", "gemini", "/v1beta/models"],
    ["POST", "responses", "/v1/responses/input_tokens"],
    ["POST", "anthropic", "/v1/messages/count_tokens"],
    ["POST", "gemini", "/v1beta/models/big-1:countTokens"],
  ])("%s on %s %s costs a request and no tokens", async ([method, name, path]) => {
    const caller = await rig.caller();
    const [url, init] = ask(name, { path });
    const { client, response } = await caller.call(url, method === "POST" ? init : {});
    sendJson(response, { input_tokens: 9, totalTokens: 9 });
    expect((await client.finished()).status).toBe(200);
    await eventually(() => caller.logOf(client)).toBeDefined();
    expect(await charged(caller)).toEqual({ requests: 1, tokens: 0, spend: 0 });
  });
});

describe("state stored at the provider", () => {
  const content = (part) => [{ role: "user", content: [part] }];

  // prettier-ignore
  describe.for([
    ["responses", { previous_response_id: "resp_1" }],
    ["responses", { conversation: "conv_1" }],
    ["responses", { background: true }],
    ["responses", { prompt: { id: "pmpt_1" } }],
    ["responses", { input: [{ type: "item_reference", id: "msg_1" }] }],
    ["responses", { input: content({ type: "input_file", file_id: "file_1" }) }],
    ["responses", { tools: [{ type: "file_search", vector_store_ids: ["vs_1"] }] }],
    ["chat", { messages: content({ type: "file", file: { file_id: "file_1" } }) }],
    ["anthropic", { messages: content({ type: "document", source: { type: "file", file_id: "file_1" } }) }],
    ["anthropic", { container: "container_1" }],
    ["gemini", { cachedContent: "cachedContents/1" }],
    ["gemini", { cached_content: "cachedContents/1" }],
    ["gemini", { contents: [{ parts: [{ fileData: { fileUri: "files/1" } }] }] }],
  ])("%s with %j", ([name, extra]) => {
    test("is 400, unless the route allows it", async () => {
      await expectRefusal([name, { extra }], 400, "provider_state");
      const answer = await converse(await rig.caller(), name, USAGE, { route: "stateful", extra });
      expect(answer).toMatchObject({ status: 200, forwarded: extra });
    });
  });

  const schema = { type: "object", properties: { file_id: { type: "string" } } };

  // prettier-ignore
  test.for([
    ["empty members", "responses", { previous_response_id: null, background: false }],
    ["a tool with a file_id parameter", "chat", { tools: [{ type: "function", function: { name: "f", parameters: schema } }] }],
    ["a call with a file_id argument", "anthropic", { messages: content({ type: "tool_use", id: "t", name: "f", input: { file_id: "7" } }) }],
    ["a result with a file_id member", "gemini", { contents: [{ parts: [{ functionResponse: { name: "f", response: { file_id: "7" } } }] }] }],
  ])("is not named by %s", async ([, name, extra]) => {
    expect((await converse(await rig.caller(), name, USAGE, { extra })).status).toBe(200);
  });
});

describe("quota headers", () => {
  const OPERATOR = {
    "x-ratelimit-limit-tokens": "777777",
    "x-ratelimit-remaining-project-tokens": "777777",
    "anthropic-ratelimit-tokens-limit": "777777",
    "anthropic-ratelimit-input-tokens-remaining": "777777",
    ratelimit: '"operator";r=777777',
    "ratelimit-policy": '"operator";q=777777',
  };

  async function headersOf(name, plan, stream) {
    const { client, response } = await (await rig.caller({ plan })).call(...ask(name, { stream }));
    if (stream) startStream(response, OPERATOR).end(streamOf(APIS[name], { usage: USAGE }));
    else sendJson(response, APIS[name].answer({ usage: USAGE }), { headers: OPERATOR });
    const { headers } = await client.finished();
    expect(Object.values(headers).join()).not.toContain("777777");
    return headers;
  }

  const FAMILIES = [
    ["chat", (meter, field) => `x-ratelimit-${field}-${meter}`, /^(\d+(\.\d+)?(h|ms|m|s))+$/],
    ["anthropic", (meter, field) => `anthropic-ratelimit-${meter}-${field}`, /^\d{4}-.+T.+Z$/],
  ];

  describe.for([false, true])("stream: %s", (stream) => {
    test.for(FAMILIES)("%s shows the tenant's tightest limits", async ([name, header, reset]) => {
      const headers = await headersOf(name, "quota", stream);
      expect(headers).toMatchObject({
        [header("requests", "limit")]: "20",
        [header("requests", "remaining")]: "19",
        [header("requests", "reset")]: expect.stringMatching(reset),
        [header("tokens", "limit")]: "5000",
        [header("tokens", "reset")]: expect.stringMatching(reset),
      });
      expect(Number(headers[header("tokens", "remaining")])).toBeGreaterThan(3850);
      expect(Number(headers[header("tokens", "remaining")])).toBeLessThan(5000);
    });

    test("a tenant without limits sees none", async () => {
      const names = Object.keys(await headersOf("gemini", "unlimited", stream));
      expect(names.filter((name) => name.includes("ratelimit"))).toEqual([]);
    });
  });

  test("RateLimit fields give tokens and money in units of their own", async () => {
    const headers = await headersOf("gemini", "quota", false);
    const items = headers["ratelimit-policy"].split(", ").map((item) => item.split(";").toSorted());
    expect(items).toContainEqual(['"daily"', "q=5000", 'qu="tokens"', "w=86400"]);
    expect(items).toContainEqual(['"money"', "q=2000000", 'qu="micro-spend"', "w=86400"]);
  });
});
