import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { createLimiter, RefusalError } from "../../src/client/index.ts";
import { ADMIN_TOKEN, credentials, expectBadRequest, useApi } from "../support/api.ts";
import { outcome } from "../support/jobs.ts";
import { dial, eventually } from "../support/wire.ts";

const SERVICE_TOKEN = "the-service-token-in-tests-0123456789";

const rig = useApi((url) => ({
  plans: {
    test: { limits: { rate: { requests: "100/day" }, tokens: { tokens: "1000/day" } } },
    rated: { limits: { rate: { requests: "10/day" } } },
    slotted: { limits: { busy: { concurrent: 10 }, open: { streams: 1 } } },
  },
  limits: { everyone: { concurrent: 1, when: { route: "shared" } } },
  upstreams: {
    plain: { url },
    shared: { url },
    narrow: { url, capacity: { concurrent: 1 }, classes: { main: { queue: 5, wait: "20s" } } },
    budgeted: { url, capacity: { tokens: "1000/month" } },
    frail: { url, breaker: { failures: 2, cooldown: "1min" } },
    flaky: { url, breaker: { failures: 2, cooldown: "1min" } },
    left: { url, capacity: { concurrent: 1, tokens: "1000/month" } },
    right: { url, capacity: { concurrent: 1, tokens: "1000/month" } },
  },
  routes: ["plain", "shared", "narrow", "budgeted", "frail", "flaky", "pool"].map((name) => ({
    name,
    path: `/${name}`,
    upstream: name === "pool" ? ["left", "right"] : name,
  })),
}));
rig.secrets.SERVICE_TOKEN = SERVICE_TOKEN;

const service = () => rig.api(credentials(SERVICE_TOKEN), "/service");
const acquire = (work) => service().post("/acquire", work);
const tryAcquire = (work) => service().send("POST", "/acquire", work);
const settle = ({ id }, ending) => service().post(`/holds/${id}/settle`, ending);
const renew = ({ id }, terms) => service().send("POST", `/holds/${id}/renew`, terms);
const operator = () => rig.api(credentials(ADMIN_TOKEN), "/admin");
const limiter = () => createLimiter({ url: rig.gateway.directUrl, token: SERVICE_TOKEN });

test.each([
  ["rated", "429 rate_limited", "undefined"],
  ["slotted", "429 too_many_concurrent", "string"],
])("30 simultaneous acquires against 10 admit 10: %s", async (plan, refusal, idType) => {
  const work = { tenant: randomUUID(), plan, route: "plain" };
  const answers = await Promise.all(Array.from({ length: 30 }, () => tryAcquire(work)));
  const admitted = answers.filter(({ status }) => status === 200);
  const refused = answers.filter(({ status }) => status !== 200);
  expect(admitted.map(({ body }) => typeof body.id)).toEqual(Array(10).fill(idType));
  expect(refused.map(outcome)).toEqual(Array(20).fill(refusal));
  expect(Number(refused[0].headers["retry-after"])).toBeGreaterThan(0);
  for (const { headers } of [admitted[0], refused[0]]) expect(headers).toHaveProperty("ratelimit");
});

test("a hold keeps its slots across a restart, until it is settled", async () => {
  const work = { tenant: randomUUID(), plan: "slotted", is_stream: true };
  const hold = await acquire(work);
  await rig.gateway.abortTenant(work.tenant);
  expect(outcome(await tryAcquire(work))).toBe("429 too_many_streams");
  expect((await renew(hold, { ttl: "2min" })).body).toEqual({ ttl_ms: 120_000 });
  expect([await settle(hold), await settle(hold)]).toEqual([{ counted: true }, { counted: false }]);
  expect(outcome(await renew(hold))).toBe("404 not_found");
  expect((await tryAcquire(work)).status).toBe(200);
});

