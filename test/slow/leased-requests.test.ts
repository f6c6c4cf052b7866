import { expect, test } from "vitest";
import { ADOPT_AFTER_MS } from "../../src/core/limits/lease.ts";
import { sleep } from "../../src/lib/util/sleep.ts";
import { ADMIN_TOKEN, useApi } from "../support/api.ts";
import { tally } from "../support/caller.ts";
import { SSE } from "../support/events.ts";
import { scrape } from "../support/metrics.ts";
import { eventually } from "../support/wire.ts";

const QUOTA = 100_000;

const rig = useApi(() => ({
  plans: {
    test: {
      limits: {
        quota: { requests: `${QUOTA}/total` },
        inflight: { concurrent: 40 },
        streams: { streams: 40 },
      },
    },
  },
  routes: [
    { name: "read", path: "/read", upstream: "mock", facts: { tool: "body:/tool" } },
    { name: "rest", path: "/*", upstream: "mock" },
  ],
}));

const post = (json) => ({
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify(json),
});
const remainingOf = async (caller, name) => (await caller.limit(name)).remaining;

/** Keeps a caller busy until `open` gets a request through on a lease. `close` ends one that missed. */
async function onLease(tenant, caller, open, close = () => {}) {
  for (let tries = 0; tries < 30; tries++) {
    await caller.inTurn(30, "/");
    const asks = await rig.gateway.asksOfTenant(tenant.id);
    const opened = await open();
    if ((await rig.gateway.asksOfTenant(tenant.id)) === asks) return opened;
    close(opened);
  }
  throw new Error("No request was admitted on a lease");
}

test("POSTs of many users to new URLs share a lease, and each is counted once", async () => {
  const tenant = await rig.tenant();
  const users = await Promise.all(["ann", "bob", "cy", "di"].map((sub) => tenant.user(sub)));
  const leased = async () =>
    (await scrape(rig.gateway)).sum("edge_decisions_total", { by: "lease" });
  const before = await leased();
  const statuses = await Promise.all(
    users.map(async (user, index) => {
      const seen = [];
      for (let at = 0; at < 100; at++)
        seen.push(await user.status(`/${index}/${at}`, post({ at })));
      return seen;
    }),
  );
  expect(tally(statuses.flat())).toEqual({ 200: 400 });
  const asks = await rig.gateway.asksOfTenant(tenant.id);
  expect(asks).toBeLessThan(200);
  await eventually(leased).toBe(before + 400 - asks);
  await eventually(() => remainingOf(tenant.manager, "quota")).toBe(QUOTA - 400);
  await eventually(async () => (await tenant.manager.api.get("/usage")).totals.requests).toBe(400);
});

test("a tenant's own limit on each user of one path holds exactly under leases", async () => {
  const tenant = await rig.tenant();
  const limit = { requests: "150/total", per: "user", when: { path: "/search/*" } };
  await tenant.manager.api.put("/limits/search", limit);
  const [ann, bob] = await Promise.all([tenant.user("ann"), tenant.user("bob")]);
  const runs = await Promise.all([
    ann.inTurn(200, "/search/a"),
    bob.inTurn(200, "/search/b"),
    ann.inTurn(200, "/other"),
  ]);
  expect(runs.map((statuses) => tally(statuses)[200])).toEqual([150, 150, 200]);
  expect(await rig.gateway.asksOfTenant(tenant.id)).toBeLessThan(500);
});

test("a request with a large body that was read is decided by the object", async () => {
  const tenant = await rig.tenant();
  const caller = await tenant.user("ann");
  await onLease(tenant, caller, () => caller.status("/read", post({ tool: "a" })));
  const asks = await rig.gateway.asksOfTenant(tenant.id);
  expect(await caller.status("/read", post({ tool: "a", text: "x".repeat(70_000) }))).toBe(200);
  expect(await rig.gateway.asksOfTenant(tenant.id)).toBe(asks + 1);
});

test("a leased request whose answer is a stream holds both slots to its end, and is listed", async () => {
  const tenant = await rig.tenant();
  const caller = await tenant.user("ann");
  async function open() {
    const arrival = new Promise((arrive) => caller.willReply(arrive));
    const answer = caller.fetch("/");
    const response = await arrival;
    response.writeHead(200, { "content-type": SSE }).write("data: 1\n\n");
    return { response, answer: await answer };
  }
  const { response, answer } = await onLease(tenant, caller, open, (it) => it.response.end());
  const free = async () => [
    await remainingOf(caller, "inflight"),
    await remainingOf(caller, "streams"),
  ];
  await sleep(2 * ADOPT_AFTER_MS);
  await eventually(free).toEqual([39, 39]);
  expect((await tenant.manager.api.get("/streams")).streams).toHaveLength(1);

  response.end("data: 2\n\n");
  expect(await answer.text()).toContain("data: 2");
  await eventually(free).toEqual([40, 40]);
});

test("a proxy's questions about a busy tenant share a lease, which holds no slots", async () => {
  const { id, manager, steer } = await rig.tenant();
  await steer({ limits: { quota: { requests: "300/total" }, inflight: { concurrent: 0 } } });
  const headers = {
    "sluice-service-token": ADMIN_TOKEN,
    "x-forwarded-method": "GET",
    "x-forwarded-uri": "/orders",
  };
  const ask = (count) => manager.inTurn(count, "/_sluice/service/forward-auth", { headers });
  expect(tally(await ask(200))).toEqual({ 200: 200 });
  expect(await rig.gateway.asksOfTenant(id)).toBeLessThan(150);
  // The same request at the gate needs a slot, so that lease must not admit it.
  expect(await manager.outcome("/orders")).toBe("429 cost_exceeds_limit");
  expect(tally(await ask(120))).toEqual({ 200: 100, 429: 20 });
});
