import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { callerOn, callerWith, MCP_HEADERS, toolCall } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";
import { dial, eventually } from "../support/wire.ts";

const ORIGIN = "https://app.example.com";
const CANCEL = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 1 } };
const REPLY = { jsonrpc: "2.0", id: "from-server", result: {} };
const LIST = { jsonrpc: "2.0", id: 1, method: "tools/list" };

let gateway;
let upstream;
/** The bodies that reached the upstream in this test. */
let forwarded;

beforeAll(async () => {
  upstream = await startUpstream(async (request, response) => {
    const endpoint = new URL(request.url, upstream.url).searchParams.get("endpoint");
    if (endpoint !== null) {
      response.writeHead(200, { "content-type": "text/event-stream" });
      return response.end(`event: endpoint\ndata: ${endpoint}\n\n`);
    }
    forwarded.push(await text(request));
    response.writeHead(200, { "content-type": "application/json", "mcp-session-id": "s-42" });
    response.end('{"jsonrpc":"2.0","id":1,"result":{}}');
  });
  const route = (name, keys) => ({
    name,
    path: `/${name}/*`,
    upstream: "tools",
    protocol: "mcp",
    ...keys,
  });
  gateway = await startGateway({
    auth: { default_plan: "metered", jwt: JWT },
    plans: {
      metered: {
        limits: {
          rate: { requests: "10/h" },
          searches: { requests: "2/h", when: { tool: "search" } },
          lists: { requests: "1/h", when: { rpc: "tools/list" } },
          seat: { concurrent: 10 },
        },
      },
      single: { limits: { rate: { requests: "1/h" } } },
      "each-tool": { limits: { rate: { requests: "1/h", per: "tool" } } },
      "no-streams": { limits: { streams: { streams: 0 } } },
      roomy: { limits: { rate: { requests: "1000/h" } } },
    },
    upstreams: { tools: { url: upstream.url } },
    routes: [
      route("mcp", { max_body: "16KiB", cors: { origins: [ORIGIN] } }),
      route("soft", { refusal: "in-band" }),
      route("old", { strip_prefix: true }),
    ],
  });
});

beforeEach(() => {
  forwarded = [];
});

afterAll(async () => {
  await gateway?.stop();
  upstream.stop();
});

async function spentCaller() {
  const caller = await callerOn(gateway, "single");
  await caller.rpc("/mcp", LIST);
  forwarded = [];
  return caller;
}

const calls = (count, name) => Array.from({ length: count }, (_, id) => toolCall(name, id));

describe("limits", () => {
  it("tell tools and methods apart", async () => {
    const caller = await callerOn(gateway, "metered");
    const prompt = { ...toolCall("search"), method: "prompts/get" };
    const statuses = [];
    for (const message of [...calls(3, "search"), toolCall("echo"), prompt, LIST, LIST]) {
      statuses.push((await caller.rpc("/mcp", message)).status);
    }
    expect(statuses).toEqual([200, 200, 429, 200, 200, 200, 429]);
    expect(await caller.remaining("rate")).toBe(5);
  });

  it("see through escapes, and leave the body as it came", async () => {
    const caller = await callerOn(gateway, "metered");
    const body = String.raw` {"jsonrpc":"2.0", "id":12345678901234567890, "m\u0065thod":"tools\/call", "params":{"name":"\u0073earch"}}`;
    await caller.rpc("/mcp", body);

    expect(forwarded).toEqual([body]);
    expect(await caller.remaining("searches")).toBe(1);
  });

  it("apply whatever content type the body claims", async () => {
    const caller = await callerOn(gateway, "metered");
    await caller.rpc("/mcp", toolCall("search"), { "content-type": "text/plain" });
    expect(await caller.remaining("searches")).toBe(2 - forwarded.length);
  });

  it("ask for a stream slot only where a stream is likely", async () => {
    const caller = await callerOn(gateway, "no-streams");
    expect((await caller.rpc("/mcp", LIST)).status).toBe(200);
    const oldTransport = await caller.rpc("/mcp?sessionId=1", toolCall("echo"), { accept: "*/*" });
    expect(oldTransport.status).toBe(200);
    expect((await caller.rpc("/mcp?sessionId=1", toolCall("echo"))).status).toBe(429);
    expect((await caller.rpc("/mcp", toolCall("echo"))).status).toBe(429);
    expect((await caller.rpc("/mcp", { ...LIST, method: "subscriptions/listen" })).status).toBe(
      429,
    );
  });

  it.for(["__proto__", "a\r\nb", "🌵", "\ud800", "t".repeat(256)])(
    "give odd tool name %# a bucket like any other",
    async (name) => {
      const caller = await callerOn(gateway, "each-tool");
      expect((await caller.rpc("/mcp", toolCall(name))).status).toBe(200);
      expect((await caller.rpc("/mcp", toolCall(name))).status).toBe(429);
      expect((await caller.rpc("/mcp", toolCall("echo"))).status).toBe(200);
    },
  );

  it("forget no tool's spend when 10,000 others have been called", async () => {
    const caller = await callerOn(gateway, "each-tool");
    const statusOf = async (message) => (await caller.rpc("/mcp", message)).status;
    const batchOf = (batch) =>
      Array.from({ length: 100 }, (_, id) => toolCall(`${batch}-${id}`, id));
    for (let batch = 0; batch < 100; batch++) expect(await statusOf(batchOf(batch))).toBe(200);

    expect(await statusOf(toolCall("newcomer"))).toBe(200);
    expect(await statusOf(toolCall("another newcomer"))).toBe(200);
    expect(await statusOf(toolCall("newcomer"))).toBe(429);
    expect(await statusOf(toolCall("0-0"))).toBe(429);
    expect(await statusOf(toolCall("99-99"))).toBe(429);
  });
});

