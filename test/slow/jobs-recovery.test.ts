import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { token } from "../support/gateway.ts";
import { jobRoute, JOBS, outcome, useJobs } from "../support/jobs.ts";
import { answer, silence } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const BOT_SECRET = randomUUID();
const UPSTREAM_KEY = randomUUID();
const EMPTY = { alarm: null, keys: [], tables: [] };

const rig = useJobs(
  (url) => ({
    auth: { from: ["header:x-api-key", "query:key", "cookie:pass", "header:authorization"] },
    plans: { two: { limits: { backlog: { jobs: 2 }, slots: { concurrent: 1 } } } },
    upstreams: { keyed: { url, headers: { "x-upstream-key": "${UPSTREAM_KEY}" } } },
    routes: [
      jobRoute("work"),
      jobRoute("once", { job_attempts: 1, job_order: "user" }),
      jobRoute("keyed", { upstream: "keyed" }),
      jobRoute("gemini", { protocol: "gemini" }),
      jobRoute("bot", { auth: { header: "x-bot-secret", secret: "${BOT_SECRET}", tenant: "bot" } }),
    ],
  }),
  { secrets: { BOT_SECRET, UPSTREAM_KEY } },
);

/** A job that has failed once, and whose next attempt is three seconds away. */
async function postponed(caller, path, ...request) {
  caller.willReply(answer(503, { "retry-after": "3" }));
  const id = await caller.submit(path, ...request);
  await caller.until(id, { status: "pending", attempts: 1 });
  return id;
}

describe("storage", () => {
  test("holds a job's request, and no credential", async () => {
    const tenant = randomUUID();
    const [jwt, cookie, basic, body] = [await token(tenant), ...[1, 2, 3].map(() => randomUUID())];
    const ways = [
      [tenant, "/keyed/", { authorization: `Bearer ${jwt}`, cookie: `session=${cookie}` }],
      [tenant, "/keyed/", { "x-api-key": jwt }],
      [tenant, "/keyed/", { cookie: `pass=${jwt}` }],
      [tenant, `/keyed/?key=${jwt}`],
      ["bot", "/bot/", { "x-bot-secret": BOT_SECRET, authorization: `Basic ${basic}` }],
    ];
    const calls = [];
    for (const [name, path, headers] of ways) {
      const sender = rig.sender(name, headers);
      const count = sender.calls().length + 1;
      sender.willReply(silence);
      await sender.submit(path, body);
      calls.push(await sender.call(count));
    }

    const secrets = [jwt.split(".")[2], cookie, basic, BOT_SECRET, UPSTREAM_KEY];
    expect([body, ...secrets].filter(rig.gateway.isOnDisk)).toEqual([body]);
    expect(calls[0].headers["x-upstream-key"]).toBe(UPSTREAM_KEY);
    for (const { response } of calls) response.end();
  });

  test("holds no credential that a protocol reads from the query", async () => {
    const tenant = randomUUID();
    const [jwt, text] = [await token(tenant), randomUUID()];
    const sender = rig.sender(tenant, { "content-type": "application/json" });
    sender.willReply(silence);
    const path = `/gemini/v1beta/models/small-1:generateContent?access_token=${jwt}`;
    await sender.submit(path, JSON.stringify({ contents: [{ parts: [{ text }] }] }));
    const { response } = await sender.call();

    expect([text, jwt.split(".")[2]].filter(rig.gateway.isOnDisk)).toEqual([text]);
    response.end();
  });

  test("is gone from a runner whose attempt completed, failed or was cancelled", async () => {
    const caller = await rig.caller();
    caller.willReply(answer(500), answer(200), silence);
    const { id } = await caller.run("/work/");
    const canceled = await caller.submit("/work/");
    await caller.call(3);
    expect(await rig.gateway.storageOf("RUNNER", `${canceled}:1`)).not.toEqual(EMPTY);
    await caller.cancel(canceled);

    for (const runner of [`${id}:1`, `${id}:2`, `${canceled}:1`]) {
      await eventually(() => rig.gateway.storageOf("RUNNER", runner)).toEqual(EMPTY);
    }
  });

  test("is not made by reading", async () => {
    const caller = await rig.caller();
    await caller.list();
    await caller.cancel(randomUUID());
    expect(await rig.gateway.storageOf("JOBS", caller.tenant)).toEqual(EMPTY);
  });

  test("from a newer release is refused, and is whole when that release returns", async () => {
    const caller = await rig.caller();
    const job = await caller.run("/work/");
    await rig.gateway.rollBackJobs(caller.tenant);
    expect(await caller.status(`${JOBS}/${job.id}`)).toBe(503);
    expect((await caller.post("/work/")).status).toBe(503);

    await rig.gateway.rollForwardJobs();
    expect((await caller.list()).jobs).toEqual([job]);
  });
});

