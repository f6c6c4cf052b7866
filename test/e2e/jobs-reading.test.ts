import { once } from "node:events";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { parseSse, sse } from "../support/events.ts";
import { epochMs, jobRoute, JOBS, outcome, useJobs } from "../support/jobs.ts";
import { answer, silence } from "../support/pools.ts";
import { startStream } from "../support/provider.ts";
import { eventually } from "../support/wire.ts";

const ORIGIN = "https://app.example.com";

const rig = useJobs(() => ({
  plans: { "one-viewer": { limits: { viewers: { streams: 1, when: { route: "work" } } } } },
  routes: [
    jobRoute("work", { stream: { heartbeat: "200ms" } }),
    jobRoute("once", { job_attempts: 1, cors: { origins: [ORIGIN] } }),
  ],
}));

const progress = (percent, stage) => sse("job.progress", { jobId: "theirs", percent, stage });

/** A job whose call the upstream has not answered yet. */
async function running(claims) {
  const caller = await rig.caller(claims);
  caller.willReply(silence);
  const id = await caller.submit("/work/");
  return { caller, id, response: (await caller.call()).response };
}

describe("a job's status", () => {
  test("says when to poll again until the end, and then when the record expires", async () => {
    const { caller, id, response } = await running();
    const during = await caller.send(`${JOBS}/${id}`);
    expect(during.body).toMatchObject({ status: "running", started_at: expect.anything() });
    expect(during.body.poll_after_ms).toBeGreaterThan(0);
    expect(during.headers["retry-after"]).toBe(`${Math.ceil(during.body.poll_after_ms / 1000)}`);
    expect(during.headers["cache-control"]).toMatch(/no-store/);
    expect(outcome(await caller.result(id))).toBe("409 job_conflict");
    expect(outcome(await caller.retry(id))).toBe("409 job_conflict");

    response.writeHead(201, { "content-type": "text/csv" }).end("a,b");
    const job = await caller.ended(id);
    expect(job.result).toEqual({ status: 201, content_type: "text/csv", bytes: 3 });
    expect(job).not.toHaveProperty("poll_after_ms");
    expect((await caller.send(`${JOBS}/${id}`)).headers).not.toHaveProperty("retry-after");
    const times = [job.created_at, job.started_at, job.finished_at].map(epochMs);
    expect(times).toEqual(times.toSorted((a, b) => a - b));
    expect(epochMs(job.expires_at) - times[2]).toBe(7 * 86_400_000);
  });

  test("is not changed by cancelling a finished job", async () => {
    const caller = await rig.caller();
    const job = await caller.run("/work/");
    expect((await caller.cancel(job.id)).body).toEqual(job);
  });
});

describe("a result", () => {
  test("is served so that a browser does not run it, and without the upstream's cookies", async () => {
    const caller = await rig.caller();
    caller.willReply(answer(200, { "content-type": "text/html", "set-cookie": "a=1" }));
    const { headers, body } = await caller.result((await caller.run("/work/")).id);

    expect(body).toBe("upstream says 200");
    expect(headers).toMatchObject({
      "content-type": "text/html",
      "content-security-policy": expect.stringMatching(/\bsandbox(;|$)/),
      "content-disposition": expect.stringMatching(/^attachment/),
      "x-content-type-options": "nosniff",
      "cache-control": expect.stringContaining("no-store"),
    });
    expect(headers).not.toHaveProperty("set-cookie");
  });

  test.for([
    { kind: "a 204", status: 204, body: "" },
    { kind: "an empty 200", status: 200, body: "" },
    { kind: "a gzipped body", status: 200, body: "packed", encoding: "gzip" },
  ])("of $kind reads as the upstream meant it", async ({ status, body, encoding }) => {
    const caller = await rig.caller();
    caller.willReply((response) =>
      response
        .writeHead(status, encoding && { "content-encoding": encoding })
        .end(encoding ? gzipSync(body) : body),
    );
    const job = await caller.run("/work/");
    expect(job.status).toBe("completed");
    expect(await caller.result(job.id)).toMatchObject({ status, body });
  });
});

describe("the list", () => {
  test("is paged newest first, and a new job shifts no page", async () => {
    const caller = await rig.caller();
    const ids = [];
    while (ids.length < 5) ids.unshift(await caller.submit("/work/"));

    const pages = [await caller.list("limit=2")];
    await caller.submit("/work/");
    while (pages.at(-1).next_cursor) {
      pages.push(await caller.list(`limit=2&cursor=${pages.at(-1).next_cursor}`));
    }
    const listed = pages.map((page) => page.jobs.map((job) => job.id));
    expect(listed).toEqual([ids.slice(0, 2), ids.slice(2, 4), ids.slice(4)]);
  });

  test("is filtered by status and route", async () => {
    const caller = await rig.caller();
    caller.willReply(answer(200), answer(400), answer(400));
    const [good, bad, elsewhere] = [
      (await caller.run("/work/")).id,
      (await caller.run("/work/")).id,
      (await caller.run("/once/")).id,
    ];
    expect(await caller.listed("status=failed")).toEqual([elsewhere, bad]);
    expect(await caller.listed("route=work")).toEqual([bad, good]);
    expect(await caller.listed("route=work&status=failed")).toEqual([bad]);
  });

  test.for(["status=done", "limit=0", "limit=many", "limit=1000000", "cursor=%3F"])(
    "refuses %s",
    async (query) => {
      const caller = await rig.caller();
      expect(outcome(await caller.send(`${JOBS}?${query}`))).toBe("400 bad_request");
    },
  );
});