describe("a refusal", () => {
  it("is a JSON-RPC error with each request's own id, and the wait", async () => {
    const caller = await spentCaller();
    for (const id of [0, "q-7", "", -1]) {
      const { status, headers, body } = await caller.rpc("/mcp", toolCall("slow", id));
      expect(status).toBe(429);
      expect(headers["content-type"]).toMatch(/^application\/json/);
      expect(body).toMatchObject({ jsonrpc: "2.0", id, error: { code: 429 } });
      expect(body.error.message).toContain(headers["retry-after"]);
      expect(body.error.data).toMatchObject({
        code: "rate_limited",
        "violated-policies": ["rate"],
        retry_after_ms: Number(headers["retry-after-ms"]),
        request_id: headers["x-request-id"],
      });
    }
  });

  it("in-band answers each call of a batch in its own way", async () => {
    const caller = await callerOn(gateway, "single");
    expect(await caller.rpc("/soft", [toolCall("echo", "a"), LIST])).toMatchObject({
      status: 200,
      body: [
        { id: "a", result: { isError: true } },
        { id: 1, error: { code: 429 } },
      ],
    });
  });

  it("in-band tells a standing stream when to come back", async () => {
    const caller = await spentCaller();
    const { status, body } = await caller.send("/soft", {
      headers: { accept: "text/event-stream" },
    });
    expect(status).toBe(200);
    expect(body).toMatch(/^retry: ?\d+$/m);
  });
});

describe("a batch", () => {
  it("is charged per call, to the limits that each call meets", async () => {
    const caller = await callerOn(gateway, "metered");
    await caller.rpc("/mcp", [toolCall("search", "a"), ...calls(3, "echo"), CANCEL, REPLY]);

    expect(await caller.remaining("rate")).toBe(6);
    expect(await caller.remaining("searches")).toBe(1);
  });

  it("is refused whole, at no cost, with an error for each call", async () => {
    const caller = await callerOn(gateway, "metered");
    await caller.rpc("/mcp", toolCall("search"));
    const { status, body } = await caller.rpc("/mcp", [
      toolCall("echo", "a"),
      ...calls(2, "search"),
    ]);

    expect(status).toBe(429);
    expect(body.map(({ id, error }) => [id, error.code])).toEqual([
      ["a", 429],
      [0, 429],
      [1, 429],
    ]);
    expect(forwarded).toHaveLength(1);
    expect(await caller.remaining("rate")).toBe(9);
    expect((await caller.rpc("/mcp", toolCall("search"))).status).toBe(200);
  });

  it("is told not to retry when it can never fit", async () => {
    const { headers, body } = await (
      await callerOn(gateway, "metered")
    ).rpc("/mcp", calls(3, "search"));
    expect(body[0].error.data.code).toBe("cost_exceeds_limit");
    expect(headers).not.toHaveProperty("retry-after");
  });

  it("holds at most 100 messages", async () => {
    const caller = await callerOn(gateway, "roomy");
    expect((await caller.rpc("/mcp", calls(100, "echo"))).status).toBe(200);
    expect((await caller.rpc("/mcp", calls(101, "echo"))).status).toBe(400);
  });
});

