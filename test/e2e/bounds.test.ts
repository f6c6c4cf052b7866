import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { text as readText } from "node:stream/consumers";
import { describe, expect, test, vi } from "vitest";
import { DAY_MS, KIB, MIB } from "../../src/lib/util/units.ts";
import { ADMIN_TOKEN, credentials, KEY_SECRET, MANAGER } from "../support/api.ts";
import { useRig } from "../support/rig.ts";
import { eventually } from "../support/wire.ts";

const route = (name, more) => ({ name, path: `/${name}/*`, upstream: "mock", ...more });
const rig = useRig(
  () => ({
    plans: {
      test: { limits: { rate: { requests: "1000/s" } } },
      closed: { limits: { rate: { requests: "0/s" } } },
    },
    routes: [
      route("plain", { facts: { user: "header:x-user" } }),
      // Its bound is that of any body that is read.
      route("mcp", { protocol: "mcp", max_body: "1GiB" }),
      route("llm", { protocol: "openai" }),
      route("job", { jobs: "always" }),
    ],
  }),
  { secrets: { ADMIN_TOKEN, KEY_SECRET } },
);

const CHAT = "/llm/v1/chat/completions";
const post = (value, more) => ({ method: "POST", body: JSON.stringify(value), ...more });
const rpc = (method, params) => ({ jsonrpc: "2.0", id: 1, method, params });

async function statusOf([path, init], claims = MANAGER) {
  return (await (await rig.caller(claims)).send(path, init)).status;
}

/** `value` as JSON of exactly `bytes`, with its "" filled or else with spaces after it. */
function sized(value, bytes) {
  const json = JSON.stringify(value);
  return json.replace('""', `"${"x".repeat(bytes - json.length)}"`).padEnd(bytes);
}

const BODIES = [
  { path: "/plain/", bytesMax: 32 * MIB, value: [""] },
  { path: "/mcp/", bytesMax: 32 * MIB, value: rpc("ping", { text: "" }) },
  { path: CHAT, bytesMax: 32 * MIB, value: { model: "m", stream: true, messages: [""] } },
  { path: "/job/", bytesMax: 8 * MIB, value: [""] },
  { path: "/_sluice/v1/keys", bytesMax: 16 * KIB, value: {} },
  { path: "/_sluice/v1/explain", bytesMax: MIB, value: { path: "/plain/" } },
];

describe.for(BODIES)("a body for $path", ({ path, bytesMax, value }) => {
  /** The sockets of both ends take some of what nobody reads. */
  const IN_TRANSIT_BYTES_MAX = 48 * MIB;
  const PIECE = Buffer.alloc(64 * KIB, " ");

  /** Offers a body, and gives the status and how much had been taken by then. The upstream only listens. */
  async function offer(bytes, isDeclared, first = Buffer.alloc(0)) {
    const caller = await rig.caller(MANAGER);
    const { headers, arrival } = caller.expectCall();
    void arrival.then(({ request, response }) => request.resume().on("end", () => response.end()));
    if (isDeclared) headers["content-length"] = bytes;
    const client = caller.start(path, { method: "POST", headers, body: null });
    let takenBytes = first.length;
    function* pieces() {
      yield first;
      while (takenBytes < bytes) {
        const piece = PIECE.subarray(0, bytes - takenBytes);
        takenBytes += piece.length;
        yield piece;
      }
    }
    Readable.from(pieces(), { highWaterMark: 1 }).pipe(client.request);
    // A reset can overtake the answer on a connection whose body was left unread.
    const status = await client.head.then(
      ({ statusCode }) => statusCode,
      () => vi.waitFor(() => caller.logs()[0].status, { timeout: 15_000 }),
    );
    return { status, takenBytes };
  }

  test(`may have ${bytesMax} bytes, and not one more`, async () => {
    const body = Buffer.from(sized(value, bytesMax));
    expect((await offer(bytesMax, true, body)).status).toBeLessThan(300);
    expect((await offer(bytesMax + 1, false, body)).status).toBe(413);
  });

  test.for(["declared", "chunked"])(
    "that is %s and far too large is refused unread",
    async (kind) => {
      const { status, takenBytes } = await offer(320 * MIB, kind === "declared");
      expect(status).toBe(413);
      expect(takenBytes).toBeLessThan((kind === "declared" ? 0 : bytesMax) + IN_TRANSIT_BYTES_MAX);
    },
  );
});

