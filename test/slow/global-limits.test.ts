import { afterAll, beforeAll, expect, test } from "vitest";
import { EVERYONE } from "../../src/lib/util/names.ts";
import { ADMIN_TOKEN, credentials, MANAGER } from "../support/api.ts";
import { callerOn, callerWith, tally } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startRecorder } from "../support/jobs.ts";
import { ask, llmRoutes, PRICES } from "../support/llm-rig.ts";
import { APIS, provide, startStream } from "../support/provider.ts";
import { startUpstream } from "../support/upstream.ts";
import { eventually } from "../support/wire.ts";

const OWN = 100_000;
const SLOTS = 10;
const ROUTES = {
  hot: {},
  cold: { upstream: "queued" },
  strict: {},
  open: { public: true },
  held: {},
  work: {},
  paused: { upstream: "paused" },
  spare: { upstream: "paused", fallback: [{ upstream: "mock" }] },
  failing: { fallback: [{ upstream: "queued" }], upstream: "failing" },
  jobs: { jobs: "always" },
};
const ALLOWANCES = { hot: 1500, cold: 1000, strict: 1000, open: 2, paused: 1000, jobs: 2 };

let upstream;
let alerts;
let policy;
let gateway;
let isolates;
let operator;
/** The upstream's ends of the answers that the test finishes. */
const held = [];

beforeAll(async () => {
  upstream = await startUpstream((request, response) => {
    const input = Number(request.headers["test-input"]);
    if (input) void provide(APIS.chat, { request, response }, { input, output: 0 });
    else if (request.url.includes("completions")) {
      held.push(startStream(response));
      response.write(APIS.chat.delta("Hello"));
    } else if (request.url === "/held/a") held.push(response);
    else response.writeHead(request.url.startsWith("/down") ? 503 : 200).end("ok");
  });
  alerts = await startRecorder((response) => response.writeHead(204).end());
  // A year, so that nothing refills while a test runs.
  const rate = (amount, route) => ({
    requests: `${amount}/365d`,
    algorithm: "sliding-window",
    ...(route && { when: { route } }),
  });
  policy = {
    auth: { default_plan: "ample", jwt: JWT },
    alerts: { webhook: alerts.url },
    limits: {
      ...Object.fromEntries(Object.entries(ALLOWANCES).map(([name, it]) => [name, rate(it, name)])),
      fallbacks: rate(100, ["spare", "failing"]),
      slots: { concurrent: SLOTS, when: { path: "/held/*" } },
      budget: { spend: "0.05/month", when: { route: "llm-*" } },
      workers: { concurrent: 2, when: { route: "work" } },
      words: { tokens: "1000/total", when: { route: "work" } },
    },
    plans: {
      ample: { limits: { rate: rate(OWN), slots: { concurrent: 1000 } } },
      metered: { limits: { rate: rate(OWN), tokens: { tokens: "1M/total" } } },
      small: { limits: { rate: rate(300) } },
    },
    upstreams: {
      mock: { url: upstream.url, prices: PRICES },
      queued: { url: upstream.url, capacity: { concurrent: 1000 } },
      paused: { url: upstream.url, capacity: {} },
      failing: { url: `${upstream.url}/down`, retries: 1 },
    },
    routes: [
      ...Object.entries(ROUTES).map(([name, options]) => ({
        name,
        path: `/${name}/*`,
        upstream: "mock",
        ...options,
      })),
      ...llmRoutes("llm"),
    ],
  };
  const secrets = { ADMIN_TOKEN, WEBHOOK_SECRET: "a secret that signs alerts" };
  gateway = await startGateway(policy, { secrets, fronts: [policy, policy, policy] });
  isolates = [gateway, ...gateway.fronts];
  operator = callerWith(gateway, credentials(ADMIN_TOKEN));
  await admin("/upstreams/paused", { method: "PATCH", body: '{"paused":true}' });
});
afterAll(async () => {
  upstream.stop();
  alerts.stop();
  await gateway?.stop();
});

const admin = async (path, init) => (await operator.send(`/_sluice/admin${path}`, init)).body;
const limit = async (name) => (await admin("/limits")).limits.find((it) => it.name === name);
const callers = (length, plan) =>
  Promise.all(Array.from({ length }, () => callerOn(gateway, plan, MANAGER)));
const reached = (route) => upstream.seen.filter(({ url }) => url === `/${route}/a`).length;
const asksOf = async (tenants) =>
  (await Promise.all(tenants.map(gateway.asksOfTenant))).reduce((sum, it) => sum + it, 0);

/** Sends `count` requests through every isolate, as fast as they answer, with the callers taking turns. */
async function load(route, count, from) {
  const answers = [];
  let sent = 0;
  const keepCalling = async (isolate) => {
    while (sent < count) {
      const caller = from[sent++ % from.length];
      const status = await callerWith(isolate, caller.headers).status(`/${route}/a`);
      answers.push({ caller, status });
    }
  };
  await Promise.all(isolates.flatMap((it) => [it, it, it, it]).map(keepCalling));
  return answers;
}

