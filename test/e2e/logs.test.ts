import { describe, expect, it, vi } from "vitest";
import { useApi } from "../support/api.ts";
import { callerWith, tally, toolCall } from "../support/caller.ts";
import { flood, NDJSON, ndjson, parseSse, sse, SSE } from "../support/events.ts";
import { jobRoute, JOBS } from "../support/jobs.ts";
import { PRICES } from "../support/llm-rig.ts";
import { scrape } from "../support/metrics.ts";
import { answer, chat, completion, reset, silence } from "../support/pools.ts";
import { startStream } from "../support/provider.ts";
import { dial, eventually } from "../support/wire.ts";

const SLOW_MS = 200;
const EVENTUALLY = { timeout: 20_000 };
const TRACE_ID = "0af7651916cd43dd8448eb211c80319c";
const TRACEPARENT = `00-${TRACE_ID}-b7ad6b7169203331-01`;

const rig = useApi((url) => ({
  plans: {
    free: { limits: { rate: { requests: "1000/h" } } },
    single: { limits: { rate: { requests: "1/h" } } },
    shadowed: { limits: { trial: { requests: "1/h", mode: "shadow" } } },
    haunted: {
      limits: { words: { tokens: "1/h", mode: "shadow" }, viewers: { streams: 0, mode: "shadow" } },
    },
    paced: { limits: { pace: { requests: "1/s", algorithm: "leaky-bucket", wait: "5s" } } },
  },
  upstreams: {
    llm: { url, prices: PRICES },
    narrow: { url, capacity: { concurrent: 1 }, classes: { live: {} } },
  },
  routes: [
    { name: "tools", path: "/mcp", upstream: "mock", protocol: "mcp" },
    {
      name: "chat",
      path: "/v1/*",
      upstream: "llm",
      protocol: "openai",
      fallback: [{ model: "small-1" }],
    },
    { name: "queued", path: "/queued", upstream: "narrow", class: "live" },
    { name: "lenient", path: "/lenient", upstream: "mock", on_error: "admit" },
    {
      name: "events",
      path: "/events",
      upstream: "mock",
      stream: {
        interval: "10min",
        max_progress: "1KiB",
        conflate: [{ event: "tick", time: "/at" }],
      },
    },
    {
      name: "busy",
      path: "/busy",
      upstream: "mock",
      stream: { degrade: { events: "20/s", after: "300ms" } },
    },
    { name: "stalling", path: "/stalling", upstream: "mock", stream: { stall: "500ms" } },
    jobRoute("work"),
    jobRoute("paced"),
    { name: "socket", path: "/socket", upstream: "mock" },
    { name: "all", path: "/*", upstream: "mock" },
  ],
}));

const member = async (plan, id) => (await rig.tenant({ plan, id })).user("ann");
const linesWith = (fields) =>
  rig.gateway
    .logs()
    .filter((line) => Object.entries(fields).every(([name, it]) => line[name] === it));

/** The one line of an event that was logged for a response. */
function lineOf({ headers }, event = "request") {
  return vi.waitFor(() => {
    const lines = linesWith({ event, request_id: headers["x-request-id"] });
    expect(lines).toHaveLength(1);
    return lines[0];
  }, EVENTUALLY);
}

it("logs who called what, and how it ended", async () => {
  const caller = await member("free");
  const line = await lineOf(await caller.send("/", { method: "POST" }));

  expect(line).toMatchObject({
    event: "request",
    tenant: caller.tenant,
    plan: "free",
    user: "ann",
    route: "all",
    method: "POST",
    status: 200,
    outcome: "ok",
    duration_ms: expect.any(Number),
  });
  expect(Math.abs(new Date(line.time).getTime() - Date.now())).toBeLessThan(60_000);
});

it("times a request to its last byte", async () => {
  const caller = await member("free");
  caller.willReply((response) =>
    response.write("begun", () => setTimeout(() => response.end(), SLOW_MS)),
  );
  const line = await lineOf(await caller.send("/"));
  expect(line.duration_ms).toBeGreaterThanOrEqual(SLOW_MS - 5);
});

