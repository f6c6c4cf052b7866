import { randomUUID } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { endingOf, expectBadRequest, HOSTILE_NAMES, useApi } from "../support/api.ts";
import { epochMs, jobRoute, outcome } from "../support/jobs.ts";
import { ask, llmRoutes } from "../support/llm-rig.ts";
import { answer, completion, silence } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const SUSPENDED = "403 suspended";

const rig = useApi((url) => ({
  tenants: { "listed-*": "free" },
  plans: {
    free: { models: ["small-*"], limits: { rate: { requests: "2/day" } } },
    pro: { models: ["big-*"], limits: { rate: { requests: "5/day" } } },
    prepaid: { limits: { credit: { requests: "2/total" }, money: { spend: "0.015/total" } } },
    shared: { limits: { each: { requests: "1/day", per: "user" }, all: { requests: "9/day" } } },
    unlimited: {},
  },
  upstreams: { premium: { url: `${url}/premium` } },
  routes: [
    ...llmRoutes("llm"),
    jobRoute("work", { job_order: "user" }),
    { name: "lenient", path: "/lenient", upstream: "mock", on_error: "admit" },
    { name: "premium", path: "/*", upstream: "premium", when: { plan: "pro" } },
    { name: "rest", path: "/*", upstream: "mock" },
  ],
}));

/** A tenant on the free plan that has spent it, and has been refused. */
async function spentTenant() {
  const tenant = await rig.tenant({ plan: "free" });
  expect(await tenant.manager.inTurn(3, "/")).toEqual([200, 200, 429]);
  return tenant;
}

describe("an assigned plan", () => {
  test("changes the limits from the next request, and keeps what was spent", async () => {
    const tenant = await spentTenant();
    const view = await tenant.steer({ plan: "pro" });
    expect(view).toMatchObject({
      id: tenant.id,
      plan: "pro",
      assigned_plan: "pro",
      plans: expect.arrayContaining(["free", "pro"]),
      limits: [{ name: "rate", source: "plan", limit: 5, remaining: 3 }],
    });
    expect(await tenant.manager.inTurn(4, "/")).toEqual([200, 200, 200, 429]);
    expect(await tenant.manager.api.get("/limits")).toMatchObject({ plan: "pro" });
  });

  test.for([
    ["a JWT", (tenant) => tenant.manager],
    ["a key", (tenant) => tenant.key()],
  ])("changes the route of %s from the next request, until it is cleared", async ([, member]) => {
    const tenant = await rig.tenant({ plan: "unlimited" });
    const caller = await member(tenant);
    for (const plan of ["pro", null, "pro", "test"]) {
      await tenant.steer({ plan });
      expect(await caller.status("/x", { method: "POST", body: `${plan}` })).toBe(200);
    }
    const seen = caller.calls().map(({ url, text }) => `${text} ${url}`);
    expect(seen).toEqual(["pro /premium/x", "null /x", "pro /premium/x", "test /x"]);
  });

  test("changes the models, also for a Worker that has not heard of it", async () => {
    const tenant = await rig.tenant({ plan: "free" });
    const use = (model) => tenant.manager.status(...ask("chat", { model }));
    expect(await use("big-1")).toBe(403);
    await tenant.steer({ plan: "pro" });
    expect([await use("big-1"), await use("small-1")]).toEqual([200, 403]);

    for (const [model, status] of [
      ["big-1", 200],
      ["small-1", 403],
    ]) {
      await rig.gateway.crashAndRestart();
      expect(await use(model), model).toBe(status);
    }
    await tenant.steer({ plan: null });
    expect(await use("big-1")).toBe(403);
  });

  test("goes before the policy's table, and explain and jobs follow it", async () => {
    const tenant = await rig.tenant({ id: "listed-1", plan: "unlimited" });
    expect(await tenant.operator.get()).toMatchObject({ plan: "free" });
    await tenant.steer({ plan: "pro" });
    const explained = await tenant.manager.api.post("/explain", { path: "/x" });
    expect(explained).toMatchObject({ route: "premium", upstream: "premium" });
    for (const _ of [1, 2, 3]) await tenant.manager.run("/work/");
    expect(await tenant.manager.remaining("rate")).toBe(2);
  });

  test("is not carried off by a key that was made under it", async () => {
    const tenant = await rig.tenant({ plan: "free" });
    await tenant.steer({ plan: "unlimited" });
    const holder = await tenant.key();
    await tenant.steer({ plan: null });
    expect(await holder.inTurn(3, "/")).toEqual([200, 200, 429]);
  });

  test("that a deploy removes gives way to the caller's own", async () => {
    const tenant = await rig.tenant({ plan: "free" });
    await tenant.steer({ plan: "unlimited" });
    const { unlimited: _, ...plans } = rig.policy.plans;
    onTestFinished(() => rig.gateway.crashAndRestart());
    await rig.gateway.crashAndRestart({ ...rig.policy, plans });
    expect(await tenant.manager.inTurn(3, "/")).toEqual([200, 200, 429]);
  });
});

