import { describe, expect, test } from "vitest";
import { flood, NDJSON, ndjson, parseNdjson, parseSse, SSE, sse } from "../support/events.ts";
import { useRig } from "../support/rig.ts";
import { eventually } from "../support/wire.ts";

const FREE = { streams: 2, inflight: 2 };
const stream = { max_event: "64KiB", interval: "10min", heartbeat: "100ms" };

const rig = useRig(() => ({
  plans: { test: { limits: { streams: { streams: 2 }, inflight: { concurrent: 2 } } } },
  routes: [
    { name: "brief", path: "/brief", upstream: "mock", max_duration: "1s" },
    { name: "mcp", path: "/mcp", upstream: "mock", protocol: "mcp", stream },
    { name: "lenient", path: "/lenient", upstream: "mock", on_error: "admit", stream },
    { name: "rest", path: "/*", upstream: "mock", stream },
  ],
}));

/** A stream that has delivered two events, with a third begun. */
async function midEvent(path = "/") {
  const caller = await rig.caller();
  const ends = await caller.stream(path, { method: "POST" });
  ends.response.write(`${sse("log", 1)}${sse("log", 2)}data: {"cho`);
  await eventually(ends.client.text).toContain(sse("log", 2));
  return { caller, ...ends };
}

/** Checks the error and what it must release, and returns the data of the events before it. */
async function dataBeforeError(code, { caller, client, response }) {
  const { text, headers } = await client.finished();
  const events = parseSse(text);
  const data = { code, message: expect.stringMatching(/\w/), request_id: headers["x-request-id"] };
  expect(events.pop()).toMatchObject({ name: "system.error", data });
  expect(text.slice(-2)).toBe("\n\n");
  await eventually(() => rig.upstream.open.has(response)).toBe(false);
  await eventually(() => caller.remaining()).toEqual(FREE);
  await eventually(() => caller.logOf(client)).toMatchObject({ outcome: code });
  return events.map((event) => event.data);
}

describe("a broken upstream", () => {
  test.each([
    ["resets", (response) => response.socket.resetAndDestroy()],
    ["closes without the last chunk", (response) => response.socket.end()],
    ["ends cleanly", (response) => response.end()],
  ])("that %s inside an event gives the whole events, then an error", async (_kind, fail) => {
    const ends = await midEvent();
    fail(ends.response);
    expect(await dataBeforeError("upstream_broken", ends)).toEqual([1, 2]);
  });

  test("that hangs up right after its events still has them delivered", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/");
    const { socket } = response;
    response.writeHead(200, { "content-type": SSE });
    response.write(`${sse("log", 1)}${sse("log", 2)}data: {"cho`, () => socket.end());
    expect(await dataBeforeError("upstream_broken", { caller, client, response })).toEqual([1, 2]);
  });

  test("is reported between events too, after the latest progress", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/");
    const [first, latest] = [1, 2].map((percent) => ({ jobId: "a", percent }));
    response.write(sse("job.progress", first) + sse("job.progress", latest) + sse("log", 1));
    await eventually(client.text).toContain(sse("log", 1));
    response.socket.resetAndDestroy();
    expect(await dataBeforeError("upstream_broken", { caller, client, response })).toEqual([
      first,
      1,
      latest,
    ]);
  });

  test("is not one that ends cleanly after a comment", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/");
    response.end(`${sse("log", 1)}: bye\n`);
    expect(parseSse((await client.finished()).text)).toMatchObject([{ name: "log" }]);
  });

  test("ends NDJSON with an error on a line of its own", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/", { type: NDJSON });
    response.write(`${ndjson({ n: 1 })}{"cho`);
    await eventually(client.text).toContain(ndjson({ n: 1 }));
    response.socket.resetAndDestroy();
    const lines = parseNdjson((await client.finished()).text);
    expect(lines).toMatchObject([{ n: 1 }, { type: "system.error", code: "upstream_broken" }]);
  });

  test("fails the MCP calls that it left unanswered, and only those", async () => {
    const caller = await rig.caller();
    const calls = [0, "q-7"].map((id) => ({ jsonrpc: "2.0", id, method: "tools/list" }));
    const headers = { "content-type": "application/json" };
    const { client, response } = await caller.stream("/mcp", {
      method: "POST",
      headers,
      body: JSON.stringify(calls),
    });
    const answer = { jsonrpc: "2.0", id: "q-7", result: {} };
    response.write(sse("message", answer));
    await eventually(client.text).toContain("q-7");
    response.socket.resetAndDestroy();
    const messages = parseSse((await client.finished()).text).map(({ data }) => data);
    expect(messages).toMatchObject([
      answer,
      { jsonrpc: "2.0", id: 0, error: { code: expect.any(Number) } },
    ]);
  });
});

