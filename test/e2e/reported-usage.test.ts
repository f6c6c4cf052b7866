import { describe, expect, test } from "vitest";
import { MCP_HEADERS, toolCall } from "../support/caller.ts";
import { sse, withoutPings } from "../support/events.ts";
import { ask, charged, routedLogs, rush, useLlmRig } from "../support/llm-rig.ts";
import { APIS, sendJson, startStream } from "../support/provider.ts";
import { eventually } from "../support/wire.ts";

const reserve = { tokens: 1000, spend: 0.05 };
const route = (name, options) => ({ name, path: `/${name}`, upstream: "mock", ...options });

const rig = useLlmRig(() => ({
  plans: { small: { limits: { budget: { spend: "0.27/month" } } } },
  routes: [
    route("work", { reserve, stream: { heartbeat: "100ms" } }),
    route("tokens", { reserve: { tokens: 1000 } }),
    route("mcp", { reserve, protocol: "mcp" }),
    route("free"),
  ],
}));

const NOTHING = { tokens: 0, spend: 0 };
const REPORT = "tokens=1200, spend=0.03";
const REPORTED = { tokens: 1200, spend: 0.03 };
const comment = (figures) => `: sluice-usage ${figures}\n`;

/** Waits until the request is over, so that a charge that equals the reservation proves something. */
async function expectCharge(caller, expected) {
  await eventually(() => routedLogs(caller)).not.toEqual([]);
  await eventually(() => charged(caller)).toMatchObject(expected);
}

test("a route holds its reserve for each call, so only as many start as fit", async () => {
  const caller = await rig.caller({ plan: "small" });
  const { admitted } = await rush(caller, 20, ["/work", {}]);
  expect(admitted).toHaveLength(5);
  for (const { response } of admitted) response.setHeader("sluice-usage", "spend=0.01").end();
  await eventually(() => caller.remaining()).toEqual({ budget: 0.22 });
});

describe("the Sluice-Usage header", () => {
  async function answer(path, status, report) {
    const caller = await rig.caller();
    const { client, response } = await caller.call(path);
    response.writeHead(status, report === undefined ? {} : { "sluice-usage": report }).end("done");
    const received = await client.finished();
    expect(received).toMatchObject({ status, text: "done" });
    expect(received.headers).not.toHaveProperty("sluice-usage");
    return { caller, client };
  }

  test.for([
    ["/work", 200, REPORT, REPORTED],
    ["/work", 200, "spend=0.5,tokens=3", { tokens: 3, spend: 0.5 }],
    ["/work", 200, "tokens=0, spend=0", NOTHING],
    ["/work", 200, "tokens=10", { tokens: 10, spend: 0.05 }],
    ["/work", 200, undefined, reserve],
    ["/work", 500, REPORT, REPORTED],
    ["/work", 500, "tokens=10", { tokens: 10, spend: 0 }],
    ["/work", 404, undefined, NOTHING],
    ["/tokens", 200, undefined, { tokens: 1000, spend: 0 }],
    ["/tokens", 200, REPORT, REPORTED],
    ["/free", 200, REPORT, NOTHING],
  ])("%s answering %i with %s costs %o", async ([path, status, report, expected]) => {
    await expectCharge((await answer(path, status, report)).caller, expected);
  });

  test.for([
    ["tokens=-500, spend=-1", reserve],
    ["tokens=many, spend=NaN", reserve],
    ["tokens=, spend=Infinity", reserve],
    ["tokens=-500, spend=0.01", { tokens: 1000, spend: 0.01 }],
  ])("bad figures in %s are ignored and logged", async ([report, expected]) => {
    const { caller, client } = await answer("/work", 200, report);
    await eventually(() => caller.logOf(client)).toMatchObject({ usage_ignored: true });
    await expectCharge(caller, expected);
  });

  test("a caller cannot report its own usage", async () => {
    const caller = await rig.caller();
    const headers = { "sluice-usage": "tokens=0, spend=0" };
    const { request, response } = await caller.call("/work", { headers });
    expect(request.headers).not.toHaveProperty("sluice-usage");
    response.end();
    await expectCharge(caller, reserve);
  });

  test("on an LLM route it is removed, and the provider's usage counts", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(...ask("chat"));
    const body = APIS.chat.answer({ usage: { input: 7, output: 5 } });
    sendJson(response, body, { headers: { "sluice-usage": REPORT } });
    expect((await client.finished()).headers).not.toHaveProperty("sluice-usage");
    await expectCharge(caller, { tokens: 12 });
  });
});

