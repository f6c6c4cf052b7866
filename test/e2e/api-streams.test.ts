import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { endingOf, useApi } from "../support/api.ts";
import { flood, NDJSON, parseNdjson, sse, SSE } from "../support/events.ts";
import { epochMs, jobRoute, MIB } from "../support/jobs.ts";
import { startStream } from "../support/provider.ts";
import { eventually } from "../support/wire.ts";

const BUFFER_BYTES = 64 * 1024;
const stream = { interval: "10min", step: 100, buffer: "64KiB" };

const rig = useApi(() => ({
  plans: { test: { limits: { viewers: { streams: 5 } } }, unlimited: {} },
  routes: [
    jobRoute("work"),
    jobRoute("once", { job_attempts: 1 }),
    { name: "events", path: "/*", upstream: "mock", stream },
  ],
}));

const listed = async ({ manager }) => (await manager.api.get("/streams")).streams;

test.for(["test", "unlimited"])("on the %s plan each open stream is listed", async (plan) => {
  const tenant = await rig.tenant({ plan });
  const [ann, holder] = [await tenant.user("ann"), await tenant.key({ user: "bob" })];
  const startMs = Date.now();
  const first = await ann.stream();
  await holder.stream("/", NDJSON);
  await ann.socket();
  await ann.status("/");

  const streams = (await listed(tenant)).toSorted((a, b) => a.kind.localeCompare(b.kind));
  expect(streams).toMatchObject([
    { kind: "ndjson", route: "events", user: "bob", key: holder.made.id },
    { kind: "sse", route: "events", user: "ann", buffer_bytes: BUFFER_BYTES },
    { kind: "websocket", route: "events", user: "ann" },
  ]);
  for (const { opened_at: openedAt, age_ms: ageMs } of streams) {
    expect(epochMs(openedAt)).toBeGreaterThanOrEqual(startMs);
    expect(ageMs).toBeLessThanOrEqual(Date.now() - startMs);
  }
  const pages = await tenant.manager.api.pages("/streams", "streams", 2);
  expect(pages.map((page) => page.length)).toEqual([2, 1]);
  expect(new Set(pages.flat().map(({ id }) => id)).size).toBe(3);

  first.response.end();
  await eventually(() => listed(tenant)).toHaveLength(2);
});

test("events in and out differ by what was conflated", async () => {
  const tenant = await rig.tenant();
  const { client, response } = await tenant.manager.stream();
  for (const percent of [1, 2, 3, 4]) response.write(sse("job.progress", { jobId: "a", percent }));
  response.write(sse("log", "last"));
  await eventually(client.text).toContain("last");
  expect(await listed(tenant)).toMatchObject([{ events_in: 5, events_out: 2 }]);
});

test("a reader that has stopped shows as buffer use, and can be closed", async () => {
  const tenant = await rig.tenant();
  const { client, response } = await tenant.manager.stream();
  (await client.head).pause();
  flood(response, () => sse("log", "x".repeat(4000)), 64 * MIB);
  await eventually(async () => (await listed(tenant))[0].buffered_bytes).toBeGreaterThan(
    BUFFER_BYTES / 2,
  );

  await tenant.manager.api.delete(`/streams/${(await listed(tenant))[0].id}`);
  await eventually(() => rig.upstream.open.has(response)).toBe(false);
  await eventually(() => tenant.manager.remaining("viewers")).toBe(5);
});

const lastLine = async ({ client }) => parseNdjson((await client.finished()).text).at(-1);

test.for([
  ["SSE", (user) => user.stream(), endingOf, "closed"],
  [
    "NDJSON",
    (user) => user.stream("/", NDJSON),
    lastLine,
    { type: "system.error", code: "closed" },
  ],
  ["WebSocket", (user) => user.socket(), ({ closed }) => closed, 1008],
])("closing one %s stream says why, frees its slot and spares the rest", async (row) => {
  const [, open, readEnding, ending] = row;
  const tenant = await rig.tenant();
  const target = await open(await tenant.user("ann"));
  const upstreamClosed = once(target.upstream ?? target.response, "close");
  const [{ id }] = await listed(tenant);
  const other = await tenant.manager.stream();

  await tenant.manager.api.delete(`/streams/${id}`);
  expect({ ending: await readEnding(target) }).toMatchObject({ ending });
  await upstreamClosed;
  await eventually(() => tenant.manager.remaining("viewers")).toBe(4);
  expect(await listed(tenant)).toMatchObject([{ user: "boss" }]);
  expect(await tenant.manager.api.outcome("DELETE", `/streams/${id}`)).toBe("404 not_found");
  other.response.write(sse("log", 1));
  await eventually(other.client.text).toContain(sse("log", 1));
});

describe("a job's stream", () => {
  async function startJob(path) {
    const tenant = await rig.tenant();
    const holder = await tenant.key({ user: "ann" });
    holder.willReply((response) => startStream(response, { "content-type": SSE }));
    const id = await holder.submit(path);
    await eventually(() => listed(tenant)).toHaveLength(1);
    return { tenant, holder, id, ...(await holder.call()) };
  }

  test("names its job, which is canceled when the stream is closed", async () => {
    const { tenant, holder, id } = await startJob("/work/");
    const [row] = await listed(tenant);
    await tenant.manager.api.delete(`/streams/${row.id}`);
    expect(await holder.ended(id)).toMatchObject({
      status: "canceled",
      attempts: 1,
      last_error: { code: "closed", message: expect.stringContaining("a manager") },
    });
    expect(row.job_id).toBe(id);
  });

  test("outlives the key that submitted the job", async () => {
    const { tenant, holder, id, response } = await startJob("/work/");
    await tenant.manager.api.delete(`/keys/${holder.made.id}`);
    response.end(sse("log", 1));
    expect(await tenant.manager.ended(id)).toMatchObject({ status: "completed", attempts: 1 });
  });

  test("that a suspension cuts off leaves the job waiting, even on its last attempt", async () => {
    const { tenant, holder, id } = await startJob("/once/");
    await tenant.steer({ suspended: true });
    const { status, last_error } = await holder.until(id, { last_error: { code: "suspended" } });
    expect([status, last_error.message]).toEqual(["pending", expect.stringContaining("suspended")]);
    await tenant.steer({ suspended: false });
    expect(await holder.ended(id)).toMatchObject({ status: "completed" });
  });
});
