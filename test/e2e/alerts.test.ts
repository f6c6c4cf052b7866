import { Webhook } from "standardwebhooks";
import { afterAll, describe, expect, test, vi } from "vitest";
import { ADMIN_TOKEN } from "../support/api.ts";
import { jobRoute, outcome, PATIENCE, startRecorder, useJobs } from "../support/jobs.ts";
import { scrape } from "../support/metrics.ts";
import { answer, chat, completion, reset } from "../support/pools.ts";
import { JSON_TYPE } from "../support/provider.ts";

const WEBHOOK_SECRET = `whsec_${btoa("thirty-two bytes to sign an alert")}`;

/** The receiver's next replies to the alerts about a tenant. */
const scripts = new Map();
const receiver = await startRecorder((response, { text }) =>
  (scripts.get(JSON.parse(text).data.tenant)?.shift() ?? answer(204))(response),
);
afterAll(() => receiver.stop());

const rig = useJobs(
  (url) => ({
    alerts: { webhook: `${receiver.url}/alerts` },
    plans: {
      daily: { limits: { quota: { requests: "10/day" } } },
      shadowed: { limits: { trial: { requests: "10/day", mode: "shadow" } } },
      monthly: { limits: { money: { spend: "1/month" } } },
      pretend: { limits: { money: { spend: "1/month", mode: "shadow" } } },
      paced: { limits: { pace: { requests: "10/month", algorithm: "leaky-bucket" } } },
      unwatched: {
        limits: { hourly: { requests: "2/h" }, each: { requests: "2/day", per: "user" } },
      },
    },
    upstreams: { fragile: { url, breaker: { failures: 2, cooldown: "200ms" } } },
    routes: [
      jobRoute("work", { job_attempts: 2 }),
      { name: "fragile", path: "/fragile", upstream: "fragile" },
      { name: "chat", path: "/v1/*", upstream: "mock", protocol: "openai" },
      { name: "rest", path: "/*", upstream: "mock" },
    ],
  }),
  { secrets: { ADMIN_TOKEN, WEBHOOK_SECRET } },
);

const verified = ({ text, headers }) => new Webhook(WEBHOOK_SECRET).verify(text, headers);
const postsAbout = (name) =>
  receiver.calls.filter((call) => {
    const { data } = verified(call);
    return (data.tenant ?? data.upstream) === name;
  });
const alertsAbout = (name) => postsAbout(name).map(verified);

/** Waits for the alerts about a tenant or an upstream to be of exactly these types. */
function expectAlerts(name, ...types) {
  return vi.waitFor(async () => {
    // A scrape hands in this isolate's report, which saves the wait for it.
    await scrape(rig.gateway);
    expect(alertsAbout(name).map(({ type }) => type)).toEqual(types);
    return alertsAbout(name).at(-1);
  }, PATIENCE);
}

/** Raises an alert and waits for it, so that any raised before it have had their turn. */
async function drain() {
  const caller = await rig.caller({ plan: "daily" });
  await caller.inTurn(8, "/");
  await expectAlerts(caller.tenant, "budget.warning");
}

async function deadJobOf(caller) {
  caller.willReply(answer(500), answer(500));
  return caller.run("/work/");
}

const buyer = (caller) => (cap, output) => {
  caller.usuallyReply(completion({ input: 0, output }));
  const { path, ...init } = chat({ cap });
  return caller.status(path, init);
};

