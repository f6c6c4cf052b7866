import { once } from "node:events";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { ADMIN_TOKEN, credentials, MANAGER } from "../support/api.ts";
import { callerOn, callerWith } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { scrape } from "../support/metrics.ts";
import { startUpstream } from "../support/upstream.ts";
import { eventually } from "../support/wire.ts";

const talk = (messages, more) => ({ limits: { talk: { messages, ...more } } });
const numbers = (count) => Array.from({ length: count }, (_, index) => String(index));

let gateway, mock, server;
beforeAll(async () => {
  mock = await startUpstream((_, response) => response.end("ok"));
  server = new WebSocketServer({ server: mock.server });
  const policy = {
    auth: { default_plan: "none", jwt: JWT },
    upstreams: { mock: { url: mock.url } },
    plans: {
      none: { limits: {} },
      ten: talk("10/h"),
      many: talk("1000/total"),
      fast: talk("200/s", { burst: 10 }),
      slow: talk("1/min"),
      shadow: talk("10/h", { mode: "shadow" }),
    },
    routes: [
      { name: "tight", path: "/tight", upstream: "mock", socket: { buffer: "1KiB" } },
      { name: "lenient", path: "/lenient", upstream: "mock", on_error: "admit" },
      { name: "rest", path: "/*", upstream: "mock" },
    ],
  };
  gateway = await startGateway(policy, { secrets: { ADMIN_TOKEN }, fronts: [policy] });
});
afterAll(async () => {
  mock.stop();
  await gateway?.stop();
});

const closeOf = (socket) =>
  new Promise((resolve) => socket.on("close", (code, why) => resolve([code, String(why)])));

/** Both ends of an open socket, what the upstream has received, and the close that each end gets. */
async function connect(caller, path = "/", origin = gateway.directUrl) {
  const client = new WebSocket(origin + path, { headers: caller.headers });
  onTestFinished(() => client.terminate());
  const [[upstream]] = await Promise.all([once(server, "connection"), once(client, "open")]);
  const received = [];
  upstream.on("message", (data) => received.push(String(data)));
  const closes = Promise.all([closeOf(client), closeOf(upstream)]);
  const send = (messages) => messages.forEach((message) => client.send(message));
  return { client, upstream, received, closes, send };
}

const both = (code, reason) => [
  [code, reason],
  [code, reason],
];
const logOf = ({ tenant }) =>
  gateway.logs().find((it) => it.event === "request" && it.tenant === tenant && it.status === 101);
const json = (method, body) => ({
  method,
  headers: { "content-type": "application/json" },
  body: JSON.stringify(body),
});

/** A socket whose first message has passed, and whose next two wait for most of a minute. */
async function connectWaiting(path) {
  const caller = await callerOn(gateway, "slow");
  const socket = await connect(caller, path);
  socket.send(numbers(3));
  await eventually(() => socket.received).toEqual(["0"]);
  // The second answer has come by then, if the first was for one message alone.
  await caller.remaining("talk");
  return { caller, ...socket };
}

test("of 100 messages against a limit of 10, exactly 10 reach the upstream", async () => {
  const caller = await callerOn(gateway, "ten");
  const { send, received, closes } = await connect(caller);
  send(numbers(100));
  expect(await closes).toEqual(both(1008, "rate_limited: talk (messages sent: 10)"));
  expect(received).toEqual(numbers(10));
  expect(await caller.remaining("talk")).toBe(0);
  expect(await caller.status("/")).toBe(200);
  await eventually(() => logOf(caller)).toMatchObject({
    outcome: "rate_limited",
    limit: "talk",
    close_code: 1008,
    messages_sent: 10,
    messages_unsent: expect.any(Number),
  });
  const metrics = await scrape(gateway);
  expect(metrics.sum("socket_messages_total", { route: "rest", outcome: "passed" })).toBe(10);
});

