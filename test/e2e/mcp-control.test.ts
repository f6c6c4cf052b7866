import { json } from "node:stream/consumers";
import { afterAll, beforeAll, beforeEach, expect, it, onTestFinished } from "vitest";
import { CONTROL_BURST } from "../../src/core/limits/control-allowance.ts";
import { ADMIN_TOKEN } from "../support/api.ts";
import { callerOn, callerWith, MCP_HEADERS, toolCall } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";
import { dial, eventually } from "../support/wire.ts";

const CANCEL = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 1 } };
const PING = { jsonrpc: "2.0", id: 1, method: "ping" };

let gateway;
let upstream;
/** The messages that reached the upstream in this test. */
let forwarded;

function admin(path, body) {
  const operator = callerWith(gateway, { authorization: `Bearer ${ADMIN_TOKEN}` });
  const headers = { "content-type": "application/json" };
  const init = { method: "PATCH", headers, body: JSON.stringify(body) };
  return operator.status(`/_sluice/admin${path}`, init);
}

beforeAll(async () => {
  upstream = await startUpstream(async (request, response) => {
    forwarded.push(await json(request));
    if (request.url.endsWith("?lingering")) {
      response.writeHead(200, { "content-type": "text/event-stream" });
      return response.write('data: {"jsonrpc":"2.0","id":1,"result":{}}\n\n');
    }
    response.writeHead(202, { "sluice-usage": "tokens=7" }).end();
  });
  const route = (name, keys) => ({ name, path: `/${name}`, protocol: "mcp", ...keys });
  const policy = {
    auth: { default_plan: "single", jwt: JWT },
    plans: {
      single: { limits: { rate: { requests: "1/h" }, budget: { tokens: "1000/total" } } },
      roomy: { limits: { rate: { requests: "1000/h" } } },
      "one-slot": { limits: { seat: { concurrent: 1 }, streams: { streams: 1 } } },
    },
    upstreams: {
      tools: { url: upstream.url },
      paused: { url: upstream.url, capacity: { concurrent: 5 }, classes: { all: { queue: 0 } } },
    },
    routes: [
      route("mcp", { upstream: "tools", reserve: { tokens: 100 } }),
      route("paused", { upstream: "paused", public: true }),
    ],
  };
  gateway = await startGateway(policy, { secrets: { ADMIN_TOKEN } });
  expect(await admin("/upstreams/paused", { paused: true })).toBe(200);
});

beforeEach(() => {
  forwarded = [];
});

afterAll(async () => {
  await gateway?.stop();
  upstream.stop();
});

/** Sends 40 cancellations. `granted` should pass, and one more for each second since `sinceMs`. */
async function expectFloodToPass(granted, caller, path, sinceMs = Date.now()) {
  const answers = await Promise.all(Array.from({ length: 40 }, () => caller.rpc(path, CANCEL)));
  const passed = answers.filter(({ status }) => status === 202).length;
  expect(passed).toBeGreaterThanOrEqual(granted);
  expect(passed).toBeLessThanOrEqual(granted + (Date.now() - sinceMs) / 1000);
  expect(forwarded).toHaveLength(passed);
}

it("a flood of cancellations gets the allowance, and then what the limits give", async () => {
  await expectFloodToPass(CONTROL_BURST + 1, await callerOn(gateway, "single"), "/mcp");
});

it("a suspended tenant's control messages are refused, in a batch too", async () => {
  const caller = await callerOn(gateway, "roomy");
  expect(await admin(`/tenants/${caller.tenant}`, { suspended: true })).toBe(200);
  for (const message of [CANCEL, [CANCEL, PING], { ...PING, method: "server/discover" }])
    expect((await caller.rpc("/mcp", message)).status).toBe(403);
  expect(forwarded).toEqual([]);
});

it("a paused upstream gets only the allowance, to which the calls that it shed add nothing", async () => {
  const caller = await callerOn(gateway, "roomy");
  const sinceMs = Date.now();
  expect((await caller.rpc("/paused", Array(5).fill(PING))).status).toBe(503);
  await eventually(() => caller.remaining("rate")).toBe(1000);
  await expectFloodToPass(CONTROL_BURST, caller, "/paused", sinceMs);
});

it("callers without a tenant share one allowance", async () => {
  const visitor = callerWith(gateway);
  expect((await visitor.rpc("/paused", Array(5).fill(PING))).status).toBe(503);
  await expectFloodToPass(CONTROL_BURST, visitor, "/paused");
});

it("refused batches carry no more cancellations than the allowance", async () => {
  const caller = await callerOn(gateway, "single");
  const sinceMs = Date.now();
  for (let batch = 0; batch < 20; batch++)
    expect((await caller.rpc("/mcp", [PING, CANCEL, toolCall("echo", 2)])).status).toBe(429);

  expect(forwarded.length).toBeGreaterThan(CONTROL_BURST);
  expect(forwarded.length).toBeLessThanOrEqual(CONTROL_BURST + 1 + (Date.now() - sinceMs) / 1000);
  expect(forwarded).toEqual(forwarded.map(() => [CANCEL]));
});

it("what the upstream reports for a control message is charged, out of a refused batch too", async () => {
  const caller = await callerOn(gateway, "single");
  await caller.rpc("/mcp", CANCEL);
  await eventually(() => caller.remaining("budget")).toBe(993);
  expect((await caller.rpc("/mcp", [PING, PING, CANCEL])).status).toBe(429);
  await eventually(() => caller.remaining("budget")).toBe(986);
  expect(await caller.remaining("rate")).toBe(1);
});

it("an answer frees its call's slots though its stream has yet to close, but not a batch's", async () => {
  const caller = await callerOn(gateway, "one-slot");
  for (const message of [
    { ...PING, method: "initialize" },
    toolCall("echo"),
    PING,
    [toolCall("echo"), CANCEL],
  ]) {
    const client = dial(gateway.directUrl, "/mcp?lingering", {
      method: "POST",
      headers: { ...caller.headers, ...MCP_HEADERS },
      body: JSON.stringify(message),
    });
    onTestFinished(() => void client.close());
    await eventually(client.text).toContain('"result"');
  }
  expect((await caller.rpc("/mcp", PING)).body.error.data.code).toBe("too_many_concurrent");
});
