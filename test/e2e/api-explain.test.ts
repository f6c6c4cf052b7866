import { describe, expect, test } from "vitest";
import { expectBadRequest, useApi } from "../support/api.ts";
import { MCP_HEADERS, toolCall } from "../support/caller.ts";
import { SSE } from "../support/events.ts";
import { jobRoute } from "../support/jobs.ts";
import { ask, LIMITS, llmRoutes } from "../support/llm-rig.ts";
import { silence } from "../support/pools.ts";

const rig = useApi((url) => ({
  plans: {
    test: {
      models: ["big-*"],
      limits: {
        ...LIMITS,
        search: { requests: "1/h", per: "user", when: { tool: "search" } },
        viewers: { streams: 1 },
        backlog: { jobs: 1 },
        trial: { requests: "0/h", mode: "shadow", when: { route: "heavy" } },
      },
    },
  },
  upstreams: { pool: { url, capacity: { concurrent: 9 }, classes: { batch: {} } } },
  routes: [
    ...llmRoutes("llm"),
    jobRoute("work"),
    { name: "mcp", path: "/mcp", upstream: "mock", protocol: "mcp" },
    { name: "heavy", path: "/heavy", upstream: "pool", class: "batch", cost: 3 },
    { name: "home", path: "/", upstream: "mock" },
  ],
}));

const explain = (caller, [path, init]) => caller.api.post("/explain", { path, ...init });
const post = (path, body, headers) => [path, { method: "POST", headers, body }];
const callTool = (name) => post("/mcp", JSON.stringify(toolCall(name)), MCP_HEADERS);
const watch = ["/", { headers: { accept: SSE } }];
const refusing = ({ limits }) => limits.filter((it) => it.refuses).map(({ name }) => name);

test("names the route, the upstream, the class, the cost and each limit that applies", async () => {
  const { manager } = await rig.tenant();
  await manager.api.put("/limits/cap", { requests: "10/h" });
  const explained = await explain(manager, ["/heavy?x=1"]);

  expect(explained).toMatchObject({
    admitted: true,
    route: "heavy",
    upstream: "pool",
    class: "batch",
    job: false,
    cost: { requests: 3 },
    limits: [
      { name: "requests", meter: "requests", source: "plan", cost: 3, remaining: 1000 },
      { name: "trial", mode: "shadow", cost: 3, remaining: 0 },
      { name: "cap", source: "own", cost: 3, remaining: 10, refuses: false },
    ],
  });
  expect(explained).not.toHaveProperty("refusal");
});

test("quotes the tokens and spend that the real request then holds", async () => {
  const { manager } = await rig.tenant();
  const { cost, limits } = await explain(manager, ask("chat"));
  const held = (name) => limits.find((it) => it.name === name).cost;
  expect(cost.tokens).toBeGreaterThan(1000);
  expect(held("tokens")).toBeGreaterThan(cost.tokens);

  manager.willReply(silence);
  const finished = manager.status(...ask("chat"));
  const { response } = await manager.call();
  expect(await manager.remaining("tokens")).toBe(100_000 - held("tokens"));
  expect(await manager.remaining("spend")).toBeCloseTo(10 - held("spend"), 9);
  response.end();
  await finished;
});

test("names the cap that would be sent, or the figures of the budget that would refuse", async () => {
  const { manager } = await rig.tenant();
  expect(await explain(manager, ask("chat", { cap: 200_000 }))).toMatchObject({
    max_output: 50_000,
  });
  const { refusal } = await explain(manager, ask("chat", { extra: { n: 128 } }));
  expect(refusal).toMatchObject({ free: 100_000, held: 0 });
  expect(refusal.needed).toBeGreaterThan(128_000);
});

