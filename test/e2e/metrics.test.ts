import { describe, expect, onTestFinished, test } from "vitest";
import { expose } from "../../src/core/metrics/exposition.ts";
import { ADMIN_TOKEN, credentials, HOSTILE_NAMES, useApi } from "../support/api.ts";
import { callerWith, tally } from "../support/caller.ts";
import { NDJSON, ndjson, parseSse, sse, SSE } from "../support/events.ts";
import { jobRoute, JOBS } from "../support/jobs.ts";
import { PRICES } from "../support/llm-rig.ts";
import { parseMetrics, scrape } from "../support/metrics.ts";
import { answer, chat, completion, reset, silence } from "../support/pools.ts";
import { APIS, sendJson, startStream, streamOf } from "../support/provider.ts";
import { dial, eventually } from "../support/wire.ts";

const route = (name, options) => ({
  name,
  path: `/${name}/*`,
  strip_prefix: true,
  upstream: "mock",
  ...options,
});

const rig = useApi((url) => ({
  auth: { anonymous: "test" },
  plans: {
    tight: { limits: { rate: { requests: "3/h" } } },
    watched: { limits: { trial: { requests: "2/h", mode: "shadow" } } },
    lonely: { limits: { viewers: { streams: 1 } } },
  },
  upstreams: {
    llm: { url, prices: PRICES, retries: 1 },
    full: { url, capacity: { requests: "1/h" } },
    line: { url, capacity: { concurrent: 1 }, classes: { live: {} } },
    queue: { url, capacity: { concurrent: 1 } },
  },
  routes: [
    ...["plain", "kept", "unheard", "open"].map((name) => route(name)),
    route("events", { stream: { interval: "10min", max_progress: "1KiB" } }),
    route("timed", { stream: { conflate: [{ event: "tick", time: "/at" }] } }),
    route("left", { upstream: "line", class: "live" }),
    route("small", { max_body: "10B" }),
    route("scarce", { upstream: "full" }),
    route("chat", { upstream: "llm", protocol: "openai" }),
    route("models", { protocol: "openai" }),
    route("free", { public: true }),
    jobRoute("work", { job_attempts: 2 }),
    jobRoute("backlog", { upstream: "queue", notify: url }),
    jobRoute("unused"),
  ],
}));

rig.secrets.WEBHOOK_SECRET = `whsec_${btoa("thirty-two bytes to sign notices")}`;

const read = () => scrape(rig.gateway);
const sumOf = (name, labels) => eventually(async () => (await read()).sum(name, labels));
const member = async (plan, id) => (await rig.tenant({ plan, id })).user("ann");

function ask(caller, name, fields) {
  const { path, ...init } = chat(fields);
  return caller.send(`/${name}${path}`, init);
}