const statuses = (answers) => tally(answers.map(({ status }) => status));

async function expectChargedForAdmitted(from, answers) {
  for (const caller of from) {
    const admitted = answers.filter((it) => it.caller === caller && it.status === 200).length;
    await eventually(() => caller.remaining("rate")).toBe(OWN - admitted);
  }
}

test("four isolates admit exactly 1,500 of 3,000 from leased tenants, who pay for no more", async () => {
  const from = await callers(2);
  const tenants = from.map(({ tenant }) => tenant);
  const admitted = await load("hot", 1500, from);
  expect(await asksOf([EVERYONE])).toBeLessThan(1000);
  expect(await asksOf(tenants)).toBeLessThan(1000);
  const before = await asksOf([EVERYONE, ...tenants]);
  const refused = await load("hot", 1500, from);

  expect([statuses(admitted), statuses(refused)]).toEqual([{ 200: 1500 }, { 503: 1500 }]);
  expect(reached("hot")).toBe(1500);
  expect((await asksOf([EVERYONE, ...tenants])) - before).toBeLessThan(500);
  await expectChargedForAdmitted(from, admitted);
  expect(await limit("hot")).toMatchObject({ used: 1500, held: 0, remaining: 0 });
});

test("cold tenants on an upstream with an object share leases, and exactly 1,000 get in", async () => {
  const from = await callers(50);
  const before = await asksOf([EVERYONE]);
  const answers = await load("cold", 1300, from);
  expect(statuses(answers)).toEqual({ 200: 1000, 503: 300 });
  expect((await asksOf([EVERYONE])) - before).toBeLessThan(800);
  await expectChargedForAdmitted(from, answers);
});

test("a tenant that its own limit refuses takes nothing", async () => {
  const answers = await load("strict", 1500, await callers(1, "small"));
  expect(statuses(answers)).toEqual({ 200: 300, 429: 1200 });
  await eventually(() => limit("strict")).toMatchObject({ used: 300, held: 0 });
});

test("what an upstream sheds is refunded, also on a lease", async () => {
  const answers = await load("paused", 400, await callers(200));
  expect(statuses(answers)).toEqual({ 503: 400 });
  await eventually(() => limit("paused")).toMatchObject({ used: 0, held: 0 });
});

test("retries and fallbacks count as one request", async () => {
  const [caller] = await callers(1);
  const failed = await caller.send("/failing/a");
  expect([failed.status, failed.headers["sluice-attempts"]]).toEqual([200, "3"]);
  expect(await caller.status("/spare/a")).toBe(200);
  expect((await limit("fallbacks")).used).toBe(2);
});

test("callers without a tenant count, learn no figures, and get in again after a reset", async () => {
  const visitor = callerWith(gateway);
  const [tenant] = await callers(1);
  const admitted = await tenant.send("/open/a");
  expect(admitted.headers.ratelimit).not.toContain("open");
  expect(await visitor.inTurn(2, "/open/a")).toEqual([200, 503]);
  const { headers, body } = await tenant.send("/open/a");
  expect(body).toMatchObject({ code: "overloaded", "violated-policies": ["open"] });
  expect(Number(headers["retry-after"])).toBeGreaterThan(300 * 86_400);
  expect(headers.ratelimit).toBeUndefined();

  const question = { method: "POST", body: '{"path":"/open/a"}' };
  const explained = (await tenant.send("/_sluice/v1/explain", question)).body;
  expect(explained).toMatchObject({ admitted: false, refusal: { status: 503 } });
  expect(explained.global_limits).toEqual([{ name: "open", meter: "requests", refuses: true }]);
  const metrics = (await operator.send("/_sluice/metrics")).body;
  expect(metrics).toContain('sluice_global_refusals_total{limit="open"} 2\n');
  expect(metrics).toContain('sluice_global_used_ratio{limit="open"} 1\n');

  expect(await tenant.status("/_sluice/admin/limits")).toBe(401);
  expect((await admin("/limits/slots/reset", { method: "POST" })).code).toBe("not_found");
  await admin("/limits/open/reset", { method: "POST" });
  await eventually(() => visitor.status("/open/a")).toBe(200);
  expect((await admin("/limits/audit")).entries).toMatchObject([{ target: "open" }]);
});

test("a job pays once, when it is submitted", async () => {
  const [caller] = await callers(1);
  expect(await caller.inTurn(3, "/jobs/a")).toEqual([202, 202, 503]);
  await eventually(() => reached("jobs")).toBe(2);
  expect((await limit("jobs")).used).toBe(2);
  expect(await caller.remaining("rate")).toBe(OWN - 2);
});

