import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { tally } from "../support/caller.ts";
import { epochMs, jobRoute, JOBS, MIB, outcome, useJobs } from "../support/jobs.ts";
import { LIMITS } from "../support/llm-rig.ts";
import { answer, silence } from "../support/pools.ts";
import { dial, eventually } from "../support/wire.ts";

const DAY_MS = 86_400_000;
const ASYNC = { prefer: "respond-async" };

const rig = useJobs((url) => ({
  auth: { anonymous: "test" },
  jobs: { storage: "20MiB" },
  plans: {
    three: { limits: { ...LIMITS, backlog: { jobs: 3 } } },
    "one-each": { limits: { backlog: { jobs: 1, per: "user" } } },
    "two-requests": { limits: { requests: { requests: "2/total" } } },
  },
  upstreams: { paced: { url, capacity: { requests: "1/min" } } },
  routes: [
    jobRoute("paced", { upstream: "paced" }),
    jobRoute("always"),
    jobRoute("open", { public: true }),
    jobRoute("asked", { jobs: true }),
    jobRoute("ordered", { job_order: "user" }),
    jobRoute("small", { max_body: "1KiB" }),
    { name: "live", path: "/live/*", upstream: "mock" },
  ],
}));

describe("a request becomes a job", () => {
  test.for([
    { route: "asked", prefer: "respond-async", status: 202, applied: "respond-async" },
    { route: "asked", prefer: "wait=5, Respond-Async", status: 202, applied: "respond-async" },
    { route: "asked", prefer: "return=minimal", status: 200 },
    { route: "asked", status: 200 },
    { route: "always", status: 202 },
    { route: "always", prefer: "respond-async", status: 202, applied: "respond-async" },
    { route: "live", prefer: "respond-async", status: 200 },
  ])("on $route with Prefer $prefer: $status", async ({ route, prefer, status, applied }) => {
    const caller = await rig.caller();
    const response = await caller.post(`/${route}/`, "work", prefer && { prefer });
    expect([response.status, response.headers["preference-applied"]]).toEqual([status, applied]);
    expect((await caller.call()).text).toBe("work");
  });

  test("with a 202 that says where to find it, and that does not wait for the upstream", async () => {
    const caller = await rig.caller({ sub: "ann" });
    caller.willReply(silence);
    const { headers, body } = await caller.post("/asked/", "work", ASYNC);

    expect(body).toMatchObject({ id: headers["x-request-id"], route: "asked", user: "ann" });
    expect(body.status).toBe("pending");
    expect(headers.location).toBe(`${JOBS}/${body.id}`);
    expect(epochMs(body.deadline) - epochMs(body.created_at)).toBe(DAY_MS);
    expect((await caller.send(headers.location)).body.id).toBe(body.id);
  });

  test.for(["GET", "PUT", "DELETE"])("and reaches the upstream as the same %s", async (method) => {
    const caller = await rig.caller({ sub: "ann" });
    const body = method === "GET" ? undefined : "Привіт";
    const headers = { ...ASYNC, "x-note": "kept", "sluice-user": "bob" };
    const accepted = await caller.send("/asked/a%20b?q=1&q=2", { method, body, headers });

    const call = await caller.call();
    expect(call).toMatchObject({ method, url: "/a%20b?q=1&q=2", text: body ?? "" });
    expect(call.headers).toMatchObject({
      "x-note": "kept",
      "sluice-user": "ann",
      "x-request-id": accepted.body.id,
    });
    expect(call.headers).not.toHaveProperty("prefer");
    expect(call.headers).not.toHaveProperty("authorization");
  });

  test("only with good credentials", async () => {
    const stranger = rig.sender("nobody", { authorization: "Bearer bad" });
    expect((await stranger.post("/always/")).status).toBe(401);
  });
});

test("an anonymous caller reads its job by the id, and cannot list those of its address", async () => {
  const visitor = rig.sender("anonymous");
  const job = await visitor.run("/open/");
  expect((await visitor.result(job.id)).body).toBe("upstream says 200");
  expect(await visitor.status(JOBS)).toBe(401);
});

describe("Sluice-Deadline", () => {
  test.for(["soon", "-5s", "5", "8day"])("of %s is a 400 that costs nothing", async (deadline) => {
    const caller = await rig.caller();
    const response = await caller.post("/always/", "work", { "sluice-deadline": deadline });
    expect(outcome(response)).toBe("400 bad_request");
    expect(await caller.listed()).toEqual([]);
    expect(await caller.remaining("requests")).toBe(1000);
  });

  test("may be as long as seven days", async () => {
    const caller = await rig.caller();
    const { body } = await caller.post("/always/", "work", { "sluice-deadline": "7day" });
    expect(epochMs(body.deadline) - epochMs(body.created_at)).toBe(7 * DAY_MS);
  });
});

