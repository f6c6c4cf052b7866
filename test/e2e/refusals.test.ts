import { once } from "node:events";
import { Agent, request as httpRequest } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { EventSource } from "eventsource";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { callerOn } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";
import { dial, eventually } from "../support/wire.ts";

const EVENT_STREAM = { headers: { accept: "text/event-stream" } };

let gateway;
let upstream;
const completeBodies = [];

beforeAll(async () => {
  upstream = await startUpstream((request, response) => {
    if (request.url === "/hold") return;
    if (request.url === "/feed") {
      return response.writeHead(200, { "content-type": "text/event-stream" }).write("data: hi\n\n");
    }
    request.resume().on("end", () => {
      completeBodies.push(request.url);
      response.end("ok");
    });
  });
  const route = (name, keys) => ({ name, path: `/${name}`, upstream: "app", ...keys });
  gateway = await startGateway({
    auth: { default_plan: "hourly", jwt: JWT },
    plans: {
      hourly: { limits: { rate: { requests: "1/h" } } },
      quick: { limits: { rate: { requests: "2/5s", burst: 1 } } },
      two: {
        limits: {
          quick: { requests: "2/5s", burst: 1 },
          slow: { requests: "1/5s", when: { route: "report" } },
        },
      },
      several: { limits: { rate: { requests: "30/h" }, seats: { concurrent: 2 } } },
      seat: { limits: { seat: { concurrent: 1 } } },
      senders: { limits: { each: { requests: "1/h", per: "user" }, all: { requests: "2/h" } } },
    },
    upstreams: { app: { url: upstream.url } },
    routes: [
      route("report"),
      route("feed", { refusal: "in-band" }),
      route("hook", { refusal: { status: 200, body: "busy" } }),
      route("small", { max_body: "1KiB" }),
      route("read", { max_body: "1KiB", facts: { user: "body:/from" } }),
      { name: "rest", path: "/*", upstream: "app" },
    ],
  });
});

afterAll(async () => {
  await gateway?.stop();
  upstream.stop();
});

const waitMsOf = (refusal) => Number(refusal.headers["retry-after-ms"]);

describe("a refusal", () => {
  it("is a problem document that names the limit, the wait and the request", async () => {
    const caller = await callerOn(gateway, "hourly");
    await caller.send("/");
    const refusal = await caller.send("/");

    expect(refusal.status).toBe(429);
    expect(refusal.headers["content-type"]).toMatch(/^application\/problem\+json/);
    expect(refusal.body).toMatchObject({
      status: 429,
      code: "rate_limited",
      "violated-policies": ["rate"],
      retry_after_ms: waitMsOf(refusal),
      request_id: refusal.headers["x-request-id"],
    });
    expect(refusal.headers["retry-after"]).toBe(String(Math.ceil(waitMsOf(refusal) / 1000)));
    expect(waitMsOf(refusal)).toBeGreaterThan(3_500_000);
    expect(waitMsOf(refusal)).toBeLessThanOrEqual(3_600_000);
    expect(refusal.headers["x-should-retry"]).toBe("false");
  });

  it("has a request id of its own, even in a flood", async () => {
    const caller = await callerOn(gateway, "hourly");
    await caller.inTurn(2, "/");
    const refusals = await Promise.all(Array.from({ length: 10 }, () => caller.send("/")));

    expect(new Set(refusals.map(({ body }) => body.request_id)).size).toBe(10);
    for (const { headers, body } of refusals) expect(body.request_id).toBe(headers["x-request-id"]);
  });

  it("asks for one second when a slot is missing, and is not remembered", async () => {
    const caller = await callerOn(gateway, "seat");
    const held = caller.status("/hold");
    await eventually(() => upstream.open.size).toBe(1);

    expect(await caller.send("/")).toMatchObject({
      status: 429,
      headers: { "retry-after": "1" },
      body: { code: "too_many_concurrent", "violated-policies": ["seat"] },
    });
    for (const response of upstream.open) response.end();
    await held;
    await eventually(() => caller.remaining("seat")).toBe(1);
    expect(await caller.status("/")).toBe(200);
  });

  it.for([
    ["a large", 1 << 20, 0],
    ["a small", 30, 0],
    ["a small, late", 30, 80],
  ])(
    "leaves a keep-alive connection usable though %s body went unread",
    async ([, bytes, lateMs]) => {
      const agent = new Agent({ keepAlive: true, maxSockets: 1 });
      onTestFinished(() => agent.destroy());
      const sockets = new Set();
      async function post({ headers }) {
        const request = httpRequest(gateway.url, { method: "POST", agent, headers });
        const answered = once(request.setHeader("content-length", bytes), "response");
        if (lateMs > 0) {
          request.flushHeaders();
          await sleep(lateMs);
        }
        request.end("x".repeat(bytes));
        const [response] = await answered;
        await text(response);
        sockets.add(request.socket);
        return response.statusCode;
      }
      const spent = await callerOn(gateway, "hourly");
      await spent.send("/");

      for (let sent = 0; sent < 5; sent++) expect(await post(spent)).toBe(429);
      expect(await post(await callerOn(gateway, "hourly"))).toBe(200);
      expect(sockets.size).toBe(1);
      expect(gateway.output.filter((line) => /uncaught/i.test(line))).toEqual([]);
    },
  );
});