test("charges nothing, holds nothing, and reaches no upstream", async () => {
  const { manager } = await rig.tenant();
  const before = await manager.api.get("/limits");
  const requests = [["/heavy"], watch, callTool("search"), ask("chat"), post("/work/", "x")];
  for (const request of [...requests, ...requests]) {
    expect(await explain(manager, request), request[0]).toMatchObject({ admitted: true });
  }
  expect(await manager.api.get("/limits")).toEqual(before);
  expect(await manager.listed()).toEqual([]);
  expect(manager.calls()).toEqual([]);
  expect(await rig.gateway.asksOf("pool")).toBe(0);
});

describe("foretells the refusal that the real request gets", () => {
  const spendSearch = ({ manager }) => manager.send(...callTool("search"));
  const openStream = ({ manager }) => manager.stream();
  const tighten = ({ manager }) => manager.api.put("/limits/cap", { requests: "0/h" });
  async function fillBacklog({ manager }) {
    manager.willReply(silence);
    await manager.submit("/work/");
  }

  test.for([
    ["a spent rate", callTool("search"), 429, "rate_limited", ["search"], spendSearch],
    ["a taken slot", watch, 429, "too_many_streams", ["viewers"], openStream],
    ["a full backlog", post("/work/", "x"), 429, "too_many_jobs", ["backlog"], fillBacklog],
    ["a huge cost", ask("chat", { extra: { n: 128 } }), 429, "balance_exhausted", ["tokens"]],
    ["an own limit of zero", ["/"], 429, "cost_exceeds_limit", ["cap"], tighten],
    ["a model outside the plan", ask("chat", { model: "small-1" }), 403, "model_not_allowed", []],
    ["an unknown path", ["/nowhere"], 404, "no_route", []],
    ["a malformed body", ask("chat", { body: "{bad" }), 400, "broken_json", []],
  ])("%s", async ([, [path, init], status, code, limits, prepare]) => {
    const tenant = await rig.tenant();
    await prepare?.(tenant);
    const explained = await explain(tenant.manager, [path, init]);
    expect(explained).toMatchObject({ admitted: false, refusal: { status, code } });
    expect(refusing(explained)).toEqual(limits);

    const real = await tenant.manager.send(path, init);
    expect([real.status, JSON.stringify(real.body)]).toEqual([
      status,
      expect.stringContaining(code),
    ]);
    expect(explained.refusal.retry_after_ms ?? 0).toBeGreaterThanOrEqual(
      Number(real.headers["retry-after-ms"] ?? 0),
    );
  });

  test("a suspension, to the operator", async () => {
    const tenant = await rig.tenant();
    await tenant.steer({ suspended: true });
    expect(await tenant.operator.post("/explain", { path: "/" })).toMatchObject({
      admitted: false,
      refusal: { status: 403, code: "suspended" },
    });
  });
});

test("answers for the caller, whatever credentials the described request has", async () => {
  const tenant = await rig.tenant();
  const [ann, bob] = [await tenant.user("ann"), await tenant.user("bob")];
  await ann.send(...callTool("search"));
  const search = (headers) => ({ method: "POST", path: "/mcp", headers, body: toolCall("search") });

  const asBob = await bob.api.post("/explain", search({ ...MCP_HEADERS, ...ann.headers }));
  const asAnn = await ann.api.post("/explain", search({ ...MCP_HEADERS, ...bob.headers }));
  expect([asBob.admitted, asAnn.admitted]).toEqual([true, false]);
});

test("tells a job from a call", async () => {
  const { manager } = await rig.tenant();
  expect(await explain(manager, post("/work/", "x"))).toMatchObject({ route: "work", job: true });
});

test.for([
  [{}, "path"],
  [{ path: "heavy" }, "path"],
  [{ path: 7 }, "path"],
  [{ path: "/", method: "NOT A METHOD" }, "method"],
  [{ path: "/", headers: { "bad name": "x" } }, "headers"],
  [{ path: "/", headers: { name: "two\nlines" } }, "headers"],
  [{ path: "/", heders: {} }, "headers"],
])("%j is 400 about %j", async ([body, place]) => {
  const { manager } = await rig.tenant();
  expectBadRequest(await manager.api.send("POST", "/explain", body), place);
});