test("sockets on two isolates share a limit exactly, with no call but their admission's", async () => {
  const caller = await callerOn(gateway, "many");
  const sockets = [];
  for (const origin of [gateway.directUrl, gateway.fronts[0].url, gateway.directUrl])
    sockets.push(await connect(caller, "/", origin));
  const asks = await gateway.asksOfTenant(caller.tenant);
  for (let round = 0; round < 30; round++) {
    for (const { send } of sockets) send(numbers(40));
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
  const closes = await Promise.all(sockets.map((it) => it.closes));
  expect(closes).toEqual(
    sockets.map((it) => both(1008, `rate_limited: talk (messages sent: ${it.received.length})`)),
  );
  expect(sockets.flatMap((it) => it.received)).toHaveLength(1000);
  expect(await gateway.asksOfTenant(caller.tenant)).toBe(asks);
});

test("messages over a short limit wait in order, and the client's close waits behind them", async () => {
  const caller = await callerOn(gateway, "fast");
  const { client, send, received, closes } = await connect(caller);
  send(numbers(60));
  client.close(4001, "done");
  expect(await closes).toEqual(both(4001, "done"));
  expect(received).toEqual(numbers(60));
  await eventually(() => logOf(caller)).toMatchObject({
    outcome: "ok",
    messages_sent: 60,
    messages_delayed: expect.any(Number),
  });
});

test("messages that wait beyond the buffer close the socket", async () => {
  const { send, closes } = await connectWaiting("/tight");
  send(["x".repeat(1024)]);
  expect(await closes).toEqual(both(1008, "rate_limited: talk (messages sent: 1)"));
});

test("a burst above the buffer passes, if its limit has room", async () => {
  const { send, received } = await connect(await callerOn(gateway, "ten"), "/tight");
  const burst = Array(10).fill("x".repeat(100_000));
  send(burst);
  await eventually(() => received.length).toBe(10);
});

test("the upstream's messages and the client's pings are not counted", async () => {
  const caller = await callerOn(gateway, "ten");
  const { client, upstream } = await connect(caller);
  let count = 0;
  client.on("message", () => count++).on("pong", () => count++);
  for (const message of numbers(20)) upstream.send(message);
  client.ping();
  await eventually(() => count).toBe(21);
  expect(await caller.remaining("talk")).toBe(10);
});

test.each([
  [1000, "bye", 1008, "rate_limited: talk (messages sent: 1)"],
  [4002, "é".repeat(61), 4002, `${"é".repeat(52)} (messages sent: 1)`],
])("a client learns that the upstream's %i left messages unsent", async (code, why, ...told) => {
  const { upstream, closes } = await connectWaiting();
  upstream.close(code, why);
  expect((await closes)[0]).toEqual(told);
});

test("a suspension closes a socket whose messages wait, and says how many went", async () => {
  const { caller, closes } = await connectWaiting();
  const operator = callerWith(gateway, credentials(ADMIN_TOKEN));
  await operator.send(
    `/_sluice/admin/tenants/${caller.tenant}`,
    json("PATCH", { suspended: true }),
  );
  expect(await closes).toEqual(both(1008, "suspended (messages sent: 1)"));
  await eventually(() => logOf(caller)).toMatchObject({ messages_unsent: 2 });
});

test.each([
  ["/", "relay_lost (messages sent: 0)", []],
  ["/lenient", "relay_lost", ["0"]],
])("after a restart, on_error decides the next message on %s", async (path, reason, passed) => {
  const caller = await callerOn(gateway, "ten");
  const { send, received, closes } = await connect(caller, path);
  await gateway.abortTenant(caller.tenant);
  send(["0"]);
  expect(await closes).toEqual(both(1012, reason));
  expect(received).toEqual(passed);
});

test("an own limit holds for a socket that is already open", async () => {
  const caller = await callerOn(gateway, "none", MANAGER);
  const { send, received, closes } = await connect(caller);
  send(numbers(20));
  await eventually(() => received).toHaveLength(20);
  expect(await caller.status("/_sluice/v1/limits/mine", json("PUT", { messages: "5/h" }))).toBe(
    200,
  );
  send(numbers(20));
  expect(await closes).toEqual(both(1008, "rate_limited: mine (messages sent: 25)"));
});

test("a shadow limit passes every message, and is logged", async () => {
  const caller = await callerOn(gateway, "shadow");
  const { client, send, received, closes } = await connect(caller);
  send(numbers(30));
  client.close();
  await closes;
  expect(received).toEqual(numbers(30));
  await eventually(() => logOf(caller)).toMatchObject({ outcome: "ok", shadow: ["talk"] });
});

test("explain shows the limit for an upgrade, and for no other request", async () => {
  const caller = await callerOn(gateway, "ten");
  const explain = async (headers) =>
    (await caller.send("/_sluice/v1/explain", json("POST", { path: "/", headers }))).body;
  expect(await explain({ upgrade: "websocket" })).toMatchObject({
    admitted: true,
    limits: [{ name: "talk", meter: "messages", remaining: 10, cost: 0, refuses: false }],
  });
  expect(await explain({})).toMatchObject({ admitted: true, limits: [] });
});