describe("an object that dies", () => {
  test("as the Jobs object loses no running call, and its listeners come back", async () => {
    const caller = await rig.caller();
    caller.willReply(silence);
    const id = await caller.submit("/work/");
    const { response } = await caller.call();
    const { events } = caller.listen(id);
    await eventually(() => events.length).toBeGreaterThan(0);
    await rig.gateway.abortJobs(caller.tenant);
    response.end("done");

    await eventually(() => events.at(-1).name).toBe("job.completed");
    expect((await caller.result(id)).body).toBe("done");
    expect(caller.calls()).toHaveLength(1);
  });
});

describe("after a crash", () => {
  test("pending and running jobs resume, in order, with no request to wake them", async () => {
    const [waiting, busy] = [await rig.caller(), await rig.caller({ sub: "ann" })];
    busy.willReply(silence);
    await busy.submit("/once/", "first");
    const last = await busy.submit("/once/", "second");
    await busy.call();
    await postponed(waiting, "/work/");
    await rig.gateway.crashAndRestart();

    await Promise.all([waiting.call(2), busy.call(3)]);
    expect(busy.bodies()).toEqual(["first", "first", "second"]);
    const [lost, again] = busy.calls();
    expect(again.headers["idempotency-key"]).toBe(lost.headers["idempotency-key"]);
    expect(await busy.ended(last)).toMatchObject({ status: "completed" });
  });

  test("results, idempotency keys and the count of jobs are as they were", async () => {
    const caller = await rig.caller({ plan: "two" });
    const request = ["/work/", "work", { "idempotency-key": "kept" }];
    const { id } = await caller.run(...request);
    caller.usuallyReply(answer(503, { "retry-after": "120" }));
    await caller.submit("/work/");
    await caller.submit("/work/");
    await rig.gateway.crashAndRestart();

    expect(outcome(await caller.post("/work/"))).toBe("429 too_many_jobs");
    expect(await caller.submit(...request)).toBe(id);
    expect((await caller.result(id)).body).toBe("upstream says 200");
  });
});

describe("under a new policy", () => {
  const restartWith = (changes) => rig.gateway.crashAndRestart({ ...rig.policy, ...changes });

  test("a job whose route has gone fails with that reason, and goes to no other route", async () => {
    const caller = await rig.caller();
    const id = await postponed(caller, "/work/");
    await restartWith({ routes: [jobRoute("all", { path: "/*" })] });

    const job = await caller.ended(id);
    expect(job).toMatchObject({ status: "failed", last_error: { code: "route_gone" } });
    expect(caller.calls()).toHaveLength(1);
  });

  test("retention ends a job, its key and at last the object's storage", async () => {
    await restartWith({ jobs: { retention: "2s" } });
    const caller = await rig.caller();
    const key = { "idempotency-key": "brief" };
    const id = await caller.submit("/work/", "work", key);

    await eventually(() => rig.gateway.storageOf("JOBS", caller.tenant)).toEqual(EMPTY);
    expect(outcome(await caller.result(id))).toBe("404 not_found");
    expect(await caller.run("/work/", "other work", key)).toMatchObject({ status: "completed" });
    expect(caller.bodies()).toEqual(["work", "other work"]);
  });

  test.for([
    { fault: "forward_auth", upstream: { forward_auth: true } },
    { fault: "WEBHOOK_SECRET", route: { notify: "http://127.0.0.1/notices" } },
    { fault: "anonymous", route: { public: true } },
  ])("jobs that cannot work for $fault are a policy error", async ({ fault, upstream, route }) => {
    await restartWith({
      upstreams: { mock: { url: rig.upstream.url, ...upstream } },
      routes: [jobRoute("work", route)],
    });
    expect(outcome(await rig.sender("nobody").send("/_sluice/health"))).toBe("500 bad_policy");
    await eventually(() => rig.gateway.output.join("\n")).toContain(fault);
  });
});
