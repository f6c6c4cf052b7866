import { describe, expect, test } from "vitest";
import { SSE, sse } from "../support/events.ts";
import { epochMs, jobRoute, outcome, useJobs } from "../support/jobs.ts";
import { answer, reset, silence } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const classes = { queue: 10, wait: "200ms" };

const rig = useJobs((url) => ({
  plans: { "one-slot": { limits: { slots: { concurrent: 1 } } } },
  upstreams: {
    other: { url },
    impatient: { url, timeout: "500ms" },
    retrying: { url, retries: 3 },
    narrow: { url, capacity: { concurrent: 1 }, classes: { all: classes } },
    split: {
      url,
      capacity: { concurrent: 2 },
      classes: {
        live: { ...classes, reserved: 1, lend: false },
        batch: { ...classes, reserved: 1, lend: false },
      },
    },
  },
  routes: [
    jobRoute("work"),
    jobRoute("asked", { jobs: true }),
    jobRoute("twice", { job_attempts: 2, job_order: "user" }),
    jobRoute("ordered", { job_order: "user" }),
    jobRoute("backoff", { job_backoff: "200ms", job_attempts: 4 }),
    jobRoute("other", { upstream: "other" }),
    jobRoute("impatient", { upstream: "impatient" }),
    jobRoute("retrying", { upstream: "retrying", job_attempts: 2 }),
    jobRoute("fallback", { fallback: [{ upstream: "other" }] }),
    jobRoute("narrow", { upstream: "narrow", jobs: true, class: "all" }),
    jobRoute("batch", { upstream: "split", jobs: true, class: "live", job_class: "batch" }),
    jobRoute("same-class", { upstream: "split", class: "live" }),
  ],
}));

const ASYNC = { prefer: "respond-async" };

describe("an attempt", () => {
  const cutOff = (type, start) => (response) =>
    response.writeHead(200, { "content-type": type }).write(start, () => reset(response));

  test.for([
    ...[408, 409, 425, 429, 500, 503].map((status) => [`a ${status}`, answer(status)]),
    ["a reset", reset],
    ["a broken stream", cutOff(SSE, sse("log", "half"))],
    [
      "a body that falls short",
      (response) =>
        response.writeHead(200, { "content-length": 10 }).write("half", () => reset(response)),
    ],
    ["a time-out", silence, "/impatient/"],
  ])("that meets %s is made again", async ([, reply, path = "/work/"]) => {
    const caller = await rig.caller();
    caller.willReply(reply);
    const job = await caller.run(path, "work");
    expect(job).toMatchObject({ status: "completed", attempts: 2 });
    expect(caller.bodies()).toEqual(["work", "work"]);
    expect((await caller.result(job.id)).body).toBe("upstream says 200");
  });

  test.for([302, 400, 401, 404, 422])("that meets a %i fails its job", async (status) => {
    const caller = await rig.caller();
    caller.willReply(answer(status));
    const job = await caller.run("/work/");
    expect(job).toMatchObject({
      status: "failed",
      attempts: 1,
      last_error: { code: "upstream_status" },
      result: { status },
    });
    expect(await caller.result(job.id)).toMatchObject({ status, body: `upstream says ${status}` });
    expect(outcome(await caller.retry(job.id))).toBe("409 job_conflict");
  });

  test.concurrent.for([429, 409, 500])(
    "waits for the Retry-After of a %i, and says until when",
    async (status) => {
      const caller = await rig.caller();
      caller.willReply(answer(status, { "retry-after": "2" }));
      const id = await caller.submit("/work/");
      const waiting = await caller.until(id, { status: "pending", attempts: 1 });
      const [first, second] = [await caller.call(1), await caller.call(2)];

      expect(waiting.last_error.code).toBe("upstream_status");
      expect(epochMs(waiting.next_attempt_at) - first.atMs).toBeGreaterThanOrEqual(2000);
      expect(second.atMs - first.atMs).toBeGreaterThanOrEqual(2000);
    },
  );

  test("backs off further after each failure", async () => {
    const caller = await rig.caller();
    caller.usuallyReply(answer(500));
    await caller.run("/backoff/");
    const times = caller.calls().map((call) => call.atMs);

    expect(times).toHaveLength(4);
    // Jitter takes off at most half of a step.
    for (const [index, stepMs] of [200, 400, 800].entries()) {
      expect(times[index + 1] - times[index]).toBeGreaterThanOrEqual(stepMs / 2);
    }
  });

  test("is one call, whatever the upstream's retries", async () => {
    const caller = await rig.caller();
    caller.usuallyReply(answer(503));
    const { body } = await caller.send("/retrying/");
    expect(await caller.ended(body.id)).toMatchObject({ status: "dead", attempts: 2 });
    expect(caller.calls()).toHaveLength(2);
  });

  test("falls back as a live call would", async () => {
    const caller = await rig.caller();
    caller.willReply(answer(503));
    const { body } = await caller.send("/fallback/");
    expect(await caller.ended(body.id)).toMatchObject({ status: "completed", attempts: 1 });
    expect(caller.calls()).toHaveLength(2);
  });
});

