import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import * as zlib from "node:zlib";
import { describe, expect, test } from "vitest";
import { SSE, sse, withoutPings } from "../support/events.ts";
import { useRig } from "../support/rig.ts";
import { eventually } from "../support/wire.ts";

const BOUND_WORKER = `export default {
  async fetch(request) {
    const { pathname, search } = new URL(request.url);
    if (pathname === "/throw") throw new Error("thrown by a test");
    if (pathname === "/redirect") return new Response(null, { status: 302, headers: { location: "/moved" } });
    if (pathname === "/mirror") return new Response(request.body, { headers: { "content-type": request.headers.get("content-type") } });
    const seen = { method: request.method, path: pathname + search, headers: Object.fromEntries(request.headers), body: await request.text() };
    return Response.json(seen, { status: 201, headers: [["set-cookie", "a=1"], ["set-cookie", "b=2"]] });
  },
};`;

const rig = useRig(
  (url) => ({
    plans: { test: { limits: { rate: { requests: "1000/min" }, inflight: { concurrent: 5 } } } },
    upstreams: {
      based: { url: `${url}/base/` },
      keyed: { url, headers: { authorization: "Bearer ${UPSTREAM_KEY}", "x-pool": "paid" } },
      trusted: { url, forward_auth: true },
      impatient: { url, timeout: "1s" },
      bound: { service: "BOUND" },
    },
    routes: [
      { name: "based", path: "/based/*", upstream: "based" },
      { name: "stripped", path: "/stripped/*", upstream: "mock", strip_prefix: true },
      { name: "partly", path: "/api/v2/*", upstream: "based", strip_prefix: "/api" },
      { name: "keyed", path: "/keyed", upstream: "keyed" },
      { name: "trusted", path: "/trusted", upstream: "trusted" },
      { name: "impatient", path: "/impatient", upstream: "impatient" },
      { name: "brief", path: "/brief", upstream: "mock", max_duration: "1s" },
      { name: "small", path: "/small", upstream: "mock", max_body: "1KiB" },
      { name: "bound", path: "/bound/*", upstream: "bound", strip_prefix: true },
      { name: "rest", path: "/*", upstream: "mock" },
    ],
  }),
  {
    secrets: { UPSTREAM_KEY: "the-operators-key" },
    serviceBindings: { BOUND: "bound" },
    workers: [
      { name: "bound", modules: true, script: BOUND_WORKER, compatibilityDate: "2026-04-26" },
    ],
  },
);

/** What the upstream sees of a request. */
async function forwarded(path, init, claims) {
  const caller = await rig.caller(claims);
  const { client, request, response } = await caller.call(path, init);
  const body = await buffer(request);
  response.end();
  const answer = await client.finished();
  return {
    method: request.method,
    url: request.url,
    headers: request.headers,
    body,
    caller,
    answer,
  };
}

/** What the client sees of an answer. */
async function answered({ status = 200, reason, headers = {}, body }, init) {
  const caller = await rig.caller();
  const { client, response } = await caller.call("/", init);
  response.writeHead(status, reason, headers).end(body);
  return client.finished();
}