describe("with nothing left of the rate limit", () => {
  const FAILURE = { jsonrpc: "2.0", id: 3, error: { code: -1, message: "declined" } };

  it.for([
    ["a cancellation", CANCEL],
    ["a result", REPLY],
    ["an error", FAILURE],
    ["a batch of those", [CANCEL, REPLY]],
  ])("%s still passes", async ([, message]) => {
    const caller = await spentCaller();
    expect((await caller.rpc("/mcp", LIST)).status).toBe(429);
    expect((await caller.rpc("/mcp", message)).status).toBe(200);
    expect(forwarded).toEqual([JSON.stringify(message)]);
  });

  it("a refused batch's cancellations and responses pass without its calls", async () => {
    const caller = await spentCaller();
    expect((await caller.rpc("/mcp", [CANCEL, toolCall("echo"), REPLY])).status).toBe(429);
    await eventually(() => forwarded.map((body) => JSON.parse(body))).toEqual([[CANCEL, REPLY]]);
  });

  it.for([
    ["a call that also has a result", { ...toolCall("echo"), result: {} }],
    ["a call without an id", { ...toolCall("echo"), id: undefined }],
    ["a cancellation that expects an answer", { ...CANCEL, id: 9 }],
    ["any other notification", { jsonrpc: "2.0", method: "notifications/roots/list_changed" }],
  ])("%s does not", async ([, message]) => {
    const { status } = await (await spentCaller()).rpc("/mcp", message);
    expect([400, 429]).toContain(status);
    expect(forwarded).toEqual([]);
  });
});

describe("a bad message", () => {
  const envelope = (members) => `{"jsonrpc":"2.0","id":1,${members}}`;
  const call = (params) => envelope(`"method":"tools/call","params":{${params}}`);
  const nested = (levels) =>
    call(`"name":"echo","a":${"[".repeat(levels - 2)}${"]".repeat(levels - 2)}`);
  const modern = (headers) => ({
    "mcp-protocol-version": "2026-07-28",
    "mcp-method": "tools/call",
    "mcp-name": "search",
    ...headers,
  });
  const wrapped = (name) => `=?base64?${Buffer.from(name).toString("base64")}?=`;

  it.for([
    ["broken JSON", -32700, "{bad"],
    ["no body", -32700, ""],
    ["two documents", -32700, JSON.stringify(CANCEL) + JSON.stringify(toolCall("search"))],
    ["a bare value", -32600, "null"],
    ["an empty batch", -32600, "[]"],
    ["a batch in a batch", -32600, [[toolCall("search")]]],
    ["a method that is no string", -32600, { ...toolCall("search"), method: ["tools/call"] }],
    ["two methods", -32600, envelope('"method":"tools/call","method":"ping"')],
    ["two names", -32600, call('"name":"search","name":"echo"')],
    ["two names, one escaped", -32600, call(String.raw`"name":"search","n\u0061me":"echo"`)],
    ["two names, one in capitals", -32600, call('"name":"echo","Name":"search"')],
    ["two names inside a batch", -32600, `[${call('"name":"search","name":"echo"')}]`],
    ["another method in its header", -32020, toolCall("search"), modern({ "mcp-method": "ping" })],
    ["another tool in its header", -32020, toolCall("search"), modern({ "mcp-name": "echo" })],
    ["another tool, wrapped", -32020, toolCall("search"), modern({ "mcp-name": wrapped("echo") })],
    ["broken wrapping", -32020, toolCall("search"), modern({ "mcp-name": "=?base64?%%?=" })],
    [
      "a header at odds under an older revision",
      -32020,
      toolCall("echo"),
      { "mcp-name": "search" },
    ],
    ["a tool name that is no string", expect.any(Number), toolCall(["search"])],
    ["a tool name of 257 characters", expect.any(Number), toolCall("t".repeat(257))],
    ["a method of 257 characters", expect.any(Number), { ...LIST, method: "m".repeat(257) }],
  ])("with %s is 400, unforwarded and free", async ([, code, message, headers]) => {
    const caller = await callerOn(gateway, "metered");
    // In-band is for limits: a bad message is a 400 there too.
    for (const path of ["/mcp", "/soft"]) {
      expect(await caller.rpc(path, message, headers)).toMatchObject({
        status: 400,
        body: { jsonrpc: "2.0", error: { code } },
      });
    }
    expect(forwarded).toEqual([]);
    expect([await caller.remaining("rate"), await caller.remaining("seat")]).toEqual([10, 10]);
  });

  it.for([
    [
      "a key repeated in separate objects",
      call('"name":"echo","arguments":{"name":"a","b":{"name":"c"}}'),
    ],
    ["keys inside a string", call(String.raw`"name":"echo","arguments":{"a":"\",\"a\":\"\\"}`)],
    ["256 levels of nesting", nested(256)],
    ["headers that agree", call('"name":"检索"'), modern({ "mcp-name": wrapped("检索") })],
  ])("is not one with %s", async ([, body, headers]) => {
    expect((await (await callerOn(gateway, "metered")).rpc("/mcp", body, headers)).status).toBe(
      200,
    );
    expect(forwarded).toEqual([body]);
  });

  it.for([
    {
      kind: "compressed",
      status: 415,
      body: gzipSync(call('"name":"search"')),
      headers: { "content-encoding": "gzip" },
    },
    { kind: "not UTF-8", status: 400, body: Buffer.from(call('"name":"sea\xffrch"'), "latin1") },
    { kind: "nested 257 levels deep", status: 413, body: nested(257) },
    { kind: "over max_body", status: 413, body: call(`"name":"${"x".repeat(16 * 1024)}"`) },
  ])("that is $kind gets $status as a JSON-RPC error", async ({ status, body, headers }) => {
    const caller = await callerOn(gateway, "metered");
    // On a socket of its own: the runtime closes one whose body was left unread.
    const answer = await dial(gateway.directUrl, "/mcp", {
      method: "POST",
      body,
      headers: { ...caller.headers, ...MCP_HEADERS, ...headers },
    }).finished();

    expect(answer.status).toBe(status);
    expect(JSON.parse(answer.text)).toMatchObject({
      jsonrpc: "2.0",
      error: { code: expect.any(Number) },
    });
    expect(forwarded).toEqual([]);
  });
});