describe("an override", () => {
  test.for([
    ["raises", { requests: "4/day" }, [200, 200, 200, 429]],
    ["lowers", { requests: "1/day" }, [429, 429, 429, 429]],
    ["drops", false, [200, 200, 200, 200]],
  ])("%s a limit from the next request, and keeps what was spent", async ([, rate, statuses]) => {
    const tenant = await rig.tenant({ plan: "free" });
    await tenant.manager.status("/");
    await tenant.steer({ limits: { rate } });
    expect(await tenant.manager.inTurn(4, "/")).toEqual(statuses);
  });

  test("is listed as the operator's until null clears it, which refills nothing", async () => {
    const tenant = await spentTenant();
    const definition = { requests: "3/day" };
    const raised = await tenant.steer({ limits: { rate: definition } });
    expect(raised.limits).toMatchObject([{ source: "operator", remaining: 1, definition }]);
    expect(await tenant.manager.status("/")).toBe(200);

    const cleared = await tenant.steer({ limits: { rate: null } });
    expect(cleared.limits).toMatchObject([{ source: "plan", limit: 2, remaining: 0 }]);
    expect(await tenant.manager.status("/")).toBe(429);
  });

  test.for([
    ["expires_in", () => "3s"],
    ["expires_at", () => new Date(Date.now() + 3000).toISOString()],
  ])("with %s gives way to the plan at its time", async ([field, when]) => {
    const tenant = await rig.tenant({ plan: "free" });
    const { limits } = await tenant.steer({
      plan: "free",
      limits: { rate: { requests: "0/day", [field]: when() } },
    });
    await eventually(() => tenant.manager.status("/")).toBe(200);
    expect(Date.now()).toBeGreaterThanOrEqual(epochMs(limits[0].expires_at));
    expect(await tenant.manager.limit("rate")).toMatchObject({ source: "plan", remaining: 1 });
  });
});

describe("a top-up", () => {
  test("adds to a balance, and simultaneous ones all count", async () => {
    const tenant = await rig.tenant({ plan: "prepaid" });
    await tenant.manager.inTurn(2, "/");
    expect(await tenant.manager.outcome()).toBe("429 balance_exhausted");
    await Promise.all([1, 2].map((credit) => tenant.steer({ top_up: { credit } })));
    expect(await tenant.manager.inTurn(4, "/")).toEqual([200, 200, 200, 429]);
  });

  test("of money is exact, and pays for the call that was refused", async () => {
    const tenant = await rig.tenant({ plan: "prepaid" });
    tenant.manager.usuallyReply(completion({ input: 0, output: 1000 }));
    expect(await tenant.manager.inTurn(2, ...ask("chat"))).toEqual([200, 429]);
    for (const money of [0.1, 0.2]) await tenant.steer({ top_up: { money } });
    await eventually(() => tenant.manager.limit("money")).toMatchObject({
      limit: 0.315,
      remaining: 0.305,
    });
    expect(await tenant.manager.status(...ask("chat"))).toBe(200);
  });
});

