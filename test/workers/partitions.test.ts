import { runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env, exports } from "cloudflare:workers";
import { SignJWT } from "jose";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { PARTITIONS_PER_LIMIT_MAX } from "../../src/core/limits/counter-cache.ts";
import { VISITOR_BYTES_MAX } from "../../src/core/limits/room.ts";
import { ADMISSION } from "../../src/core/metrics/catalog.ts";
import { metrics } from "../../src/runtime/reporter.ts";
import { SWEPT_ROWS_MAX } from "../../src/state/storage/counter-table.ts";
import { COUNTED_ROWS_MAX } from "../../src/state/storage/partition-counts.ts";
import { SECRET } from "./worker.ts";

const MINUTE_MS = 60_000;
const COUNT_KEY = "partitions requests:rate";

// The objects share this isolate, and so its clock. Far in the future, no alarm fires by itself.
beforeEach(() => vi.setSystemTime("2100-01-01"));
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});
const pass = (ms) => vi.setSystemTime(Date.now() + ms);

/** A tenant with two requests a minute for each user, of whom `users` have spent theirs. */
async function crowded(users, { tenant = crypto.randomUUID(), count } = {}) {
  const stub = () => env.TENANT.getByName(tenant);
  const request = { route: "strict", path: "/strict", method: "GET", calls: [{}], cost: 2 };
  const facts = { ...request, tenant, plan: "users", basePlan: "users", lifetimeMs: MINUTE_MS };
  const inside = (look) =>
    runInDurableObject(stub(), (object, state) => look(state.storage, object));
  const rig = {
    inside,
    acquire: async (user) => await stub().acquire({ ...facts, user }),
    rows: () => inside(({ sql }) => sql.exec("SELECT count(*) AS n FROM accounts").one().n),
    count: () => inside(({ kv }) => kv.get(COUNT_KEY)?.count),
    alarmInMs: async () => (await inside((storage) => storage.getAlarm())) - Date.now(),
    runAlarm: () => runDurableObjectAlarm(stub()),
    restart: () =>
      expect(runInDurableObject(stub(), (_, state) => state.abort("evicted"))).rejects.toThrow(
        "evicted",
      ),
    /** The rows that `work` reads with SQL, and those that it writes in any way. */
    cost: (work) =>
      inside(async ({ sql }, object) => {
        const changes = () => sql.exec("SELECT total_changes() AS n").one().n;
        const before = changes();
        const exec = vi.spyOn(sql, "exec");
        await work(object, facts);
        const read = exec.mock.results.reduce((sum, { value }) => sum + value.rowsRead, 0);
        exec.mockRestore();
        return { read, written: changes() - before };
      }),
  };
  await rig.acquire("u1");
  await inside(({ sql, kv }) => {
    sql.exec(
      `WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
       INSERT INTO accounts SELECT limit_key, '["u' || i || '"]', record, full_at_ms
       FROM n, (SELECT * FROM accounts LIMIT 1)`,
      users,
    );
    if (count) kv.put(COUNT_KEY, { generation: 0, count });
  });
  await rig.restart();
  return rig;
}

const call = (user) => (object, facts) => object.acquire({ ...facts, user });

test("a table of 10,000 that has no stored count is counted once, and takes newcomers", async () => {
  const tenant = await crowded(10_000);
  for (const user of ["a", "b"]) expect((await tenant.acquire(user)).kind).toBe("admitted");
  expect(await tenant.count()).toBe(10_002);
  await tenant.restart();
  expect((await tenant.acquire("u5000")).kind).toBe("refused");
  const { read, written } = await tenant.cost(call("c"));
  expect(read).toBeLessThan(10);
  expect(written).toBe(2);
  pass(MINUTE_MS);
  expect((await tenant.cost(call("c"))).written).toBe(1);
});

test("the fullest of 10,000 counts cost one pass over them, and then no row at all", async () => {
  const tenant = await crowded(10_000, { count: 10_000 });
  pass(MINUTE_MS / 2);
  await tenant.acquire("zed");
  await tenant.restart();
  const found = [];
  const read = async (object, facts) => {
    const { office } = object.enterAsOperator(facts.tenant);
    const [{ counts, isPartial }] = await office.fullestCounts([{ name: "rate", isOwn: false }], 5);
    found.push([counts[0].facts, counts.length, isPartial]);
  };
  const first = await tenant.cost(read);
  expect(first.read).toBeLessThan(10_100);
  expect(first.written).toBe(0);
  expect(await tenant.cost(read)).toEqual({ read: 0, written: 0 });
  expect(found).toEqual(Array.from({ length: 2 }, () => [{ user: "zed" }, 5, false]));
});

