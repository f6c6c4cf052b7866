import { createExecutionContext, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { Hono } from "hono";
import { SignJWT } from "jose";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Schema } from "../../durable-objects/schema.ts";
import { http } from "../../src/core/protocols/http.ts";
import { FramedRelay } from "../../src/core/streams/framed-relay.ts";
import { createGateway } from "../../src/gateway/admission/gateway.ts";
import { followJob } from "../../src/gateway/api/job-events.ts";
import { collect } from "../../src/gateway/jobs/collect.ts";
import { proxy } from "../../src/gateway/proxy/proxy.ts";
import { StreamWriter } from "../../src/gateway/proxy/stream-writer.ts";
import { inboundOf } from "../../src/gateway/request/inbound.ts";
import { replyTo } from "../../src/gateway/request/reply.ts";
import { Scope } from "../../src/gateway/request/scope.ts";
import { Telemetry } from "../../src/gateway/telemetry/telemetry.ts";
import { ByteBudget } from "../../src/lib/util/byte-budget.ts";
import { anonymousTenant } from "../../src/lib/util/names.ts";
import { DAY_MS, KIB, MIB } from "../../src/lib/util/units.ts";
import { parsePolicy } from "../../src/policy/load.ts";
import { readMetrics } from "../../src/runtime/monitor.ts";
import { UsageMeter } from "../../src/runtime/usage-meter.ts";
import { createSluicegate } from "../../src/sluicegate.ts";
import { Backlog } from "../../src/state/jobs/backlog.ts";
import { CREATE_JOB_STORE, JobStore } from "../../src/state/jobs/store/store.ts";
import { CREATE_SENT_ALERTS, SentAlerts } from "../../src/state/monitor/sent-alerts.ts";
import { SECRET } from "./worker.ts";

const MINUTE_MS = 60_000;
const route = (name, more) => ({ name, path: `/${name}`, upstream: "app", public: true, ...more });
const POLICY = {
  auth: { default_plan: "pair", jwt: { secret: SECRET, audience: false } },
  plans: { pair: { limits: { rate: { requests: "2/min" } } } },
  upstreams: { app: { service: "APP" }, retried: { service: "APP", retries: 1 } },
  routes: [
    route("plain"),
    route("mcp", { protocol: "mcp" }),
    route("retried", { upstream: "retried" }),
  ],
};
const { policy } = parsePolicy(POLICY, { APP: { fetch() {} } });

beforeEach(() => {
  vi.spyOn(console, "log").mockImplementation(() => {});
  // The runtime's own would not follow a fake clock.
  vi.spyOn(AbortSignal, "timeout").mockImplementation((delayMs) => {
    const controller = new AbortController();
    setTimeout(() => controller.abort(), delayMs);
    return controller.signal;
  });
});
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllGlobals();
});

/** On the fake clock, `hasHappened` turns true after exactly `delayMs`. */
async function expectAfter(delayMs, hasHappened) {
  await vi.advanceTimersByTimeAsync(delayMs - 1);
  expect(hasHappened()).toBe(false);
  await vi.advanceTimersByTimeAsync(1);
  expect(hasHappened()).toBe(true);
}

/** A `fetch` that is never answered. `called` resolves with the request. */
function silentFetch() {
  const { promise: called, resolve } = Promise.withResolvers();
  const fetch = (input, init) =>
    new Promise((_, reject) => {
      const request = { headers: new Headers(init?.headers), signal: init?.signal ?? input.signal };
      request.signal.addEventListener("abort", () => reject(new Error("aborted")));
      resolve(request);
    });
  return { fetch, called };
}

/** A gateway of its own. `tenant` stands for every tenant's object. */
function openGateway(fetch, tenant = {}) {
  const app = new Hono()
    .use(createSluicegate(POLICY).gate)
    .all("*", proxy)
    .onError(() => new Response(null, { status: 502 }));
  const objects = { idFromName: () => ({}), get: () => tenant, getByName: () => tenant };
  const bindings = { APP: { fetch }, TENANT: objects };
  return async (path, init) => app.request(path, init, bindings, createExecutionContext());
}