describe.concurrent("an alert", () => {
  test("tells of a dead job, unasked, and passes the official verifier", async () => {
    const caller = await rig.caller();
    caller.willReply(answer(200), answer(400));
    await caller.run("/work/");
    await caller.run("/work/");
    const { id } = await deadJobOf(caller);
    await vi.waitFor(() => expect(postsAbout(caller.tenant)).toHaveLength(1), PATIENCE);

    const [post] = postsAbout(caller.tenant);
    expect(post).toMatchObject({ method: "POST", url: "/alerts", headers: JSON_TYPE });
    expect(verified(post)).toEqual({
      type: "job.dead",
      timestamp: expect.stringMatching(/^\d{4}-.*Z$/),
      text: expect.stringContaining(id),
      data: {
        tenant: caller.tenant,
        job_id: id,
        route: "work",
        attempts: 2,
        code: "upstream_status",
      },
    });
    expect(() => verified({ ...post, text: `${post.text} ` })).toThrow(/signature/);
    await vi.waitFor(() => {
      const line = {
        event: "alert",
        type: "job.dead",
        event_id: post.headers["webhook-id"],
        job_id: id,
        tenant: caller.tenant,
      };
      expect(rig.gateway.logs()).toContainEqual(expect.objectContaining(line));
    }, PATIENCE);
  });

  test("tells of a breaker when it opens, and not again after a failed probe", async () => {
    async function callUntil(status, verdict) {
      await vi.waitFor(async () => {
        const caller = await rig.caller();
        caller.usuallyReply(answer(status));
        expect(outcome(await caller.send("/fragile"))).toBe(verdict);
      }, PATIENCE);
    }
    await callUntil(500, "503 circuit_open");
    expect(await expectAlerts("fragile", "breaker.opened")).toMatchObject({
      text: expect.stringContaining("fragile"),
      data: { upstream: "fragile" },
    });

    await callUntil(500, "500");
    await callUntil(200, "200");
    const changes = () => rig.gateway.logs().filter((line) => line.event === "breaker");
    await vi.waitFor(async () => {
      await callUntil(200, "200");
      expect(changes()).toMatchObject([
        { upstream: "fragile", outcome: "open" },
        { upstream: "fragile", outcome: "closed" },
      ]);
    }, PATIENCE);

    await callUntil(500, "503 circuit_open");
    await expectAlerts("fragile", "breaker.opened", "breaker.opened");
    await drain();
    expect(alertsAbout("fragile")).toHaveLength(2);
  });

  test.for([
    ["daily", "quota"],
    ["shadowed", "trial"],
  ])(
    "tells once that the %s plan's %s is nearly gone, and once that it is gone",
    async ([plan, limit]) => {
      const caller = await rig.caller({ plan });
      await caller.inTurn(7, "/");
      await drain();
      expect(alertsAbout(caller.tenant)).toEqual([]);

      await caller.send("/");
      const warning = await expectAlerts(caller.tenant, "budget.warning");
      expect(warning.text).toContain(caller.tenant);
      expect(warning.data).toEqual({
        tenant: caller.tenant,
        limit,
        meter: "requests",
        amount: 10,
        used: 8,
        percent: 80,
        resets_at: new Date(new Date().setUTCHours(24, 0, 0, 0)).toISOString(),
      });
      const metrics = await scrape(rig.gateway);
      expect(metrics.sum("budget_used_ratio", { tenant: caller.tenant, limit })).toBe(0.8);

      await caller.inTurn(2, "/");
      const last = await expectAlerts(caller.tenant, "budget.warning", "budget.exhausted");
      expect(last.data).toMatchObject({ used: 10, percent: 100 });
      await caller.inTurn(3, "/");
      await drain();
      expect(alertsAbout(caller.tenant)).toHaveLength(2);
    },
  );

  test("judges money by what calls have cost, and not by what they reserved", async () => {
    const caller = await rig.caller({ plan: "monthly" });
    const buy = buyer(caller);
    expect(await buy(90_000, 1000)).toBe(200);
    await drain();
    expect(alertsAbout(caller.tenant)).toEqual([]);

    expect(await buy(90_000, 84_000)).toBe(200);
    const { data } = await expectAlerts(caller.tenant, "budget.warning");
    expect(data).toMatchObject({ meter: "spend", amount: 1, used: 0.85, percent: 85 });

    expect(await buy(90_000, 14_500)).toBe(200);
    expect(await buy(90_000, 1000)).toBe(429);
    await expectAlerts(caller.tenant, "budget.warning", "budget.exhausted");
  });

  test("does not count what another call in flight has reserved", async () => {
    const caller = await rig.caller({ plan: "monthly" });
    const buy = buyer(caller);
    const waiting = [];
    caller.willReply((response) => waiting.push(response));
    const large = buy(90_000, 1000);
    await vi.waitFor(() => expect(waiting).toHaveLength(1), PATIENCE);
    expect(await buy(1000, 1000)).toBe(200);
    await drain();
    expect(alertsAbout(caller.tenant)).toEqual([]);

    completion({ input: 0, output: 84_000 })(waiting[0]);
    await large;
    expect((await expectAlerts(caller.tenant, "budget.warning")).data.used).toBe(0.85);
  });

  test("tells that a shadow budget is used up when it would refuse a call", async () => {
    const caller = await rig.caller({ plan: "pretend" });
    const buy = buyer(caller);
    await buy(1000, 85_000);
    await expectAlerts(caller.tenant, "budget.warning");
    // An enforced budget would lower this call's cap. It leaves too little for the next one.
    expect(await buy(90_000, 14_500)).toBe(200);
    expect(await buy(90_000, 1000)).toBe(200);
    await expectAlerts(caller.tenant, "budget.warning", "budget.exhausted");
  });

  test("does not take a leaky bucket's pace for a budget", async () => {
    const caller = await rig.caller({ plan: "paced" });
    expect(await caller.status("/")).toBe(200);
    await drain();
    expect(alertsAbout(caller.tenant)).toEqual([]);
  });

  test("does not tell of an hour's rate, or of one user's day", async () => {
    const caller = await rig.caller({ plan: "unwatched", sub: "ann" });
    expect(await caller.inTurn(3, "/")).toEqual([200, 200, 429]);
    await drain();
    expect(alertsAbout(caller.tenant)).toEqual([]);
  });

  test("is sent again under one id until it is taken", async () => {
    const caller = await rig.caller();
    scripts.set(caller.tenant, [reset]);
    await deadJobOf(caller);
    await expectAlerts(caller.tenant, "job.dead", "job.dead");

    const [first, second] = postsAbout(caller.tenant);
    expect(second.headers["webhook-id"]).toBe(first.headers["webhook-id"]);
    expect(second.text).toBe(first.text);
  });
});

