// The Jobs and Runner objects on a clock that the test moves, with the test playing their other ends.
import { createExecutionContext, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { jobEndpoints } from "../../src/gateway/api/jobs.ts";
import { ROUTE_GONE } from "../../src/gateway/jobs/run-report.ts";
import { replyTo } from "../../src/gateway/request/reply.ts";
import { Scope } from "../../src/gateway/request/scope.ts";
import { memoryBudget } from "../../src/lib/util/byte-budget.ts";
import { DAY_MS, KIB } from "../../src/lib/util/units.ts";
import { parsePolicy } from "../../src/policy/load.ts";
import { reporter } from "../../src/runtime/reporter.ts";
import { CHUNK_BYTES } from "../../src/state/jobs/job.ts";
import { describePolicy } from "../../src/state/jobs/origin.ts";
import { JobsObject, SECRET } from "./worker.ts";

const MINUTE_MS = 60_000;
const START_MS = Date.parse("2100-01-01");
const COMPLETED = { kind: "completed", result: { status: 200, bytes: 0 } };

const policyWith = (name, jobs = {}, locations = {}) =>
  parsePolicy(
    {
      auth: { default_plan: "free", jwt: { secret: SECRET, audience: false } },
      plans: { free: {} },
      upstreams: { app: { url: "https://app.example.com" } },
      routes: [{ name, path: "/*", upstream: "app", jobs: true }],
      jobs,
      locations,
    },
    {},
  ).policy;
const [OLD, NEW, NEWER] = ["old", "work", "newer"].map((name) => policyWith(name));

let lines;
beforeEach(() => {
  lines = [];
  vi.useFakeTimers({ now: START_MS });
  vi.spyOn(console, "log").mockImplementation((line) => lines.push(JSON.parse(line)));
});
afterEach(() => {
  // Other files share the isolate's report.
  reporter.acknowledge(reporter.take(Date.now()));
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** `work` gets a tenant's Jobs object under `policy`, whose runners do nothing of themselves. */
const withJobs = (policy, work) =>
  runInDurableObject(env.JOBS.getByName(crypto.randomUUID()), async (_, state) => {
    const runner = { start: vi.fn(async () => {}), stop: vi.fn(async () => {}) };
    const rig = {
      runner,
      getRunner: vi.fn(() => runner),
      storage: state.storage,
      restartUnder(next) {
        rig.jobs = new JobsObject(state, { RUNNER: { getByName: rig.getRunner } });
        rig.jobs.loadPolicy = () => ({ policy: next });
        rig.jobs.ctx = { id: state.id, storage: state.storage, waitUntil() {} };
      },
      /** As a Worker with the policy `by` would. */
      async submit(id, by = policy, bytes = 0) {
        const names = { id, tenant: "acme", plan: "free", route: "work", lane: "app", queue: "q" };
        const terms = { ...names, fingerprint: id, attemptsMax: 1, lifetimeMs: DAY_MS };
        const request = { head: { headers: [] }, body: new Uint8Array(bytes), counts: [] };
        const reply = rig.jobs.submit({
          ...request,
          terms,
          policy: await describePolicy(by, terms),
        });
        return reply.code ?? reply.kind;
      },
      job: (id = "a") => rig.jobs.get(id),
      /** Plays the runner of a job's latest run, which has the policy `under`. */
      run(report, under, id = "a") {
        const { job } = rig.jobs.claim(rig.job(id));
        rig.jobs.report(job, { ...report, policyVersion: under?.version() });
        return rig.job(id);
      },
      async ring() {
        vi.setSystemTime(await state.storage.getAlarm());
        await rig.jobs.alarm();
        return Date.now() - START_MS;
      },
      async untilRunning(id) {
        while (rig.job(id).status === "pending") await rig.ring();
      },
    };
    rig.restartUnder(policy);
    await work(rig);
    await state.storage.deleteAlarm();
  });

// The operator may have placed the tenant elsewhere, or its objects may be older than the entry.
test("a runner is made beside its tenant's jobs, whatever the policy's locations say", () =>
  withJobs(policyWith("work", {}, { "ac*": "weur" }), async (rig) => {
    await rig.submit("a");
    expect(rig.getRunner.mock.calls).toEqual([["a:1"]]);
  }));

test("an object with finished jobs alone sleeps until the first expires", () =>
  withJobs(NEW, async (rig) => {
    await rig.submit("a");
    rig.run(COMPLETED, NEW);
    expect([await rig.ring(), await rig.ring()]).toEqual([15_000, 7 * DAY_MS]);
    expect(rig.job()).toBeUndefined();
  }));

test("a result that is not read counts against memory, and is cut off after 30 s", async () => {
  const result = { status: 200, bytes: 4 * CHUNK_BYTES };
  const jobs = {
    get: async () => ({ id: "a", tenant: "reader", status: "completed", result }),
    readChunk: async () => new Uint8Array(CHUNK_BYTES),
  };
  const scope = new Scope(createExecutionContext());
  const gateway = { env: { JOBS: { getByName: () => jobs } } };
  const bytesBefore = memoryBudget.bytes;
  const deliver = await jobEndpoints()
    .find(({ path }) => path.endsWith("/result"))
    .handle({ gateway, scope, principal: {}, params: {} });
  await deliver(replyTo(new Request("http://gateway/"), scope));
  expect(memoryBudget.bytes - bytesBefore).toBe(CHUNK_BYTES);

  await vi.advanceTimersByTimeAsync(35_000);
  expect([scope.outcome, memoryBudget.bytes]).toEqual(["stalled", bytesBefore]);
});

describe("a runner", () => {
  test("that falls silent is replaced after 15 s, while one that beats is left to work", () =>
    withJobs(NEW, async (rig) => {
      await rig.submit("a");
      await rig.submit("slow");
      rig.jobs.claim(rig.job());
      rig.jobs.claim(rig.job("slow"));
      vi.setSystemTime(START_MS + 10_000);
      rig.jobs.beat(rig.job("slow"));

      expect(await rig.ring()).toBe(15_000);
      expect(rig.job()).toMatchObject({ run: 2, lastError: { code: "runner_lost" } });
      expect(rig.runner.stop).toHaveBeenCalledOnce();
      // The loss has not used up its one attempt.
      expect(rig.run(COMPLETED, NEW)).toMatchObject({ status: "completed", attempts: 2 });
      expect(rig.job("slow")).toMatchObject({ status: "running", run: 1 });
    }));

  test("whose alarm is over a minute late still gets its job, and is called every 15 s meanwhile", () =>
    withJobs(NEW, async (rig) => {
      await rig.submit("a");
      while ((await rig.ring()) < 75_000);
      expect(rig.runner.start.mock.calls).toEqual(
        Array(6).fill([{ tenant: "acme", id: "a", run: 1 }]),
      );
      expect(rig.run(COMPLETED, NEW)).toMatchObject({ status: "completed", run: 1, losses: 0 });
    }));

  test("that never begins is replaced after 90 s, and is no attempt", () =>
    withJobs(NEW, async (rig) => {
      await rig.submit("a");
      while (rig.job().run === 1) await rig.ring();
      expect(Date.now() - START_MS).toBe(90_000);
      expect(rig.job()).toMatchObject({ attempts: 0, lastError: { code: "runner_not_started" } });
    }));

  test("that cannot be started is logged, and replaced within a second", () =>
    withJobs(NEW, async (rig) => {
      const error = new Error("Too many objects");
      rig.runner.start.mockRejectedValueOnce(error).mockRejectedValueOnce(error);
      await rig.submit("a");
      await vi.advanceTimersByTimeAsync(0);
      expect(rig.job()).toMatchObject({
        status: "pending",
        lastError: { code: "runner_not_started" },
      });
      expect(lines).toMatchObject(
        Array(2).fill({ event: "job_not_run", job_id: "a", tenant: "acme", cause: error.message }),
      );

      expect(await rig.ring()).toBeLessThan(1000);
      expect(rig.run(COMPLETED, NEW)).toMatchObject({ status: "completed", attempts: 1 });
    }));

  test("is left to work if the call that started it fails too late", () =>
    withJobs(NEW, async (rig) => {
      const { promise, reject } = Promise.withResolvers();
      rig.runner.start.mockReturnValueOnce(promise);
      await rig.submit("a");
      rig.jobs.claim(rig.job());
      reject(new Error("The answer was lost"));
      await vi.advanceTimersByTimeAsync(0);
      expect(rig.job()).toMatchObject({ status: "running", run: 1 });
    }));

  const RUN = { tenant: "acme", id: "a", run: 1 };
  const claimOf = (job) => async () => ({ job: { id: "a", ...job }, head: { headers: [] } });
  const fail = () => Promise.reject(new Error("No way to https://example.com/?key=1"));

  /** Starts a Runner twice and rings its alarm. Resolves with what it reported. */
  const reportsOf = (claim, fetch) =>
    runInDurableObject(env.RUNNER.getByName(crypto.randomUUID()), async (runner) => {
      const [report, setAlarm] = [vi.fn(async () => {}), vi.fn()];
      runner.env = { JOBS: { getByName: () => ({ claim, report }) } };
      runner.ctx = { storage: { setAlarm }, exports: { default: () => ({ fetch }) } };
      await runner.start(RUN);
      await runner.start(RUN);
      await runner.alarm();
      expect(setAlarm).toHaveBeenCalledOnce();
      return report.mock.calls.map(([, { error }]) => error.code);
    });

  test.each([
    ["claim its job", fail, undefined, "runner_not_started"],
    ["call the Worker", claimOf(), fail, "runner_failed"],
  ])("that cannot %s logs why, and says so at once", async (_, claim, fetch, code) => {
    expect(await reportsOf(claim, fetch)).toEqual([code]);
    expect(lines).toMatchObject([{ event: "job_not_run", cause: "No way to the address" }]);
  });

  test.each([
    [{ origin: {} }, '"a"'],
    [{ origin: {}, idempotencyKey: "hash" }, '"hash"'],
    // As release 0.1 stored it, and sent it in any earlier attempt.
    [{ idempotencyKey: "hash" }, "hash"],
  ])("sends the job %j under the key %s", async (job, key) => {
    const fetch = vi.fn(async () => new Response(null, { status: 204 }));
    expect(await reportsOf(claimOf(job), fetch)).toEqual([]);
    expect(fetch.mock.calls[0][1].headers.get("idempotency-key")).toBe(key);
  });
});

describe("a rejection", () => {
  test.each([
    ["the job's own policy", OLD, OLD, NEW, "failed"],
    ["the policy that the object has moved on to", NEW, NEWER, NEWER, "failed"],
    ["the policy that the object has yet to leave", OLD, OLD, OLD, "pending"],
    ["the policy that the object has left", OLD, NEW, OLD, "pending"],
    ["a policy that the object never had", NEW, NEW, OLD, "pending"],
    ["a release that names no policy", NEW, NEW, undefined, "pending"],
  ])("by %s", (_, first, then, runners, status) =>
    withJobs(first, async (rig) => {
      await rig.submit("a", NEW);
      rig.restartUnder(then);
      const code = status === "failed" ? "route_gone" : "deploy_pending";
      expect(rig.run(ROUTE_GONE, runners)).toMatchObject({
        status,
        attempts: 0,
        lastError: { code },
      });
    }),
  );

  test("is final after ten minutes, as when the deploy was rolled back", () =>
    withJobs(OLD, async (rig) => {
      await rig.submit("a", NEW);
      while (rig.run(ROUTE_GONE, OLD).status === "pending") await rig.untilRunning();
      expect(rig.job()).toMatchObject({ status: "failed", lastError: { code: "route_gone" } });
      expect(Math.floor((Date.now() - START_MS) / MINUTE_MS)).toBe(10);
      expect(rig.job().run).toBeLessThan(40);
    }));

  test("that waits for a deploy does not hold back the jobs behind it", () =>
    withJobs(OLD, async (rig) => {
      await rig.submit("a", NEW);
      rig.run(ROUTE_GONE, OLD);
      await rig.submit("b", NEW);
      await rig.untilRunning("b");
      expect(rig.job().status).toBe("pending");
    }));

  test("of a dead job's retry is judged by the policy of the Worker that retried it", () =>
    withJobs(OLD, async (rig) => {
      await rig.submit("a");
      const dead = rig.run({ kind: "dead" }, OLD);
      vi.setSystemTime(START_MS + DAY_MS);
      rig.jobs.retry("a", [], await describePolicy(NEW, dead));
      expect(rig.run(ROUTE_GONE, OLD).status).toBe("pending");
    }));
});

describe("[jobs]", () => {
  const SMALL = policyWith("work", { storage: "8KiB", retention: "1s" });

  test("is the Worker's, for storage and retention, in an object that has less", () =>
    withJobs(SMALL, async (rig) => {
      expect(await rig.submit("a", NEW, 64 * KIB)).toBe("accepted");
      expect(rig.run(COMPLETED, SMALL).checkAtMs).toBe(START_MS + 7 * DAY_MS);
    }));

  test("is the Worker's in an object that has more", () =>
    withJobs(NEW, async (rig) => {
      expect(await rig.submit("a", SMALL, 64 * KIB)).toBe("cost_exceeds_limit");
    }));

  test("of a later deploy holds for jobs that wait, and starts those that had no room", () =>
    withJobs(policyWith("work", { storage: "8KiB", retention: "1h" }), async (rig) => {
      await rig.submit("big");
      rig.jobs.setPaused(true);
      await rig.submit("a");
      rig.jobs.claim(rig.job("big"));
      rig.jobs.report(rig.job("big"), { kind: "retry", result: { bytes: 64 * KIB } });
      rig.jobs.setPaused(false);
      await rig.ring();
      expect(rig.job().status).toBe("pending");

      rig.restartUnder(NEW);
      await rig.untilRunning();
      expect(Date.now() - START_MS).toBeLessThan(MINUTE_MS);
      expect(rig.run(COMPLETED, NEW).checkAtMs).toBe(Date.now() + 7 * DAY_MS);
    }));
});
