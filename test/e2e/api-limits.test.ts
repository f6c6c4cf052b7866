import { describe, expect, test } from "vitest";
import { expectBadRequest, HOSTILE_NAMES, useApi } from "../support/api.ts";
import { tally, toolCall } from "../support/caller.ts";
import { jobRoute } from "../support/jobs.ts";
import { ask, llmRoutes } from "../support/llm-rig.ts";
import { silence } from "../support/pools.ts";

const OWN_LIMITS_MAX = 32;
const HOUR_MS = 3_600_000;

const rig = useApi(() => ({
  plans: { small: { limits: { rate: { requests: "5/h" } } }, unlimited: {} },
  routes: [
    ...llmRoutes("llm"),
    jobRoute("work"),
    { name: "mcp", path: "/mcp", upstream: "mock", protocol: "mcp" },
    { name: "tool", path: "/tool", upstream: "mock", facts: { tool: "header:x-tool" } },
    { name: "rest", path: "/*", upstream: "mock" },
  ],
}));

/** A tenant whose manager has set the limit `cap`. */
async function capped(limit, plan) {
  const tenant = await rig.tenant({ plan });
  await tenant.manager.api.put("/limits/cap", limit);
  return tenant;
}

async function ownNames({ manager }) {
  const { limits } = await manager.api.get("/limits");
  return limits.filter(({ source }) => source === "own").map(({ name }) => name);
}

describe("a conditional change", () => {
  const withHeaders = ({ manager }, headers) => rig.api({ ...manager.headers, ...headers }, "/v1");
  const FREE = { "if-none-match": "*" };

  test("lets one of many take a free name, and tells the others what is there", async () => {
    const tenant = await rig.tenant();
    const add = (streams) => withHeaders(tenant, FREE).send("PUT", "/limits/cap", { streams });
    const answers = await Promise.all([1, 2, 3, 4].map(add));
    const { version, definition } = await tenant.manager.limit("cap");
    expect(answers.filter(({ status }) => status === 200)).toHaveLength(1);
    const refused = answers.filter(({ status }) => status === 412);
    expect(refused.map(({ body }) => body.current)).toEqual(Array(3).fill({ version, definition }));
    expect((await add(definition.streams)).status).toBe(200);
  });

  test.each([{}, { team: "a" }])("replaces or deletes only the version read: %j", async (when) => {
    const tenant = await capped({ spend: "5/month", when });
    const asOfNow = async () => {
      const { version } = await tenant.manager.limit("cap");
      return withHeaders(tenant, { "if-match": `"${version}"` });
    };
    const stale = await asOfNow();
    await stale.put("/limits/cap", { spend: "6/month", when });
    const late = ["PUT", "/limits/cap", { spend: "7/month", when }];
    expect(await stale.outcome(...late)).toBe("412 precondition_failed");
    expect(await stale.outcome("DELETE", "/limits/cap")).toBe("412 precondition_failed");
    expect((await tenant.manager.limit("cap")).limit).toBe(6);
    const fresh = await asOfNow();
    await fresh.delete("/limits/cap");
    expect(await fresh.outcome(...late)).toBe("412 precondition_failed");
    expect(await ownNames(tenant)).toEqual([]);
  });

  test.each([
    [{ "if-match": '"a", "b"' }, "If-Match"],
    [{ "if-match": '""' }, "If-Match"],
    [{ "if-none-match": '"a"' }, "If-None-Match"],
    [{ ...FREE, "if-match": "*" }, "If-None-Match"],
  ])("refuses %j", async (headers, place) => {
    const api = withHeaders(await rig.tenant(), headers);
    expectBadRequest(await api.send("PUT", "/limits/cap", { streams: 1 }), place);
  });

  test("of the operator's applies whole or not at all, and sees the plan's and dropped limits", async () => {
    const tenant = await rig.tenant();
    await tenant.steer({ plan: "small" });
    const { version, plan_definition } = await tenant.manager.limit("rate");
    expect(plan_definition).toEqual({ requests: "5/h" });
    const override = (rate, expected, more) =>
      tenant.operator.send("PATCH", "", {
        limits: { rate },
        if_match: { rate: expected },
        ...more,
      });

    const taken = await override({ requests: "1/h" }, null, { suspended: true });
    expect(taken.body.current).toEqual({ version, definition: plan_definition });
    expect((await tenant.operator.get("")).suspended).toBe(false);
    expect((await override(false, version)).status).toBe(200);
    expect((await override(false, version)).status).toBe(200);
    expect((await override({ requests: "9/h" }, null)).status).toBe(412);
    const { current } = (await override({ requests: "9/h" }, version)).body;
    expect(current).toEqual({ version: "dropped", definition: false });
    expect((await override({ requests: "9/h" }, current.version)).status).toBe(200);
    expect((await override(null, "dropped")).status).toBe(412);
    expect((await tenant.manager.limit("rate")).limit).toBe(9);
  });
});