test("a settlement is charged once, to the limits, the ledger and the usage", async () => {
  const { id: tenant, manager } = await rig.tenant();
  const hold = await acquire({ tenant, user: "ann", model: "m", reserve: { tokens: 600 } });
  expect(await manager.limit("tokens")).toMatchObject({ remaining: 400, held: 600 });
  expect(outcome(await tryAcquire({ tenant, reserve: { tokens: 600 } }))).toBe("429 budget_held");
  await Promise.all([1, 2, 3].map(() => settle(hold, { tokens: 250, spend: 0.5 })));
  await settle(hold, { tokens: 0 });
  expect((await manager.limit("tokens")).remaining).toBe(750);
  expect((await manager.api.get("/charges")).charges).toMatchObject([
    { request_id: hold.request_id, user: "ann", model: "m", tokens: 250, spend: 0.5 },
  ]);
  await eventually(async () => (await manager.api.get("/usage")).rows).toMatchObject([
    { requests: 2, refused: 1, tokens: 250, spend: 0.5 },
  ]);
  const logged = () => rig.gateway.logs().filter((it) => it.tenant === tenant && it.usage);
  await eventually(logged).toMatchObject([{ tokens: 250, spend: 0.5, usage: "reported" }]);
  const scrape = await rig.gateway.fetch("/_sluice/metrics", { headers: credentials(ADMIN_TOKEN) });
  expect(await scrape.text()).toContain(`sluice_tenant_tokens_total{tenant="${tenant}"} 250`);
});

test.each([
  [{}, 400],
  [{ failed: true }, 1000],
  [{ failed: true, tokens: 10 }, 990],
])("settling 600 reserved tokens with %j leaves %i", async (ending, left) => {
  const { id: tenant, manager } = await rig.tenant();
  await settle(await acquire({ tenant, reserve: { tokens: 600 } }), ending);
  expect((await manager.limit("tokens")).remaining).toBe(left);
});

test("the upstream's slot and queue work across a restart, and one who leaves holds nothing", async () => {
  const { id: tenant, manager } = await rig.tenant();
  const work = { tenant, route: "narrow", reserve: { tokens: 100 } };
  const queued = async () =>
    (await operator().get("/upstreams")).upstreams.find((it) => it.name === "narrow").queues[0]
      .length;
  const first = await acquire(work);
  await rig.gateway.abortUpstream("narrow");
  expect(outcome(await tryAcquire({ ...work, wait_ms: 20 }))).toBe("503 queue_timeout");

  const request = {
    method: "POST",
    headers: { ...credentials(SERVICE_TOKEN), "content-type": "application/json" },
    body: JSON.stringify(work),
  };
  const leaving = dial(rig.gateway.directUrl, "/_sluice/service/acquire", request);
  await eventually(queued).toBe(1);
  leaving.reset();
  await eventually(queued).toBe(0);
  await eventually(() => manager.limit("tokens")).toMatchObject({ remaining: 900 });
  expect((await manager.limit("rate")).remaining).toBe(99);

  const second = acquire(work);
  await eventually(queued).toBe(1);
  await settle(first);
  await settle(await second);
});

test("the upstream's budget gets back what was not used, after a restart too", async () => {
  const reserving = (tokens) => ({ tenant: randomUUID(), route: "budgeted", reserve: { tokens } });
  const hold = await acquire(reserving(900));
  await rig.gateway.abortUpstream("budgeted");
  expect((await tryAcquire(reserving(101))).status).toBe(503);
  await settle(hold, { tokens: 200 });
  await settle(hold, { tokens: 200 });
  expect((await tryAcquire(reserving(801))).status).toBe(503);
  expect((await tryAcquire(reserving(800))).status).toBe(200);
});

test("failures open the upstream's breaker", async () => {
  const work = { tenant: randomUUID(), route: "frail" };
  const holds = [await acquire(work), await acquire(work)];
  await rig.gateway.abortUpstream("frail");
  for (const hold of holds) await settle(hold, { failed: true });
  expect(outcome(await tryAcquire(work))).toBe("503 circuit_open");
});

test("a hold whose caller gave up costs nothing, and hides no failures from the breaker", async () => {
  const { id: tenant, manager } = await rig.tenant();
  const work = { tenant, route: "flaky", reserve: { tokens: 100 } };
  await settle(await acquire(work), { failed: true });
  const leaving = new AbortController();
  const asking = limiter().acquire(work, { signal: leaving.signal });
  leaving.abort();
  await expect(asking).rejects.toThrow("aborted");
  await eventually(() => manager.limit("rate")).toMatchObject({ remaining: 98 });
  await eventually(() => manager.limit("tokens")).toMatchObject({ remaining: 1000 });
  await settle(await acquire(work), { failed: true });
  expect(outcome(await tryAcquire(work))).toBe("503 circuit_open");
});