test("a report that is repeated raises its alerts once", async () => {
  const caller = await rig.caller({ plan: "daily" });
  await rig.gateway.breakMonitor("mute");
  await caller.inTurn(7, "/");
  await deadJobOf(caller);
  await vi.waitFor(() => expect(postsAbout(caller.tenant)).toHaveLength(2), PATIENCE);
  await rig.gateway.mendMonitor();
  await (await rig.caller()).run("/work/");
  await drain();

  const types = alertsAbout(caller.tenant).map(({ type }) => type);
  expect(types.toSorted()).toEqual(["budget.warning", "job.dead"]);
});

test("a crash neither repeats an alert that was taken nor loses one that was not", async () => {
  const owed = await rig.caller();
  const spender = await rig.caller({ plan: "shadowed" });
  const { tenant } = spender;
  await spender.inTurn(8, "/");
  await expectAlerts(tenant, "budget.warning");
  scripts.set(owed.tenant, Array(10).fill(answer(503)));
  await deadJobOf(owed);
  await vi.waitFor(() => expect(postsAbout(owed.tenant)).not.toEqual([]), PATIENCE);
  await drain();

  const restart = rig.gateway.crashAndRestart();
  const refusedTypes = alertsAbout(owed.tenant).map(({ type }) => type);
  scripts.delete(owed.tenant);
  await restart;
  await spender.inTurn(3, "/");
  await expectAlerts(tenant, "budget.warning", "budget.exhausted");
  await expectAlerts(owed.tenant, ...refusedTypes, "job.dead");
  await drain();
  expect(alertsAbout(tenant)).toHaveLength(2);
  expect(new Set(postsAbout(owed.tenant).map(({ headers }) => headers["webhook-id"])).size).toBe(1);
});