describe("requests", () => {
  test.each(["GET", "HEAD", "OPTIONS", "DELETE", "POST"])(
    "%s without a body gains none",
    async (method) => {
      const seen = await forwarded("/thing", { method });
      expect(seen).toMatchObject({ method, url: "/thing", body: Buffer.alloc(0) });
      expect(seen.headers["transfer-encoding"]).toBeUndefined();
    },
  );

  test.each(["POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND", "REPORT"])(
    "%s keeps its bytes and their length",
    async (method) => {
      const body = randomBytes(100_000);
      const seen = await forwarded("/", {
        method,
        body,
        headers: { "content-length": body.length },
      });
      expect(seen).toMatchObject({ method, headers: { "content-length": "100000" } });
      expect(seen.body.equals(body)).toBe(true);
    },
  );

  test.each([
    "/search?q=a+b%20c&q=%2f%2F&flag&empty=&&x=[1]",
    "/search?bad=%zz%&b=2&a=1",
    "/Files/a%2Fb/%7Ename",
    "/a//b/",
    "//not-a-host/x",
  ])("%s is forwarded as it came", async (path) => {
    expect((await forwarded(path)).url).toBe(path);
  });

  test("a GET may declare an empty body", async () => {
    const seen = await forwarded("/", { headers: { "content-length": 0 } });
    expect(seen.answer.status).toBe(200);
  });

  test("a GET with a body, which the runtime cannot send, is the caller's error", async () => {
    const caller = await rig.caller();
    const answer = await caller.send("/", { headers: { "content-length": 2 }, body: "{}" });
    expect(answer.status).toBe(400);
    expect(JSON.parse(answer.text).code).toBe("bad_request");
  });

  test("end-to-end headers pass", async () => {
    const headers = {
      cookie: "a=1; b=2",
      range: "bytes=0-9",
      "if-none-match": '"v1"',
      "user-agent": "tester/1",
      "last-event-id": "41",
      "x-custom": "one, two",
    };
    expect((await forwarded("/", { headers })).headers).toMatchObject(headers);
  });

  test("hop-by-hop headers stop at the gateway, and so do those that Connection names", async () => {
    const hopByHop = {
      "x-hop": "1",
      "keep-alive": "timeout=5",
      te: "trailers",
      "proxy-authorization": "Basic eDp5",
      "proxy-connection": "keep-alive",
    };
    const seen = await forwarded("/", {
      headers: { ...hopByHop, connection: "keep-alive, X-Hop" },
    });
    expect(Object.keys(hopByHop).filter((name) => name in seen.headers)).toEqual([]);
  });

  test("the upstream learns who calls, and neither the credential nor a caller's own Sluice headers", async () => {
    const headers = { "sluice-tenant": "other", "sluice-user": "root", "sluice-extra": "1" };
    const seen = await forwarded("/", { headers }, { sub: "u1" });
    expect(seen.headers).toMatchObject({
      host: new URL(rig.upstream.url).host,
      "sluice-tenant": seen.caller.tenant,
      "sluice-user": "u1",
      "x-request-id": seen.answer.headers["x-request-id"],
    });
    expect(seen.headers).not.toHaveProperty("authorization");
    expect(seen.headers).not.toHaveProperty("sluice-extra");
  });

  test("Connection cannot name away the headers that the gateway adds", async () => {
    const seen = await forwarded("/keyed", { headers: { connection: "sluice-tenant, x-pool" } });
    expect(seen.headers).toMatchObject({ "sluice-tenant": seen.caller.tenant, "x-pool": "paid" });
  });

  test("a Connection header that names no valid header is harmless", async () => {
    const seen = await forwarded("/", { headers: { connection: "keep-alive, , not a name" } });
    expect(seen.answer.status).toBe(200);
  });

  test("an upstream's own headers replace the caller's", async () => {
    const seen = await forwarded("/keyed", { headers: { "x-pool": "mine" } });
    expect(seen.headers).toMatchObject({
      authorization: "Bearer the-operators-key",
      "x-pool": "paid",
    });
  });

  test("forward_auth passes the caller's token on", async () => {
    const seen = await forwarded("/trusted");
    expect(seen.headers.authorization).toBe(seen.caller.credentials.authorization);
  });

  test.each([
    ["/based/x?y=1", "/base/based/x?y=1"],
    ["/stripped/a/b/?y=1", "/a/b/?y=1"],
    ["/stripped", "/"],
    ["/stripped?y=1", "/?y=1"],
    ["/%53tripped/A%2Fb", "/A%2Fb"],
    ["/api/v2/users", "/base/v2/users"],
  ])("base path and strip_prefix turn %s into %s", async (path, expected) => {
    expect((await forwarded(path)).url).toBe(expected);
  });

  test("what is left after strip_prefix is a path, even if it looks like a host", async () => {
    expect((await forwarded("/stripped//127.0.0.1/x")).url).toMatch(/^\/+127\.0\.0\.1\/x$/);
  });
});

