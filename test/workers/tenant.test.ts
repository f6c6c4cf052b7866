import { runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env, exports } from "cloudflare:workers";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Schema } from "../../durable-objects/schema.ts";
import { PAUSE_MS } from "../../src/core/limits/stored-counter.ts";

const MINUTE_MS = 60_000;
const PATIENCE = { timeout: 10_000 };

// The objects share this isolate, and so its clock. Far in the future, no alarm fires by itself.
beforeEach(() => vi.setSystemTime("2100-01-01"));
afterEach(() => vi.useRealTimers());
const pass = (ms) => vi.setSystemTime(Date.now() + ms);

function openTenant(plan, tenant = crypto.randomUUID()) {
  const stub = () => env.TENANT.getByName(tenant);
  const request = { route: "strict", path: "/strict", method: "GET", calls: [{}], cost: 1 };
  const facts = {
    ...request,
    tenant,
    plan,
    basePlan: plan,
    isStream: false,
    lifetimeMs: MINUTE_MS,
  };
  const inside = (look) => runInDurableObject(stub(), (_, state) => look(state.storage, state));
  const select = (query) => inside(({ sql }) => [...sql.exec(query).raw()].flat());
  return {
    inside,
    select,
    stub,
    acquire: async (more = {}) => await stub().acquire({ ...facts, ...more }),
    acquireStream: async () => await stub().acquireStream(facts),
    remaining: async (user) => {
      using entered = await stub().enter({ ...facts, user }, "token", "read");
      return (await entered.office.overview()).limits.map(({ remaining }) => remaining);
    },
    rowsWritten: async () => (await select("SELECT total_changes()"))[0],
    stored: async () => ({
      tables: await select("SELECT name FROM sqlite_master WHERE name NOT GLOB '_*'"),
      keys: await inside(({ kv }) => [...kv.list()].map(([key]) => key)),
      alarmMs: await inside((storage) => storage.getAlarm()),
    }),
    runAlarm: () => runDurableObjectAlarm(stub()),
    // workerd prints each abort as an uncaught exception.
    abort: () => expect(inside((_, state) => state.abort("evicted"))).rejects.toThrow("evicted"),
  };
}

const NOTHING = { tables: [], keys: [], alarmMs: null };

describe("a hold", () => {
  const holding = (id) => ({
    requestId: id,
    calls: [{ reserve: { tokens: 300, spend: 0 } }],
    hold: { id, upstream: "app", ifExpired: { tokens: 10, basis: "estimated" } },
  });
  const ending = (id, tokens) => ({ id, cost: { tokens, basis: "reported" } });
  const billed = (tenant) => tenant.select("SELECT record ->> 'tokens' FROM charges");

  test("settles by its id after a restart, with those that were settled just before", async () => {
    const tenant = openTenant("prepaid");
    for (const id of ["a", "b", "c"]) (await tenant.acquire(holding(id)))[Symbol.dispose]();
    await tenant.stub().settleHold(ending("a", 1));
    await tenant.stub().settleHold(ending("b", 20));
    await tenant.abort();
    expect(await tenant.remaining()).toEqual([679]);
    for (const id of ["b", "c", "c"]) await tenant.stub().settleHold(ending(id, 400));
    expect(await tenant.remaining()).toEqual([579]);
    expect(await billed(tenant)).toEqual([1, 20, 400]);
  });

  test("is charged by the alarm when it expires, and corrected by a late settlement", async () => {
    const tenant = openTenant("prepaid");
    for (const id of ["a", "b"]) (await tenant.acquire(holding(id)))[Symbol.dispose]();
    expect((await tenant.stored()).alarmMs).toBe(Date.now() + 30_000);
    await tenant.abort();
    pass(30_000);
    await tenant.runAlarm();
    expect(await billed(tenant)).toEqual([10, 10]);
    await tenant.stub().settleHold(ending("a", 3));
    expect([await tenant.remaining(), await billed(tenant)]).toEqual([[987], [3, 10]]);
    pass(25 * 60 * MINUTE_MS);
    await tenant.runAlarm();
    expect(await tenant.select("SELECT id FROM holds")).toEqual([]);
  });

  test("goes with its tenant, and its settlement then stores nothing", async () => {
    const tenant = openTenant("prepaid");
    (await tenant.acquire(holding("a")))[Symbol.dispose]();
    using entered = await tenant.stub().enterAsOperator("anyone");
    await entered.office.erase();
    await tenant.stub().settleHold(ending("a", 3));
    expect([await tenant.remaining(), await tenant.stored()]).toEqual([[1000], NOTHING]);
  });
});

