import {
  createExecutionContext,
  runInDurableObject,
  waitOnExecutionContext,
} from "cloudflare:test";
import { env } from "cloudflare:workers";
import { SignJWT } from "jose";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { JOBS, STREAMS, TENANTS } from "../../src/core/metrics/catalog.ts";
import { SERIES_MAX } from "../../src/core/metrics/metric-buffer.ts";
import { emptyFigures, sample, seriesOf } from "../../src/core/metrics/metric.ts";
import { listTenants, noteTenant, removeTenant, reportSoon } from "../../src/runtime/monitor.ts";
import { REPORT_ITEMS_MAX, reporter } from "../../src/runtime/reporter.ts";
import { NAMED_TENANTS_MAX } from "../../src/state/monitor/heavy-tenants.ts";
import { BACKLOGS_MAX, ISOLATES_MAX } from "../../src/state/monitor/registry.ts";
import { RECENT_MINUTES } from "../../src/state/monitor/sightings.ts";
import { LISTED_TENANTS_MAX } from "../../src/state/monitor/tenant-list.ts";
import { figuresOf, isolate } from "../unit/support/reports.ts";
import worker, { SECRET } from "./worker.ts";

const MINUTE_MS = 60_000;
const EVERYONE = { search: "", order: "id", rowsMax: 100 };

beforeEach(() => vi.setSystemTime("2100-01-01"));
afterEach(() => vi.useRealTimers());
const pass = (ms) => vi.setSystemTime(Date.now() + ms);

function seen(tenant, requests = 1, more) {
  return {
    tenant,
    plan: "free",
    idleMs: 0,
    traffic: { requests, refused: 1, tokens: 2, spend: 3 },
    ...more,
  };
}

function openMonitor() {
  const stub = env.MONITOR.getByName(crypto.randomUUID());
  const list = async (query) => await stub.listTenants({ ...EVERYONE, ...query });
  const next = isolate();
  const report = (tenants) => stub.merge([next({ tenants })]);
  return { stub, report, list, ids: async (query) => (await list(query)).map(({ id }) => id) };
}

test("recent traffic is the sum of all reports, and ages out minute by minute", async () => {
  const { report, list, ids } = openMonitor();
  await report([seen("early", 10)]);
  await report([seen("early", 20)]);
  pass((RECENT_MINUTES - 1) * MINUTE_MS);
  await report([seen("early"), seen("late", 5)]);
  expect((await list())[0].recent).toEqual({ requests: 31, refused: 3, tokens: 6, spend: 9 });
  expect(await ids({ order: "traffic" })).toEqual(["early", "late"]);
  pass(MINUTE_MS);
  expect((await list())[0]).toMatchObject({
    lastSeenAtMs: Date.now() - MINUTE_MS,
    recent: { requests: 1 },
  });
  expect(await ids({ order: "traffic" })).toEqual(["late", "early"]);
});

test("a report from before the operator's change does not undo it, and a later one has its say", async () => {
  const { stub, report, list } = openMonitor();
  await stub.noteTenant({ tenant: "acme", plan: "pro", suspended: true });
  pass(1000);
  await report([seen("acme", 1, { idleMs: 2000 })]);
  expect(await list()).toMatchObject([{ plan: "pro", suspended: true }]);
  await report([seen("acme", 1, { plan: "team" })]);
  expect(await list()).toMatchObject([{ plan: "team", suspended: true }]);
});

test("a full list drops those unseen for longest, but not one that is suspended", async () => {
  const { stub, report, ids } = openMonitor();
  await stub.noteTenant({ tenant: "old-suspended", plan: "free", suspended: true });
  await report([seen("old-quiet")]);
  pass(1);
  await report(Array.from({ length: LISTED_TENANTS_MAX - 2 }, (_, at) => seen(`tenant-${at}`)));
  expect(await ids({ search: "old" })).toEqual(["old-quiet", "old-suspended"]);
  await report([seen("newcomer")]);
  expect(await ids({ search: "old" })).toEqual(["old-suspended"]);
  const count = await runInDurableObject(
    stub,
    (_, { storage }) => storage.sql.exec("SELECT count(*) AS n FROM tenants").one().n,
  );
  expect(count).toBe(LISTED_TENANTS_MAX);

  // An export still finds the one that was dropped, but not for a time after its last traffic.
  const directory = (sinceMs) => stub.listDirectory({ firstId: "", sinceMs, rowsMax: 20_000 });
  const all = await directory(Date.now());
  expect([all.length, ...all.slice(0, 2)]).toEqual([LISTED_TENANTS_MAX, "newcomer", "old-quiet"]);
  expect(await directory(Date.now() + 2 * 24 * 60 * MINUTE_MS)).toEqual([]);
});