describe("responses", () => {
  test.each([201, 206, 299, 400, 401, 404, 418, 499, 500, 502, 503, 599])(
    "status %i passes with its body",
    async (status) => {
      const answer = await answered({ status, reason: "As Said", body: "words" });
      expect(answer).toMatchObject({
        status,
        statusMessage: "As Said",
        text: "words",
        complete: true,
      });
    },
  );

  test.each([301, 302, 303, 307, 308])("redirect %i is passed on, not followed", async (status) => {
    const headers = { location: "/elsewhere?a=%20" };
    expect(await answered({ status, headers, body: "moved" })).toMatchObject({
      status,
      headers,
      text: "moved",
    });
    expect(rig.upstream.seen.filter(({ url }) => url.startsWith("/elsewhere"))).toEqual([]);
  });

  test.each(["17", "Wed, 21 Oct 2099 07:28:00 GMT"])(
    "an upstream's 429 keeps Retry-After: %s",
    async (wait) => {
      const headers = { "retry-after": wait };
      expect(await answered({ status: 429, headers, body: "slow" })).toMatchObject({
        status: 429,
        headers,
        text: "slow",
      });
    },
  );

  test("a status that HTTP does not have is the upstream's error", async () => {
    expect((await answered({ status: 600, body: "words" })).status).toBe(502);
  });

  test("an upstream's RateLimit fields stay beside the gateway's", async () => {
    const { headers } = await answered({
      headers: { ratelimit: '"origin";r=1;t=9', "ratelimit-policy": '"origin";q=5;w=9' },
    });
    expect(headers.ratelimit).toContain('"origin";r=1;t=9');
    expect(headers.ratelimit).toContain('"rate";r=999');
    expect(headers["ratelimit-policy"]).toContain('"origin";q=5;w=9');
    expect(headers["ratelimit-policy"]).toContain('"rate";q=1000;w=60');
  });

  test("headers pass, and several Set-Cookie stay apart", async () => {
    const headers = {
      "set-cookie": ["a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT", "b=2; HttpOnly"],
      "cache-control": "private, max-age=60",
      "www-authenticate": 'Bearer scope="a b"',
      etag: '"v1"',
    };
    expect((await answered({ headers })).headers).toMatchObject(headers);
  });

  test("a body without a type gains none", async () => {
    expect((await answered({ body: "words" })).headers).not.toHaveProperty("content-type");
  });

  test("hop-by-hop headers stop at the gateway, and so do those that Connection names", async () => {
    const hopByHop = { "x-hop": "1", "keep-alive": "timeout=77", "proxy-authenticate": "Basic" };
    const { headers } = await answered({ headers: { ...hopByHop, connection: "x-hop" } });
    expect(Object.keys(hopByHop).filter((name) => name in headers)).toEqual([]);
  });

  test.each([0, 5, 16_384, 3_000_000])(
    "a body of %i bytes keeps its Content-Length",
    async (length) => {
      const body = randomBytes(length);
      const answer = await answered({ headers: { "content-length": length }, body });
      expect(answer.headers["content-length"]).toBe(String(length));
      expect(answer.bytes.equals(body)).toBe(true);
    },
  );

  test.each(["text/plain", SSE])(
    "HEAD keeps the length of the %s body that it lacks",
    async (type) => {
      const headers = { "content-length": "1234", "content-type": type };
      expect(await answered({ headers }, { method: "HEAD" })).toMatchObject({
        status: 200,
        headers,
        text: "",
        complete: true,
      });
    },
  );

  test.each([204, 205, 304])(
    "status %i passes without a body, whatever its type",
    async (status) => {
      const headers = { etag: '"v1"', "content-type": SSE };
      expect(await answered({ status, headers })).toMatchObject({
        status,
        headers,
        text: "",
        complete: true,
      });
    },
  );

  test("a chunked body is not taken for small by a Content-Length beside it", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/");
    response.writeHead(200, { "content-length": 2, "transfer-encoding": "chunked" }).write("start");
    await eventually(client.text).toBe("start");
    response.end(", end");
    expect(await client.finished()).toMatchObject({ text: "start, end", complete: true });
  });

  test("a body that breaks short of its Content-Length does not arrive as complete", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/");
    response.writeHead(200, { "content-length": 100_000 }).write("start");
    await eventually(client.text).toBe("start");
    response.socket.resetAndDestroy();
    expect(await client.finished()).toMatchObject({ complete: false });
  });
});