describe.concurrent("Retry-After", () => {
  it("is whole seconds, rounded up, and enough", async () => {
    const caller = await callerOn(gateway, "quick");
    const startMs = Date.now();
    const answers = await Promise.all([caller.send("/"), caller.send("/")]);
    const refusal = answers.find(({ status }) => status === 429);

    expect(waitMsOf(refusal)).toBeLessThanOrEqual(2500);
    expect(waitMsOf(refusal)).toBeGreaterThanOrEqual(2500 - (Date.now() - startMs));
    expect(refusal.headers["retry-after"]).toBe(String(Math.ceil(waitMsOf(refusal) / 1000)));
    expect(refusal.headers).not.toHaveProperty("x-should-retry");
    await sleep(Number(refusal.headers["retry-after"]) * 1000);
    expect(await caller.status("/")).toBe(200);
  });

  it("is the longer wait of two limits, though the shorter was just refused", async () => {
    const caller = await callerOn(gateway, "two");
    expect(await caller.status("/report")).toBe(200);
    expect((await caller.send("/")).body["violated-policies"]).toEqual(["quick"]);
    await caller.send("/report");
    const repeated = await caller.send("/report");

    expect(repeated.body["violated-policies"].toSorted()).toEqual(["quick", "slow"]);
    await sleep(waitMsOf(repeated));
    expect(await caller.status("/report")).toBe(200);
  });

  it("is not lengthened by a limit that does not apply", async () => {
    const caller = await callerOn(gateway, "two");
    expect(await caller.inTurn(3, "/report")).toEqual([200, 429, 429]);
    const refusal = await caller.send("/");

    expect(waitMsOf(refusal)).toBeLessThanOrEqual(2500);
    await sleep(waitMsOf(refusal));
    expect(await caller.status("/")).toBe(200);
  });

  it("counts down while a refusal is repeated", async () => {
    const caller = await callerOn(gateway, "hourly");
    await caller.send("/");
    const first = await caller.send("/");
    await sleep(300);
    expect(waitMsOf(await caller.send("/"))).toBeLessThanOrEqual(waitMsOf(first) - 290);
  });
});

describe("RateLimit fields", () => {
  it("describe every limit that applies to an admitted request", async () => {
    const caller = await callerOn(gateway, "several");
    await caller.send("/");
    const { headers } = await caller.send("/");

    expect(headers["ratelimit-policy"]).toContain('"rate";q=30;w=3600');
    expect(headers["ratelimit-policy"]).toContain('"seats";q=2;qu="concurrent-requests"');
    expect(headers.ratelimit).toMatch(/"rate";r=28;t=\d+/);
  });

  it("leave out a limit that does not apply", async () => {
    const { headers } = await (await callerOn(gateway, "two")).send("/");
    expect(headers["ratelimit-policy"]).toMatch(/^"quick";[^,]+$/);
  });

  it("come with each refusal, and agree with Retry-After", async () => {
    const caller = await callerOn(gateway, "hourly");
    await caller.send("/");
    for (const { headers } of [await caller.send("/"), await caller.send("/")]) {
      expect(headers["ratelimit-policy"]).toBe('"rate";q=1;w=3600');
      const [, resetSeconds] = /^"rate";r=0;t=(\d+)/.exec(headers.ratelimit);
      expect(Number(resetSeconds)).toBeLessThanOrEqual(Number(headers["retry-after"]));
    }
  });
});

