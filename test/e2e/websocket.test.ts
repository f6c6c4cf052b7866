import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { useRig } from "../support/rig.ts";
import { eventually } from "../support/wire.ts";

const MIB = 1024 * 1024;
const FREE = { sockets: 1, inflight: 1 };

const rig = useRig(() => ({
  plans: {
    test: {
      limits: {
        sockets: { streams: 1 },
        inflight: { concurrent: 1 },
        rate: { requests: "100/min" },
      },
    },
  },
  routes: [
    { name: "brief", path: "/brief", upstream: "mock", max_duration: "1s" },
    { name: "tight", path: "/tight", upstream: "mock", socket: { max_message: "1KiB" } },
    { name: "rest", path: "/*", upstream: "mock", cors: { origins: ["https://app.example"] } },
  ],
}));

let server;
beforeAll(() => {
  server = new WebSocketServer({
    server: rig.upstream.server,
    handleProtocols: (offered) => [...offered].at(-1),
    verifyClient: ({ req }, done) => done(req.url !== "/forbidden", 403, "not you"),
  });
});

function dialSocket(caller, path, protocols) {
  const headers = { ...caller.credentials, origin: "https://app.example" };
  return new WebSocket(rig.gateway.directUrl + path, protocols, { headers });
}

/** Both ends of an open socket, with the handshake as each saw it. */
async function connect(caller, path = "/", protocols = []) {
  const client = dialSocket(caller, path, protocols);
  onTestFinished(() => client.terminate());
  const [[upstream, request], [response]] = await Promise.all([
    once(server, "connection"),
    once(client, "upgrade"),
    once(client, "open"),
  ]);
  return { client, upstream, request, response };
}

async function refusedUpgrade(caller, path = "/") {
  const [, response] = await once(dialSocket(caller, path), "unexpected-response");
  return { status: response.statusCode, text: await text(response) };
}

function collect(socket) {
  const messages = [];
  socket.on("message", (data, binary) =>
    messages.push(binary ? { hex: data.toString("hex") } : String(data)),
  );
  return messages;
}

const DIRECTIONS = [
  ["client", "upstream"],
  ["upstream", "client"],
];

test("the handshake carries the path, the tenant, the subprotocol and the gateway's headers", async () => {
  const caller = await rig.caller();
  const { client, request, response } = await connect(caller, "/chat?room=a%20b", ["v1", "v2"]);
  expect(client.protocol).toBe("v2");
  expect(request).toMatchObject({
    url: "/chat?room=a%20b",
    headers: { "sluice-tenant": caller.tenant },
  });
  expect(request.headers).not.toHaveProperty("authorization");
  expect(response.headers["x-request-id"]).toBe(request.headers["x-request-id"]);
  expect(response.headers.ratelimit).toContain('"rate";r=99');
});

test.each(DIRECTIONS)("text and binary pass from %s to %s, in order", async (from, to) => {
  const ends = await connect(await rig.caller());
  const received = collect(ends[to]);
  const bytes = randomBytes(200_000);
  for (const message of ["hi 🌵", bytes, "", Buffer.alloc(0), "last"]) ends[from].send(message);
  await eventually(() => received).toEqual([
    "hi 🌵",
    { hex: bytes.toString("hex") },
    "",
    { hex: "" },
    "last",
  ]);
});

test("a greeting that the upstream sends at once is not lost", async () => {
  server.once("connection", (upstream) => upstream.send("welcome"));
  const client = dialSocket(await rig.caller(), "/");
  onTestFinished(() => client.terminate());
  const received = collect(client);
  await eventually(() => received).toEqual(["welcome"]);
});

test("an open socket holds a stream slot and no concurrent slot", async () => {
  const caller = await rig.caller();
  const { client, upstream } = await connect(caller);
  client.send("hi");
  await once(upstream, "message");
  await eventually(() => caller.remaining()).toMatchObject({ sockets: 0, inflight: 1 });

  const refusal = await refusedUpgrade(caller);
  expect(refusal.status).toBe(429);
  expect(JSON.parse(refusal.text).code).toBe("too_many_streams");
  expect((await caller.send("/")).status).toBe(200);
});