describe("the listing", () => {
  test("finds the limits for single callers, for a manager alone", async () => {
    const tenant = await capped({ streams: 1 }, "small");
    const whens = { a: { team: "Research" }, b: { user: "boss" }, search: { team: "100%" } };
    for (const [name, when] of Object.entries(whens))
      await tenant.manager.api.put(`/limits/${name}`, { streams: 1, when });
    const found = async (query) =>
      (await tenant.manager.api.get(`/limits?${query}`)).limits.map(({ name }) => name);
    expect(await found("for=any")).toEqual(["a", "b", "search"]);
    expect(await found("for=any&cursor=a&limit=1")).toEqual(["b"]);
    expect(await found("for=team")).toEqual(["a", "search"]);
    expect(await found("q=SEARCH")).toEqual(["a", "search"]);
    expect(await found("q=%25")).toEqual(["search"]);
    expect(await found("for=user&q=search")).toEqual([]);
    const { id } = (await tenant.key({ name: "Nightly build" })).made;
    await tenant.manager.api.put("/limits/c", { streams: 1, when: { key: id } });
    expect(await found("q=nightly+b")).toEqual(["c"]);
    const ann = await tenant.user("ann");
    expect(await ann.api.outcome("GET", "/limits?for=any")).toBe("403 forbidden");
    expectBadRequest(await tenant.manager.api.send("GET", "/limits?for=any&user=ann"), "for");
  });

  test("gives each limit's source, what remains for this caller, and when it resets", async () => {
    const definition = { requests: "2/h", per: "user", when: { route: "rest" } };
    const tenant = await capped(definition, "small");
    await tenant.steer({ limits: { seats: { concurrent: 3 } } });
    const ann = await tenant.user("ann");
    await ann.status("/");

    const { limits, ...subject } = await ann.api.get("/limits");
    const named = Object.fromEntries(limits.map((limit) => [limit.name, limit]));
    expect(subject).toEqual({
      tenant: tenant.id,
      plan: "small",
      user: "ann",
      manager: false,
      suspended: false,
    });
    expect(named).toMatchObject({
      rate: { source: "plan", limit: 5, remaining: 4, algorithm: "token-bucket" },
      seats: { source: "operator", meter: "concurrent", definition: { concurrent: 3 } },
      cap: { source: "own", meter: "requests", remaining: 1, period_ms: HOUR_MS, definition },
    });
    expect(named.cap.reset_ms).toBeGreaterThan(HOUR_MS / 2 - 60_000);
    expect(named.cap.reset_ms).toBeLessThanOrEqual(HOUR_MS / 2);
    expect(await tenant.manager.limit("cap")).toMatchObject({ remaining: 2 });
    expect(await tenant.manager.api.get("/limits")).toMatchObject({ manager: true });
  });
});