test("a job is dead after five attempts, is listed so, and runs again on request under the same key", async () => {
  const caller = await rig.caller();
  await caller.run("/work/");
  caller.usuallyReply(answer(500));
  const { id, ...dead } = await caller.run("/work/", "doomed");
  expect(dead).toMatchObject({ status: "dead", attempts: 5 });
  expect(await caller.listed("status=dead")).toEqual([id]);

  caller.willReply(answer(500), answer(200));
  expect((await caller.retry(id)).body).toMatchObject({ id, status: "pending" });
  expect(await caller.ended(id)).toMatchObject({ status: "completed" });
  expect(await caller.listed("status=dead")).toEqual([]);
  expect(outcome(await caller.retry(id))).toBe("409 job_conflict");

  const [earlier, ...attempts] = caller.calls();
  const key = attempts[0].headers["idempotency-key"];
  expect(key).toBe(`"${id}"`);
  expect(key).not.toBe(earlier.headers["idempotency-key"]);
  const attempt = { text: "doomed", headers: { "idempotency-key": key, "x-request-id": id } };
  expect(attempts).toMatchObject(Array(7).fill(attempt));
});

describe("admission", () => {
  /** A live call, which holds its slots until the returned function is called. */
  async function occupy(caller, path) {
    caller.willReply(silence);
    const live = caller.status(path);
    const { response } = await caller.call();
    return () => response.end() && live;
  }

  test.concurrent.for([
    { place: "the tenant's slot", plan: "one-slot", path: "/asked/" },
    { place: "the upstream's slot", plan: "test", path: "/narrow/" },
    { place: "its class's slot", plan: "test", path: "/batch/", jobPath: "/same-class/" },
  ])("defers a job while a live call has $place, and counts no attempt", async (row) => {
    const caller = await rig.caller({ plan: row.plan });
    const release = await occupy(caller, row.path);
    const id = await caller.submit(row.jobPath ?? row.path, "work", ASYNC);
    await caller.until(id, { status: "pending", attempts: 0, last_error: expect.anything() });
    expect(caller.calls()).toHaveLength(1);

    await release();
    expect(await caller.ended(id)).toMatchObject({ status: "completed", attempts: 1 });
  });

  test("puts a job in its job_class, beside a full class of live calls", async () => {
    const caller = await rig.caller();
    const release = await occupy(caller, "/batch/");
    expect(await caller.run("/batch/", "work", ASYNC)).toMatchObject({ status: "completed" });
    await release();
  });

  test("counts a running job's slot against live calls, and frees it at the end", async () => {
    const caller = await rig.caller({ plan: "one-slot" });
    caller.willReply(silence);
    await caller.submit("/work/");
    const { response } = await caller.call();
    expect(outcome(await caller.send("/asked/"))).toBe("429 too_many_concurrent");
    response.end();
    await eventually(() => caller.remaining("slots")).toBe(1);
  });

  test("runs 16 jobs at most on a silent upstream, and holds back none for another", async () => {
    const caller = await rig.caller();
    caller.usuallyReply((response, { text }) => text === "quick" && response.end());
    const ids = await Promise.all(Array.from({ length: 20 }, () => caller.submit("/work/")));
    await caller.call(16);
    expect(await caller.run("/other/", "quick")).toMatchObject({ status: "completed" });
    expect(caller.calls()).toHaveLength(17);

    caller.usuallyReply(answer(200));
    for (const { response } of caller.calls()) response.end();
    for (const id of ids) expect((await caller.ended(id)).status).toBe("completed");
  });
});