describe("the sluice-usage comment", () => {
  const event = sse("log", 1);
  const quoted = `data: ${comment("tokens=1")}\n`;

  // prettier-ignore
  test.for([
    ["in a block of its own", "/work", `${event}${comment(REPORT)}\n${event}`, event + event, REPORTED],
    ["at the start of an event", "/work", comment(REPORT) + event, event, REPORTED],
    ["inside an event", "/work", `event: log\n${comment(REPORT)}data: 1\n\n`, event, REPORTED],
    ["as the stream's last line", "/work", event + comment(REPORT), event, REPORTED],
    ["with CRLF", "/work", `: sluice-usage ${REPORT}\r\ndata: 1\r\n\r\n`, "data: 1\r\n\r\n", REPORTED],
    ["twice, where each figure's last report wins", "/work", comment(REPORT) + event + comment("tokens=7") + event, event + event, { tokens: 7, spend: 0.03 }],
    ["with bad figures", "/work", comment("tokens=-1, spend=x") + event, event, reserve],
    ["on a route without reserve", "/free", comment(REPORT) + event, event, NOTHING],
    ["as data, which is no report", "/work", `: note\n${quoted}`, `: note\n${quoted}`, reserve],
  ])("%s", async ([, path, sent, received, expected]) => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream(path);
    response.end(sent);
    // A blank line that is left of a comment's block is no event.
    expect(withoutPings((await client.finished()).text).replaceAll("\n\n\n", "\n\n")).toBe(received);
    await expectCharge(caller, expected);
  });

  test("replaces the header's figure", async () => {
    const caller = await rig.caller();
    const { response } = await caller.call("/work");
    startStream(response, { "sluice-usage": REPORT }).end(comment("tokens=7") + event);
    await expectCharge(caller, { tokens: 7, spend: 0.03 });
  });

  test.for([
    ["the last report", comment(REPORT) + event, REPORTED],
    ["the reservation, if nothing was reported", event, reserve],
  ])("a client that leaves pays %s", async ([, sent, expected]) => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/work");
    response.write(sent);
    await eventually(() => withoutPings(client.text())).toBe(event);
    client.close();
    await expectCharge(caller, expected);
  });
});

describe("an MCP server", () => {
  const list = { jsonrpc: "2.0", id: 1, method: "tools/list" };
  const result = { jsonrpc: "2.0", id: 1, result: {} };
  const post = (message) => ({
    method: "POST",
    headers: MCP_HEADERS,
    body: JSON.stringify(message),
  });

  // prettier-ignore
  test.for([
    ["a tool call that reports", toolCall("search"), reserve, REPORT, REPORTED],
    ["a tool call that does not", toolCall("search"), reserve, undefined, reserve],
    ["a batch of two calls", [toolCall("a", 1), toolCall("b", 2)], { tokens: 2000, spend: 0.1 }, REPORT, REPORTED],
    ["another message that reports", list, NOTHING, REPORT, REPORTED],
    ["another message that does not", list, NOTHING, undefined, NOTHING],
  ])("%s", async ([, message, held, report, expected]) => {
    const caller = await rig.caller();
    const { response } = await caller.call("/mcp", post(message));
    expect(await charged(caller)).toMatchObject(held);
    sendJson(response, result, { headers: report && { "sluice-usage": report } });
    await expectCharge(caller, expected);
  });

  test("reports in a stream, after the result", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/mcp", post(toolCall("search")));
    startStream(response).end(`${sse("message", result)}${comment(REPORT)}\n`);
    expect((await client.finished()).text.trim()).toBe(sse("message", result).trim());
    await expectCharge(caller, REPORTED);
  });

  test("a spent budget refuses tool calls with a JSON-RPC error, and leaves other messages alone", async () => {
    const caller = await rig.caller({ plan: "small" });
    const { response } = await caller.call("/mcp", post(toolCall("search")));
    sendJson(response, result, { headers: { "sluice-usage": "spend=0.3" } });
    await eventually(() => caller.remaining()).toEqual({ budget: 0 });

    const { status, text } = await caller.send("/mcp", post(toolCall("search", 9)));
    expect(status).toBe(429);
    expect(JSON.parse(text)).toMatchObject({ id: 9, error: { data: { code: "rate_limited" } } });
    expect((await caller.send("/mcp", post(list))).status).toBe(200);
  });
});
