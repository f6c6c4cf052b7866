import { setTimeout } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { MCP_HEADERS, toolCall } from "../support/caller.ts";
import { SSE } from "../support/events.ts";
import { useRig } from "../support/rig.ts";
import { dial, eventually } from "../support/wire.ts";

const mcp = { upstream: "mock", protocol: "mcp" };
const rig = useRig(() => ({
  plans: {
    test: { limits: { search: { requests: "0/s", when: { tool: "search" } } } },
    blocked: { limits: { rate: { requests: "0/s" }, open: { streams: 0 } } },
  },
  routes: [
    {
      ...mcp,
      name: "list",
      path: "/mcp",
      public: true,
      when: { rpc: "tools/list" },
      max_body: 200,
    },
    { ...mcp, name: "mcp", path: "/mcp" },
    { ...mcp, name: "old", path: "/old/*" },
    { name: "ask", path: "/ask", upstream: "mock", facts: { tool: "body:/tool" } },
    { name: "inner", path: "/a/b/*", upstream: "mock", strip_prefix: "/a" },
    { name: "rest", path: "/*", upstream: "mock" },
  ],
}));

const post = (message, headers = MCP_HEADERS) => ({
  method: "POST",
  headers,
  body: typeof message === "string" ? message : JSON.stringify(message),
});
const stranger = (path, init) => dial(rig.gateway.directUrl, path, init).finished();
const LIST = { jsonrpc: "2.0", id: 9, method: "tools/list" };
const RESPONSE = { jsonrpc: "2.0", id: 1, result: {} };

describe("routes that share a path", () => {
  it("let no public call carry a private one", async () => {
    expect((await stranger("/mcp", post(LIST))).status).toBe(200);
    expect((await stranger("/mcp", post(toolCall("private")))).status).toBe(401);
    expect((await stranger("/mcp", post([LIST, toolCall("private")]))).status).toBe(400);
  });

  it("each keep their own max_body", async () => {
    const caller = await rig.caller();
    const padding = "x".repeat(500);
    expect((await caller.send("/mcp", post({ ...toolCall("echo"), padding }))).status).toBe(200);
    expect((await caller.send("/mcp", post({ ...LIST, padding }))).status).toBe(413);
  });
});

describe("the exemption for a client's responses", () => {
  it.each([
    [200, post(RESPONSE)],
    [429, post({ result: 0 })],
    [429, { ...post(RESPONSE), method: "PUT" }],
  ])("gives %i to %j", async (status, init) => {
    const caller = await rig.caller({ plan: "blocked" });
    expect((await caller.send("/mcp", init)).status).toBe(status);
  });

  it("opens no stream beyond the limit", async () => {
    const caller = await rig.caller({ plan: "blocked" });
    const { client, response } = await caller.call("/mcp", post(RESPONSE));
    response.writeHead(200, { "content-type": SSE }).flushHeaders();
    expect((await client.finished()).status).toBe(429);
  });
});

it("a request cannot name one session to the gateway and another to the server", async () => {
  const caller = await rig.caller();
  const init = post(toolCall("echo"), { ...MCP_HEADERS, "mcp-session-id": "a" });
  expect((await caller.send("/old/messages?sessionId=a", init)).status).toBe(200);
  expect((await caller.send("/old/messages?sessionId=b", init)).status).toBe(400);
});

it("a discovery path opens no stream without credentials", async () => {
  const { headers, arrival } = (await rig.caller()).expectCall();
  const path = "/old/sse/.well-known/openid-configuration";
  const answer = stranger(path, { headers: { "test-call": headers["test-call"] } });
  (await arrival).response.writeHead(200, { "content-type": SSE }).write("data: private\n\n");
  expect((await answer).status).toBe(404);
});

it.each([
  [429, '{"tool":"search"}', "text/plain"],
  [415, '{"tool":"search"}', "text/plain; charset=latin1"],
  [400, '{"tool":"search"} trailing', "text/plain"],
  [400, '{"Tool":"search"}', "application/json"],
  [200, "tool=search", "application/x-www-form-urlencoded; charset=latin1"],
])("a fact cannot hide in a body: %i for %s as %s", async (status, body, type) => {
  const caller = await rig.caller();
  expect((await caller.send("/ask", post(body, { "content-type": type }))).status).toBe(status);
});

it("strip_prefix counts segments as matching does", async () => {
  const { request } = await (await rig.caller()).call("/;/a/b/x");
  expect(request.url).toBe("/b/x");
});

it("small bodies pass while two tenants hold the whole body budget", async () => {
  const bytes = 32 * 1024 * 1024;
  for (const hog of [await rig.caller(), await rig.caller()]) {
    const headers = { ...MCP_HEADERS, "content-length": bytes };
    const { request } = hog.start("/mcp", { method: "POST", headers, body: null });
    await new Promise((written) => request.write(Buffer.alloc(bytes - 50_000), written));
  }
  const caller = await rig.caller();
  // Larger than the reserve, which is kept for tenants that hold little.
  const large = post({ ...toolCall("echo"), padding: "x".repeat(12_000_000) });
  // Sockets hold the last megabytes for a moment. A probe in that moment could displace an upload.
  await setTimeout(2000);
  await eventually(async () => (await caller.send("/mcp", large)).status).toBe(503);
  const small = post({ ...toolCall("echo"), padding: "x".repeat(120_000) });
  expect((await caller.send("/mcp", small)).status).toBe(200);
});

describe("NDJSON", () => {
  const type = { "content-type": "application/x-ndjson" };

  it("passes a range as it is", async () => {
    const { client, response } = await (await rig.caller()).call("/log");
    response.writeHead(206, type).end('1}\n{"a":');
    expect((await client.finished()).text).toBe('1}\n{"a":');
  });

  it("gets its error on a line of its own", async () => {
    const { client, response } = await (
      await rig.caller()
    ).stream("/log", { type: type["content-type"] });
    response.write('{"a":0}\n{"a":1}');
    await eventually(client.text).toContain('{"a":0}');
    response.socket.destroy();
    const lines = (await client.finished()).text.trim().split("\n");
    expect(lines.map((line) => JSON.parse(line))).toMatchObject([
      { a: 0 },
      { a: 1 },
      { code: "upstream_broken" },
    ]);
  });
});