it("gives a refusal's code as the outcome", async () => {
  const caller = await member("single");
  caller.willReply(reset);
  for (const [answer, status, outcome] of [
    [await caller.rpc("/mcp", "{bad"), 400, "broken_json"],
    [await caller.send("/", { method: "POST" }), 502, "upstream_unreachable"],
    [await caller.send("/"), 429, "rate_limited"],
    [await callerWith(rig.gateway).send("/"), 401, "unauthorized"],
  ]) {
    expect(await lineOf(answer)).toMatchObject({ status, outcome });
  }
});

it("names the shadow limits that would have refused", async () => {
  const caller = await member("shadowed");
  expect((await lineOf(await caller.send("/"))).shadow ?? []).toEqual([]);
  expect(await lineOf(await caller.send("/"))).toMatchObject({ outcome: "ok", shadow: ["trial"] });
});

it("counts a shadow limit once for a request, however often the request is admitted", async () => {
  const caller = await member("haunted");
  caller.willReply(answer(500), (response) => startStream(response).end("data: [DONE]\n\n"));
  const { path, ...init } = chat();
  const reply = await dial(rig.gateway.url, path, {
    ...init,
    headers: { ...caller.headers, ...init.headers },
  }).finished();
  expect(await lineOf(reply)).toMatchObject({ attempts: 2, shadow: ["words", "viewers"] });
  const metrics = await scrape(rig.gateway);
  expect(metrics.by("limit", "shadow_refusals_total", { plan: "haunted" })).toEqual({
    words: 1,
    viewers: 1,
  });
});

it("leaves a job's pacing out of the gate's own time", async () => {
  const caller = await member("paced");
  await Promise.all([caller.post("/paced/"), caller.post("/paced/")]);
  const submissions = () => linesWith({ route: "paced", status: 202 });
  await eventually(submissions).toHaveLength(2);
  const [first, second] = submissions();
  const gateMs = 1000 * (await scrape(rig.gateway)).sum("gate_seconds_sum", { route: "paced" });
  expect(gateMs).toBeLessThan(first.duration_ms + second.duration_ms - SLOW_MS);
});

it("samples a flood of refusals, accounts for each, and still logs a quiet tenant's", async () => {
  const noisy = await member("single");
  const quiet = await member("single");
  await Promise.all([noisy.send("/"), quiet.send("/")]);
  const startMs = Date.now();
  const [, quietRefusal] = await Promise.all([noisy.atOnce(200, "/"), quiet.send("/")]);
  const secondsTouched = Math.ceil((Date.now() - startMs) / 1000) + 1;

  await vi.waitFor(() => {
    const lines = rig.gateway.logs().filter((line) => line.tenant === noisy.tenant);
    const logged = lines.filter((line) => line.outcome === "rate_limited").length;
    const skipped = lines
      .filter((line) => line.event === "refusals_skipped")
      .reduce((sum, line) => sum + line.count, 0);

    expect(logged + skipped).toBe(200);
    expect(logged).toBeLessThanOrEqual(5 * secondsTouched);
  }, EVENTUALLY);
  expect((await lineOf(quietRefusal)).outcome).toBe("rate_limited");
});

it("samples a flood of callers without credentials too", async () => {
  const unauthorized = () => rig.gateway.logs().filter((line) => line.status === 401).length;
  const before = unauthorized();
  const startMs = Date.now();
  await callerWith(rig.gateway).atOnce(200, "/");
  const secondsTouched = Math.ceil((Date.now() - startMs) / 1000) + 1;
  await lineOf(await (await member("free")).send("/"));

  expect(unauthorized() - before).toBeLessThanOrEqual(5 * secondsTouched);
});