describe("the endpoint event", () => {
  it.for([
    ["a path", () => "/messages?sessionId=1"],
    ["a relative address", () => "messages?sessionId=1"],
    ["the upstream's own address", () => `${upstream.url}/messages?sessionId=1`],
  ])("leads back through the gateway when it holds %s", async ([, endpoint]) => {
    const caller = await callerOn(gateway, "roomy");
    const path = `/old/sse?endpoint=${encodeURIComponent(endpoint())}`;
    const { body } = await caller.send(path, { headers: { accept: "text/event-stream" } });

    const [, address] = /^data: ?(.*)$/m.exec(body);
    expect(new URL(address, gateway.url + path).href).toBe(
      `${gateway.url}/old/messages?sessionId=1`,
    );
  });
});

it("lets a browser send and read the session id", async () => {
  const asked = ["mcp-session-id", "mcp-protocol-version", "last-event-id", "authorization"];
  const listOf = (header) => header.toLowerCase().split(/\s*,\s*/);
  const preflight = await callerWith(gateway).send("/mcp", {
    method: "OPTIONS",
    headers: {
      origin: ORIGIN,
      "access-control-request-method": "DELETE",
      "access-control-request-headers": asked.join(", "),
    },
  });
  expect(preflight).toMatchObject({
    status: 204,
    headers: { "access-control-allow-origin": ORIGIN },
  });
  expect(listOf(preflight.headers["access-control-allow-methods"])).toContain("delete");
  expect(listOf(preflight.headers["access-control-allow-headers"])).toEqual(
    expect.arrayContaining(asked),
  );

  const caller = await callerOn(gateway, "roomy");
  const { headers } = await caller.rpc(
    "/mcp",
    { ...LIST, method: "initialize" },
    { origin: ORIGIN },
  );
  expect(headers["mcp-session-id"]).toBe("s-42");
  expect(listOf(headers["access-control-expose-headers"])).toContain("mcp-session-id");

  await caller.rpc("/mcp", LIST, { origin: ORIGIN, "mcp-session-id": "s-42" });
  expect(upstream.seen.at(-1).headers["mcp-session-id"]).toBe("s-42");
});
