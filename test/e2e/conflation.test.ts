import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { EventSource } from "eventsource";
import { describe, expect, onTestFinished, test } from "vitest";
import {
  NDJSON,
  ndjson,
  parseNdjson,
  parseSse,
  SSE,
  sse,
  withoutPings,
} from "../support/events.ts";
import { useRig } from "../support/rig.ts";
import { eventually } from "../support/wire.ts";

const BUILD_RULE = {
  event: "build.tick",
  key: "/build/id",
  value: "/done",
  total: "/of",
  stage: "/phase",
  ends: ["build.finished"],
};

// Where the interval outlasts the test, what arrives does not depend on the machine's speed.
const held = {
  interval: "10min",
  max_progress: "1KiB",
  conflate: [BUILD_RULE, { event: "cursor" }],
};

const rig = useRig(() => ({
  plans: { test: { limits: { streams: { streams: 5 } } }, unlimited: { limits: {} } },
  routes: [
    { name: "defaults", path: "/defaults", upstream: "mock" },
    { name: "held", path: "/held", upstream: "mock", stream: held },
    { name: "mcp", path: "/mcp", upstream: "mock", protocol: "mcp", stream: { interval: "10min" } },
  ],
}));

const progress = (percent, more, id) => sse("job.progress", { jobId: "a", percent, ...more }, id);
const range = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);

async function conflated(events, { path = "/held", claims, ...init } = {}) {
  const caller = await rig.caller(claims);
  const { client, response } = await caller.stream(path, init);
  response.end(events.join(""));
  return withoutPings((await client.finished()).text);
}

/** A real EventSource on the gateway, and the upstream's end of its connection. */
async function listen(caller, path, names) {
  let call = caller.expectCall();
  const source = new EventSource(rig.gateway.url + path, {
    fetch: (url, init) => fetch(url, { ...init, headers: { ...init.headers, ...call.headers } }),
  });
  onTestFinished(() => source.close());
  const events = [];
  for (const name of names) {
    source.addEventListener(name, ({ data }) => events.push({ name, data: JSON.parse(data) }));
  }
  const { response } = await call.arrival;
  response.writeHead(200, { "content-type": SSE }).flushHeaders();
  await once(source, "open");
  call = caller.expectCall();
  return { events, response, reconnection: call.arrival };
}

test("10,000 progress events in two seconds reach an EventSource as at most 30, with every log intact", async () => {
  const caller = await rig.caller();
  const { events, response } = await listen(caller, "/defaults", [
    "job.progress",
    "job.log",
    "job.completed",
  ]);
  const startMs = Date.now();
  for (const n of range(1, 10_000)) {
    response.write(progress(n / 100));
    if (n % 100 !== 0) continue;
    response.write(sse("job.log", { line: n / 100 }));
    await sleep(Math.max(0, startMs + n / 5 - Date.now()));
  }
  response.end(sse("job.completed", { jobId: "a" }));
  await eventually(() => events.at(-1)?.name).toBe("job.completed");

  const dataOf = (wanted) => events.filter(({ name }) => name === wanted).map(({ data }) => data);
  const percents = dataOf("job.progress").map(({ percent }) => percent);
  expect(percents.length).toBeGreaterThanOrEqual(20);
  expect(percents.length).toBeLessThanOrEqual(30);
  expect(percents).toEqual([...new Set(percents)].toSorted((a, b) => a - b));
  expect([percents[0], percents.at(-1)]).toEqual([0.01, 100]);
  expect(dataOf("job.log")).toEqual(range(1, 100).map((line) => ({ line })));
  await eventually(caller.logs).toMatchObject([
    { outcome: "ok", events_in: 10_101, events_out: events.length },
  ]);
});