describe("max_event", () => {
  const eventOf = (bytes) => sse("log", "z".repeat(bytes - sse("log", "").length));

  test("lets an event of that size through, and not one byte more", async () => {
    const caller = await rig.caller();
    const ends = await caller.stream("/");
    ends.response.write(eventOf(65_536) + eventOf(65_537) + sse("log", "small"));
    const delivered = await dataBeforeError("event_too_large", { caller, ...ends });
    expect(delivered.map((data) => sse("log", data).length)).toEqual([65_536]);
  });

  test.each([
    ["one endless line", "z".repeat(1024)],
    ["endless lines", `${"z".repeat(1024)}\ndata: `],
  ])("ends a stream of %s without delivering any of it", async (_kind, piece) => {
    const ends = await midEvent();
    flood(ends.response, () => piece, 2 * 1024 * 1024);
    expect(await dataBeforeError("event_too_large", ends)).toEqual([1, 2]);
  });
});

test("max_duration ends a stream with an error", async () => {
  expect(await dataBeforeError("max_duration", await midEvent("/brief"))).toEqual([1, 2]);
});

describe("an aborted object", () => {
  test("gives the client an explicit error, and the tenant can stream again", async () => {
    const ends = await midEvent();
    await rig.gateway.abortTenant(ends.caller.tenant);
    expect(await dataBeforeError("relay_lost", ends)).toEqual([1, 2]);

    const { client, response } = await ends.caller.stream("/");
    response.end(sse("log", 3));
    expect(parseSse((await client.finished()).text)).toMatchObject([{ data: 3 }]);
  });

  test("in the middle of large events delivers whole ones only", async () => {
    const caller = await rig.caller();
    const ends = await caller.stream("/", { paused: true });
    const sent = flood(
      ends.response,
      (n) => sse("log", { n, padding: "x".repeat(50_000) }),
      64 * 1024 * 1024,
    );
    await eventually(() => Date.now() - sent.lastWriteMs).toBeGreaterThan(500);
    await rig.gateway.abortTenant(caller.tenant);
    (await ends.client.head).resume();
    const numbers = (await dataBeforeError("relay_lost", { caller, ...ends })).map(({ n }) => n);
    expect(numbers.length).toBeGreaterThan(0);
    expect(numbers).toEqual([...numbers.keys()]);
  });

  test("leaves another tenant's stream alone", async () => {
    const [victim, bystander] = [await midEvent(), await midEvent()];
    await rig.gateway.abortTenant(victim.caller.tenant);
    await victim.client.finished();
    bystander.response.end('ice":3}\n\n');
    const events = parseSse((await bystander.client.finished()).text);
    expect(events.map(({ data }) => data)).toEqual([1, 2, { choice: 3 }]);
  });

  test("does not cut a plain response", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/");
    response.write("before ");
    await eventually(client.text).toBe("before ");
    await rig.gateway.abortTenant(caller.tenant);
    response.end("after");
    expect(await client.finished()).toMatchObject({ text: "before after", complete: true });
  });
});

describe("an object that cannot be reached", () => {
  test.each([
    ["unreachable-1", "/", "limiter_unavailable"],
    ["overloaded-1", "/lenient", expect.stringMatching(/^(overloaded|limiter_unavailable)$/)],
  ])("for %s on %s is a 503, and nothing is forwarded", async (tenant, path, code) => {
    const caller = await rig.caller({ tenant_id: tenant });
    const answer = await caller.send(path);
    expect(answer).toMatchObject({
      status: 503,
      headers: { "retry-after": expect.stringMatching(/^[1-9]\d*$/) },
    });
    expect(JSON.parse(answer.text)).toMatchObject({ code });
    expect(rig.upstream.seen.map(({ headers }) => headers["sluice-tenant"])).not.toContain(tenant);
  });

  test('with on_error = "admit" lets plain responses and streams through', async () => {
    const caller = await rig.caller({ tenant_id: "unreachable-2" });
    expect(await caller.send("/lenient")).toMatchObject({ status: 200, text: "ok" });

    const { client, response } = await caller.stream("/lenient");
    response.write(sse("log", 1));
    await eventually(client.text).toContain(sse("log", 1));
    response.end(sse("log", 2));
    expect(parseSse((await client.finished()).text)).toMatchObject([{ data: 1 }, { data: 2 }]);
  });

  test('with on_error = "admit" still checks credentials', async () => {
    const caller = await rig.caller({ tenant_id: "unreachable-3", aud: "other" });
    expect((await caller.send("/lenient")).status).toBe(401);
  });
});