test.each(DIRECTIONS)(
  "a close by the %s reaches the %s after the last message, and frees the slot",
  async (from, to) => {
    const caller = await rig.caller();
    const ends = await connect(caller);
    const received = collect(ends[to]);
    ends[from].send("bye");
    ends[from].close(4001, "done here");
    const [[code, reason], [echoedCode]] = await Promise.all([
      once(ends[to], "close"),
      once(ends[from], "close"),
    ]);
    expect([received, code, String(reason), echoedCode]).toEqual([
      ["bye"],
      4001,
      "done here",
      4001,
    ]);
    await eventually(() => caller.remaining()).toMatchObject(FREE);
  },
);

test.each(DIRECTIONS)(
  "a close without a code by the %s is no error to the %s",
  async (from, to) => {
    const caller = await rig.caller();
    const ends = await connect(caller);
    ends[from].close();
    const [code] = await once(ends[to], "close");
    expect([1000, 1005]).toContain(code);
    await eventually(() => caller.remaining()).toMatchObject(FREE);
  },
);

test.each(DIRECTIONS)(
  "a vanished %s is an error to the %s, and frees the slot",
  async (from, to) => {
    const caller = await rig.caller();
    const ends = await connect(caller);
    ends[from].terminate();
    const [code] = await once(ends[to], "close");
    expect([1000, 1005]).not.toContain(code);
    await eventually(() => caller.remaining()).toMatchObject(FREE);
  },
);

test.each(DIRECTIONS)("a burst of full-size messages passes from %s to %s", async (from, to) => {
  const ends = await connect(await rig.caller());
  const lengths = [];
  ends[to].on("message", (data) => lengths.push(data.length));
  const message = randomBytes(MIB);
  for (let sent = 0; sent < 6; sent++) ends[from].send(message);
  await eventually(() => lengths).toEqual(Array(6).fill(MIB));
  expect(ends[to].readyState).toBe(WebSocket.OPEN);
});

test.each(DIRECTIONS)(
  "a message above max_message from the %s closes with 1009",
  async (from, to) => {
    const caller = await rig.caller();
    const ends = await connect(caller, "/tight");
    const received = collect(ends[to]);
    const fits = "é".repeat(512);
    for (const message of [fits, `${fits}!`, "late"]) ends[from].send(message);
    const closes = await Promise.all([once(ends[from], "close"), once(ends[to], "close")]);
    expect([closes.map(([code]) => code), received]).toEqual([[1009, 1009], [fits]]);
    await eventually(() => caller.remaining()).toMatchObject(FREE);
  },
);

test.each(DIRECTIONS)("a flood from the %s to a paused %s closes with 1013", async (from, to) => {
  const caller = await rig.caller();
  const ends = await connect(caller);
  const closes = [from, to].map((end) => once(ends[end], "close"));
  ends[to].pause();
  const message = randomBytes(MIB);
  let sentBytes = 0;
  for (; ends[from].readyState === WebSocket.OPEN && sentBytes < 64 * MIB; sentBytes += MIB)
    await new Promise((written) => ends[from].send(message, () => setImmediate(written)));
  expect(sentBytes).toBeLessThan(64 * MIB);
  await eventually(() => caller.remaining()).toMatchObject(FREE);
  await eventually(caller.logs).toContainEqual(
    expect.objectContaining({ outcome: "stalled", close_code: 1013 }),
  );
  ends[to].resume();
  expect((await Promise.all(closes)).map(([code]) => code)).toEqual([1013, 1013]);
});

test("a client that ignores the close and sends on is cut off", async () => {
  const { client } = await connect(await rig.caller(), "/tight");
  client.on("error", () => {}).pause();
  const message = randomBytes(MIB);
  let sentBytes = 0;
  const send = () => new Promise((written) => client.send(message, written));
  while (sentBytes < 64 * MIB && !(await send())) sentBytes += MIB;
  expect(sentBytes).toBeLessThan(64 * MIB);
});

test("an upstream's refusal to upgrade passes, and holds nothing", async () => {
  const caller = await rig.caller();
  expect(await refusedUpgrade(caller, "/forbidden")).toEqual({ status: 403, text: "not you" });
  await eventually(() => caller.remaining()).toMatchObject(FREE);
});

test("max_duration closes both ends with 1001", async () => {
  const caller = await rig.caller();
  const { client, upstream } = await connect(caller, "/brief");
  const closes = await Promise.all([once(client, "close"), once(upstream, "close")]);
  expect(closes.map(([code]) => code)).toEqual([1001, 1001]);
  await eventually(() => caller.remaining()).toMatchObject(FREE);
  await eventually(caller.logs).toContainEqual(
    expect.objectContaining({ status: 101, outcome: "max_duration" }),
  );
});