test("slots are shared by all, a flood against them seldom reaches an object, and all come back", async () => {
  const from = await callers(3);
  const running = Array.from({ length: SLOTS }, (_, at) =>
    callerWith(isolates[at % 4], from[at % 3].headers).status("/held/a"),
  );
  await eventually(() => held.length).toBe(SLOTS);
  const objects = [EVERYONE, ...from.map(({ tenant }) => tenant)];
  const before = await asksOf(objects);
  expect(statuses(await load("held", 2000, from))).toEqual({ 503: 2000 });
  expect((await asksOf(objects)) - before).toBeLessThan(2000);

  for (const response of held.splice(0)) response.end("ok");
  expect(tally(await Promise.all(running))).toEqual({ 200: SLOTS });
  await eventually(() => limit("slots")).toMatchObject({ remaining: SLOTS });
  const left = await Promise.all(from.map((it) => it.remaining("rate")));
  expect(left.reduce((sum, it) => sum + it)).toBe(3 * OWN - SLOTS);
});

test("the service API holds slots and tokens of them across SIGKILL, and only where it meets those", async () => {
  const service = async (path, json) =>
    (await operator.send(`/_sluice/service${path}`, { method: "POST", body: JSON.stringify(json) }))
      .body;
  const acquire = (tenant, reserve) =>
    service("/acquire", { tenant, plan: "small", route: "work", reserve });
  const holds = [await acquire("a", { tokens: 400 }), await acquire("b")];
  await gateway.crashAndRestart();
  expect(await acquire("c")).toMatchObject({ status: 503, "violated-policies": ["workers"] });
  expect(await limit("words")).toMatchObject({ used: 0, held: 400 });

  await service(`/holds/${holds[0].id}/settle`, { tokens: 150 });
  await service(`/holds/${holds[1].id}/settle`, {});
  expect(await limit("words")).toMatchObject({ used: 150, held: 0 });
  expect(await limit("workers")).toMatchObject({ remaining: 2 });
  const counted = await service("/acquire", { tenant: "d", plan: "small", route: "strict" });
  expect(Object.keys(counted)).toContain("limits");
  expect(counted.id).toBeUndefined();
});

test("a budget refuses a model without a price", async () => {
  const [caller] = await callers(1, "metered");
  const { status, body } = await caller.send(...ask("chat", { model: "unknown" }));
  expect([status, body.error.code]).toEqual([403, "model_not_priced"]);
  expect(await caller.remaining("tokens")).toBe(1_000_000);
});

test("a budget holds worst cases, is settled exactly across restarts, and raises alerts", async () => {
  const from = await callers(8, "metered");
  // Each may cost a little over 0.01, so four fit.
  const streams = await Promise.all(from.map((it) => it.fetch(...ask("chat", { stream: true }))));
  expect(tally(streams.map(({ status }) => status))).toEqual({ 200: 4, 503: 4 });
  const at = streams.findIndex(({ status }) => status === 503);
  expect(await streams[at].text()).not.toMatch(/"free"|"held"|0\.0/);
  expect(await from[at].remaining("tokens")).toBe(1_000_000);
  expect(await from[at].remaining("rate")).toBe(OWN);
  expect((await from[at].send("/_sluice/v1/charges")).body.charges).toEqual([]);
  expect((await limit("budget")).held).toBeGreaterThan(0.04);

  await gateway.abortTenant(EVERYONE);
  expect((await limit("budget")).held).toBeGreaterThan(0.04);
  const usage = { prompt_tokens: 10, completion_tokens: 20 };
  for (const response of held.splice(0))
    response.end(`data: ${JSON.stringify({ choices: [], usage })}\n\ndata: [DONE]\n\n`);
  await Promise.all(streams.filter(({ ok }) => ok).map((it) => it.text()));
  await eventually(() => limit("budget")).toMatchObject({ used: 0.00088, held: 0 });

  await from[0].send(...ask("chat", { headers: { "test-input": 20_000 } }));
  await eventually(() => limit("budget")).toMatchObject({ used: 0.04088 });
  await operator.send("/_sluice/metrics");
  const warnings = () =>
    alerts.calls.map(({ text }) => JSON.parse(text)).filter(({ data }) => data.limit === "budget");
  await eventually(warnings).toMatchObject([{ type: "budget.warning", data: { percent: 81 } }]);
  expect(warnings()[0].data).not.toHaveProperty("tenant");

  await gateway.crashAndRestart();
  expect(await limit("budget")).toMatchObject({ used: 0.04088, held: 0 });
});

test("their object is in no list, export or metric of tenants", async () => {
  const [caller] = await callers(1, "metered");
  await caller.send(...ask("chat", { cap: 10, headers: { "test-input": 1 } }));
  await eventually(() => admin(`/tenants?q=${caller.tenant}`)).toMatchObject({ tenants: [{}] });
  for (const path of ["/admin/tenants?q=everyone", "/admin/usage", "/metrics"]) {
    const { status, body } = await operator.send(`/_sluice${path}`);
    expect([status, /everyone/.test(JSON.stringify(body))]).toEqual([200, false]);
  }
  expect((await admin(`/tenants/${encodeURIComponent(EVERYONE)}`)).status).toBe(400);
});