describe("an own limit", () => {
  test.for(["small", "unlimited"])("holds from the next request on the %s plan", async (plan) => {
    const { manager } = await rig.tenant({ plan });
    expect(await manager.status("/")).toBe(200);
    const listing = await manager.api.put("/limits/cap", { requests: "1/h" });
    expect(listing.limits.at(-1)).toMatchObject({ name: "cap", source: "own", remaining: 1 });

    expect(await manager.status("/")).toBe(200);
    const { status, headers, body } = await manager.send("/");
    expect([status, body["violated-policies"]]).toEqual([429, ["cap"]]);
    expect(headers.ratelimit).toContain('"cap";r=0');

    await manager.api.delete("/limits/cap");
    expect(await manager.status("/")).toBe(200);
  });

  test.for([
    ["tokens", { tokens: "5/h" }, ask("chat"), "cost_exceeds_limit"],
    ["spend", { spend: "0.001/total" }, ask("chat"), /cost_exceeds_limit|balance_exhausted/],
    ["concurrent", { concurrent: 0 }, ["/"], /cap/],
    ["streams", { streams: 0 }, ["/", { headers: { accept: "text/event-stream" } }], /cap/],
    ["jobs", { jobs: 0 }, ["/work/", { method: "POST", body: "x" }], /cap/],
  ])("may count %s", async ([, limit, [path, init], words]) => {
    const { manager } = await capped(limit);
    const { status, body } = await manager.send(path, init);
    expect(status).toBe(429);
    expect(JSON.stringify(body)).toMatch(words);
    expect(manager.calls()).toEqual([]);
  });

  test("counts the jobs that wait", async () => {
    const { manager } = await capped({ jobs: 1 });
    manager.willReply(silence);
    const id = await manager.submit("/work/");
    expect((await manager.post("/work/")).body.code).toBe("too_many_jobs");
    expect(await manager.limit("cap")).toMatchObject({ remaining: 0 });
    await manager.cancel(id);
  });

  const asUser = (tenant, name) => tenant.user(name).then((user) => () => user.status("/"));
  const asKey = (tenant) => tenant.key().then((holder) => () => holder.status("/"));
  const callingTool = (tenant, name) => async () =>
    (await tenant.manager.rpc("/mcp", toolCall(name))).status;
  const askingModel = (tenant, name) => () =>
    tenant.manager.status(...ask("chat", { model: `big-${name}` }));

  test.for([
    ["per user", { per: "user" }, asUser, [200, 429]],
    ["per key", { per: "key" }, asKey, [200, 429]],
    ["per tool", { per: "tool" }, callingTool, [200, 429]],
    ["per model", { per: "model" }, askingModel, [200, 429]],
    ["for one tool", { when: { tool: "a" } }, callingTool, [200, 200]],
    ["for one model", { when: { model: "big-a" } }, askingModel, [200, 200]],
  ])(
    "%s never repeats one caller's refusal to another",
    async ([, { per, when }, caller, expected]) => {
      const tenant = await capped({ requests: "1/h", per, when });
      const [a, b] = [await caller(tenant, "a"), await caller(tenant, "b")];
      expect([await a(), await a(), await a()]).toEqual([200, 429, 429]);
      expect([await b(), await b()]).toEqual(expected);
      expect(await a()).toBe(429);
    },
  );

  test("admits exactly its amount of many at once", async () => {
    const { manager } = await capped({ requests: "7/h" });
    expect(tally(await manager.atOnce(30, "/"))).toEqual({ 200: 7, 429: 23 });
    expect(await manager.remaining("requests")).toBe(993);
  });

  test("keeps what was spent when it is changed, and a raise holds at once", async () => {
    const { manager } = await capped({ requests: "2/day" });
    expect(await manager.inTurn(3, "/")).toEqual([200, 200, 429]);
    await manager.api.put("/limits/cap", { requests: "3/day" });
    expect(await manager.inTurn(2, "/")).toEqual([200, 429]);
  });

  test("in shadow mode counts and refuses nobody", async () => {
    const { manager } = await capped({ requests: "1/h", mode: "shadow" });
    expect(await manager.inTurn(3, "/")).toEqual([200, 200, 200]);
    expect(await manager.limit("cap")).toMatchObject({ mode: "shadow", remaining: 0 });
  });

  test("binds no other tenant", async () => {
    const [tenant, other] = [await capped({ requests: "0/h" }), await rig.tenant()];
    expect([await tenant.manager.status("/"), await other.manager.status("/")]).toEqual([429, 200]);
  });

  test("survives SIGKILL with what it has spent", async () => {
    const { manager } = await capped({ requests: "2/h" });
    await manager.inTurn(2, "/");
    await rig.gateway.crashAndRestart();
    expect(await manager.status("/")).toBe(429);
    expect(await manager.limit("cap")).toMatchObject({ definition: { requests: "2/h" } });
  });
});

describe("the plan's limit", () => {
  test.for([
    ["a larger amount", { requests: "1000/s" }],
    ["shadow mode", { requests: "5/h", mode: "shadow" }],
    ["another partition", { requests: "5/h", per: "user" }],
    ["another meter", { concurrent: 100 }],
  ])("is neither loosened nor refilled by an own one of its name with %s", async ([, limit]) => {
    const { manager } = await rig.tenant({ plan: "small" });
    await manager.inTurn(3, "/");
    await manager.api.put("/limits/rate", limit);
    expect(await manager.inTurn(3, "/")).toEqual([200, 200, 429]);

    await manager.api.delete("/limits/rate");
    expect(await manager.status("/")).toBe(429);
    await manager.api.put("/limits/rate", limit);
    expect(await manager.status("/")).toBe(429);
  });

  test("cannot be deleted by the tenant, and nor can the operator's", async () => {
    const tenant = await rig.tenant({ plan: "small" });
    await tenant.steer({ limits: { extra: { requests: "1/h" } } });
    for (const name of ["rate", "extra"]) {
      expect(await tenant.manager.api.outcome("DELETE", `/limits/${name}`)).toBe("404 not_found");
    }
    expect(await tenant.manager.inTurn(2, "/")).toEqual([200, 429]);
  });
});

