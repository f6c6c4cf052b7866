import { expect, onTestFinished, test } from "vitest";
import { flood, NDJSON, ndjson, parseNdjson, parseSse, SSE, sse } from "../support/events.ts";
import { useRig } from "../support/rig.ts";
import { eventually } from "../support/wire.ts";

const route = (name, degrade, more) => ({
  name,
  path: `/${name}`,
  upstream: "mock",
  stream: { degrade: { after: "300ms", ...degrade }, conflate: [{ event: "tick", time: "/at" }] },
  ...more,
});

const rig = useRig(() => ({
  plans: { test: { limits: { streams: { streams: 5 } } } },
  routes: [
    route("rate", { events: "20/s" }),
    route("mcp", { events: "20/s" }, { protocol: "mcp" }),
    route("behind", { events: "1000000/s", lag: "100ms" }),
  ],
}));

const FORMATS = {
  [SSE]: {
    write: (data) => sse(data.type ?? "message", data),
    read: (text) => parseSse(text).map(({ data }) => data),
  },
  [NDJSON]: { write: ndjson, read: parseNdjson },
};
const OVERLOADED = { type: "system.overloaded", poll_after_ms: 5000 };
const RECOVERED = { type: "system.recovered" };
const update = (version) => ({ type: "resource.updated", uri: "file:///a", version });

async function open(path, { type = SSE, ...init } = {}) {
  const { client, response } = await (await rig.caller()).stream(path, { type, ...init });
  const { write, read } = FORMATS[type];
  const send = (...events) => response.write(events.map(write).join(""));
  return {
    client,
    response,
    send,
    received: () => read(client.text()),
    /** Sends `events(1)`, `events(2)`, … 100 times a second. Stopping gives the last number. */
    repeat: (events) => {
      let count = 0;
      const timer = setInterval(() => send(...events(++count)), 10);
      onTestFinished(() => clearInterval(timer));
      return () => (clearInterval(timer), count);
    },
  };
}

test.each([SSE, NDJSON])(
  "a flooded %s stream holds updates, passes results, and recovers once it is silent",
  async (type) => {
    const { send, repeat, received } = await open("/rate", { type });
    const stop = repeat((n) => [update(n), { type: "log", n }]);
    await eventually(received).toContainEqual(OVERLOADED);
    const progress = (percent) => ({ type: "job.progress", jobId: "a", percent });
    const result = { type: "job.completed", jobId: "a" };
    send(progress(10), progress(60), result, update("replaced"), update("last"));
    const count = stop();
    await eventually(received).toContainEqual(RECOVERED);

    const logs = received().filter((event) => event.type === "log");
    expect(logs.map(({ n }) => n)).toEqual(Array.from({ length: count }, (_, n) => n + 1));
    const others = received().filter((event) => event.type !== "log");
    const passed = others.findIndex((event) => event.type === OVERLOADED.type);
    expect(others).toEqual([
      ...Array.from({ length: passed }, (_, n) => update(n + 1)),
      OVERLOADED,
      progress(60),
      result,
      update("last"),
      RECOVERED,
    ]);
  },
);

test("a flooded MCP stream holds updates until its end, and gains no event", async () => {
  const { client, response, repeat, received } = await open("/mcp");
  const notify = (method, n) => ({ jsonrpc: "2.0", method, params: { uri: "file:///a", n } });
  const [UPDATED, LOGGED] = ["notifications/resources/updated", "notifications/message"];
  const countOf = (wanted) => received().filter(({ method }) => method === wanted).length;
  const stop = repeat((n) => [notify(UPDATED, n), notify(LOGGED, n)]);
  await eventually(() => countOf(LOGGED) - countOf(UPDATED)).toBeGreaterThan(5);
  const count = stop();
  response.end();
  await client.finished();

  expect(received().at(-1)).toEqual(notify(UPDATED, count));
  expect(countOf(LOGGED)).toBe(count);
  expect(received()).toHaveLength(count + countOf(UPDATED));
});

test("progress that arrives late degrades a stream, and timely progress restores it", async () => {
  const { repeat, received } = await open("/behind");
  let ageMs = 60_000;
  repeat(() => [{ type: "tick", at: Date.now() - ageMs }]);
  await eventually(received).toContainEqual(OVERLOADED);
  ageMs = 0;
  await eventually(received).toContainEqual(RECOVERED);
});

test("a client that falls behind is told so, and loses no lossless event", async () => {
  const { client, response, send, received } = await open("/behind", { paused: true });
  send(update(1));
  const log = (n) => sse("log", { type: "log", n, padding: "x".repeat(8000) });
  const sent = flood(response, log, 64 * 1024 * 1024);
  const body = await client.head;
  const hasReceived = ({ type }) => client.bytes().includes(type);
  // One piece at a time: the sockets stay full, and the notice still works its way through them.
  const readOn = () => (body.read(), hasReceived(OVERLOADED));
  await expect.poll(readOn, { interval: 40, timeout: 50_000 }).toBe(true);
  sent.stop();
  body.resume();
  await eventually(() => hasReceived(RECOVERED)).toBe(true);
  response.end();
  await client.finished();

  const numbers = received().flatMap(({ n }) => n ?? []);
  expect(numbers).toEqual(Array.from({ length: sent.events }, (_, n) => n));
});