describe("after a mixed run", () => {
  const PROGRESS_EVENTS = 200;
  const USAGE = { input: 1000, output: 100 };
  const CALL = { tokens: 1100, spend: 0.003 };
  /** Every answer that the client got, as its route, plan and outcome. */
  const answers = [];
  const received = [];
  let metrics;

  function note(name, plan, { status, body }) {
    const code = status >= 400 && (body.code ?? body.error?.code);
    answers.push({ route: name, plan, outcome: code || "admitted" });
  }

  async function sendMany(count, name, plan, caller, init) {
    const send = async () => note(name, plan, await caller.send(`/${name}/`, init));
    await Promise.all(Array.from({ length: count }, send));
  }

  async function plainCalls() {
    const caller = await member("test");
    await sendMany(20, "plain", "test", caller);
    caller.willReply(answer(500), reset);
    await sendMany(2, "plain", "test", caller, { method: "POST" });
    await sendMany(2, "small", "test", caller, { method: "POST", body: "more than ten bytes" });
    await sendMany(3, "scarce", "test", caller);
    await sendMany(4, "plain", "", callerWith(rig.gateway));
    await sendMany(5, "plain", "watched", await member("watched"));
    note("", "", await caller.send("/nowhere"));
    await caller.api.get("/limits");
  }

  async function flood() {
    const caller = await member("tight", "flooder");
    // The first refusal is the object's. The Worker answers those that follow from its cache.
    for (const count of [3, 1, 60]) await sendMany(count, "plain", "tight", caller);
  }

  async function streams() {
    const caller = await member("lonely");
    const { client, response } = await caller.stream("/events/");
    note("events", "lonely", { status: 200 });
    await sendMany(1, "events", "lonely", caller, { headers: { accept: SSE } });
    for (let at = 1; at <= PROGRESS_EVENTS; at++)
      response.write(sse("job.progress", { jobId: "a", percent: at / 2 }));
    response.write(sse("job.progress", { jobId: "b", stage: "x".repeat(2000) }));
    response.end(sse("job.log", { line: 1 }) + sse("job.completed", { jobId: "a" }));
    received.push(...parseSse((await client.finished()).text));
  }

  async function modelCalls() {
    const caller = await member("test", "thinker");
    caller.willReply(
      completion(USAGE),
      (response) => startStream(response).end(streamOf(APIS.chat, { usage: USAGE })),
      (response) => sendJson(response, APIS.chat.answer({ text: "", usage: USAGE })),
      answer(503),
      completion(USAGE),
    );
    for (const stream of [false, true, false, false])
      note("chat", "test", await ask(caller, "chat", { stream }));
  }

  async function jobs() {
    const caller = await member("test");
    caller.willReply(...[200, 500, 200, 400, 500, 500].map((status) => answer(status)));
    for (const status of ["completed", "completed", "failed", "dead"]) {
      const accepted = await caller.post("/work/");
      note("work", "test", accepted);
      await caller.until(accepted.body.id, { status });
      if (status === "completed") await caller.result(accepted.body.id);
    }
  }

  test("the requests are those that the client counted, by route, plan and outcome", async () => {
    await Promise.all([plainCalls(), flood(), streams(), modelCalls(), jobs()]);
    await sumOf("jobs_finished_total").toBe(4);
    await sumOf("upstream_active").toBe(0);
    metrics = await read();

    const keyOf = (it) => `${it.route ?? ""} ${it.plan ?? ""} ${it.outcome}`;
    const counted = metrics.select("requests_total").map((it) => [keyOf(it.labels), it.value]);
    expect(Object.fromEntries(counted)).toEqual(tally(answers.map(keyOf)));
    expect(metrics.by("outcome", "requests_total")).toEqual({
      admitted: 39,
      rate_limited: 61,
      unauthorized: 4,
      body_too_large: 2,
      overloaded: 2,
      too_many_streams: 1,
      upstream_unreachable: 1,
      no_route: 1,
    });
  });

  test("shadow limits and the gate's own time are counted", () => {
    expect(metrics.select("shadow_refusals_total")).toMatchObject([
      { labels: { route: "plain", plan: "watched", limit: "trial" }, value: 3 },
    ]);
    expect(metrics.sum("gate_seconds_count", { route: "chat" })).toBe(4);
    expect(metrics.sum("gate_seconds_bucket", { route: "chat", le: "+Inf" })).toBe(4);
  });

  test("each tenant has its own traffic", () => {
    const of = (tenant) =>
      ["requests", "refusals", "tokens"].map((it) => metrics.sum(`tenant_${it}_total`, { tenant }));
    expect(of("flooder")).toEqual([64, 61, 0]);
    expect(of("thinker")).toEqual([4, 0, 4 * CALL.tokens]);
    expect(metrics.sum("tenant_spend_total", { tenant: "thinker" })).toBeCloseTo(4 * CALL.spend, 9);
  });

  test("every event that came in was sent, conflated or oversized", () => {
    const count = (name) => metrics.sum(name, { route: "events" });
    const sent = PROGRESS_EVENTS + 3;
    expect(received.length).toBeLessThan(30);
    expect(
      ["in", "sent", "conflated", "oversized"].map((it) => count(`stream_events_${it}_total`)),
    ).toEqual([sent, received.length, sent - received.length - 1, 1]);
    expect(count("stream_event_bytes_count")).toBe(sent);
    expect(count("stream_lifetime_seconds_count")).toBe(1);
    expect(metrics.by("route", "stream_endings_total", { reason: "ok" })).toEqual({
      events: 1,
      chat: 1,
    });
    expect(metrics.sum("streams_open")).toBe(0);
  });

  test("the upstreams' attempts are those that arrived", () => {
    const llm = { upstream: "llm" };
    expect(metrics.by("status", "upstream_answers_total", llm)).toEqual({ "2xx": 4, "5xx": 1 });
    expect(metrics.by("upstream", "upstream_retries_total")).toMatchObject({ llm: 1 });
    expect(metrics.sum("upstream_first_byte_seconds_count", llm)).toBe(5);
    expect(metrics.sum("upstream_answers_total", { status: "unreachable" })).toBe(1);
    expect(metrics.by("code", "upstream_shed_total", { upstream: "full" })).toEqual({
      overloaded: 2,
    });
    const attempts = rig.upstream.calls.length;
    expect(metrics.sum("upstream_completions_total")).toBe(attempts);
    expect(metrics.sum("upstream_arrivals_total")).toBe(attempts + 2);
    expect(metrics.sum("upstream_active")).toBe(0);
  });

  test("tokens and money are the provider's figures, and waste has its cause", () => {
    const purchase = { upstream: "llm", model: "big-1", plan: "test" };
    expect(metrics.sum("tokens_total")).toBe(4 * CALL.tokens);
    expect(metrics.sum("spend_total", purchase)).toBeCloseTo(4 * CALL.spend, 9);
    expect(metrics.sum("results_total", purchase)).toBe(3);
    expect(metrics.sum("spend_per_result", purchase)).toBeCloseTo((4 * CALL.spend) / 3, 9);
    expect(metrics.by("cause", "overhead_tokens_total")).toEqual({
      retry: CALL.tokens,
      empty: CALL.tokens,
    });
    expect(metrics.by("cause", "overhead_spend_ratio")).toEqual({ retry: 0.25, empty: 0.25 });
  });

  test("jobs are counted by their ending, and a route without any shows zeros", () => {
    const work = { route: "work" };
    expect(metrics.by("status", "jobs_finished_total", work)).toEqual({
      completed: 2,
      failed: 1,
      dead: 1,
    });
    expect(
      ["jobs_accepted_total", "job_retries_total", "job_run_seconds_count"].map((name) =>
        metrics.sum(name, work),
      ),
    ).toEqual([4, 2, 6]);
    expect(metrics.by("channel", "job_delivery_seconds_count", work)).toEqual({ result: 2 });
    expect(
      metrics.select("jobs_finished_total", { route: "unused", status: "dead" }),
    ).toMatchObject([{ value: 0 }]);
  });

  test("a crash changes no counter, and counting goes on", async () => {
    const counters = ({ samples }) =>
      samples.filter(({ name }) => /_(total|bucket|sum|count)$/.test(name));
    const before = counters(await read());
    await rig.gateway.crashAndRestart();
    const after = counters(await read());
    expect(after).toHaveLength(before.length);
    expect(after).toEqual(expect.arrayContaining(before));

    await (await member("tight", "flooder")).send("/plain/");
    await sumOf("tenant_refusals_total", { tenant: "flooder" }).toBe(62);
  });
});

