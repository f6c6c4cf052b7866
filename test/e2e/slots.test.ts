import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { NDJSON, SSE, sse } from "../support/events.ts";
import { useRig } from "../support/rig.ts";
import { eventually } from "../support/wire.ts";

const FREE = { streams: 1, inflight: 1 };
const stream = { heartbeat: "100ms" };

const rig = useRig((url) => ({
  plans: {
    test: {
      limits: {
        streams: { streams: 1 },
        inflight: { concurrent: 1 },
        rate: { requests: "100/day" },
      },
    },
    pair: { limits: { streams: { streams: 2 } } },
    bare: { limits: { streams: { streams: 1 } } },
  },
  upstreams: { impatient: { url, timeout: "500ms" } },
  routes: [
    { name: "impatient", path: "/impatient", upstream: "impatient" },
    { name: "mcp", path: "/mcp", upstream: "mock", protocol: "mcp" },
    { name: "rest", path: "/*", upstream: "mock", stream },
  ],
}));

const announce = { headers: { accept: SSE } };

async function refusalCode(answer) {
  const { status, text } = await answer;
  expect(status).toBe(429);
  return JSON.parse(text).code;
}

describe("a plain response", () => {
  test.each([
    ["chunked", {}],
    ["of known length", { "content-length": 20_000 }],
  ])("%s holds its concurrent slot to the last byte", async (_kind, headers) => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/");
    expect(await refusalCode(caller.send("/"))).toBe("too_many_concurrent");

    response.writeHead(200, headers).write("x".repeat(19_999));
    await eventually(() => client.bytes().length).toBe(19_999);
    expect(await refusalCode(caller.send("/"))).toBe("too_many_concurrent");

    response.end("x");
    await client.finished();
    await eventually(() => caller.remaining()).toMatchObject(FREE);
  });

  test("has freed its slot for the caller's next request", async () => {
    const caller = await rig.caller();
    const statuses = [];
    for (let i = 0; i < 50; i++) statuses.push((await caller.send("/")).status);
    expect(statuses).toEqual(Array(50).fill(200));
  });

  test.each([
    ["HEAD", 200],
    ["GET", 204],
    ["GET", 304],
  ])("to %s with status %i has no body to wait for", async (method, status) => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/", { method, ...announce });
    response.writeHead(status, { "content-type": SSE }).end();
    await client.finished();
    await eventually(() => caller.remaining()).toMatchObject(FREE);
  });

  test("gives back the stream slot that its request announced, at the headers", async () => {
    const caller = await rig.caller();
    const { response } = await caller.call("/", announce);
    expect(await caller.remaining()).toMatchObject({ streams: 0, inflight: 0 });
    response.writeHead(200, { "content-type": "application/json" }).write("[");
    await eventually(() => caller.remaining()).toMatchObject({ streams: 1, inflight: 0 });
  });
});

describe("an announced stream", () => {
  test.each([SSE, NDJSON])(
    "of %s by GET stands: once open it holds no concurrent slot",
    async (type) => {
      const caller = await rig.caller();
      await caller.stream("/", { type });
      await eventually(() => caller.remaining()).toMatchObject({ streams: 0, inflight: 1 });
      expect((await caller.send("/")).status).toBe(200);
    },
  );

  test("by POST holds both slots until it ends", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/", { method: "POST" });
    await eventually(client.text).toContain(": ping");
    expect(await caller.remaining()).toMatchObject({ streams: 0, inflight: 0 });
    response.end();
    await eventually(() => caller.remaining()).toMatchObject(FREE);
  });

  test("over the limit is refused before the upstream hears of it, at no cost", async () => {
    const caller = await rig.caller();
    await caller.stream("/");
    await eventually(() => caller.remaining()).toMatchObject({ inflight: 1 });
    expect(await refusalCode(caller.send("/second", announce))).toBe("too_many_streams");
    expect(rig.upstream.seen.map(({ url }) => url)).not.toContain("/second");
    expect(await caller.remaining()).toMatchObject({ rate: 99 });
  });
});

describe.each(["test", "bare"])("an unannounced stream on plan %s", (plan) => {
  test("takes a stream slot when its headers arrive", async () => {
    const caller = await rig.caller({ plan });
    const { response } = await caller.call("/");
    expect(await caller.remaining()).toMatchObject({ streams: 1 });
    response.writeHead(200, { "content-type": SSE }).flushHeaders();
    await eventually(() => caller.remaining()).toMatchObject({ streams: 0 });
    response.end();
    await eventually(() => caller.remaining()).toMatchObject({ streams: 1 });
  });

  test("is refused if there is none, and its upstream is closed", async () => {
    const caller = await rig.caller({ plan });
    await caller.stream("/");
    await eventually(async () => (await caller.remaining()).inflight).not.toBe(0);
    const { client, response } = await caller.call("/");
    response.writeHead(200, { "content-type": SSE }).write(sse("log", 1));
    expect(await refusalCode(client.finished())).toBe("too_many_streams");
    await eventually(() => response.destroyed).toBe(true);
    const kept = plan === "test" ? { streams: 0, inflight: 1, rate: 98 } : { streams: 0 };
    await eventually(() => caller.remaining()).toEqual(kept);
  });
});