describe("a permit", () => {
  test("holds its slots until it is disposed, and frees each once", async () => {
    const tenant = openTenant("slots");
    const first = await tenant.acquire({ isStream: true });
    const second = await tenant.acquire({ isStream: true });
    expect((await tenant.acquire()).kind).toBe("refused");

    await first.permit.release("concurrent");
    await first.permit.release("concurrent");
    expect(await tenant.remaining()).toEqual([1, 0]);
    first.permit[Symbol.dispose]();
    await expect.poll(tenant.remaining, PATIENCE).toEqual([1, 1]);
    second.permit[Symbol.dispose]();
    await expect.poll(tenant.remaining, PATIENCE).toEqual([2, 2]);
    expect(await tenant.select("SELECT record FROM accounts")).toEqual([]);
  });

  test("that is never disposed loses its slots to the backstop, and only its own", async () => {
    const tenant = openTenant("slots");
    const lost = await tenant.acquire();
    pass(MINUTE_MS - 1);
    const live = await tenant.acquire();
    expect(await tenant.remaining()).toEqual([0, 2]);
    pass(1);
    expect(await tenant.remaining()).toEqual([1, 2]);
    await lost.permit.release("concurrent");
    expect(await tenant.remaining()).toEqual([1, 2]);
    for (const { permit } of [lost, live]) permit[Symbol.dispose]();
  });

  test("is not given where nothing is held, until a stream turns up", async () => {
    const tenant = openTenant("pair");
    const admitted = await tenant.acquire({ isStream: true });
    expect([admitted.kind, admitted.permit]).toEqual(["admitted", undefined]);
    const { permit } = await tenant.acquireStream();
    expect(typeof permit).not.toBe("undefined");
    expect(await tenant.remaining()).toEqual([1]);
    permit[Symbol.dispose]();
  });
});