describe("a job is its owner's", () => {
  const ROUTES = [["GET"], ["GET", "/result"], ["GET", "/events"], ["POST", "/retry"], ["DELETE"]];
  const tryAll = (caller, id) =>
    Promise.all(
      ROUTES.map(async ([method, tail = ""]) =>
        outcome(await caller.send(`${JOBS}/${id}${tail}`, { method })),
      ),
    );

  test.for([
    ["another user", (tenant) => ({ tenant, sub: "bob" })],
    ["a caller without a user", (tenant) => ({ tenant })],
    ["a namesake in another tenant", () => ({ sub: "ann" })],
    ["another tenant's manager", () => ({ sub: "ann", scope: "sluice:manage" })],
  ])("and 404 to %s", async ([, claims]) => {
    const { caller, id } = await running({ sub: "ann" });
    const other = await rig.caller(claims(caller.tenant));
    expect(await tryAll(other, id)).toEqual(ROUTES.map(() => "404 not_found"));
    expect(await other.listed()).toEqual([]);
    expect(await caller.job(id)).toMatchObject({ status: "running" });
  });

  test("and its tenant's manager's", async () => {
    const { caller, id } = await running({ sub: "ann" });
    const scope = "read sluice:manage";
    const manager = await rig.caller({ tenant: caller.tenant, sub: "boss", scope });
    expect(await manager.listed()).toEqual([id]);
    expect((await manager.cancel(id)).body).toMatchObject({ user: "ann", status: "canceled" });
  });

  test("and hidden from users if it was made without one", async () => {
    const { caller, id } = await running();
    const user = await rig.caller({ tenant: caller.tenant, sub: "ann" });
    expect([await caller.listed(), await user.listed()]).toEqual([[id], []]);
  });

  test("and 401 without credentials, and 404 if it never was", async () => {
    const { caller, id } = await running();
    expect(await rig.sender("nobody").status(`${JOBS}/${id}`)).toBe(401);
    expect(await tryAll(caller, "unknown")).toEqual(ROUTES.map(() => "404 not_found"));
  });
});

test.for([{ origin: ORIGIN, allowed: ORIGIN }, { origin: "https://other.example.com" }])(
  "a page on $origin may read jobs only if a job route allows it",
  async ({ origin, allowed }) => {
    const caller = await rig.caller();
    const path = `${JOBS}/${await caller.submit("/once/")}`;
    const preflight = await rig.sender("nobody").send(path, {
      method: "OPTIONS",
      headers: { origin, "access-control-request-method": "DELETE" },
    });
    for (const { headers } of [preflight, await caller.send(path, { headers: { origin } })]) {
      expect(headers["access-control-allow-origin"]).toBe(allowed);
    }
  },
);

describe("a job's events", () => {
  test("bring an EventSource the progress and the end, after which it stops reconnecting", async () => {
    const { caller, id, response } = await running();
    const { source, events } = caller.listen(id);
    await once(source, "open");
    startStream(response);
    for (const [percent, stage] of [
      [10, "read"],
      [60, "write"],
    ]) {
      response.write(progress(percent, stage));
      await eventually(() => events.at(-1)).toEqual({
        name: "job.progress",
        jobId: id,
        status: "running",
        percent,
        stage,
      });
      expect((await caller.job(id)).progress).toEqual({ percent, stage });
    }
    response.end();

    await eventually(() => source.readyState).toBe(source.CLOSED);
    expect(events.filter(({ name }) => name !== "job.progress")).toEqual([
      { name: "job.completed", jobId: id, ...(await caller.job(id)) },
    ]);
    expect(events.at(-1).name).toBe("job.completed");
  });

  test("start with the current state for a listener that comes late", async () => {
    const { caller, id, response } = await running();
    startStream(response).write(progress(40, "read"));
    await caller.until(id, { progress: { percent: 40 } });
    const { events } = caller.listen(id);
    await eventually(() => events[0]).toMatchObject({ name: "job.progress", percent: 40 });

    await caller.cancel(id);
    await eventually(() => events.at(-1)).toMatchObject({ name: "job.canceled", jobId: id });
  });

  test.for([
    { upstream: 200, status: "completed", name: "job.completed" },
    { upstream: 400, status: "failed", name: "job.failed" },
    { upstream: 500, status: "dead", name: "job.failed" },
  ])("are one $name for a job that is $status, then 204", async ({ upstream, status, name }) => {
    const caller = await rig.caller();
    caller.willReply(answer(upstream));
    const { id } = await caller.run("/once/");
    const path = `${JOBS}/${id}/events`;
    const events = parseSse((await caller.send(path)).body);

    expect(events).toMatchObject([{ name, data: { jobId: id, status } }]);
    expect(await caller.status(path, { headers: { "last-event-id": events[0].id } })).toBe(204);
  });

  test("take a stream slot of the job's route, until the listener leaves", async () => {
    const { caller, id } = await running({ plan: "one-viewer" });
    const { source } = caller.listen(id);
    await once(source, "open");
    expect(outcome(await caller.send(`${JOBS}/${id}/events`))).toBe("429 too_many_streams");

    source.close();
    await eventually(() => caller.remaining("viewers")).toBe(1);
  });
});