test("a report writes one row, and its tenants are listed even after a restart", async () => {
  const name = crypto.randomUUID();
  const stub = () => env.MONITOR.getByName(name);
  const inside = (look) => runInDurableObject(stub(), (_, state) => look(state));
  const select = (query) => inside(({ storage }) => storage.sql.exec(query).one().n);
  const next = isolate();
  await stub().merge([next({ tenants: [seen("a")] })]);
  const before = await select("SELECT total_changes() AS n");
  for (const tenant of ["a", "b", "c"]) {
    pass(MINUTE_MS);
    await stub().merge([next({ tenants: [seen(tenant)] })]);
  }
  expect((await select("SELECT total_changes() AS n")) - before).toBe(3);

  await expect(inside((state) => state.abort("evicted"))).rejects.toThrow("evicted");
  await stub().removeTenant("c");
  expect(await stub().listTenants(EVERYONE)).toMatchObject([
    { id: "a", recent: { requests: 2 } },
    { id: "b", lastSeenAtMs: Date.now() - MINUTE_MS },
  ]);

  pass(MINUTE_MS);
  await stub().merge([next({ tenants: [seen("d")] })]);
  expect(await stub().listDirectory({ firstId: "c", sinceMs: 0, rowsMax: 9 })).toEqual(["d"]);

  // More than the metrics' row has room for are filed unasked.
  pass(MINUTE_MS);
  await stub().merge([next({ tenants: Array.from({ length: 3000 }, (_, at) => seen(`t${at}`)) })]);
  expect(await select("SELECT count(*) AS n FROM tenants")).toBe(3003);
  expect(await select("SELECT length(json) AS n FROM metrics")).toBeLessThan(50_000);
});

test("a report that comes twice, at once or later, counts once in the metrics and the list", async () => {
  const { stub, list } = openMonitor();
  const next = isolate();
  const [first, second] = [1, 10].map((count) => next({ tenants: [seen("acme", count)] }));
  await Promise.all([stub.merge([first]), stub.merge([first, second])]);
  await stub.merge([first, second]);
  expect(figuresOf((await stub.readMetrics()).samples, TENANTS.requests)).toEqual({ acme: 11 });
  expect(await list()).toMatchObject([{ recent: { requests: 11 } }]);
});

test("a deleted tenant leaves the metrics", async () => {
  const { stub, report } = openMonitor();
  await report([seen("gone"), seen("kept")]);
  await stub.removeTenant("gone");
  expect(figuresOf((await stub.readMetrics()).samples, TENANTS.requests)).toEqual({ kept: 1 });
});

test("it can still store a report when all its tables are full", async () => {
  const { stub } = openMonitor();
  const many = (count, make) => Array.from({ length: count }, (_, at) => make(at));
  const route = (at) => `a-route-with-a-name-as-long-as-any-${at}`;
  const lag = emptyFigures(STREAMS.lag).fill(123_456_789);
  const counts = many(SERIES_MAX, (at) => [seriesOf(STREAMS.lag, [route(at)]), lag]);
  const gauges = many(10, (at) => sample(STREAMS.open, [route(at), "websocket"], 1));
  const backlogs = many(BACKLOGS_MAX, () => ({
    key: env.JOBS.newUniqueId().toString(),
    counts: ["pending", "running"].map((status) => ["an-upstream", status, 1]),
    oldestPendingMs: 1000,
    validForMs: MINUTE_MS,
  }));
  await stub.merge([
    isolate()({ counts, backlogs }),
    ...many(ISOLATES_MAX - 1, () => isolate()({ gauges })),
  ]);

  const { samples } = await stub.readMetrics();
  expect(figuresOf(samples, JOBS.unfinished)).toHaveProperty(["an-upstream pending"], BACKLOGS_MAX);
});