describe("gauges", () => {
  test("follow the streams that are open, and each ending has its reason", async () => {
    const caller = await member("test");
    const open = async () => (await read()).by("channel", "streams_open", { route: "open" });
    const [events, lines] = [await caller.stream("/open/"), await caller.stream("/open/", NDJSON)];
    const socket = await caller.socket("/open/");
    await eventually(open).toEqual({ sse: 1, ndjson: 1, websocket: 1 });

    events.client.reset();
    await eventually(open).toEqual({ ndjson: 1, websocket: 1 });
    lines.response.write(ndjson({ type: "log" }), () => lines.response.destroy());
    socket.upstream.close(1000);
    await eventually(open).toEqual({});
    await eventually(async () =>
      (await read()).by("reason", "stream_endings_total", { route: "open" }),
    ).toEqual({ client_left: 1, upstream_broken: 1, ok: 1 });
  });

  test("follow a backlog of jobs until it is gone", async () => {
    const caller = await member("test");
    const backlog = async () => (await read()).by("status", "jobs", { upstream: "queue" });
    caller.willReply(silence);
    const ids = [await caller.submit("/backlog/")];
    const { response } = await caller.call(1);
    ids.push(await caller.submit("/backlog/"), await caller.submit("/backlog/"));
    await eventually(backlog).toEqual({ running: 1, pending: 2 });
    await sumOf("jobs_oldest_pending_seconds").toBeGreaterThan(0);

    const events = caller.fetch(`${JOBS}/${ids[2]}/events`).then((it) => it.text());
    await caller.cancel(ids[1]);
    response.end();
    expect(await events).toContain("job.completed");
    await eventually(backlog).toEqual({});
    const metrics = await read();
    const labels = { route: "backlog" };
    expect(metrics.sum("jobs_oldest_pending_seconds")).toBe(0);
    expect(metrics.by("status", "jobs_finished_total", labels)).toEqual({
      completed: 2,
      canceled: 1,
    });
    await eventually(async () =>
      (await read()).by("channel", "job_delivery_seconds_count", labels),
    ).toEqual({ stream: 1, notice: 3 });
  });
});