test("a chunked upload is held to max_body, whatever Content-Length stands beside it", async () => {
  const caller = await rig.caller();
  const headers = { "content-length": 2, "transfer-encoding": "chunked" };
  const answer = await caller.send("/small", { method: "POST", headers, body: "x".repeat(1025) });
  expect(answer.status).toBe(413);
});

test("bodies stream both ways", async () => {
  const caller = await rig.caller();
  const { client, request, response } = await caller.call("/", { method: "POST", body: null });
  let uploaded = "";
  request.on("data", (chunk) => (uploaded += chunk));
  client.request.write("up 1;");
  await eventually(() => uploaded).toBe("up 1;");
  client.request.end("up 2");
  await eventually(() => uploaded).toBe("up 1;up 2");

  response.write("down 1;");
  await eventually(client.text).toBe("down 1;");
  response.end("down 2");
  expect(await client.finished()).toMatchObject({ text: "down 1;down 2", complete: true });
});

describe("time limits", () => {
  test.each(["/impatient", "/brief"])(
    "%s answers 504 for a silent upstream, and hangs up on it",
    async (path) => {
      const caller = await rig.caller();
      const { client, response } = await caller.call(path);
      const answer = await client.finished();
      expect(answer).toMatchObject({
        status: 504,
        headers: { "content-type": "application/problem+json" },
      });
      expect(JSON.parse(answer.text)).toMatchObject({
        code: "upstream_timeout",
        request_id: answer.headers["x-request-id"],
      });
      await eventually(() => response.destroyed).toBe(true);
    },
  );

  test("timeout ends at the headers, so a body may take longer", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/impatient");
    response.write("slow ");
    const later = await caller.call("/impatient");
    expect((await later.client.finished()).status).toBe(504);
    response.end("body");
    expect(await client.finished()).toMatchObject({
      status: 200,
      text: "slow body",
      complete: true,
    });
  });

  test("max_duration cuts a plain body, closes the upstream and frees the slot", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/brief");
    response.writeHead(200, { "content-length": 100_000 }).write("start");
    expect(await client.finished()).toMatchObject({ status: 200, complete: false });
    await eventually(() => response.destroyed).toBe(true);
    await eventually(() => caller.remaining()).toMatchObject({ inflight: 5 });
    await eventually(() => caller.logOf(client)).toMatchObject({ outcome: "max_duration" });
  });
});