describe("a client that leaves", () => {
  test("frees its stream slot each time, and never more than it took", async () => {
    const caller = await rig.caller();
    for (let round = 0; round < 5; round++) {
      const { client, response } = await caller.stream("/");
      response.write(sse("log", round));
      await eventually(client.text).toContain(sse("log", round));
      client.close();
      await eventually(() => caller.remaining()).toMatchObject(FREE);
    }
    await caller.stream("/");
    await eventually(() => caller.remaining()).toMatchObject({ streams: 0, inflight: 1 });
    expect(await refusalCode(caller.send("/", announce))).toBe("too_many_streams");
  });

  test.each([
    ["silent stream", "close", SSE, false],
    ["silent stream", "reset", SSE, false],
    ["ticking stream", "close", SSE, true],
    ["ticking plain response", "close", "text/plain", true],
    ["silent plain response", "reset", "text/plain", false],
  ])(
    "a %s by a %s closes the upstream and frees the slots",
    async (_kind, leave, type, ticking) => {
      const caller = await rig.caller();
      const { client, response } = await caller.stream("/", { method: "POST", type });
      response.write("data: one\n\n");
      if (ticking) {
        const timer = setInterval(() => response.write("data: tick\n\n"), 20);
        onTestFinished(() => clearInterval(timer));
      }
      await eventually(client.text).toContain("data: one");
      client[leave]();
      await eventually(() => response.destroyed).toBe(true);
      await eventually(() => caller.remaining()).toMatchObject(FREE);
      await eventually(() => caller.logOf(client)).toMatchObject({ outcome: "client_left" });
    },
  );

  test("before the headers closes the upstream and frees the slots", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/", announce);
    client.reset();
    await eventually(() => response.destroyed).toBe(true);
    await eventually(() => caller.remaining()).toMatchObject(FREE);
    await eventually(caller.logs).toContainEqual(
      expect.objectContaining({ outcome: "client_left" }),
    );
  });

  test.each([
    ["close", "chunked", {}],
    ["reset", "chunked", {}],
    ["close", "measured", { "content-length": 8 }],
    ["reset", "measured", { "content-length": 8 }],
  ])(
    "by a %s inside a %s upload closes the upstream and frees the slot",
    async (leave, _kind, headers) => {
      const caller = await rig.caller();
      const { client, request, response } = await caller.call("/", {
        method: "POST",
        headers,
        body: null,
      });
      client.request.write("half");
      await once(request, "data");
      client[leave]();
      await eventually(() => response.destroyed).toBe(true);
      expect(request.complete).toBe(false);
      await eventually(() => caller.remaining()).toMatchObject(FREE);
    },
  );

  test("frees its own slot amid other traffic, while a live stream keeps one", async () => {
    const caller = await rig.caller({ plan: "pair" });
    await caller.stream("/");
    const lost = await caller.stream("/");
    lost.client.close();
    await eventually(async () => {
      await caller.send("/");
      return caller.remaining();
    }).toEqual({ streams: 1 });
    await caller.stream("/");
    expect(await refusalCode(caller.send("/", announce))).toBe("too_many_streams");
  });
});

describe("a failure frees the slots", () => {
  test.each([
    ["the upstream's own 502", "/", 502, (response) => response.writeHead(502).end()],
    ["a reset before the headers", "/", 502, (response) => response.socket.resetAndDestroy()],
    ["an answer that is not HTTP", "/", 502, (response) => response.socket.end("nonsense\r\n\r\n")],
    ["silence past the timeout", "/impatient", 504, () => {}],
  ])("after %s", async (_kind, path, status, fail) => {
    const caller = await rig.caller();
    // Newer runtimes send a GET again when a reused connection is reset.
    const { client, response } = await caller.call(path, { method: "POST", ...announce });
    fail(response);
    expect((await client.finished()).status).toBe(status);
    expect((await caller.send("/", announce)).status).toBe(200);
  });

  test("after a body that is not JSON", async () => {
    const caller = await rig.caller();
    const headers = { "content-type": "application/json" };
    expect((await caller.send("/mcp", { method: "POST", headers, body: "{bad" })).status).toBe(400);
    expect((await caller.send("/")).status).toBe(200);
  });

  test("after a plain body breaks", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/");
    response.write("start");
    await eventually(client.text).toBe("start");
    response.socket.resetAndDestroy();
    await eventually(() => caller.remaining()).toMatchObject(FREE);
    await eventually(() => caller.logOf(client)).toMatchObject({ outcome: "upstream_broken" });
  });
});