function hearOf(tenant, requests, bindings, work) {
  reporter.addTraffic(tenant, "free", seen(tenant, requests).traffic, Date.now());
  reportSoon(bindings, (it) => work.push(it), 50);
}

test("an isolate reports all its tenants in one call, unasked", async () => {
  reporter.acknowledge(reporter.take(Date.now()));
  const merge = vi.fn(async () => {});
  const bindings = { MONITOR: { getByName: () => ({ merge }) } };
  const work = [];
  for (const tenant of ["a", "b", "a"]) hearOf(tenant, 1, bindings, work);
  await Promise.all(work);
  expect(work).toHaveLength(1);
  expect(merge.mock.calls).toMatchObject([
    [[{ tenants: [{ tenant: "a", traffic: { requests: 2 } }, { tenant: "b" }] }]],
  ]);
});

test("10,000 tenants leave few series, the heaviest by name, and take few reports", async () => {
  const { stub } = openMonitor();
  const merge = vi.fn((reports) => stub.merge(reports));
  const bindings = { MONITOR: { getByName: () => ({ merge }) } };
  const [crowd, rounds] = [10_000, 20];
  for (let round = 0; round < rounds; round++) {
    const work = [];
    hearOf("steady", 5, bindings, work);
    for (let at = round; at < crowd; at += rounds) hearOf(`tenant-${at}`, 1, bindings, work);
    if (round >= rounds / 2) hearOf("latecomer", 50, bindings, work);
    await Promise.all(work);
  }

  const { samples } = await stub.readMetrics();
  const requests = figuresOf(samples, TENANTS.requests);
  expect(samples.length).toBeLessThanOrEqual(4 * (NAMED_TENANTS_MAX + 1) + 1);
  expect(Object.keys(requests)).toHaveLength(NAMED_TENANTS_MAX + 1);
  expect(requests).toMatchObject({ steady: 100, latecomer: 500 });
  // The latecomer took the name of one tenant, whose one request went with it.
  expect(Object.values(requests).reduce((sum, it) => sum + it)).toBe(crowd + 600 - 1);
  expect(merge).toHaveBeenCalledTimes(rounds);
});

test("a full report goes without waiting, and no tenant of it is lost", async () => {
  const { stub, ids } = openMonitor();
  const bindings = { MONITOR: { getByName: () => stub } };
  const work = [];
  for (let at = 0; at <= REPORT_ITEMS_MAX; at++) hearOf(`tenant-${at}`, 1, bindings, work);
  await Promise.all(work);
  expect(await ids({ rowsMax: 2 * REPORT_ITEMS_MAX })).toHaveLength(REPORT_ITEMS_MAX + 1);
});

test("a failing Monitor fails the listing, and neither traffic nor the operator's changes", async () => {
  const fail = vi.fn(() => Promise.reject(new Error("down")));
  const MONITOR = {
    getByName: () => ({ merge: fail, noteTenant: fail, removeTenant: fail, listTenants: fail }),
  };
  const bindings = { ...env, MONITOR };
  const token = await new SignJWT({ tenant_id: "acme" })
    .setProtectedHeader({ alg: "HS256" })
    .setExpirationTime("1h")
    .sign(new TextEncoder().encode(SECRET));
  const send = async () => {
    const request = new Request("https://gateway.example.com/strict/a", {
      headers: { authorization: `Bearer ${token}` },
    });
    const context = createExecutionContext();
    const text = await (await worker.fetch(request, bindings, context)).text();
    return { text, context };
  };

  const first = await send();
  await waitOnExecutionContext(first.context);
  expect(fail).toHaveBeenCalled();
  expect([first.text, (await send()).text]).toEqual(["served", "served"]);
  await expect(
    noteTenant(bindings, { tenant: "acme", plan: "pair", suspended: true }),
  ).resolves.toBeUndefined();
  await expect(removeTenant(bindings, "acme")).resolves.toBeUndefined();
  await expect(listTenants(bindings, EVERYONE)).rejects.toThrow("down");
});