describe("compression", () => {
  const json = JSON.stringify({ words: "sluice ".repeat(5000) });
  const encoders = { gzip: zlib.gzipSync, br: zlib.brotliCompressSync, deflate: zlib.deflateSync };
  const decoders = {
    gzip: zlib.gunzipSync,
    br: zlib.brotliDecompressSync,
    deflate: zlib.inflateSync,
    identity: (bytes) => bytes,
  };

  // Miniflare's entry worker negotiates the encoding with the client, as Cloudflare's edge is documented to.
  describe.each(["directUrl", "url"])("on the gateway's %s", (address) => {
    test.each([
      ["gzip", "gzip"],
      ["gzip", undefined],
      ["br", "gzip, br"],
      ["deflate", "deflate"],
    ])(
      "a %s body decodes as its headers say when the client accepts %s",
      async (encoding, accepted) => {
        const body = encoders[encoding](json);
        const { headers, bytes, complete } = await answered(
          {
            headers: {
              "content-type": "application/json",
              "content-encoding": encoding,
              "content-length": body.length,
            },
            body,
          },
          { origin: rig.gateway[address], headers: accepted && { "accept-encoding": accepted } },
        );
        expect(complete).toBe(true);
        expect(decoders[headers["content-encoding"] ?? "identity"](bytes).toString()).toBe(json);
        expect([undefined, String(bytes.length)]).toContain(headers["content-length"]);
      },
    );

    test.each([{}, { "accept-encoding": "gzip" }])(
      "gzipped events arrive plain and one by one for %o",
      async (headers) => {
        const caller = await rig.caller();
        const { client, response } = await caller.call("/", {
          origin: rig.gateway[address],
          headers,
        });
        const gzip = zlib.createGzip();
        gzip.pipe(response.writeHead(200, { "content-type": SSE, "content-encoding": "gzip" }));
        let sent = "";
        for (const event of [sse("log", 1), sse("log", 2)]) {
          sent += event;
          gzip.write(event);
          gzip.flush();
          await eventually(() => withoutPings(client.text())).toBe(sent);
        }
        gzip.end();
        expect((await client.finished()).headers).not.toHaveProperty("content-encoding");
      },
    );
  });

  test("the upstream is offered only encodings that the gateway can read", async () => {
    const seen = await forwarded("/", { headers: { "accept-encoding": "zstd, gzip, deflate" } });
    expect(seen.headers["accept-encoding"]).toContain("gzip");
    expect(seen.headers["accept-encoding"]).not.toMatch(/zstd|deflate/);
  });

  test("a range of a gzipped body passes untouched, as it cannot be decoded alone", async () => {
    const whole = zlib.gzipSync(json);
    const body = whole.subarray(20, 40);
    const headers = { "content-encoding": "gzip", "content-range": `bytes 20-39/${whole.length}` };
    const answer = await answered(
      { status: 206, headers, body },
      { headers: { range: "bytes=20-39", "accept-encoding": "gzip" } },
    );
    expect(answer).toMatchObject({ status: 206, headers, bytes: body, complete: true });
  });

  test("a compressed request body passes untouched", async () => {
    const body = zlib.gzipSync(json);
    const seen = await forwarded("/", {
      method: "POST",
      body,
      headers: { "content-encoding": "gzip" },
    });
    expect(seen).toMatchObject({ body, headers: { "content-encoding": "gzip" } });
  });
});

describe("a service binding", () => {
  test("gets the request as a URL would, and its answer passes", async () => {
    const caller = await rig.caller();
    const answer = await caller.send("/bound/a%2Fb?q=a+b%20c", { method: "PUT", body: "words" });
    expect(answer).toMatchObject({ status: 201, headers: { "set-cookie": ["a=1", "b=2"] } });
    const seen = JSON.parse(answer.text);
    expect(seen).toMatchObject({ method: "PUT", path: "/a%2Fb?q=a+b%20c", body: "words" });
    expect(seen.headers["sluice-tenant"]).toBe(caller.tenant);
    expect(seen.headers).not.toHaveProperty("authorization");
  });

  test("has its redirect passed on, under the route's prefix", async () => {
    const caller = await rig.caller();
    expect(await caller.send("/bound/redirect")).toMatchObject({
      status: 302,
      headers: { location: "/bound/moved" },
    });
  });

  test.each(["text/plain", SSE])("streams %s both ways at once", async (type) => {
    const caller = await rig.caller();
    const client = caller.start("/bound/mirror", {
      method: "POST",
      body: null,
      headers: { "content-type": type },
    });
    client.request.write(sse("log", 1));
    await eventually(() => withoutPings(client.text())).toBe(sse("log", 1));
    client.request.end(sse("log", 2));
    expect(withoutPings((await client.finished()).text)).toBe(sse("log", 1) + sse("log", 2));
  });

  test("that throws is a 502 which keeps the error to itself", async () => {
    const caller = await rig.caller();
    const answer = await caller.send("/bound/throw");
    expect(answer.status).toBe(502);
    expect(JSON.parse(answer.text).code).toBe("upstream_unreachable");
    expect(answer.text).not.toContain("thrown by a test");
  });
});