describe("a body whose long strings were set aside", () => {
  const text = JSON.stringify('水 "a"\n😀\\'.repeat(100_000)).replace("水", "\\u6c34");

  async function forwardedOf(caller, path, body) {
    const { headers, arrival } = caller.expectCall();
    caller.start(path, { method: "POST", headers, body });
    const { request, response } = await arrival;
    const forwarded = await readText(request);
    response.end();
    return forwarded;
  }

  test("is rewritten with every other byte as it was", async () => {
    const open = `{ "model":"m", "seed":9007199254740993, "stream":true, "messages":[${text}, ${text}]`;
    const forwarded = await forwardedOf(await rig.caller(), CHAT, `${open}}`);
    expect(forwarded === `${open},"stream_options":{"include_usage":true}}`).toBe(true);
  });

  test("gives the response in a refused batch whole", async () => {
    const reply = `{"jsonrpc":"2.0","id":2,"result":${text}}`;
    const caller = await rig.caller({ plan: "closed" });
    const forwarded = await forwardedOf(
      caller,
      "/mcp/",
      `[${JSON.stringify(rpc("ping"))},${reply}]`,
    );
    expect(forwarded === `[${reply}]`).toBe(true);
  });
});

test.for([
  ["a user", (name) => ["/plain/", { headers: { "x-user": name } }]],
  ["a supersede key", (name) => ["/plain/", { headers: { "sluice-supersede": name } }]],
  ["a JSON-RPC method", (name) => ["/mcp/", post(rpc(name))]],
  ["a tool", (name) => ["/mcp/", post(rpc("tools/call", { name }))]],
  ["a model", (name) => [CHAT, post({ model: name })]],
])("%s has 256 characters at most", async ([, requestOf]) => {
  const statuses = [256, 257, 2560].map((chars) => statusOf(requestOf("n".repeat(chars)), {}));
  expect(await Promise.all(statuses)).toEqual([200, 400, 400]);
});

test.for(["tenant_id", "sub"])("a token's %s has 256 characters at most", async (claim) => {
  const statuses = [256, 257].map((chars) => statusOf(["/plain/"], { [claim]: "n".repeat(chars) }));
  expect(await Promise.all(statuses)).toEqual([200, 401]);
});

const definition = (chars) => sized({ requests: "1/h", when: { tool: "" } }, chars);

test.for([
  ["a page of a list", 200, (limit) => [`/_sluice/v1/keys?limit=${limit}`]],
  [
    "a limit's definition",
    2048,
    (chars) => ["/_sluice/v1/limits/own", { method: "PUT", body: definition(chars) }],
  ],
  [
    "a job's deadline",
    7 * DAY_MS,
    (ms) => ["/job/", { headers: { "sluice-deadline": `${ms}ms` } }],
  ],
])("%s goes up to %i", async ([, most, requestOf]) => {
  expect(await statusOf(requestOf(most))).toBeLessThan(300);
  expect(await statusOf(requestOf(most + 1))).toBe(400);
});

test("one 400 names 20 wrong fields, and no more", async () => {
  const caller = await rig.caller();
  const namedOf = async (count) => {
    const headers = Object.fromEntries(
      Array.from({ length: count }, (_, at) => [`wrong${at}`, at]),
    );
    const { text } = await caller.send("/_sluice/v1/explain", post({ path: "/plain/", headers }));
    return new Set(text.match(/wrong\d+/g)).size;
  };
  expect([await namedOf(20), await namedOf(21), await namedOf(200)]).toEqual([20, 20, 20]);
});

const asOperator = (path, init) =>
  rig.gateway.fetch(`/_sluice${path}`, { ...init, headers: credentials(ADMIN_TOKEN) });
const steer = (change) =>
  asOperator(`/admin/tenants/${randomUUID()}`, post(change, { method: "PATCH" }));

test("a tenant has 32 overrides at most", async () => {
  const statusWith = async (length) => {
    const limits = Array.from({ length }, (_, at) => [`limit${at}`, { concurrent: 1 }]);
    return (await steer({ limits: Object.fromEntries(limits) })).status;
  };
  expect([await statusWith(32), await statusWith(33)]).toEqual([200, 409]);
});

test("a tenant's debug lasts 15 minutes", async () => {
  const beforeMs = Date.now();
  const setAtMs =
    Date.parse((await (await steer({ debug: true })).json()).debug_until) - 15 * 60_000;
  // The runtime's clock may lag a little behind this one.
  expect(setAtMs).toBeGreaterThan(beforeMs - 1000);
  expect(setAtMs).toBeLessThanOrEqual(Date.now());
});

test("a model's name is cut to 64 characters in the metrics", async () => {
  const { client, response } = await (
    await rig.caller()
  ).call(CHAT, post({ model: "m".repeat(65) }));
  response.setHeader("content-type", "application/json");
  response.end(
    JSON.stringify({
      choices: [{ text: "Hi" }],
      usage: { prompt_tokens: 1, completion_tokens: 1 },
    }),
  );
  await client.finished();
  await eventually(async () => (await asOperator("/metrics")).text()).toContain(
    `model="${"m".repeat(64)}"`,
  );
});