test("an event's age is its lag, and broken JSON is counted", async () => {
  const { client, response } = await (await member("test")).stream("/timed/");
  response.end(`${sse("tick", { at: Date.now() - 7000 })}event: job.progress\ndata: {"jobId\n\n`);
  await client.finished();

  const labels = { route: "timed" };
  await sumOf("stream_events_unparsable_total", labels).toBe(1);
  const buckets = (await read()).by("le", "stream_lag_seconds_bucket", labels);
  expect(buckets).toMatchObject({ 60: 1, "+Inf": 1 });
  expect(buckets).not.toHaveProperty("5");
});

test("a caller who leaves was admitted if the upstream was called, and is else neither", async () => {
  const caller = await member("test");
  const start = () => dial(rig.gateway.directUrl, "/left/", { headers: caller.headers });
  const outcomes = async () => (await read()).by("outcome", "requests_total", { route: "left" });
  caller.willReply(silence);
  const running = start();
  await caller.call(1);
  const asks = await rig.gateway.asksOf("line");
  const waiting = start();
  await eventually(() => rig.gateway.asksOf("line")).toBeGreaterThan(asks);

  waiting.reset();
  await eventually(outcomes).toEqual({ client_left: 1 });
  running.reset();
  await eventually(outcomes).toEqual({ client_left: 1, admitted: 1 });
  const metrics = await read();
  const count = (name) =>
    metrics.sum(`upstream_${name}_total`, { upstream: "line", class: "live" });
  expect(["arrivals", "shed", "completions"].map(count)).toEqual([2, 1, 1]);
});

test("an answer that breaks off is paid for, and is no result", async () => {
  const caller = await member("test");
  const opening = APIS.chat.opening() + APIS.chat.delta("Hello there");
  caller.willReply((response) => startStream(response).write(opening, () => response.destroy()));
  const before = await read();
  await ask(caller, "chat", { stream: true });

  await sumOf("overhead_tokens_total", { cause: "unfinished" }).toBeGreaterThan(0);
  const after = await read();
  expect(after.sum("tokens_total") - before.sum("tokens_total")).toBe(
    after.sum("overhead_tokens_total", { cause: "unfinished" }),
  );
  expect(after.sum("results_total")).toBe(before.sum("results_total"));
});