test("simultaneous edits by a manager and the operator lose none", async () => {
  const tenant = await rig.tenant({ plan: "unlimited" });
  const names = (prefix) => Array.from({ length: 8 }, (_, index) => prefix + index);
  const limit = { requests: "9/h" };
  await Promise.all([
    ...names("own").map((name) => tenant.manager.api.put(`/limits/${name}`, limit)),
    ...names("set").map((name) => tenant.steer({ limits: { [name]: limit } })),
    tenant.steer({ plan: "small" }),
  ]);
  await rig.gateway.abortTenant(tenant.id);

  const { limits } = await tenant.manager.api.get("/limits");
  const expected = [...names("own"), "rate", ...names("set")];
  expect(limits.map(({ name }) => name).toSorted()).toEqual(expected);
  expect((await tenant.manager.api.get("/audit")).entries).toHaveLength(17);
});

describe("bad input", () => {
  test.for([
    [{ requests: "5/fortnight" }, "requests"],
    [{ requests: "-1/s" }, "requests"],
    [{ requests: 5 }, "requests"],
    [{ concurrent: 1.5 }, "concurrent"],
    [{ requests: "5/s", brust: 9 }, "burst"],
    [{ requests: "5/s", per: "planet" }, "per"],
    [{ requests: "5/s", when: { colour: "red" } }, "when"],
    [{ requests: "5/s", when: { route: "nowhere" } }, "when.route"],
    [{ requests: "5/s", algorithm: "guess" }, "algorithm"],
    [{ requests: "5/s", tokens: "5/s" }, "meter"],
    [{}, "meter"],
    ['{"requests":"5/s","__proto__":{"mode":"shadow"}}', "__proto__"],
    ["null", ""],
    ["[]", ""],
  ])("%j is 400 about %j, and changes nothing", async ([body, place]) => {
    const { manager } = await capped({ requests: "1/h" });
    const before = await manager.api.get("/limits");
    expectBadRequest(await manager.api.send("PUT", "/limits/cap", body), place);
    expect(await manager.api.get("/limits")).toEqual(before);
    expect((await manager.api.get("/audit")).entries).toHaveLength(1);
  });

  test.for([...HOSTILE_NAMES, 'a"b', "n".repeat(65)])("%j is not a limit's name", async (name) => {
    const tenant = await rig.tenant();
    const path = `/limits/${encodeURIComponent(name)}`;
    expectBadRequest(await tenant.manager.api.send("PUT", path, { requests: "1/h" }), "name");
    expect(await ownNames(tenant)).toEqual([]);
  });

  test.for(["constructor", "toString", "n".repeat(64)])("%j is a name like any", async (name) => {
    const { manager } = await rig.tenant();
    expect(await manager.api.outcome("DELETE", `/limits/${name}`)).toBe("404 not_found");
    await manager.api.put(`/limits/${name}`, { requests: "1/h" });
    expect(await manager.inTurn(2, "/")).toEqual([200, 429]);
  });

  test.for([...HOSTILE_NAMES, "${JWT_SECRET}"])("%j stays text in a pattern", async (tool) => {
    const definition = { requests: "0/h", when: { tool } };
    const { manager } = await capped(definition);
    expect((await manager.limit("cap")).definition).toEqual(definition);
    expect((await manager.rpc("/mcp", toolCall(tool))).status).toBe(429);
    expect((await manager.rpc("/mcp", toolCall("other"))).status).toBe(200);
  });

  test.for(["{bad", '{"requests":"5/s"'])("%j is 400 as broken JSON", async (text) => {
    const { api } = (await rig.tenant()).manager;
    expect(await api.outcome("PUT", "/limits/cap", text)).toBe("400 broken_json");
  });

  test("a definition cannot be of any size", async () => {
    const tenant = await rig.tenant();
    const limit = { requests: "1/h", when: { tool: "t".repeat(500_000) } };
    const { status } = await tenant.manager.api.send("PUT", "/limits/cap", limit);
    expect(status).toBeOneOf([400, 413]);
    expect(await ownNames(tenant)).toEqual([]);
  });

  test(`a tenant has at most ${OWN_LIMITS_MAX} own limits, and can still change those`, async () => {
    const tenant = await rig.tenant();
    const put = (name) => tenant.manager.api.outcome("PUT", `/limits/${name}`, { concurrent: 9 });
    const names = Array.from({ length: OWN_LIMITS_MAX + 2 }, (_, index) => `n${index}`);
    const outcomes = await Promise.all(names.map(put));
    expect(tally(outcomes)).toEqual({ 200: OWN_LIMITS_MAX, "409 conflict": 2 });

    const [kept] = await ownNames(tenant);
    expect(await put(kept)).toBe("200");
    await tenant.manager.api.delete(`/limits/${kept}`);
    expect([await put("another"), await put(kept)]).toEqual(["200", "409 conflict"]);
  });
});