describe("an in-band refusal", () => {
  it("is an event stream that holds only the wait", async () => {
    const caller = await callerOn(gateway, "hourly");
    await caller.send("/");
    const { status, headers, body } = await caller.send("/feed", EVENT_STREAM);

    expect(status).toBe(200);
    expect(headers["content-type"]).toMatch(/^text\/event-stream/);
    expect(Number(/^retry: ?(\d+)$/m.exec(body)[1])).toBeGreaterThan(3_500_000);
    expect(body).not.toMatch(/^data:/m);
  });

  it("brings an EventSource back when there is room", async () => {
    const caller = await callerOn(gateway, "quick");
    await caller.send("/");
    let attempts = 0;
    const source = new EventSource(`${gateway.url}/feed`, {
      fetch(url, init) {
        attempts++;
        return fetch(url, { ...init, headers: { ...init.headers, ...caller.headers } });
      },
    });
    onTestFinished(() => source.close());
    const message = await new Promise((resolve) => source.addEventListener("message", resolve));

    expect(message.data).toBe("hi");
    expect(attempts).toBe(2);
  });

  it("stays a 429 for a caller that asked for no stream", async () => {
    const caller = await callerOn(gateway, "hourly");
    await caller.send("/");
    expect(await caller.status("/feed")).toBe(429);
  });

  it("does not hide a 401", async () => {
    expect((await gateway.fetch("/feed", EVENT_STREAM)).status).toBe(401);
  });
});

describe("a fixed refusal", () => {
  it("drops one user's excess, and leaves the tenant's to be delivered again", async () => {
    const a = await callerOn(gateway, "senders", { sub: "a" });
    const as = (sub) => callerOn(gateway, "senders", { tenant: a.tenant, sub });

    expect(await a.send("/hook")).toMatchObject({ status: 200, body: "ok" });
    expect(await a.send("/hook")).toMatchObject({ status: 200, body: "busy" });
    expect(await a.send("/hook")).toMatchObject({ status: 200, body: "busy" });
    expect(await (await as("b")).send("/hook")).toMatchObject({ status: 200, body: "ok" });
    expect(await (await as("c")).status("/hook")).toBe(429);
    expect(await (await as("b")).status("/hook")).toBe(429);
  });

  it("drops nothing from callers without a user, who share one bucket", async () => {
    const caller = await callerOn(gateway, "senders");
    expect(await caller.inTurn(2, "/hook")).toEqual([200, 429]);
  });
});

describe("a body over max_body", () => {
  /** Sends the start of a body and never its end: an answer shows that the rest was not awaited. */
  async function postUnfinished(caller, path, headers) {
    const client = dial(gateway.directUrl, path, {
      method: "POST",
      headers: { ...caller.headers, "content-type": "application/json", ...headers },
      body: null,
    });
    onTestFinished(() => void client.close());
    client.request.write(`{"from":"${"x".repeat(64 * 1024)}`);
    const answer = await client.finished();
    return { status: answer.status, code: JSON.parse(answer.text).code };
  }
  const TOO_LARGE = { status: 413, code: "body_too_large" };

  it.for(["/small", "/read"])("starts one byte above the bound (%s)", async (path) => {
    const { headers } = await callerOn(gateway, "several");
    const post = (bytes) =>
      dial(gateway.directUrl, path, {
        method: "POST",
        headers,
        body: '{"from":"a"}'.padEnd(bytes),
      }).finished();
    expect((await post(1024)).status).toBe(200);
    expect((await post(1025)).status).toBe(413);
  });

  it.for([
    { kind: "declared", path: "/small", headers: { "content-length": 1 << 30 } },
    { kind: "chunked, where a fact must be read", path: "/read", headers: {} },
  ])("gets 413 unread, free and unforwarded when $kind", async ({ path, headers }) => {
    const caller = await callerOn(gateway, "several");
    const seenBefore = upstream.seen.length;

    expect(await postUnfinished(caller, path, headers)).toEqual(TOO_LARGE);
    expect(upstream.seen).toHaveLength(seenBefore);
    expect(await caller.remaining("rate")).toBe(30);
  });

  it("is cut off in flight when chunked, and leaves no slot taken", async () => {
    const caller = await callerOn(gateway, "seat");
    expect(await postUnfinished(caller, "/small?cut")).toEqual(TOO_LARGE);

    await eventually(() => caller.remaining("seat")).toBe(1);
    expect(completeBodies).not.toContain("/small?cut");
  });
});