describe("progress", () => {
  test("goes at first, at each step, and last before the result, which does not wait", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/held");
    const result = sse("job.completed", { jobId: "a" });
    response.write(
      range(1, 50)
        .map((percent) => progress(percent))
        .join("") + result,
    );
    const expected = [1, 6, 11, 16, 21, 26, 31, 36, 41, 46, 50].map((percent) => progress(percent));
    await eventually(() => withoutPings(client.text())).toBe(expected.join("") + result);
  });

  test("that is held goes when the interval has passed, with nothing more from the upstream", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/defaults");
    response.write(progress(1) + progress(2) + progress(3));
    await eventually(() => withoutPings(client.text())).toBe(progress(1) + progress(3));
  });

  test("that is held goes when the stream ends", async () => {
    expect(await conflated([progress(1), progress(2), progress(3)])).toBe(
      progress(1) + progress(3),
    );
  });

  test("is conflated on a plan without limits too", async () => {
    const text = await conflated([progress(1), progress(2), progress(3)], {
      claims: { plan: "unlimited" },
    });
    expect(text).toBe(progress(1) + progress(3));
  });

  test("goes at once when its stage changes", async () => {
    const events = ["fetch", "fetch", "build", "build", "build"].map((stage, n) =>
      progress(n, { stage }),
    );
    expect(await conflated(events)).toBe(events[0] + events[2] + events[4]);
  });

  test.each(["job.completed", "job.failed", "job.canceled"])(
    "is flushed by %s for that job alone",
    async (name) => {
      const [a, b] = ["a", "b"].map((jobId) =>
        range(0, 3).map((percent) => progress(percent, { jobId })),
      );
      const end = sse(name, { jobId: "a" });
      const text = await conflated([a[0], b[0], a[1], b[1], a[2], b[2], end, b[3]]);
      expect(text).toBe(a[0] + b[0] + a[2] + end + b[3]);
    },
  );

  test("never holds up a lossless event", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/held");
    response.write(progress(1) + progress(2) + sse("job.log", "now"));
    await eventually(() => withoutPings(client.text())).toBe(progress(1) + sse("job.log", "now"));
  });

  test("above max_progress is dropped, and the stream goes on", async () => {
    const report = "r".repeat(2000);
    const log = sse("job.log", { report });
    expect(await conflated([progress(1), progress(50, { report }), log])).toBe(progress(1) + log);
  });

  test("keeps its id unless it was overtaken", async () => {
    const ids = async (events) => parseSse(await conflated(events)).map(({ id }) => id);
    const first = [progress(1, {}, 1), progress(2, {}, 2)];
    expect(await ids(first)).toEqual(["1", "2"]);
    expect(await ids([...first, sse("job.log", "x", 3)])).toEqual(["1", "3", undefined]);
  });

  test("that was overtaken does not move an EventSource's Last-Event-ID back", async () => {
    const { events, response, reconnection } = await listen(await rig.caller(), "/held", [
      "job.progress",
    ]);
    response.end(
      `retry: 10\n\n${progress(1, {}, 1)}${progress(2, {}, 2)}${sse("job.log", "x", 3)}`,
    );
    expect((await reconnection).request.headers["last-event-id"]).toBe("3");
    expect(events.map(({ data }) => data.percent)).toEqual([1, 2]);
  });
});

describe("the default rules", () => {
  const unnamed = (data) => `data: ${JSON.stringify(data)}\n\n`;
  const rpc = (method, params) => unnamed({ jsonrpc: "2.0", method, params });
  const typed = (type, data) => unnamed({ type, ...data });

  test.each([
    ["a type in the JSON", "/held", typed, "job.progress", "job.completed"],
    ["event/progress as an event name", "/held", sse, "event/progress", "event/completed"],
    ["event/progress as a JSON-RPC method", "/held", rpc, "event/progress", "event/failed"],
    ["event/progress on an MCP route", "/mcp", rpc, "event/progress", "event/completed"],
  ])("know %s", async (_kind, path, write, name, endName) => {
    const [first, second, third] = [1, 2, 3].map((percent) => write(name, { jobId: "a", percent }));
    const end = write(endName, { jobId: "a" });
    expect(await conflated([first, second, third, end], { path })).toBe(first + third + end);
  });

  test("apply to NDJSON", async () => {
    const lines = [1, 2, 3].map((percent) => ({ type: "job.progress", jobId: "a", percent }));
    const end = { type: "job.completed", jobId: "a" };
    const text = await conflated([...lines, end].map(ndjson), { type: NDJSON });
    expect(parseNdjson(text)).toEqual([lines[0], lines[2], end]);
  });

  test.each([
    [100, [1, 6, 8]],
    [undefined, [1, 8]],
  ])(
    "step MCP progress by its total of %s, and flush it before a response",
    async (total, kept) => {
      const notify = (n) => rpc("notifications/progress", { progressToken: 7, progress: n, total });
      const result = unnamed({ jsonrpc: "2.0", id: 1, result: {} });
      const text = await conflated([...range(1, 8).map(notify), result], { path: "/mcp" });
      expect(text).toBe(kept.map(notify).join("") + result);
    },
  );

  test.each(["resource.updated", "job.progressed", "tick"])("drop no %s event", async (name) => {
    const events = Array(20).fill(sse(name, { jobId: "a", uri: "file:///a", percent: 1 }));
    expect(await conflated(events)).toBe(events.join(""));
  });
});

describe("a route's own rule", () => {
  const tick = (done, phase = "compile", id = "b1") =>
    sse("build.tick", { build: { id }, done, of: 1000, phase });

  test("reads key, value, total, stage and end from where it says", async () => {
    const end = sse("build.finished", { build: { id: "b1" } });
    const other = tick(1, "compile", "b2");
    const text = await conflated([
      tick(0),
      other,
      tick(49),
      tick(60),
      tick(61, "link"),
      tick(62, "link"),
      tick(63, "link"),
      end,
    ]);
    expect(text).toBe([tick(0), other, tick(60), tick(61, "link"), tick(63, "link"), end].join(""));
  });

  test("needs only an event name", async () => {
    const moves = range(1, 20).map((x) => sse("cursor", { x }));
    expect(await conflated(moves)).toBe(moves[0] + moves[19]);
  });

  test("does not apply on other routes", async () => {
    const ticks = range(1, 20).map((done) => tick(done));
    expect(await conflated(ticks, { path: "/defaults" })).toBe(ticks.join(""));
  });
});
