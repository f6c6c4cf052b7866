import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { flood, parseSse, SSE, sse } from "../support/events.ts";
import { useRig } from "../support/rig.ts";
import { eventually } from "../support/wire.ts";

const MIB = 1024 * 1024;
/** Far more than is ever taken: the bound only keeps a failure from filling the machine. */
const OFFERED_BYTES = 256 * MIB;
/** The kernel's buffers on two loopback connections, with room to spare. */
const SOCKET_BYTES = 32 * MIB;

const rig = useRig(() => ({
  plans: { test: { limits: { streams: { streams: 1 }, inflight: { concurrent: 5 } } } },
  routes: [
    { name: "impatient", path: "/impatient", upstream: "mock", stream: { stall: "1s" } },
    {
      name: "patient",
      path: "/patient",
      upstream: "mock",
      stream: { stall: "5min", heartbeat: "100ms" },
    },
  ],
}));

const numbered = (n) => sse("log", { n, padding: "x".repeat(8000) });

function residentBytes() {
  return 1024 * Number(execFileSync("ps", ["-o", "rss=", "-p", String(rig.gateway.pid())]));
}

async function blockedFor(sent, durationMs) {
  await eventually(() => Date.now() - sent.lastWriteMs).toBeGreaterThan(durationMs);
}

/** The events that are not where their number says. */
const misplaced = (events) => events.filter(({ data }, index) => data.n !== index);

test.each([SSE, "application/octet-stream"])(
  "a paused client stops an endless %s upstream, and memory stays flat",
  async (type) => {
    const caller = await rig.caller();
    const { response } = await caller.stream("/patient", { type, paused: true });
    const idleBytes = residentBytes();
    const sent = flood(response, numbered, OFFERED_BYTES);
    await blockedFor(sent, 1000);
    const blockedBytes = residentBytes();
    await blockedFor(sent, 2500);

    expect(response.destroyed).toBe(false);
    expect(sent.bytes).toBeLessThan(SOCKET_BYTES);
    expect(blockedBytes - idleBytes).toBeLessThan(64 * MIB);
    expect(residentBytes() - blockedBytes).toBeLessThan(8 * MIB);
  },
);

test("a client that reads again gets every event, in order", async () => {
  const caller = await rig.caller();
  const { client, response } = await caller.stream("/patient", { paused: true });
  const sent = flood(response, numbered, OFFERED_BYTES);
  await blockedFor(sent, 500);
  sent.stop();
  response.end();
  (await client.head).resume();
  const events = parseSse((await client.finished()).text);
  expect(events.length).toBe(sent.events);
  expect(misplaced(events)).toEqual([]);
});

test("a paused client holds up neither its tenant's other requests nor another tenant's stream", async () => {
  const caller = await rig.caller();
  const paused = await caller.stream("/patient", { paused: true });
  await blockedFor(flood(paused.response, numbered, OFFERED_BYTES), 500);

  expect((await caller.send("/patient")).status).toBe(200);
  const { client, response } = await (await rig.caller()).stream("/patient");
  response.end(numbered(0));
  expect((await client.finished()).text).toContain(numbered(0));
});

test("a paused client that leaves closes the upstream and frees its slot", async () => {
  const caller = await rig.caller();
  const { client, response } = await caller.stream("/patient", { paused: true });
  await blockedFor(flood(response, numbered, OFFERED_BYTES), 500);
  client.close();
  await eventually(() => response.destroyed).toBe(true);
  await eventually(() => caller.remaining()).toMatchObject({ streams: 1 });
});

test("a stalled stream frees its slot and its upstream, and ends without a silent gap", async () => {
  const caller = await rig.caller();
  const { client, response } = await caller.stream("/impatient", { paused: true });
  flood(response, numbered, OFFERED_BYTES);
  await eventually(() => response.destroyed).toBe(true);
  await eventually(() => caller.remaining()).toMatchObject({ streams: 1 });
  await eventually(() => caller.logOf(client)).toMatchObject({ outcome: "stalled" });

  (await client.head).resume();
  const events = parseSse((await client.finished()).text);
  expect(events.pop()).toMatchObject({ name: "system.error", data: { code: "stalled" } });
  expect(misplaced(events)).toEqual([]);
});

test("a quiet upstream is not a stalled client", async () => {
  const caller = await rig.caller();
  const quiet = await caller.stream("/impatient");
  const stalled = await (await rig.caller()).stream("/impatient", { paused: true });
  flood(stalled.response, numbered, OFFERED_BYTES);
  await eventually(() => stalled.response.destroyed).toBe(true);

  quiet.response.end(sse("log", "late"));
  expect(parseSse((await quiet.client.finished()).text)).toMatchObject([{ data: "late" }]);
});

test("a slow upstream stops a fast upload", async () => {
  const caller = await rig.caller();
  const { client } = await caller.call("/patient", { method: "POST", body: null });
  const sent = flood(client.request, numbered, OFFERED_BYTES);
  await blockedFor(sent, 1000);
  expect(client.request.destroyed).toBe(false);
  expect(sent.bytes).toBeLessThan(SOCKET_BYTES);
});
