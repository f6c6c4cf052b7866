import {
  createExecutionContext,
  runInDurableObject,
  waitOnExecutionContext,
} from "cloudflare:test";
import { env } from "cloudflare:workers";
import { SignJWT } from "jose";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import {
  listTenants,
  noteTenant,
  removeTenant,
  watchTraffic,
} from "../../src/telemetry/monitor.ts";
import { LISTED_TENANTS_MAX, RECENT_MINUTES } from "../../src/telemetry/tenant-list.ts";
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
  return { stub, list, ids: async (query) => (await list(query)).map(({ id }) => id) };
}

test("recent traffic is the sum of all reports, and ages out minute by minute", async () => {
  const { stub, list, ids } = openMonitor();
  await stub.report([seen("early", 10)]);
  await stub.report([seen("early", 20)]);
  pass((RECENT_MINUTES - 1) * MINUTE_MS);
  await stub.report([seen("early"), seen("late", 5)]);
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
  const { stub, list } = openMonitor();
  await stub.noteTenant({ tenant: "acme", plan: "pro", suspended: true });
  pass(1000);
  await stub.report([seen("acme", 1, { idleMs: 2000 })]);
  expect(await list()).toMatchObject([{ plan: "pro", suspended: true }]);
  await stub.report([seen("acme", 1, { plan: "team" })]);
  expect(await list()).toMatchObject([{ plan: "team", suspended: true }]);
});

test("a full list drops those unseen for longest, but not one that is suspended", async () => {
  const { stub, ids } = openMonitor();
  await stub.noteTenant({ tenant: "old-suspended", plan: "free", suspended: true });
  await stub.report([seen("old-quiet")]);
  pass(1);
  await stub.report(
    Array.from({ length: LISTED_TENANTS_MAX - 2 }, (_, at) => seen(`tenant-${at}`)),
  );
  expect(await ids({ search: "old" })).toEqual(["old-quiet", "old-suspended"]);
  await stub.report([seen("newcomer")]);
  expect(await ids({ search: "old" })).toEqual(["old-suspended"]);
  const count = await runInDurableObject(
    stub,
    (_, { storage }) => storage.sql.exec("SELECT count(*) AS n FROM tenants").one().n,
  );
  expect(count).toBe(LISTED_TENANTS_MAX);
});

test("an isolate reports all its tenants in one call, unasked", async () => {
  const report = vi.fn(async () => {});
  const bindings = { MONITOR: { getByName: () => ({ report }) } };
  const work = [];
  for (const tenant of ["a", "b", "a"]) watchTraffic(seen(tenant), bindings, (it) => work.push(it));
  await Promise.all(work);
  expect(work).toHaveLength(1);
  expect(report.mock.calls).toMatchObject([
    [[{ tenant: "a", traffic: { requests: 2 } }, { tenant: "b" }]],
  ]);
});

test("a failing Monitor fails the listing, and neither traffic nor the operator's changes", async () => {
  const fail = vi.fn(() => Promise.reject(new Error("down")));
  const MONITOR = {
    getByName: () => ({ report: fail, noteTenant: fail, removeTenant: fail, listTenants: fail }),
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
  expect(fail).toHaveBeenCalledOnce();
  expect([first.text, (await send()).text]).toEqual(["served", "served"]);
  await expect(
    noteTenant(bindings, { tenant: "acme", plan: "pair", suspended: true }),
  ).resolves.toBeUndefined();
  await expect(removeTenant(bindings, "acme")).resolves.toBeUndefined();
  await expect(listTenants(bindings, EVERYONE)).rejects.toThrow("down");
});
