import { describe, expect, test } from "vitest";
import { credentials, expectBadRequest, useApi } from "../support/api.ts";

const BILLING_TOKEN = "the token of a billing system in tests 0123456789";
const facts = { model: "header:x-model", session: "header:x-session" };
const rig = useApi(() => ({
  plans: {
    open: {},
    users: { limits: { each: { requests: "3/h", per: "user" }, all: { requests: "99/h" } } },
    models: { limits: { each: { requests: "3/h", per: "model" } } },
    sessions: { limits: { each: { requests: "3/h", per: "session" } } },
    keys: { limits: { each: { requests: "3/h", per: "key" } } },
    roomy: { limits: { each: { requests: "30/h", per: "key" } } },
    busy: {
      limits: {
        slots: { concurrent: 2, per: "user" },
        budget: { spend: "5/month", per: "user" },
        backlog: { jobs: 4, per: "user" },
      },
    },
  },
  routes: [
    { name: "work", path: "/work", upstream: "mock", jobs: "always" },
    { name: "paid", path: "/paid", upstream: "mock", reserve: { spend: 2 } },
    { name: "rest", path: "/*", upstream: "mock", facts },
  ],
}));

rig.secrets.BILLING_TOKEN = BILLING_TOKEN;

async function send(caller, count, headers = {}) {
  for (let sent = 0; sent < count; sent++) await caller.send("/", { headers });
}
async function fullest(api, name = "each", size = 5) {
  const { limits } = await api.get(`/limits?fullest=${size}`);
  return limits.find((it) => it.name === name).fullest?.counts;
}
const left = (counts) => counts.map((it) => [...Object.values(it.count_of), it.remaining]);

describe("the fullest counts", () => {
  test("are listed in order for a manager and the operator, and follow later calls", async () => {
    const { manager, operator, user } = await rig.tenant({ plan: "users" });
    await send(await user("ann"), 1);
    await send(await user("bob"), 4);
    expect(left(await fullest(manager.api))).toEqual([
      ["bob", 0],
      ["ann", 2],
    ]);
    await send(await user("cy"), 2);
    expect(left(await fullest(operator, "each", 2))).toEqual([
      ["bob", 0],
      ["cy", 1],
    ]);
    expect(await fullest(operator, "all")).toBeUndefined();
    expectBadRequest(await operator.send("GET", "/limits?fullest=21"), "fullest");
  });

  test("are kept from a user and from billing", async () => {
    const { id, user } = await rig.tenant({ plan: "users" });
    await send(await user("bob"), 1);
    expect(await fullest((await user("ann")).api)).toBeUndefined();
    const billing = rig.api(credentials(BILLING_TOKEN), `/admin/tenants/${id}`);
    expect(await fullest(billing)).toBeUndefined();
  });

  test("name a key, and hold it to its own plan", async () => {
    const tenant = await rig.tenant({ plan: "keys" });
    const rich = await tenant.user("rich", { plan: "roomy", scope: "sluice:manage" });
    await send(await tenant.key({ name: "large" }, rich.api), 3);
    await send(await tenant.key({ name: "small" }), 2);
    expect(await fullest(tenant.manager.api)).toMatchObject([
      { key_name: "small", size: 3, remaining: 1 },
      { key_name: "large", size: 30, remaining: 27 },
    ]);
  });

  test("include slots, holds and jobs", async () => {
    const { manager, user } = await rig.tenant({ plan: "busy" });
    const [ann, bob] = [await user("ann"), await user("bob")];
    await ann.stream("/paid");
    const running = new Promise((arrive) => bob.willReply(arrive));
    await bob.send("/work", { method: "POST" });
    const response = await running;
    expect(left(await fullest(manager.api, "slots"))).toEqual([["bob", 1]]);
    expect(await fullest(manager.api, "budget")).toMatchObject([{ remaining: 3, held: 2 }]);
    expect(left(await fullest(manager.api, "backlog"))).toEqual([["bob", 3]]);
    response.end();
  });

  test("can each be reset by id, also a session's, which stays secret", async () => {
    const { manager, operator } = await rig.tenant({ plan: "sessions" });
    await send(manager, 3, { "x-session": "secret-one" });
    await send(manager, 2, { "x-session": "secret-two" });
    const [first, second] = await fullest(operator);
    const reset = { source: "plan", count: first.id };
    expect(await manager.api.outcome("POST", "/limits/each/reset", reset)).toBe("403 forbidden");
    await operator.post("/limits/each/reset", reset);
    expect(left(await fullest(operator))).toEqual(left([second]));
    expect(await operator.outcome("POST", "/limits/each/reset", reset)).toBe("404 not_found");
    const { entries } = await operator.get("/audit");
    expect(entries[0].after).toEqual({ session: first.count_of.session, remaining: 3 });
    expect(JSON.stringify([first, entries])).not.toContain("secret");
  });

  test.each([
    ["users", true],
    ["models", false],
  ])("of %s say whether a manager may reset them", async (plan, mayReset) => {
    const { manager } = await rig.tenant({ plan });
    await send(manager, 1, { "x-model": "m" });
    const [{ id, may_reset }] = await fullest(manager.api);
    const { status } = await manager.api.send("POST", `/limits/each/reset?source=plan&count=${id}`);
    expect([may_reset, status]).toEqual([mayReset, mayReset ? 200 : 403]);
  });

  test.each([
    ["?count=x", {}, "source"],
    ["?count=x&source=plan&user=ann", {}, "user"],
    ["?source=own", { source: "plan" }, "source"],
  ])("a reset with %s is refused as unclear", async (query, body, place) => {
    const { operator } = await rig.tenant();
    expectBadRequest(await operator.send("POST", `/limits/each/reset${query}`, body), place);
  });
});

test.each([{}, { when: { user: "boss" } }])(
  "an own limit %j with the name of a plan's is told apart, and reset apart",
  async (scope) => {
    const { manager, operator } = await rig.tenant({ plan: "users" });
    await manager.api.put("/limits/all", { requests: "1/h", ...scope });
    await send(manager, 1);
    const { body, headers } = await manager.send("/");
    expect(body["violated-policies"]).toEqual(["own/all"]);
    expect(headers.ratelimit).toMatch(/"all";r=98;.*"own\/all";r=0;/);
    const refusals = async () => (await manager.api.get("/usage")).totals.refusals;
    await expect.poll(refusals, { timeout: 10_000 }).toEqual({ "own/all": 1 });

    await operator.post("/limits/all/reset?source=own");
    const { limits } = await operator.get("/limits");
    const named = limits.filter(({ name }) => name === "all");
    expect(named).toMatchObject([
      { source: "plan", remaining: 98 },
      { source: "own", remaining: 1 },
    ]);
    expect(await operator.outcome("POST", "/limits/each/reset?source=own")).toBe("404 not_found");
  },
);

test("a dropped limit is listed for managers until it is restored", async () => {
  const { manager, steer, user } = await rig.tenant({ plan: "users" });
  expect((await steer({ limits: { each: false } })).dropped).toEqual(["each"]);
  expect((await manager.api.get("/limits")).dropped).toEqual(["each"]);
  expect((await (await user("ann")).api.get("/limits")).dropped).toBeUndefined();
  expect((await steer({ limits: { each: null } })).dropped).toBeUndefined();
});