describe("a user's ordered jobs", () => {
  /** A user whose first job is running, so that later ones stay pending. */
  async function blocked() {
    const caller = await rig.caller({ sub: "ann" });
    caller.willReply(silence);
    await caller.submit("/ordered/", "first");
    const { response } = await caller.call();
    return { caller, unblock: () => response.end() };
  }

  test("wait behind one that is retried, and go on when it is dead", async () => {
    const caller = await rig.caller({ sub: "ann" });
    caller.willReply(answer(503, { "retry-after": "1" }), answer(500));
    const doomed = await caller.submit("/twice/", "doomed");
    expect(await caller.run("/twice/", "next")).toMatchObject({ status: "completed" });
    expect(await caller.job(doomed)).toMatchObject({ status: "dead", attempts: 2 });
    expect(caller.bodies()).toEqual(["doomed", "doomed", "next"]);
  });

  test("do not hold back another user's", async () => {
    const { caller } = await blocked();
    const waiting = await caller.submit("/ordered/");
    const bob = await rig.caller({ sub: "bob", tenant: caller.tenant });
    expect(await bob.run("/ordered/")).toMatchObject({ status: "completed" });
    expect(await caller.job(waiting)).toMatchObject({ status: "pending" });
  });

  test("skip one that was cancelled and one whose deadline has passed", async () => {
    const { caller, unblock } = await blocked();
    const canceled = await caller.submit("/ordered/", "canceled");
    const late = await caller.submit("/ordered/", "late", { "sluice-deadline": "300ms" });
    const last = await caller.submit("/ordered/", "last");
    expect((await caller.cancel(canceled)).body.status).toBe("canceled");
    expect(await caller.ended(late)).toMatchObject({
      status: "expired",
      attempts: 0,
      last_error: { code: "deadline_passed" },
    });

    unblock();
    await caller.ended(last);
    expect(caller.bodies()).toEqual(["first", "last"]);
  });

  test("are superseded while pending, by the same user and key alone", async () => {
    const { caller, unblock } = await blocked();
    const bob = await rig.caller({ sub: "bob", tenant: caller.tenant });
    const draft = { "sluice-supersede": "draft" };
    const old = await caller.submit("/ordered/", "old", draft);
    await caller.submit("/ordered/", "unrelated", { "sluice-supersede": "memo" });
    const latest = await caller.submit("/ordered/", "latest", draft);
    await bob.run("/ordered/", "bob's", draft);

    expect(await caller.job(old)).toMatchObject({
      status: "canceled",
      last_error: { code: "superseded" },
    });
    unblock();
    await caller.ended(latest);
    expect(caller.bodies()).toEqual(["first", "bob's", "unrelated", "latest"]);
  });
});

test.for([
  { upstream: 200, status: "completed" },
  { upstream: 500, status: "canceled" },
])(
  "a job superseded while it runs goes on, and a $upstream leaves it $status",
  async ({ upstream, status }) => {
    const caller = await rig.caller();
    caller.willReply(silence);
    const id = await caller.submit("/work/", "old", { "sluice-supersede": "draft" });
    const { response } = await caller.call();
    await caller.run("/work/", "new", { "sluice-supersede": "draft" });
    answer(upstream)(response);
    expect(await caller.ended(id)).toMatchObject({ status, attempts: 1 });
  },
);

test("a job expires when its deadline comes before its retry", async () => {
  const caller = await rig.caller();
  caller.willReply(answer(503, { "retry-after": "120" }));
  const job = await caller.run("/work/", "work", { "sluice-deadline": "3s" });
  expect(job).toMatchObject({ status: "expired", last_error: { code: "deadline_passed" } });
});

test("cancelling a running job aborts its call and frees its slot", async () => {
  const caller = await rig.caller({ plan: "one-slot" });
  caller.willReply(silence);
  const id = await caller.submit("/work/");
  const { response } = await caller.call();

  expect(await caller.cancel(id)).toMatchObject({ status: 200, body: { status: "canceled" } });
  await eventually(() => response.destroyed).toBe(true);
  await eventually(() => caller.remaining("slots")).toBe(1);
  expect(await caller.job(id)).toMatchObject({ status: "canceled" });
  expect(caller.calls()).toHaveLength(1);
});