describe("a backlog", () => {
  const within = (deadline) => ({ "sluice-deadline": deadline });

  test("that the upstream's rate cannot drain by the deadline refuses the job, at no cost", async () => {
    const caller = await rig.caller();
    for (let count = 0; count < 6; count++) await caller.submit("/paced/");
    const refusal = await caller.post("/paced/", "urgent", within("2min"));
    expect(outcome(refusal)).toBe("429 too_many_jobs");
    expect(Number(refusal.headers["retry-after"])).toBeGreaterThan(0);
    await eventually(() => caller.remaining("requests")).toBe(994);

    const patient = await caller.post("/paced/", "patient", within("1h"));
    expect(patient.body.estimated_start_ms).toBeGreaterThan(120_000);
    expect(patient.body.estimated_start_ms).toBeLessThanOrEqual(360_000);
  });

  test("gives no estimate until it has been seen to drain, and then goes by that pace", async () => {
    const caller = await rig.caller({ sub: "ann" });
    caller.usuallyReply(silence);
    for (let count = 0; count < 15; count++) {
      expect((await caller.post("/ordered/")).body).not.toHaveProperty("estimated_start_ms");
    }
    for (let count = 1; count <= 4; count++) {
      const { response } = await caller.call(count);
      setTimeout(() => response.end(), 200);
    }
    await caller.call(5);

    expect((await caller.post("/ordered/")).body.estimated_start_ms).toBeGreaterThanOrEqual(2000);
    expect(outcome(await caller.post("/ordered/", "work", within("1s")))).toBe("429 too_many_jobs");
  });
});

describe("request limits", () => {
  test("are paid at submission, and by no attempt", async () => {
    const caller = await rig.caller({ plan: "two-requests" });
    caller.willReply(answer(500), answer(500));
    expect(await caller.run("/always/")).toMatchObject({ status: "completed", attempts: 3 });
    expect(await caller.remaining("requests")).toBe(1);

    expect(await caller.run("/always/")).toMatchObject({ status: "completed" });
    expect((await caller.post("/always/")).status).toBe(429);
    expect(await caller.listed()).toHaveLength(2);
  });
});

describe("the jobs meter", () => {
  test("admits exactly its number from a rush, and charges the rest nothing", async () => {
    const caller = await rig.caller({ plan: "three" });
    caller.usuallyReply(silence);
    const responses = await Promise.all(Array.from({ length: 12 }, () => caller.post("/always/")));

    expect(tally(responses.map(outcome))).toEqual({ 202: 3, "429 too_many_jobs": 9 });
    const refusal = responses.find(({ status }) => status === 429);
    expect(Number(refusal.headers["retry-after"])).toBeGreaterThan(0);
    expect(refusal.body["violated-policies"]).toEqual(["backlog"]);
    await eventually(() => caller.remaining("requests")).toBe(997);
  });

  test("counts pending and running jobs, and neither finished ones nor live calls", async () => {
    const caller = await rig.caller({ plan: "three", sub: "ann" });
    caller.usuallyReply(silence);
    const ids = [];
    while (ids.length < 3) ids.push(await caller.submit("/ordered/"));
    const running = await caller.call();
    expect(await caller.remaining("backlog")).toBe(0);

    caller.willReply(answer(200));
    expect(await caller.status("/asked/")).toBe(200);
    await caller.cancel(ids[2]);
    expect(await caller.remaining("backlog")).toBe(1);
    running.response.end();
    await eventually(() => caller.remaining("backlog")).toBe(2);
  });

  test("gives each user a share", async () => {
    const ann = await rig.caller({ plan: "one-each", sub: "ann" });
    const bob = await rig.caller({ plan: "one-each", sub: "bob", tenant: ann.tenant });
    ann.usuallyReply(silence);
    await ann.submit("/always/");
    expect(outcome(await ann.post("/always/"))).toBe("429 too_many_jobs");
    expect(outcome(await bob.post("/always/"))).toBe("202");
  });
});