async function bearer(tenant) {
  const token = await new SignJWT({ tenant_id: tenant })
    .setProtectedHeader({ alg: "HS256" })
    .setExpirationTime("1h")
    .sign(new TextEncoder().encode(SECRET));
  return { authorization: `Bearer ${token}` };
}

const REFUSED = {
  kind: "refused",
  readings: [],
  violations: [{ name: "rate", meter: "requests", waitMs: 1 }],
};

describe("a request", () => {
  beforeEach(() => vi.useFakeTimers());

  test("waits 10 min for its upstream's headers", async () => {
    const { fetch, called } = silentFetch();
    const answer = openGateway(fetch)("/plain");
    const { signal } = await called;
    await expectAfter(10 * MINUTE_MS, () => signal.aborted);
    expect((await answer).status).toBe(504);
  });

  test("has an hour for its upstream's last byte", async () => {
    const fetch = vi.fn(async () => new Response(new ReadableStream()));
    const answer = await openGateway(fetch)("/plain");
    const [input, init] = fetch.mock.calls[0];
    await expectAfter(60 * MINUTE_MS, () => (init ?? input).signal.aborted);
    expect(answer.status).toBe(200);
  });

  test("asks for slots that last a second longer than that", async () => {
    const acquire = vi.fn(async () => REFUSED);
    await openGateway(vi.fn(), { acquire })("/plain", { headers: await bearer("slots") });
    expect(acquire.mock.calls[0][0].lifetimeMs).toBe(60 * MINUTE_MS + 1000);
  });

  test("holds its headers for 100 ms for a late body of 16 KiB, and not at all for a larger one", async () => {
    async function answerOf(bytes) {
      const headers = { "content-length": bytes };
      const fetch = vi.fn(async () => new Response(new ReadableStream(), { headers }));
      const answered = vi.fn();
      void openGateway(fetch)("/plain").then(answered);
      while (fetch.mock.calls.length === 0) await vi.advanceTimersByTimeAsync(0);
      await vi.advanceTimersByTimeAsync(0);
      return () => answered.mock.calls.length > 0;
    }
    expect((await answerOf(16 * KIB + 1))()).toBe(true);
    await expectAfter(100, await answerOf(16 * KIB));
  });

  test("that is refused has 10 s to forward its cancellations", async () => {
    const { fetch, called } = silentFetch();
    const body = JSON.stringify([
      { jsonrpc: "2.0", id: 1, method: "ping" },
      { jsonrpc: "2.0", method: "notifications/cancelled" },
    ]);
    const init = { method: "POST", headers: await bearer("batch"), body };
    const exempt = { kind: "admitted", readings: [], delayMs: 0, shadowed: [], isExempt: true };
    const acquire = async ({ calls }) => (calls.length > 1 ? REFUSED : exempt);
    const answer = openGateway(fetch, { acquire })("/mcp", init);
    const { signal } = await called;
    await expectAfter(10_000, () => signal.aborted);
    expect((await answer).status).toBe(429);
  });

  test("whose stream was cut short waits 5 s for the relay's usage", async () => {
    const scope = new Scope({ waitUntil() {} });
    scope.finishAfter(new Promise(() => {}), "client_left");
    await expectAfter(5000, () => scope.outcome === "client_left");
  });

  test("to an own route is counted in the isolate while it is among the last 1,024 callers", async () => {
    const enter = vi.fn(async () => REFUSED);
    const send = openGateway(vi.fn(), { enter });
    const reachesObject = async (tenant) => {
      enter.mockClear();
      await send("/_sluice/v1/limits", { headers: await bearer(tenant) });
      return enter.mock.calls.length > 0;
    };
    const afterOthers = async (count) => {
      for (let other = 0; other < count; other++) await reachesObject(`other-${other}`);
      return reachesObject("poller");
    };
    while (await reachesObject("poller"));
    expect([await afterOthers(1023), await afterOthers(1024)]).toEqual([false, true]);
  });
});