it("logs every refusal of a tenant under debug, those from the cache too, until it ends", async () => {
  const tenant = await rig.tenant({ plan: "single" });
  const caller = await tenant.user("ann");
  const count = (fields) => linesWith({ tenant: tenant.id, ...fields }).length;
  await tenant.steer({ debug: true });
  expect(await caller.inTurn(2, "/")).toEqual([200, 429]);
  expect(tally(await caller.atOnce(100, "/"))).toEqual({ 429: 100 });

  await eventually(() => count({ event: "request", outcome: "rate_limited" })).toBe(101);
  expect(count({ event: "decision" })).toBeLessThan(102);
  expect(count({ event: "refusals_skipped" })).toBe(0);

  await tenant.steer({ debug: false });
  await eventually(async () => {
    await caller.atOnce(30, "/");
    return count({ event: "refusals_skipped" });
  }).toBeGreaterThan(0);
});

describe("a request's line", () => {
  it("names the limit that refused, and the wait", async () => {
    const caller = await member("single");
    await caller.send("/");
    const refusal = await caller.send("/");
    expect(await lineOf(refusal)).toMatchObject({
      plan: "single",
      limit: "rate",
      retry_after_ms: Number(refusal.headers["retry-after-ms"]),
    });
  });

  it("says why an upstream could not be reached", async () => {
    const caller = await member("free");
    caller.usuallyReply(reset);
    expect(await lineOf(await caller.send("/"))).toMatchObject({
      upstream: "mock",
      cause: expect.stringMatching(/\w+ \w+/),
    });
  });

  it("says of a caller who left whether the upstream was called", async () => {
    const caller = await member("free");
    caller.willReply(silence);
    const client = dial(rig.gateway.directUrl, "/", { headers: caller.headers });
    await caller.call(1);
    client.reset();
    await eventually(() => linesWith({ tenant: caller.tenant })).toMatchObject([
      { outcome: "client_left", upstream: "mock", attempts: 1 },
    ]);
  });

  it("marks a request that passed without its limits", async () => {
    const caller = await member("free", "unreachable-1");
    expect(await lineOf(await caller.send("/lenient"))).toMatchObject({
      status: 200,
      unlimited: true,
    });
    const metrics = await scrape(rig.gateway);
    expect(metrics.by("route", "unlimited_requests_total")).toEqual({ lenient: 1 });
  });

  it("names an MCP call's session and tool", async () => {
    const caller = await member("free");
    const reply = await caller.rpc("/mcp", toolCall("search"), { "mcp-session-id": "s-1" });
    expect(await lineOf(reply)).toMatchObject({ session: "s-1", tool: "search" });
  });

  it("gives a model call's attempts, fallback, tokens and spend", async () => {
    const caller = await member("free");
    caller.willReply(answer(500), completion({ input: 1000, output: 100 }));
    const { path, ...init } = chat();
    expect(await lineOf(await caller.send(path, init))).toMatchObject({
      upstream: "llm",
      attempts: 2,
      fallback: expect.anything(),
      model: "small-1",
      tokens: 1100,
      spend: 0.00014,
      usage: "reported",
    });
  });

  it("tells the time in the queue from the time at the upstream", async () => {
    const caller = await member("free");
    caller.willReply(silence);
    const running = caller.send("/queued");
    const { response } = await caller.call(1);
    const waiting = caller.send("/queued");
    await eventually(() => rig.gateway.asksOf("narrow")).toBe(2);
    setTimeout(() => response.end(), SLOW_MS);

    const [first, second] = [await lineOf(await running), await lineOf(await waiting)];
    expect(second).toMatchObject({ upstream: "narrow", class: "live" });
    expect(first.upstream_ms).toBeGreaterThanOrEqual(SLOW_MS - 5);
    expect(second.queue_ms).toBeGreaterThanOrEqual(SLOW_MS - 5);
    for (const { queue_ms: queueMs = 0, upstream_ms: upstreamMs, duration_ms: all } of [
      first,
      second,
    ])
      expect(queueMs + upstreamMs).toBeLessThanOrEqual(all);
  });
});