describe("Idempotency-Key", () => {
  const KEY = { "idempotency-key": "order-7" };

  test("gives the first job again, while it runs and after it, quoted or bare", async () => {
    const caller = await rig.caller();
    caller.willReply(silence);
    const ids = await Promise.all([1, 2, 3].map(() => caller.submit("/always/", "work", KEY)));
    (await caller.call()).response.end("done");
    await caller.ended(ids[0]);
    const again = await caller.post("/always/", "work", { "idempotency-key": '"order-7"' });

    expect(new Set(ids).size).toBe(1);
    expect(again).toMatchObject({ status: 202, body: { id: ids[0], status: "completed" } });
    expect(again.headers.location).toBe(`${JOBS}/${ids[0]}`);
    expect(caller.calls()).toHaveLength(1);
  });

  test.for([
    { change: "body", path: "/always/a", body: "other" },
    { change: "path", path: "/always/b" },
    { change: "query", path: "/always/a?all" },
    { change: "method", path: "/always/a", method: "PUT" },
  ])("with another $change is 422", async ({ path, method = "POST", body = "work" }) => {
    const caller = await rig.caller();
    const id = await caller.submit("/always/a", "work", KEY);
    const response = await caller.send(path, { method, body, headers: KEY });
    expect(outcome(response)).toBe("422 idempotency_mismatch");
    expect(await caller.listed()).toEqual([id]);
  });

  test("gives the first job even when the backlog is full", async () => {
    const caller = await rig.caller({ plan: "one-each" });
    caller.willReply(silence);
    const id = await caller.submit("/always/", "work", KEY);
    expect(await caller.submit("/always/", "work", KEY)).toBe(id);
  });

  test("is each user's and each tenant's own, at the upstream too", async () => {
    const ann = await rig.caller({ sub: "ann" });
    const bob = await rig.caller({ sub: "bob", tenant: ann.tenant });
    const namesake = await rig.caller({ sub: "ann" });
    const jobs = await Promise.all([ann, bob, namesake].map((c) => c.run("/always/", "work", KEY)));

    const calls = [...ann.calls(), ...namesake.calls()];
    expect(new Set(jobs.map((job) => job.id)).size).toBe(3);
    expect(new Set(calls.map((call) => call.headers["idempotency-key"])).size).toBe(3);
    for (const { headers } of calls) expect(headers["idempotency-key"]).toMatch(/^"[\w-]+"$/);
  });
});

describe("size", () => {
  test("a request and a result of 8 MiB each come through byte for byte", async () => {
    const caller = await rig.caller();
    const [request, result] = [randomBytes(8 * MIB), randomBytes(8 * MIB)];
    caller.willReply((response) => response.end(result));
    const job = await caller.run("/always/", request);

    expect(job).toMatchObject({ status: "completed", result: { bytes: 8 * MIB } });
    expect(request.equals(caller.calls()[0].bytes)).toBe(true);
    const stored = await (await caller.fetch(`${JOBS}/${job.id}/result`)).arrayBuffer();
    expect(result.equals(Buffer.from(stored))).toBe(true);
  });

  test.for([
    { route: "always", bytes: 8 * MIB + 1 },
    { route: "small", bytes: 1025 },
  ])("a request that declares $bytes bytes on $route is 413 unread", async ({ route, bytes }) => {
    const caller = await rig.caller();
    const headers = { ...caller.headers, "content-length": bytes };
    const client = dial(rig.gateway.directUrl, `/${route}/`, {
      method: "POST",
      headers,
      body: null,
    });
    expect((await client.head).statusCode).toBe(413);
    client.close();
    expect(await caller.listed()).toEqual([]);
  });

  test("a request that turns out a byte above 8 MiB is 413, and no job", async () => {
    const caller = await rig.caller();
    const body = new Blob([Buffer.alloc(8 * MIB + 1)]).stream();
    expect(await caller.status("/always/", { method: "POST", body, duplex: "half" })).toBe(413);
    expect(await caller.listed()).toEqual([]);
  });

  test("a result a byte above 8 MiB fails its job, which is not tried again", async () => {
    const caller = await rig.caller();
    caller.willReply((response) => response.end(Buffer.alloc(8 * MIB + 1)));
    const job = await caller.run("/always/");
    expect(job).toMatchObject({ status: "failed", last_error: { code: "result_too_large" } });
    expect(caller.calls()).toHaveLength(1);
    expect(outcome(await caller.result(job.id))).toBe("409 job_conflict");
  });

  test("a tenant whose storage is full is refused alone and at no cost, until it purges a job", async () => {
    const [caller, other] = [await rig.caller(), await rig.caller()];
    const body = Buffer.alloc(7 * MIB);
    caller.usuallyReply(silence);
    await caller.submit("/ordered/", body);
    await caller.submit("/ordered/", body);
    const refusal = await caller.post("/ordered/", body);

    expect(outcome(refusal)).toBe("429 too_many_jobs");
    expect(refusal.headers).toHaveProperty("retry-after");
    await eventually(() => caller.remaining("requests")).toBe(998);
    expect(outcome(await other.post("/ordered/", body))).toBe("202");

    const [newest] = await caller.listed();
    await caller.send(`${JOBS}/${newest}?purge=true`, { method: "DELETE" });
    expect(await caller.status(`${JOBS}/${newest}`)).toBe(404);
    expect(outcome(await caller.post("/ordered/", body))).toBe("202");
  });
});