describe("a retry", () => {
  async function callsUntilAnswered(answer, init) {
    vi.stubGlobal("scheduler", { wait: async () => {} });
    const fetch = vi.fn(async () => new Response("ok")).mockResolvedValueOnce(answer);
    await (await openGateway(fetch)("/retried", init)).text();
    return fetch.mock.calls.length;
  }

  test.each([
    [10_000, 2],
    [10_001, 1],
  ])("that must wait %i ms makes %i calls in all", async (waitMs, calls) => {
    const headers = { "retry-after-ms": waitMs };
    expect(await callsUntilAnswered(new Response("busy", { status: 503, headers }))).toBe(calls);
  });

  test.each([
    [MIB, 2],
    [MIB + 1, 1],
  ])("with a body of %i bytes makes %i calls in all", async (bytes, calls) => {
    const init = {
      method: "PUT",
      headers: { "content-length": bytes },
      body: new Uint8Array(bytes),
    };
    expect(await callsUntilAnswered(new Response("busy", { status: 503 }), init)).toBe(calls);
  });

  test.each([
    [4096, 1],
    [4097, 2],
  ])(
    "after a 429 whose billing code ends at byte %i makes %i calls in all",
    async (bytes, calls) => {
      const body = '"insufficient_quota"'.padStart(bytes);
      expect(await callsUntilAnswered(new Response(body, { status: 429 }))).toBe(calls);
    },
  );
});

test("a stream's client may block a write for 30 s", async () => {
  vi.useFakeTimers();
  const onStall = vi.fn();
  const writer = new StreamWriter(
    { protocol: "http", format: "sse", options: policy.defaultRoute.stream },
    {
      onStall,
      onClientLeft() {},
    },
  );
  void writer.write(Uint8Array.of(10));
  await expectAfter(30_000, () => onStall.mock.calls.length > 0);
});

test("a plain reply's client may block a write for 30 s", async () => {
  vi.useFakeTimers();
  const fetch = vi.fn(async () => new Response("unread"));
  await openGateway(fetch)("/plain");
  const [input, init] = fetch.mock.calls[0];
  await vi.advanceTimersByTimeAsync(0);
  await expectAfter(30_000, () => (init ?? input).signal.aborted);
});

test("a manager's changes have 10 calls more, once the management API's 200 are spent", async () => {
  vi.setSystemTime("2100-01-01");
  const subject = { tenant: "managed", plan: "pair", basePlan: "pair" };
  const entered = await runInDurableObject(env.TENANT.getByName(subject.tenant), (tenant) =>
    ["read", "manage"].map((purpose) => {
      const replies = Array.from({ length: 300 }, () => tenant.enter(subject, "token", purpose));
      return replies.filter(({ kind }) => kind !== "refused").length;
    }),
  );
  expect(entered).toEqual([200, 10]);
});

test("the Monitor has 4 s to answer", async () => {
  vi.useFakeTimers();
  const monitor = { merge: async () => {}, readMetrics: () => new Promise(() => {}) };
  const failed = vi.fn();
  readMetrics({ MONITOR: { getByName: () => monitor } }).catch(failed);
  await vi.advanceTimersByTimeAsync(0);
  await expectAfter(4000, () => failed.mock.calls.length > 0);
});

describe("a relay whose client reads nothing", () => {
  const EVENT = new TextEncoder().encode(`${"data: ".padEnd(KIB - 2, "x")}\n\n`);

  test.each([
    ["its buffer", 256, 40 * MIB],
    ["a quarter of its tenant's budget", 128, 2 * 512 * KIB],
  ])("reads ahead to %s, %i KiB", async (_, kib, budgetBytes) => {
    let takenBytes = 0;
    function pull({ byobRequest }) {
      const piece = EVENT.subarray(takenBytes % KIB).subarray(0, byobRequest.view.length);
      byobRequest.view.set(piece);
      takenBytes += piece.length;
      byobRequest.respond(piece.length);
    }
    const relay = new FramedRelay(new ReadableStream({ type: "bytes", pull }), {
      format: "sse",
      options: policy.defaultRoute.stream,
      inspector: http.createInspector([]),
      share: new ByteBudget(budgetBytes).share("acme"),
    });
    onTestFinished(() => relay.close());
    await expect.poll(() => takenBytes).toBeGreaterThanOrEqual(kib * KIB);
    await scheduler.wait(0);
    expect(takenBytes).toBe(kib * KIB);
  });
});