describe("labels", () => {
  const FORGERY = 'x"} 1\nsluice_forged_total{a="\\';
  /** A label is printable ASCII, and the rest of a name is percent-encoded. */
  const labelOf = (name) => name.replaceAll(/[^ -$&-~]/gu, encodeURIComponent);

  test("keep a tenant's name as text, and apart from the crowd's", async () => {
    await rig.gateway.wipeMonitor();
    const names = [...HOSTILE_NAMES, 'a",b="c\\', "other"];
    for (const name of names) await (await member("test", name)).send("/plain/");
    await callerWith(rig.gateway).inTurn(2, "/free/");

    const expected = [...names.slice(0, -1).map(labelOf), "%6Fther"].map((name) => [name, 1]);
    await eventually(async () => (await read()).by("tenant", "tenant_requests_total")).toEqual(
      Object.fromEntries([...expected, ["other", 2]]),
    );
  });

  test("keep a model's name as text, cut it, and name only so many", async () => {
    const caller = await member("test");
    caller.usuallyReply(completion({ input: 1, output: 1 }));
    const models = async () => (await read()).by("model", "tokens_total", { upstream: "mock" });
    const hostile = [`big-${FORGERY}`, ...HOSTILE_NAMES.map((name) => `big-${name}`)];
    const long = "big-".padEnd(200, "x");
    for (const model of [...hostile, long]) await ask(caller, "models", { model });
    await eventually(models).toEqual(
      Object.fromEntries([...hostile.map(labelOf), long.slice(0, 64)].map((name) => [name, 2])),
    );

    for (let at = 0; at < 60; at++) await ask(caller, "models", { model: `big-${at}` });
    await sumOf("tokens_total", { upstream: "mock" }).toBe(2 * (hostile.length + 61));
    expect(Object.keys(await models())).toHaveLength(51);
    expect(await models()).toHaveProperty("other");
    expect((await read()).select("forged_total")).toEqual([]);
  });
});

describe("the Monitor", () => {
  /** Asks for metrics, which makes the isolate hand in its report. */
  const flush = () => callerWith(rig.gateway, credentials(ADMIN_TOKEN)).status("/_sluice/metrics");

  test("is told unasked, in few reports, and keeps them through a crash", async () => {
    const told = async () => parseMetrics(expose((await rig.gateway.peekAtMonitor()).samples));
    const [reports, startMs] = [await rig.gateway.monitorReports(), Date.now()];
    await (await member("test")).inTurn(30, "/kept/");
    await eventually(async () => (await told()).sum("requests_total", { route: "kept" })).toBe(30);
    const reportsMax = 1 + Math.ceil((Date.now() - startMs) / 1000);
    expect((await rig.gateway.monitorReports()) - reports).toBeLessThanOrEqual(reportsMax);

    await rig.gateway.crashAndRestart();
    expect((await read()).sum("requests_total", { route: "kept" })).toBe(30);
  });

  test.for([
    ["down", "refuses every call", "broken"],
    ["mute", "takes a report and loses its answer", "muted"],
    ["aborting", "is reset at every report", "aborted"],
  ])(
    "%s: while it %s, traffic goes on, and is counted once afterwards",
    async ([fault, , cause]) => {
      const before = await read();
      const caller = await member("tight");
      await rig.gateway.breakMonitor(fault);
      onTestFinished(rig.gateway.mendMonitor);
      for (const status of [200, 200, 200, 429]) {
        expect(await caller.status("/unheard/")).toBe(status);
        const reports = await rig.gateway.monitorReports();
        expect(await flush()).toBe(fault === "down" ? 503 : 200);
        expect(await rig.gateway.monitorReports()).toBeGreaterThan(reports);
      }
      expect((await (await member("test")).run("/work/")).status).toBe("completed");
      await eventually(rig.gateway.logs).toContainEqual(
        expect.objectContaining({
          event: "monitor_unreachable",
          cause: expect.stringContaining(cause),
        }),
      );

      await rig.gateway.mendMonitor();
      async function growth() {
        const after = await read();
        const since = (...series) => after.sum(...series) - before.sum(...series);
        return ["admitted", "rate_limited"].map((outcome) =>
          since("requests_total", { route: "unheard", outcome }),
        );
      }
      await eventually(growth).toEqual([3, 1]);
      await caller.send("/unheard/");
      await eventually(growth).toEqual([3, 2]);
    },
  );

  test("that never answers holds up no request", async () => {
    const caller = await member("test");
    await rig.gateway.breakMonitor("hanging");
    onTestFinished(rig.gateway.mendMonitor);
    const reports = await rig.gateway.monitorReports();
    await caller.send("/unheard/");
    const flushed = flush();
    await eventually(rig.gateway.monitorReports).toBeGreaterThan(reports);

    expect(tally(await caller.atOnce(20, "/unheard/"))).toEqual({ 200: 20 });
    await rig.gateway.mendMonitor();
    await flushed;
  });
});
