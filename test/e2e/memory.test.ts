import { randomBytes } from "node:crypto";
import { buffer, text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test } from "vitest";
import { flood } from "../support/events.ts";
import { useRig } from "../support/rig.ts";
import { eventually } from "../support/wire.ts";

const MIB = 1024 * 1024;
const stream = { stall: "500ms" };
const llm = { protocol: "openai", strip_prefix: true, allow: ["header:test-call"] };

const rig = useRig((url) => ({
  plans: { test: { limits: { inflight: { concurrent: 100 } } } },
  upstreams: {
    narrow: { url, capacity: { concurrent: 1 }, classes: { live: {} } },
    retried: { url, retries: 1 },
  },
  routes: [
    { name: "narrow", path: "/narrow", upstream: "narrow", stream },
    { name: "brief", path: "/brief", upstream: "mock", max_duration: "500ms" },
    { name: "once", path: "/once/*", upstream: "mock", ...llm },
    {
      name: "twice",
      path: "/twice/*",
      upstream: "retried",
      ...llm,
    },
    { name: "rest", path: "/*", upstream: "mock", stream },
  ],
}));

const neighboursStatus = async () => (await (await rig.caller()).send("/narrow")).status;

describe("a client that stalls", () => {
  test.each([
    ["a chunked reply", 200, {}],
    ["a reply with a length", 200, { "content-length": 256 * MIB }],
    ["an error", 404, {}],
  ])(
    "in %s loses the upstream's slot, and sees that the reply is cut",
    async (_, status, headers) => {
      const caller = await rig.caller();
      const { client, response } = await caller.call("/narrow", { paused: true });
      flood(response.writeHead(status, headers), () => "x".repeat(64 * 1024), 256 * MIB);
      await eventually(() => response.destroyed).toBe(true);
      await eventually(() => caller.logOf(client)).toMatchObject({ outcome: "stalled" });
      await eventually(neighboursStatus).toBe(200);
      (await client.head).resume();
      expect((await client.finished()).complete).toBe(false);
    },
  );

  test.each([{}, { "content-length": 100 }])(
    "in an upload with %j loses the slot",
    async (length) => {
      const caller = await rig.caller();
      const { headers, arrival } = caller.expectCall();
      const init = { method: "POST", headers: { ...headers, ...length }, body: null };
      const client = caller.start("/narrow", init);
      client.request.write("a start");
      const { response } = await arrival;
      await eventually(() => response.destroyed).toBe(true);
      await eventually(neighboursStatus).toBe(200);
      expect((await client.head).statusCode).toBe(408);
    },
  );

  test("by trickling an upload loses the slot", async () => {
    const caller = await rig.caller();
    const { headers, arrival } = caller.expectCall();
    const client = caller.start("/narrow", { method: "POST", headers, body: null });
    const drip = setInterval(() => client.request.write("x"), 50);
    onTestFinished(() => clearInterval(drip));
    const { response } = await arrival;
    await eventually(() => response.destroyed).toBe(true);
    await eventually(neighboursStatus).toBe(200);
    expect((await client.head).statusCode).toBe(408);
  });

  test("is not confused with a quiet upstream, or with a pause in a conversation both ways", async () => {
    const caller = await rig.caller();
    const { client, request, response } = await caller.call("/narrow", {
      method: "POST",
      body: null,
    });
    response.write("first, ");
    await eventually(client.text).toBe("first, ");
    const stalled = await caller.call("/", { paused: true });
    flood(stalled.response, () => "x".repeat(64 * 1024), 256 * MIB);
    await eventually(() => stalled.response.destroyed).toBe(true);
    client.request.end("last");
    response.end(await text(request));
    expect(await client.finished()).toMatchObject({ text: "first, last", complete: true });
  });
});

describe("a broken reply never looks complete", () => {
  const gzipped = gzipSync(randomBytes(400_000));
  const gzip = { "content-encoding": "gzip", "content-length": gzipped.length };

  test.each([
    ["chunked, and closed", "/", {}, (socket) => socket.destroy()],
    ["chunked, and reset", "/", {}, (socket) => socket.resetAndDestroy()],
    ["compressed", "/", gzip, (socket) => socket.destroy()],
    ["cut by max_duration", "/brief", {}, () => {}],
  ])("%s", async (_, path, headers, breakOff) => {
    const caller = await rig.caller();
    const { client, response } = await caller.call(path, {
      headers: { "accept-encoding": "gzip" },
    });
    response.writeHead(200, headers).write(gzipped.subarray(0, 200_000));
    await eventually(() => client.bytes().length).toBeGreaterThan(0);
    breakOff(response.socket);
    expect((await client.finished()).complete).toBe(false);
  });
});

describe("a body that has been sent", () => {
  const image = {
    type: "image_url",
    image_url: { url: `data:image/png;base64,${"A".repeat(8 * MIB)}` },
  };
  const body = JSON.stringify({
    model: "m",
    stream: true,
    messages: [{ role: "user", content: [image] }],
  });
  const init = { method: "POST", headers: { "content-type": "application/json" }, body };

  /** More than a tenant's half of the budget, all read by the upstream and none answered. */
  async function sendFive(caller, path) {
    const calls = [];
    while (calls.length < 5) {
      const call = await caller.call(`${path}/v1/chat/completions`, init);
      calls.push({ ...call, received: await buffer(call.request) });
    }
    return calls;
  }

  test("takes no room while the upstream works", async () => {
    const { request, received } = (await sendFive(await rig.caller(), "/once")).at(-1);
    expect(Number(request.headers["content-length"])).toBe(received.length);
    expect(JSON.parse(received).messages[0].content[0].image_url.url.length).toBe(
      image.image_url.url.length,
    );
  });

  test("is kept for a retry, but for the oldest when room runs out", async () => {
    const calls = await sendFive(await rig.caller(), "/twice");
    const statuses = [];
    for (const { client, response } of [calls[0], calls[4]]) {
      response.writeHead(503).end();
      statuses.push((await client.finished()).status);
    }
    expect(statuses).toEqual([503, 200]);
  });
});