describe("an isolate's unsent usage", () => {
  const SERVED = { plan: "pair", route: "chat", isRequest: true, isSuccess: true };

  function openMeter() {
    vi.useFakeTimers();
    const batches = [];
    const TENANT = {
      idFromName: (tenant) => tenant,
      get: (tenant) => ({
        recordUsage: async ({ lines }) => batches.push({ tenant, lines }),
      }),
    };
    const usage = new UsageMeter({ TENANT });
    function meter(tenant, count, prefix = "") {
      for (let at = 0; at < count; at++)
        usage.add({ ...SERVED, tenant, tool: prefix + at }, () => {});
      return vi.advanceTimersByTimeAsync(0);
    }
    return { batches, meter };
  }

  test("goes at once at a tenant's 250th line, with names cut to 256 characters", async () => {
    const { batches, meter } = openMeter();
    await meter("many", 249);
    expect(batches).toEqual([]);
    await meter("many", 1, "x".repeat(257));
    expect(batches[0].lines).toHaveLength(250);
    expect(batches[0].lines.at(-1).names).toContain("x".repeat(256));
  });

  test("goes at once, for the tenant that adds it, at the 4,000th line of all", async () => {
    const { batches, meter } = openMeter();
    for (let tenant = 0; tenant < 31; tenant++) await meter(`crowd-${tenant}`, 129);
    expect(batches).toEqual([]);
    await meter("last", 1);
    expect(batches.map(({ tenant }) => tenant)).toEqual(["last"]);
  });
});

/** Runs `work` with the tables of jobs and alerts, in the SQLite of a new object. */
const withDatabase = (work) =>
  runInDurableObject(env.RUNNER.getByName(crypto.randomUUID()), (_, { storage }) =>
    work(new Schema(storage, [`${CREATE_JOB_STORE};${CREATE_SENT_ALERTS}`])),
  );

describe("a tenant's backlog", () => {
  const head = { method: "POST", url: "http://gateway/", headers: [] };
  const OVERHEAD_BYTES = 2 * KIB + JSON.stringify(head).length;
  const TERMS = {
    plan: "pair",
    route: "plain",
    lane: "app",
    queue: "q",
    attemptsMax: 5,
    backoffMs: 500,
  };

  const withBacklog = (work, storageBytesMax = policy.jobs.storage) =>
    withDatabase((database) => {
      const store = new JobStore(database);
      const settings = { storageBytesMax, retentionMs: policy.jobs.retention };
      const backlog = new Backlog(store, settings, { random: () => 0, onChange() {} });
      /** A job that counts as `bytes` in all. */
      function submit(id, { bytes = OVERHEAD_BYTES, tenant = "acme" } = {}) {
        const terms = { ...TERMS, id, tenant, fingerprint: id, lifetimeMs: policy.jobs.deadline };
        const body = new Uint8Array(bytes - OVERHEAD_BYTES);
        const reply = backlog.submit({ terms, head, body, counts: [] }, 0);
        return reply.code ?? reply.kind;
      }
      const jobAt = (nowMs, id = "a") => (backlog.advance(nowMs), store.jobs.byId(id));
      return work({ backlog, submit, jobAt });
    });

  test.each([
    ["jobs.storage", 1, "acme", MIB],
    ["an anonymous tenant's storage", 32, anonymousTenant("someone"), undefined],
  ])("fills %s, %i MiB, to the byte", (_, mib, tenant, storageBytesMax) =>
    withBacklog(({ submit }) => {
      const bytes = (mib / 4) * MIB;
      for (const id of "abc") submit(id, { bytes, tenant });
      expect(submit("d", { bytes: bytes + 1, tenant })).toBe("too_many_jobs");
      expect(submit("e", { bytes, tenant })).toBe("accepted");
    }, storageBytesMax),
  );

  test("lets a job wait for a day, and then keeps it for seven", () =>
    withBacklog(({ backlog, submit, jobAt }) => {
      backlog.isPaused = true;
      submit("a");
      const statuses = [DAY_MS - 1, DAY_MS, 8 * DAY_MS - 1, 8 * DAY_MS].map(
        (ms) => jobAt(ms)?.status,
      );
      expect(statuses).toEqual(["pending", "expired", "expired", undefined]);
    }));

  test("runs a job again when its runner has been silent for 15 s", () =>
    withBacklog(({ backlog, submit, jobAt }) => {
      submit("a");
      backlog.claim(jobAt(0), 0);
      expect([14_999, 15_000].map((ms) => jobAt(ms).run)).toEqual([1, 2]);
    }));

  test("asks again after 30 s for a job that was told to wait an hour", () =>
    withBacklog(({ backlog, submit, jobAt }) => {
      submit("a");
      const error = { code: "rate_limited", message: "Wait." };
      backlog.report(jobAt(0), { kind: "deferred", waitMs: 60 * MINUTE_MS, error }, 0);
      expect([29_999, 30_000].map((ms) => jobAt(ms).status)).toEqual(["pending", "running"]);
    }));
});