describe("one id", () => {
  it("joins the answer, the Worker's line, the object's line and the upstream's request", async () => {
    const tenant = await rig.tenant();
    const caller = await tenant.user("ann", { team: "ops" });
    await tenant.steer({ debug: true });
    const headers = { traceparent: TRACEPARENT, tracestate: "a=b", "x-request-id": "my own" };
    const reply = await caller.send("/", { headers });

    expect(await lineOf(reply)).toMatchObject({ trace_id: TRACE_ID });
    expect(await lineOf(reply, "decision")).toMatchObject({
      tenant: tenant.id,
      user: "ann",
      team: "ops",
    });
    expect(caller.calls()[0].headers).toMatchObject({
      ...headers,
      "x-request-id": reply.headers["x-request-id"],
    });
  });

  it("joins a job's submission, its attempts and its ending", async () => {
    const caller = await (await rig.tenant({ plan: "free" })).user("ann", { team: "ops" });
    caller.willReply(answer(500), answer(200));
    const accepted = await caller.post("/work/", "an order", { traceparent: TRACEPARENT });
    const { id } = await caller.ended(accepted.body.id);
    const identity = { job_id: id, tenant: caller.tenant, user: "ann", team: "ops", route: "work" };

    expect(accepted.headers["x-request-id"]).toBe(id);
    expect(caller.calls().map(({ headers }) => headers)).toMatchObject(
      Array(2).fill({ "x-request-id": id, traceparent: TRACEPARENT }),
    );
    await eventually(() => linesWith({ event: "request", request_id: id })).toMatchObject([
      { ...identity, trace_id: TRACE_ID, status: 202 },
      { ...identity, trace_id: TRACE_ID, status: 500, job_run: 1, attempt: 1 },
      { ...identity, trace_id: TRACE_ID, status: 200, job_run: 2, attempt: 2 },
    ]);
    await eventually(() => linesWith({ event: "job", request_id: id })).toMatchObject([
      { ...identity, outcome: "retry", attempt: 1, cause: "upstream_status" },
      { ...identity, outcome: "completed", attempt: 2 },
    ]);
  });

  it("names the job on the stream of its events", async () => {
    const caller = await member("free");
    const { id } = await caller.run("/work/");
    await (await caller.fetch(`${JOBS}/${id}/events`)).text();
    await eventually(() => linesWith({ job_id: id, channel: "sse" })).toHaveLength(2);
  });

  it.for(["nonsense", `00-${"0".repeat(32)}-b7ad6b7169203331-01`, TRACEPARENT.slice(0, -4)])(
    "is not taken from the traceparent %s",
    async (traceparent) => {
      const reply = await (await member("free")).send("/", { headers: { traceparent } });
      expect(await lineOf(reply)).not.toHaveProperty("trace_id");
    },
  );
});