test("a hold in a pool keeps its own member's slot, and gives back its budget", async () => {
  const { id: tenant, manager } = await rig.tenant();
  const work = { tenant, route: "pool", reserve: { tokens: 400 } };
  const [first, moved] = [await acquire(work), await acquire(work)];
  expect(new Set([first.upstream, moved.upstream])).toEqual(new Set(["left", "right"]));
  await rig.gateway.abortUpstream(moved.upstream);
  const rival = { tenant: randomUUID(), route: "pool", reserve: { tokens: 1000 } };
  expect((await tryAcquire({ ...rival, reserve: {}, wait_ms: 1 })).status).toBe(503);
  await settle(first, { tokens: 30 });
  expect(await settle(moved, { unused: true })).toEqual({ counted: true });
  expect((await manager.limit("rate")).remaining).toBe(98);
  expect((await manager.api.get("/charges")).charges).toMatchObject([{ tokens: 30 }]);
  expect((await acquire(rival)).upstream).toBe(moved.upstream);
});

test("a suspended tenant can settle, but neither acquire nor renew", async () => {
  const { id: tenant, steer } = await rig.tenant();
  const hold = await acquire({ tenant, reserve: { tokens: 1 } });
  await steer({ suspended: true });
  expect(outcome(await renew(hold))).toBe("403 suspended");
  expect(outcome(await tryAcquire({ tenant }))).toBe("403 suspended");
  expect(await settle(hold)).toEqual({ counted: true });
});

test("a wrong field is named, and changes nothing", async () => {
  const { id: tenant, manager } = await rig.tenant();
  for (const [wrong, place] of [
    [{ tenant: "" }, "tenant"],
    [{ route: "none" }, "route: "],
    [{ class: "none" }, "class: "],
    [{ cost: 0 }, "cost"],
    [{ ttl: "2h" }, "ttl"],
    [{ reserve: { tokens: -1 } }, "reserve.tokens"],
    [{ waitMs: 5 }, "waitMs"],
  ])
    expectBadRequest(await tryAcquire({ tenant, ...wrong }), place);
  expect((await manager.limit("rate")).remaining).toBe(100);

  const { id } = await acquire({ tenant, reserve: { tokens: 600 } });
  for (const wrong of [{ tokens: -5 }, { tokens: 1e15 }, { spend: -1 }, { spend: "1" }]) {
    const answer = await service().send("POST", `/holds/${id}/settle`, wrong);
    expectBadRequest(answer, Object.keys(wrong)[0]);
  }
  const both = { unused: true, tokens: 5 };
  expectBadRequest(await service().send("POST", `/holds/${id}/settle`, both), "unused: ");
  expect(await manager.limit("tokens")).toMatchObject({ held: 600 });
  const unmetered = await acquire({ tenant: randomUUID(), plan: "slotted", route: "plain" });
  const answer = await service().send("POST", `/holds/${unmetered.id}/settle`, { tokens: 5 });
  expectBadRequest(answer, "reserve");
});

test("an id that the gateway did not make is 404, and a tenant's token opens nothing", async () => {
  const { id: tenant, manager } = await rig.tenant();
  const [one, other] = [
    await acquire({ tenant, reserve: {} }),
    await acquire({ tenant: "other", reserve: {} }),
  ];
  for (const id of ["none", `${other.id.split(".")[0]}.${one.id.split(".")[1]}`])
    for (const verb of ["settle", "renew"])
      expect(await service().outcome("POST", `/holds/${id}/${verb}`)).toBe("404 not_found");
  const asTenant = rig.api(manager.headers, "/service");
  expect(await asTenant.outcome("POST", "/acquire", { tenant })).toBe("401 unauthorized");
});

test("the client settles a permit when its block is left, and throws a typed refusal", async () => {
  const { id: tenant, manager } = await rig.tenant();
  const work = { tenant, reserve: { tokens: 600 } };
  {
    await using permit = await limiter().acquire(work);
    expect(permit).toMatchObject({ tenant, plan: "test", route: "app" });
    const error = await limiter()
      .acquire(work)
      .catch((it) => it);
    expect(error).toBeInstanceOf(RefusalError);
    expect(error).toMatchObject({ code: "budget_held", status: 429, violated: ["tokens"] });
    expect(error.retryAfterMs).toBeGreaterThan(0);
    permit.reportUsage({ tokens: 40 });
  }
  expect((await manager.limit("tokens")).remaining).toBe(960);
});

test("a hold keeps its slot of a limit over everyone", async () => {
  const hold = await acquire({ tenant: randomUUID(), route: "shared" });
  const rival = () => tryAcquire({ tenant: randomUUID(), route: "shared" });
  expect(outcome(await rival())).toBe("503 overloaded");
  expect((await renew(hold)).status).toBe(200);
  await settle(hold);
  expect((await rival()).status).toBe(200);
});