describe("storage", () => {
  async function sendSteadily(tenant, count) {
    for (let sent = 0; sent < count; sent++) {
      pass(20);
      await tenant.acquire();
    }
  }

  test("is not even created by a refusal or a reading", async () => {
    const tenant = openTenant("closed");
    expect((await tenant.acquire()).kind).toBe("refused");
    expect(await tenant.remaining()).toEqual([2, 0]);
    expect(await tenant.stored()).toEqual(NOTHING);
  });

  test("takes a row for a lone request, and none for a refusal", async () => {
    const tenant = openTenant("pair");
    await tenant.acquire();
    const before = await tenant.rowsWritten();
    await tenant.acquire();
    expect(await tenant.rowsWritten()).toBe(before + 1);
    for (let sent = 0; sent < 10; sent++) expect((await tenant.acquire()).kind).toBe("refused");
    expect(await tenant.rowsWritten()).toBe(before + 1);
  });

  test("takes about a row a second under steady load, and the exact figure after a pause", async () => {
    const tenant = openTenant("busy");
    await sendSteadily(tenant, 100);
    const warm = await tenant.rowsWritten();
    await sendSteadily(tenant, 150);
    const loaded = await tenant.rowsWritten();
    expect(loaded - warm).toBeLessThanOrEqual(4);

    pass(PAUSE_MS);
    await expect.poll(tenant.rowsWritten, PATIENCE).toBe(loaded + 1);
    await tenant.abort();
    expect(await tenant.remaining()).toEqual([10_000 - 250]);
  });

  test("after an abort under load has given nothing back, and lost a second at most", async () => {
    const tenant = openTenant("busy");
    await sendSteadily(tenant, 100);
    await tenant.abort();
    const [remaining] = await tenant.remaining();
    expect(remaining).toBeLessThanOrEqual(10_000 - 100);
    expect(remaining).toBeGreaterThanOrEqual(10_000 - 100 - 50);
  });

  test("after an abort with nothing left names a true wait", async () => {
    const tenant = openTenant("pair");
    await tenant.acquire({ cost: 2 });
    await tenant.abort();
    expect((await tenant.acquire()).violations).toMatchObject([{ waitMs: MINUTE_MS / 2 }]);
    pass(MINUTE_MS / 2);
    expect((await tenant.acquire()).kind).toBe("admitted");
  });

  test("from a newer release is refused, not misread", async () => {
    const tenant = openTenant("pair");
    await tenant.acquire();
    await tenant.inside(({ kv }) => kv.put("schema_version", 99));
    await tenant.abort();
    await expect(tenant.acquire()).rejects.toThrow("newer than this release");
  });

  test("from an older release takes only the migrations that it lacks", async () => {
    const tenant = openTenant("pair");
    const first = "CREATE TABLE notes AS SELECT 'kept' AS text";
    await tenant.inside((storage) => {
      new Schema(storage, [first]).ensure();
      new Schema(storage, [first, "ALTER TABLE notes ADD size DEFAULT 4"]);
    });
    expect(await tenant.select("SELECT * FROM notes")).toEqual(["kept", 4]);
  });
});

describe("the alarm", () => {
  test("sweeps the partitions that are full again, and comes back for the others", async () => {
    const tenant = openTenant("users");
    await tenant.acquire({ user: "light" });
    await tenant.acquire({ user: "heavy", cost: 2 });
    await tenant.abort();
    pass(MINUTE_MS / 2);
    expect(await tenant.runAlarm()).toBe(true);
    expect(await tenant.select("SELECT partition_key FROM accounts")).toEqual(['["heavy"]']);
    expect(await tenant.remaining("heavy")).toEqual([1]);
    expect((await tenant.stored()).alarmMs).toBe(Date.now() + MINUTE_MS / 2);
  });

  test("deletes an anonymous tenant once its limits are full, and it can come back", async () => {
    const headers = { "cf-connecting-ip": "203.0.113.7" };
    const response = await exports.default.fetch("https://gateway.example.com/open", { headers });
    expect(await response.text()).toBe("served");
    const tenant = openTenant("pair", "anonymous:ip:203.0.113.7");

    pass(MINUTE_MS / 2 - 1);
    await tenant.runAlarm();
    expect((await tenant.stored()).tables).toContain("accounts");
    pass(1);
    await tenant.runAlarm();
    expect(await tenant.stored()).toEqual(NOTHING);

    await tenant.acquire();
    await tenant.abort();
    expect(await tenant.remaining()).toEqual([1]);
    expect((await tenant.stored()).alarmMs).toBe(Date.now() + MINUTE_MS / 2);
  });
});

test("the management API takes 200 calls at once, and then 10 of a manager's changes", async () => {
  const subject = { tenant: crypto.randomUUID(), plan: "pair", basePlan: "pair" };
  const countEntries = (object, purpose) =>
    Array.from({ length: 250 }, () => object.enter(subject, "token", purpose)).filter(
      ({ kind }) => kind === "entered",
    ).length;
  const entries = await runInDurableObject(env.TENANT.getByName(subject.tenant), (object) =>
    ["read", "write", "manage"].map((purpose) => countEntries(object, purpose)),
  );
  expect(entries).toEqual([200, 0, 10]);
});