describe("a stream", () => {
  it("is logged when it opens, and with its figures when it ends", async () => {
    const caller = await member("free");
    caller.willReply(startStream);
    const headers = { ...caller.headers, accept: SSE, "last-event-id": "41" };
    const client = dial(rig.gateway.directUrl, "/events", { headers });
    const identity = { tenant: caller.tenant, user: "ann", route: "events", channel: "sse" };
    expect(await lineOf(await client.head, "stream_open")).toMatchObject({
      ...identity,
      event_id: "41",
    });

    const { response } = await caller.call(1);
    response.write(sse("tick", { at: Date.now() - 7000 }));
    response.write(sse("job.progress", { jobId: "j", percent: 1 }).repeat(50));
    response.write(sse("job.progress", { jobId: "k", stage: "x".repeat(2000) }));
    response.end(sse("job.completed", { jobId: "j" }, "42"));
    const reply = await client.finished();

    const line = await lineOf(reply);
    expect(parseSse(reply.text)).toHaveLength(4);
    expect(line).toMatchObject({
      ...identity,
      outcome: "ok",
      event_id: "42",
      events_in: 53,
      events_out: 4,
      events_conflated: 48,
      oversized_progress: 1,
      bytes: reply.bytes.length,
    });
    expect(line.lag_ms).toBeGreaterThanOrEqual(7000);
  });

  it("names its channel and why it ended", async () => {
    const caller = await member("free");
    const { client, response } = await caller.stream("/", NDJSON);
    response.write(ndjson({ type: "log" }));
    await eventually(client.text).toContain("log");
    client.reset();
    (await caller.socket()).upstream.close(1000);

    const endings = () => linesWith({ event: "request", tenant: caller.tenant });
    await eventually(() =>
      Object.fromEntries(endings().map((it) => [it.channel, it.outcome])),
    ).toEqual({
      ndjson: "client_left",
      websocket: "ok",
    });
    expect(linesWith({ event: "stream_open", tenant: caller.tenant })).toHaveLength(2);
  });

  it("over a WebSocket counts the upstream's messages, and gives its close code", async () => {
    const caller = await member("free");
    const { client, upstream } = await caller.socket("/socket");
    client.send("not an event");
    for (const message of ["one", Buffer.from("two"), "three"]) upstream.send(message);
    upstream.close(4000);

    await eventually(() => linesWith({ event: "request", route: "socket" })).toMatchObject([
      { events_in: 3, events_out: 3, bytes: 11, close_code: 4000 },
    ]);
    const metrics = await scrape(rig.gateway);
    for (const name of ["stream_events_in_total", "stream_events_sent_total"])
      expect(metrics.sum(name, { route: "socket" })).toBe(3);
  });

  it("that is not read says how long it was blocked", async () => {
    const caller = await member("free");
    const event = sse("log", "x".repeat(60_000));
    caller.willReply((response) => flood(startStream(response), () => event, 64 * 1024 * 1024));
    const client = dial(rig.gateway.directUrl, "/stalling", {
      headers: caller.headers,
      paused: true,
    });
    const line = await lineOf(await client.head).finally(client.close);

    expect(line.outcome).toBe("stalled");
    expect(line.blocked_ms).toBeGreaterThanOrEqual(450);
    const metrics = await scrape(rig.gateway);
    const sum = (name) => metrics.sum(name, { route: "stalling" });
    expect(sum("stream_blocked_seconds_sum")).toBeCloseTo(line.blocked_ms / 1000);
    expect(sum("stream_buffer_peak_bytes_sum")).toBeGreaterThan(event.length);
  });

  it("that stays open reports its progress, in the log and the metrics, unless it has none", async () => {
    const caller = await member("free");
    const talker = await member("free");
    (await talker.socket()).upstream.send("hello");
    const [still, busy] = [await caller.stream("/"), await caller.stream("/busy")];
    let written = 0;
    const timer = setInterval(() => busy.response.write(sse("log", {}, `e${++written}`)), 10);
    const line = await lineOf(await busy.client.head, "stream_progress").finally(() =>
      clearInterval(timer),
    );

    await eventually(() =>
      linesWith({ event: "stream_progress", tenant: talker.tenant }),
    ).toMatchObject([{ channel: "websocket", events_in: 1, events_out: 1, bytes: 5 }]);
    expect(line.events_in).toBeGreaterThan(0);
    expect(line).toMatchObject({ tenant: caller.tenant, skipped: line.events_in });
    expect(busy.client.text()).toContain(`id: ${line.event_id}\n`);
    expect(line.bytes).toBeGreaterThan(line.events_out);
    const during = await scrape(rig.gateway);
    expect(during.sum("stream_events_in_total", { route: "busy" })).toBe(line.events_in);
    expect(during.by("level", "streams_degraded", { route: "busy" })).toEqual({ 2: 1 });

    for (const { response } of [still, busy]) response.end();
    expect(await lineOf(await busy.client.head)).toMatchObject({
      events_in: written,
      degradation: 2,
    });
    await lineOf(await still.client.head);
    expect(linesWith({ event: "stream_progress", tenant: caller.tenant })).toHaveLength(1);
    const after = await scrape(rig.gateway);
    expect(after.sum("stream_events_in_total", { route: "busy" })).toBe(written);
    expect(after.sum("streams_degraded")).toBe(0);
  });
});