test("a runner lets its job queue for a minute, and ends the attempt after 14", () =>
  runInDurableObject(env.RUNNER.getByName(crypto.randomUUID()), async (runner) => {
    vi.useFakeTimers();
    const { fetch, called } = silentFetch();
    const claimed = {
      job: { id: "a", bodyBytes: 0 },
      head: { headers: [] },
      deadlineInMs: MINUTE_MS + 1,
    };
    const jobs = { claim: async () => claimed, beat: async () => true, report: async () => {} };
    runner.env = { JOBS: { getByName: () => jobs } };
    runner.ctx = { storage: { setAlarm() {} }, exports: { default: () => ({ fetch }) } };
    await runner.start({ tenant: "acme", id: "a", run: 1 });
    const attempt = runner.alarm();
    const { headers, signal } = await called;
    expect(headers.get("sluice-deadline")).toBe(`${MINUTE_MS}ms`);
    await expectAfter(14 * MINUTE_MS, () => signal.aborted);
    await attempt;
  }));

test("a job's progress is noted 300 times as it comes, and then every 2 s", async () => {
  vi.useFakeTimers();
  const event = new TextEncoder().encode('data: {"type":"job.progress","jobId":"a"}\n\n');
  const arrivalsMs = [...Array(3000).fill(0), 1999, 2000, 3999, 4000];
  function pull(controller) {
    if (arrivalsMs.length === 0) return controller.close();
    vi.setSystemTime(arrivalsMs.shift());
    controller.enqueue(event);
  }
  const notedAtMs = [];
  const answer = {
    headers: new Headers({ "content-type": "text/event-stream" }),
    body: new ReadableStream({ pull }, { highWaterMark: 0 }),
  };
  await collect(answer, policy.routes[0], {
    writeChunk: async () => true,
    noteProgress: async () => notedAtMs.push(Date.now()),
  });
  expect(notedAtMs).toEqual([...Array(300).fill(0), 2000, 4000]);
});

test("a stream of a job's events is given an hour", async () => {
  const scope = new Scope(createExecutionContext());
  const inbound = inboundOf(new Request("http://gateway/"), scope);
  const gateway = createGateway(policy, new Telemetry(env));
  const limitDuration = vi.spyOn(scope, "limitDuration");
  const job = {
    id: "a",
    route: "strict",
    lane: "app",
    status: "canceled",
    revision: 1,
    createdAtMs: 0,
  };
  const principal = { tenant: "listener", plan: "pair", basePlan: "pair" };
  const deliver = await followJob(job, {}, { gateway, inbound, scope, principal });
  const answer = await deliver(replyTo(inbound, scope));
  expect(await new Response(answer.body).text()).toContain("job.canceled");
  expect(limitDuration).toHaveBeenCalledExactlyOnceWith(60 * MINUTE_MS);
});

test("the Monitor remembers 100,000 alerts as sent, and then forgets the one that ends soonest", () =>
  withDatabase((database) => {
    database.write(`
      WITH RECURSIVE serials (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM serials WHERE n < 100000)
      INSERT INTO sent_alerts SELECT 'earlier ' || n, n FROM serials`);
    const alerts = new SentAlerts(database);
    const isNew = (key) =>
      alerts.add({ type: "test", key, mutesForMs: key === "a" ? 1 : DAY_MS }, 0);
    expect(["a", "a", "b", "a"].map(isNew)).toEqual([true, false, true, true]);
  }));