test("a reset refills one limit for every user, and no other limit", async () => {
  const tenant = await rig.tenant({ plan: "shared" });
  const users = [await tenant.user("ann"), await tenant.user("bob")];
  for (const user of users) expect(await user.inTurn(2, "/")).toEqual([200, 429]);

  await tenant.operator.post("/limits/each/reset");
  expect(await users[0].inTurn(2, "/")).toEqual([200, 429]);
  expect(await users[0].remaining("all")).toBe(6);
  await rig.gateway.crashAndRestart();
  expect([await users[0].status("/"), await users[1].status("/")]).toEqual([429, 200]);
  expect(await tenant.operator.outcome("POST", "/limits/unknown/reset")).toBe("404 not_found");
});

describe("a suspended tenant", () => {
  test.for(["test", "unlimited"])("on the %s plan may look and do nothing else", async (plan) => {
    const [tenant, other] = [await rig.tenant({ plan }), await rig.tenant({ plan })];
    const { manager } = tenant;
    const holder = await tenant.key();
    expect(await tenant.steer({ suspended: true })).toMatchObject({ suspended: true });

    for (const path of ["/", "/lenient", "/work/"]) {
      const outcomes = [await manager.outcome(path), await holder.outcome(path)];
      expect(outcomes, path).toEqual([SUSPENDED, SUSPENDED]);
    }
    expect(await manager.api.outcome("POST", "/keys", {})).toBe(SUSPENDED);
    expect(await manager.api.get("/limits")).toMatchObject({ suspended: true });
    expect(manager.calls()).toEqual([]);
    expect(await other.manager.status("/")).toBe(200);

    await tenant.steer({ suspended: false });
    expect([await manager.status("/"), await holder.status("/")]).toEqual([200, 200]);
  });

  test("loses its streams and WebSockets", async () => {
    const tenant = await rig.tenant();
    const [stream, socket] = [await tenant.manager.stream(), await tenant.manager.socket()];
    await tenant.steer({ suspended: true });
    expect(await endingOf(stream)).toBe("suspended");
    expect(await socket.closed).toBe(1008);
    await eventually(() => rig.upstream.open.has(stream.response)).toBe(false);
    await eventually(() => socket.upstream.readyState).toBe(socket.upstream.CLOSED);
  });

  test("has its jobs paused, and they go on when it is let back", async () => {
    const [tenant, other] = [await rig.tenant(), await rig.tenant()];
    const { manager } = tenant;
    manager.willReply(silence);
    const [running, waiting] = [await manager.submit("/work/"), await manager.submit("/work/")];
    const { response } = await manager.call();
    await tenant.steer({ suspended: true });
    answer(200)(response);
    await manager.until(running, { status: "completed" });

    // Time enough for the waiting job to have run, if it could.
    for (const _ of [1, 2, 3]) await other.manager.run("/work/");
    await manager.until(waiting, { status: "pending", attempts: 0 });
    expect(manager.calls()).toHaveLength(1);

    await tenant.steer({ suspended: false });
    expect(await manager.ended(waiting)).toMatchObject({ status: "completed", attempts: 1 });
  });
});