test("an own limit keeps its count through a new amount, and starts afresh under a new per", async () => {
  const { manager } = await rig.tenant({ plan: "unlimited" });
  const remainingAfter = async (limit) =>
    (await manager.api.put("/limits/cap", limit)).limits[0].remaining;
  await remainingAfter({ requests: "5/total" });
  await manager.send("/");
  expect(await remainingAfter({ requests: "9/total" })).toBe(8);
  await remainingAfter({ requests: "9/total", per: "user" });
  expect(await remainingAfter({ requests: "9/total" })).toBe(9);
});

test("an own limit keeps its count through another period, and the change back", async () => {
  const { manager } = await rig.tenant({ plan: "unlimited" });
  const remainingAfter = async (requests) =>
    (await manager.api.put("/limits/cap", { requests })).limits[0].remaining;
  await remainingAfter("5/total");
  await manager.send("/");
  await remainingAfter("100000/s");
  await manager.send("/");
  expect(await remainingAfter("5/total")).toBe(3);
});

describe("one caller's count", () => {
  const PER_USER = { requests: "1/h", per: "user" };
  const remaining = async (api, query) =>
    (await api.get(`/limits?${query}`)).limits.find(({ name }) => name === "cap").remaining;

  /** A tenant under the operator's limit `cap`, of which Ann and Bob have each used one request. */
  async function spent(cap = PER_USER) {
    const tenant = await rig.tenant({ plan: "unlimited" });
    await tenant.steer({ limits: { cap } });
    const [ann, bob] = [await tenant.user("ann"), await tenant.user("bob")];
    expect([await ann.status("/"), await bob.status("/")]).toEqual([200, 200]);
    return { ...tenant, ann, bob };
  }

  test.each(["manager", "operator"])("is read, explained and reset by the %s", async (who) => {
    const { ann, bob, manager, operator } = await spent();
    const api = who === "manager" ? manager.api : operator;
    expect(await api.get("/limits?user=ann")).toMatchObject({
      user: "ann",
      limits: [{ remaining: 0, count_of: { user: "ann" } }],
    });
    expect(await remaining(api, "user=cy")).toBe(1);
    const refused = { admitted: false, refusal: { code: "rate_limited" } };
    expect(await api.post("/explain?user=ann", { path: "/" })).toMatchObject(refused);
    expect(await api.post("/explain", { path: "/", user: "ann" })).toMatchObject(refused);
    expect((await api.post("/explain", { path: "/", user: "cy" })).admitted).toBe(true);

    expect(await ann.status("/")).toBe(429);
    const listing = await api.post("/limits/cap/reset?user=ann");
    expect(listing).toMatchObject({ user: "ann", limits: [{ remaining: 1 }] });
    expect([await ann.inTurn(2, "/"), await bob.status("/")]).toEqual([[200, 429], 429]);
    await api.post("/limits/cap/reset", { user: "bob" });
    expect([await ann.status("/"), await bob.status("/")]).toEqual([429, 200]);
    expect((await api.get("/audit")).entries[0]).toMatchObject({
      action: "limit.reset",
      target: "cap",
      before: { user: "bob", remaining: 0 },
      after: { user: "bob", remaining: 1 },
    });
  });

  test("is not reset, nor any other, by a selector that does not fit", async () => {
    const { operator } = await spent();
    await operator.patch("", { limits: { pair: { requests: "5/h", per: ["user", "tool"] } } });
    const reset = (tail, body) => operator.send("POST", `/limits/${tail}`, body);
    expectBadRequest(await reset("cap/reset?team=ops"), "team");
    expectBadRequest(await reset("cap/reset?user=ann&tool=search"), "tool");
    expectBadRequest(await reset("pair/reset?user=ann"), "tool");
    expectBadRequest(await reset("cap/reset?user="), "user");
    expectBadRequest(await reset("cap/reset?user=ann&user=bob"), "user");
    expectBadRequest(await reset("cap/reset?user=ann", { user: "bob" }), "user");
    expectBadRequest(await reset("cap/reset?usr=ann"), "usr");
    expectBadRequest(await reset("cap/reset", { session: "s" }), "session");
    expectBadRequest(await reset("cap/reset", { user: null }), "user");
    expect([await remaining(operator, "user=ann"), await remaining(operator, "user=bob")]).toEqual([
      0, 0,
    ]);
  });

  test("is closed to other callers, and a manager resets nothing that would loosen its plan", async () => {
    const { ann, manager, operator, key } = await spent();
    expect(await remaining(ann.api, "user=ann")).toBe(0);
    expect(await ann.api.outcome("GET", "/limits?user=bob")).toBe("403 forbidden");
    expect(await ann.api.outcome("POST", "/explain", { path: "/", team: "x" })).toBe(
      "403 forbidden",
    );
    expect(await ann.api.outcome("POST", "/limits/cap/reset?user=ann")).toBe("403 forbidden");

    const limits = {
      credit: { requests: "5/total", per: "user" },
      tools: { requests: "5/h", per: "tool" },
      teams: { requests: "5/h", per: "team" },
    };
    await operator.patch("", { limits });
    for (const tail of ["cap/reset", "credit/reset?user=ann", "tools/reset?tool=search"])
      expect(await manager.api.outcome("POST", `/limits/${tail}`)).toBe("403 forbidden");
    const lead = await key({ manage: true, team: "ops" });
    expect(await lead.api.outcome("POST", "/limits/teams/reset?team=ops")).toBe("403 forbidden");
    await manager.api.post("/limits/teams/reset?team=ops");
  });

  test("of a key comes with the key's user and team, and the limits that are for them", async () => {
    const { manager, key } = await capped({ requests: "1/h", when: { team: "ops" } }, "unlimited");
    const holder = await key({ user: "ann", team: "ops" });
    const { id } = holder.made;
    expect(await holder.status("/")).toBe(200);
    expect(await manager.api.get(`/limits?key=${id}`)).toMatchObject({
      user: "ann",
      team: "ops",
      limits: [{ name: "cap", remaining: 0 }],
    });
    expect((await manager.api.post("/explain", { path: "/", key: id })).admitted).toBe(false);
    expect((await manager.api.get("/limits?team=sales")).limits).toEqual([]);
    expect(await manager.api.outcome("GET", "/limits?key=none")).toBe("404 not_found");
    await manager.api.post("/limits/cap/reset");
    expect(await holder.status("/")).toBe(200);
  });

  test("is reset by the name of the one team that its limit is for, if the limit is the tenant's own", async () => {
    const forOps = { requests: "1/h", when: { team: "ops" } };
    const { manager, operator, user } = await capped(forOps, "unlimited");
    await operator.patch("", { limits: { ceiling: { ...forOps, requests: "2/h" } } });
    const ann = await user("ann", { team: "ops" });
    expect(await ann.inTurn(2, "/")).toEqual([200, 429]);
    expectBadRequest(await manager.api.send("POST", "/limits/cap/reset?team=sales"), "team");
    await manager.api.post("/limits/cap/reset?team=ops");
    expect(await ann.status("/")).toBe(200);
    expect(await manager.api.outcome("POST", "/limits/ceiling/reset?team=ops")).toBe(
      "403 forbidden",
    );
  });

  test("of a tool is read and reset apart from the others, and explained by its call", async () => {
    const { manager } = await capped({ requests: "1/h", per: "tool" }, "unlimited");
    for (const tool of ["search", "fetch"]) await manager.rpc("/mcp", toolCall(tool));
    const question = { method: "POST", path: "/mcp", body: toolCall("search") };
    expect((await manager.api.post("/explain?tool=search", question)).admitted).toBe(false);
    expectBadRequest(await manager.api.send("POST", "/explain?tool=fetch", question), "tool");
    const named = await manager.api.post("/explain", { path: "/tool", tool: "search" });
    expect(named.admitted).toBe(false);
    await manager.api.post("/limits/cap/reset?tool=search");
    expect(await remaining(manager.api, "tool=search")).toBe(1);
    expect(await remaining(manager.api, "tool=fetch")).toBe(0);
  });
});