test("a small table stores no count, so a newcomer writes one row", async () => {
  const tenant = await crowded(COUNTED_ROWS_MAX - 1);
  expect((await tenant.cost(call("a"))).written).toBe(1);
  expect(await tenant.count()).toBeUndefined();
  await tenant.acquire("b");
  expect(await tenant.count()).toBe(COUNTED_ROWS_MAX + 1);
});

test("beyond a million, newcomers share a count, which is reported and logged once a minute", async () => {
  const tenant = await crowded(300, { tenant: "crowd", count: PARTITIONS_PER_LIMIT_MAX - 1 });
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  expect(await tenant.acquire("last")).not.toHaveProperty("overflowed");
  expect(await tenant.acquire("a")).toMatchObject({ kind: "admitted", overflowed: ["rate"] });
  expect(await tenant.acquire("b")).toMatchObject({ kind: "refused", overflowed: ["rate"] });
  expect(log.mock.calls.map(([line]) => JSON.parse(line))).toMatchObject([
    { event: "partition_overflow", tenant: "crowd", limit: "rate" },
  ]);
  pass(MINUTE_MS);
  expect(await tenant.acquire("b")).not.toHaveProperty("overflowed");
});

test("the Worker counts an overflow, and names the limit in the request's line", async () => {
  await crowded(300, { tenant: "throng", count: PARTITIONS_PER_LIMIT_MAX });
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  const add = vi.spyOn(metrics, "add");
  const token = await new SignJWT({ tenant_id: "throng", plan: "users", sub: "ann" })
    .setProtectedHeader({ alg: "HS256" })
    .setExpirationTime("1h")
    .sign(new TextEncoder().encode(SECRET));
  const headers = { authorization: `Bearer ${token}` };
  const response = await exports.default.fetch("https://gateway.example.com/strict/a", { headers });
  expect(await response.text()).toBe("served");
  expect(add).toHaveBeenCalledWith(ADMISSION.overflows, ["users", "rate"]);
  await expect
    .poll(() => log.mock.calls.map(([line]) => JSON.parse(line)))
    .toContainEqual(expect.objectContaining({ event: "request", overflow: ["rate"] }));
});

test("a sweep takes a batch an alarm, goes on after a restart, and leaves nothing", async () => {
  const tenant = await crowded(2.5 * SWEPT_ROWS_MAX);
  pass(MINUTE_MS);
  const { read } = await tenant.cost((object) => object.alarm());
  expect(read).toBeLessThan(6 * SWEPT_ROWS_MAX);
  expect([await tenant.rows(), await tenant.count()]).toEqual([1500, 1500]);
  await tenant.restart();
  while (await tenant.runAlarm());
  expect(await tenant.inside(({ kv }) => [...kv.list()])).toEqual([]);
});

test("a pass gets beyond the rows that stay, and comes back for those written behind it", async () => {
  const tenant = await crowded(1.5 * SWEPT_ROWS_MAX);
  await tenant.inside(({ sql }) => void sql.exec("UPDATE accounts SET full_at_ms = NULL"));
  await tenant.runAlarm();
  await tenant.acquire("a");
  await tenant.runAlarm();
  expect(await tenant.alarmInMs()).toBe(MINUTE_MS);
});

test("a wake does not put the sweep off", async () => {
  const tenant = await crowded(2);
  pass(MINUTE_MS / 2);
  await tenant.acquire("a");
  expect(await tenant.alarmInMs()).toBe(MINUTE_MS / 2);
});

test("a reset holds at once for a large table, whose rows the sweep deletes later", async () => {
  const tenant = await crowded(1500, { count: 1500 });
  const { read, written } = await tenant.cost((object, facts) =>
    object.enterAsOperator(facts.tenant).office.resetLimit("rate"),
  );
  expect(read + written).toBeLessThan(20);
  await tenant.restart();
  expect((await tenant.acquire("u7")).kind).toBe("admitted");
  await tenant.runAlarm();
  await tenant.runAlarm();
  expect(await tenant.rows()).toBe(1);
  expect((await tenant.acquire("u7")).kind).toBe("refused");
});

test("an anonymous tenant gets no new partition while its storage is large", async () => {
  const tenant = await crowded(2, { tenant: "anonymous:ip:203.0.113.9" });
  const mebibytes = VISITOR_BYTES_MAX / 2 ** 20;
  await tenant.inside(({ sql }) => {
    sql.exec("CREATE TABLE ballast (bytes BLOB)");
    for (let at = 0; at < mebibytes; at++)
      sql.exec("INSERT INTO ballast VALUES (zeroblob(1048576))");
  });
  expect((await tenant.acquire("a")).overflowed).toEqual(["rate"]);
  expect(await tenant.acquire("u1")).not.toHaveProperty("overflowed");
  await tenant.inside(({ sql }) => void sql.exec("DELETE FROM ballast"));
  pass(MINUTE_MS);
  expect(await tenant.acquire("a")).not.toHaveProperty("overflowed");
});