test("a deleted tenant loses everything, for good, and its neighbour nothing", async () => {
  const [tenant, other] = [await rig.tenant({ plan: "free" }), await rig.tenant()];
  const { manager, operator } = tenant;
  const neighbour = await other.key();
  await tenant.steer({ plan: "test", limits: { extra: { concurrent: 9 } } });
  await manager.api.put("/limits/cap", { requests: "9/h" });
  const holder = await tenant.key();
  await manager.run("/work/");
  const [stream, socket] = [await holder.stream(), await holder.socket()];
  manager.willReply(silence);
  await manager.submit("/work/");
  const attempt = await manager.call(3);

  await operator.delete();
  expect(await endingOf(stream)).toMatch(/^(closed|revoked)$/);
  expect(await socket.closed).toBe(1008);
  await eventually(() => rig.upstream.open.has(attempt.response)).toBe(false);

  async function expectEmpty() {
    expect(await holder.outcome()).toBe("401 unauthorized");
    expect(await manager.api.get("/limits")).toMatchObject({
      plan: "free",
      limits: [{ name: "rate", remaining: 2 }],
    });
    for (const list of ["keys", "streams", "jobs"]) {
      expect(await operator.get(`/${list}`)).toEqual({ [list]: [] });
    }
    expect((await operator.get("/audit")).entries).toEqual([]);
    expect((await operator.get("/usage")).rows).toEqual([]);
    expect(await neighbour.status("/")).toBe(200);
  }
  await expectEmpty();
  await rig.gateway.crashAndRestart();
  await expectEmpty();
  expect((await manager.run("/work/")).status).toBe("completed");
});

test("everything that the operator set survives SIGKILL", async () => {
  const tenant = await rig.tenant({ plan: "free" });
  const limits = { extra: { requests: "1/h", expires_in: "1day" }, money: false };
  await tenant.steer({ plan: "prepaid", limits, debug: true });
  const view = await tenant.steer({ top_up: { credit: 3 }, suspended: true });
  expect(view.limits.map(({ name, limit }) => `${name} ${limit}`)).toEqual(["credit 5", "extra 1"]);
  expect(epochMs(view.debug_until)).toBeGreaterThan(Date.now());

  await rig.gateway.crashAndRestart();
  expect(await tenant.manager.outcome()).toBe(SUSPENDED);
  expect(await tenant.operator.get()).toEqual(view);
});

describe("bad input", () => {
  test.for([
    [{ plan: "platinum" }, "plan"],
    [{ plan: "constructor" }, "plan"],
    [{ debug: "yes" }, "debug"],
    [{ suspend: true }, "suspended"],
    [{ limits: { rate: { requests: "often" } } }, "limits.rate.requests"],
    [{ limits: { rate: true } }, "limits.rate"],
    [{ limits: { rate: { requests: "1/s", expires_in: "soon" } } }, "limits.rate.expires_in"],
    [{ limits: { "<img>": { requests: "1/s" } } }, "limits"],
    [{ limits: JSON.parse('{"__proto__":{"requests":"1/s"}}') }, "__proto__"],
    [{ top_up: { requests: -1001 } }, "top_up.requests"],
    [{ top_up: { requests: 1e300 } }, "top_up.requests"],
    [{ top_up: { unknown: 1 } }, "top_up.unknown"],
    [{ plan: "free", top_up: { rate: 1 } }, "top_up.rate"],
  ])("%j is 400 about %j, and its good parts change nothing", async ([change, place]) => {
    const { operator } = await rig.tenant();
    const before = await operator.get();
    expectBadRequest(await operator.send("PATCH", "", { suspended: true, ...change }), place);
    expect(await operator.get()).toEqual(before);
    expect((await operator.get("/audit")).entries).toEqual([]);
  });

  test.for(HOSTILE_NAMES)("%j stays text as a tenant's id", async (id) => {
    const tenant = await rig.tenant({ id });
    const holder = await tenant.key({}, tenant.operator);
    expect(await holder.api.get("/limits")).toMatchObject({ tenant: id });
    expect(await tenant.steer({ suspended: true })).toMatchObject({ id });
    expect([await tenant.manager.outcome(), await holder.outcome()]).toEqual([
      SUSPENDED,
      SUSPENDED,
    ]);
  });

  test("an id longer than any token may carry is 400", async () => {
    const { operator } = await rig.tenant({ id: randomUUID().repeat(30) });
    expect(outcome(await operator.send("PATCH", "", { suspended: true }))).toBe("400 bad_request");
  });
});
