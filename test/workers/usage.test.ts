import { createExecutionContext, runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { USAGE_LINES_PER_TENANT_MAX, UsageMeter } from "../../src/runtime/usage-meter.ts";
import { countsOf } from "../../src/state/usage/counts.ts";
import { INTERVAL_NAMES, INTERVALS } from "../../src/state/usage/intervals.ts";
import app from "./worker.ts";

const [MINUTE_MS, HOUR_MS, DAY_MS] = INTERVAL_NAMES.map((name) => INTERVALS[name].lengthMs);
const START_MS = Date.parse("2100-01-01");
const SERVED = { isRequest: true, isSuccess: true };

// The objects share this isolate, and so its clock. Far in the future, no alarm fires by itself.
beforeEach(() => vi.setSystemTime(START_MS));
afterEach(() => vi.useRealTimers());
const pass = (ms) => vi.setSystemTime(Date.now() + ms);

function openTenant(tenant = crypto.randomUUID()) {
  const stub = () => env.TENANT.getByName(tenant);
  const inside = (look) => runInDurableObject(stub(), (_, state) => look(state.storage, state));
  const select = (query) => inside(({ sql }) => [...sql.exec(query).raw()].flat());
  const read = async (interval, more) =>
    await stub().readUsage({ interval, fromMs: 0, rowsMax: 100, ...more });
  return {
    tenant,
    inside,
    read,
    record: async (user = "ann", id = crypto.randomUUID()) =>
      await stub().recordUsage({
        id,
        lines: [{ names: ["chat", "", "", user, ""], counts: countsOf(SERVED) }],
      }),
    /** Each row as the time since the start, the group and the requests. */
    rows: async (interval, more) =>
      (await read(interval, more)).rows.map(({ startMs, group, counts }) => [
        startMs - START_MS,
        group,
        counts.requests,
      ]),
    requests: async (interval = "day") => (await read(interval)).totals.requests,
    rowsWritten: async () => (await select("SELECT total_changes()"))[0],
    tables: () => select("SELECT name FROM sqlite_master WHERE name NOT GLOB '_*'"),
    runAlarm: () => runDurableObjectAlarm(stub()),
    // workerd prints each abort as an uncaught exception.
    abort: () => expect(inside((_, state) => state.abort("evicted"))).rejects.toThrow("evicted"),
  };
}

async function recordAt(tenant, ...times) {
  for (const [sinceStartMs, user] of times) {
    vi.setSystemTime(START_MS + sinceStartMs);
    await tenant.record(user);
  }
}

describe("the history", () => {
  test("gives the same requests by minute, hour and day, the open minute included", async () => {
    const tenant = openTenant();
    const lateMs = DAY_MS - MINUTE_MS;
    await recordAt(
      tenant,
      [HOUR_MS],
      [HOUR_MS + MINUTE_MS - 1],
      [HOUR_MS + MINUTE_MS],
      [lateMs],
      [DAY_MS],
      [DAY_MS + MINUTE_MS],
    );
    await tenant.abort();
    expect(await tenant.rows("minute")).toEqual([
      [HOUR_MS, "", 2],
      [HOUR_MS + MINUTE_MS, "", 1],
      [lateMs, "", 1],
      [DAY_MS, "", 1],
      [DAY_MS + MINUTE_MS, "", 1],
    ]);
    expect(await tenant.rows("hour")).toEqual([
      [HOUR_MS, "", 3],
      [23 * HOUR_MS, "", 1],
      [DAY_MS, "", 2],
    ]);
    expect(await tenant.rows("day", { groupBy: "user" })).toEqual([
      [0, "ann", 4],
      [DAY_MS, "ann", 2],
    ]);
  });

  test("goes on after a position within a period, with the totals of the whole span", async () => {
    const tenant = openTenant();
    await recordAt(
      tenant,
      [0, "b"],
      [0, "a"],
      [MINUTE_MS, "c"],
      [MINUTE_MS, "a"],
      [2 * MINUTE_MS, "a"],
    );
    const query = {
      groupBy: "user",
      after: { startMs: START_MS, group: "a" },
      rowsMax: 2,
      toMs: START_MS + MINUTE_MS + 1,
    };
    expect(await tenant.rows("minute", query)).toEqual([
      [0, "b", 1],
      [MINUTE_MS, "a", 1],
    ]);
    expect((await tenant.read("minute", query)).totals.requests).toBe(4);
  });

  test.each(INTERVAL_NAMES)(
    "shows a %s for its retention, and then gives its slot to another",
    async (interval) => {
      const { lengthMs, periodsKept } = INTERVALS[interval];
      const keptMs = lengthMs * periodsKept;
      const tenant = openTenant();
      await recordAt(tenant, [0], [keptMs - 1]);
      expect(await tenant.requests(interval)).toBe(2);
      pass(1);
      expect(await tenant.requests(interval)).toBe(1);
      await recordAt(tenant, [keptMs], [keptMs + lengthMs]);
      expect((await tenant.rows(interval)).map((row) => row[2])).toEqual([1, 1, 1]);
    },
  );

  test("writes one row for a batch, four for the first of a minute, and three for a lone one", async () => {
    const tenant = openTenant();
    await tenant.record();
    for (const [waitMs, rows] of [
      [1000, 1],
      [1000, 1],
      [MINUTE_MS, 4],
      // The minute that was left open is folded and emptied as well.
      [DAY_MS, 7],
      [MINUTE_MS, 3],
      [20 * DAY_MS, 3],
      [20 * DAY_MS, 4],
    ]) {
      const before = await tenant.rowsWritten();
      pass(waitMs);
      await tenant.record();
      expect((await tenant.rowsWritten()) - before).toBe(rows);
    }
  });

  test("counts a repeated batch once, also after a restart and in the next minute", async () => {
    const tenant = openTenant();
    await tenant.record("ann", "first");
    await tenant.abort();
    pass(MINUTE_MS);
    await tenant.record("ann", "second");
    await tenant.record("ann", "first");
    expect(await tenant.requests()).toBe(2);
  });

  test("loses nothing when the clock steps back", async () => {
    const tenant = openTenant();
    await recordAt(tenant, [0], [MINUTE_MS], [0], [2 * MINUTE_MS]);
    expect([await tenant.requests("minute"), await tenant.requests("day")]).toEqual([4, 4]);
  });

  test("is not created by a reading", async () => {
    const tenant = openTenant();
    expect(await tenant.requests()).toBe(0);
    expect(await tenant.tables()).toEqual([]);
  });

  test("keeps the object's storage until its last day expires, and no longer", async () => {
    const tenant = openTenant();
    await tenant.record();
    pass(INTERVALS.day.periodsKept * DAY_MS - 1);
    expect(await tenant.runAlarm()).toBe(true);
    expect(await tenant.requests()).toBe(1);
    pass(1);
    expect(await tenant.runAlarm()).toBe(true);
    expect(await tenant.tables()).toEqual([]);
  });
});

test("a page of CSV holds 5,000 rows, and the next begins with the one after them", async () => {
  const { tenant, record } = openTenant();
  const lines = Array.from({ length: 50 }, (_, at) => ({
    names: ["chat", "", "", `user-${at}`, ""],
    counts: countsOf(SERVED),
  }));
  for (let day = 0; day < 100; day++, pass(DAY_MS))
    await env.TENANT.getByName(tenant).recordUsage({ id: `day-${day}`, lines });

  async function readPage(more = "") {
    const response = await app.request(
      `/_sluice/admin/tenants/${tenant}/usage?format=csv&interval=day&group_by=user&from=2100-01-01${more}`,
      { headers: { authorization: "Bearer the-operator" } },
      { ...env, ADMIN_TOKEN: "the-operator" },
      createExecutionContext(),
    );
    const rows = (await response.text()).split("\r\n").slice(1, -1);
    return { rows, cursor: response.headers.get("sluice-next-cursor") };
  }
  const full = await readPage();
  expect([full.rows.length, full.cursor]).toEqual([5000, null]);

  await record("one-more");
  const first = await readPage();
  expect(first.rows).toEqual(full.rows);
  expect(await readPage(`&cursor=${first.cursor}`)).toEqual({
    rows: [expect.stringContaining("one-more")],
    cursor: null,
  });
});

describe("the meter", () => {
  const add = (meter, tenant, more) =>
    meter.add({ tenant, plan: "pair", route: "chat", ...SERVED, ...more }, () => {});

  /** A meter whose Tenant object stores each batch, and then throws the next of `errors`. */
  function failingAfterwards(errors) {
    const recordUsage = vi.fn(async (name, batch) => {
      await env.TENANT.getByName(name).recordUsage(batch);
      if (errors.length > 0) throw errors.shift();
    });
    const TENANT = {
      idFromName: (name) => name,
      get: (name) => ({ recordUsage: (batch) => recordUsage(name, batch) }),
    };
    return { meter: new UsageMeter({ TENANT }), recordUsage };
  }

  test("sends by itself, and loses nothing to more names than a batch holds", async () => {
    const { tenant, requests } = openTenant();
    const count = 2 * USAGE_LINES_PER_TENANT_MAX + 1;
    const meter = new UsageMeter(env);
    for (let at = 0; at < count; at++) add(meter, tenant, { tool: `tool-${at}` });
    await expect.poll(() => requests(), { timeout: 10_000 }).toBe(count);
  });

  test("tries again when an answer is lost, and the batch counts once", async () => {
    const { tenant, requests } = openTenant();
    const { meter, recordUsage } = failingAfterwards([new Error("reset")]);
    add(meter, tenant);
    await meter.flush(tenant);
    expect([recordUsage.mock.calls.length, await requests()]).toEqual([2, 1]);
  });

  test("does not call an overloaded object again", async () => {
    const { tenant } = openTenant();
    const { meter, recordUsage } = failingAfterwards([
      Object.assign(new Error("busy"), { overloaded: true }),
    ]);
    add(meter, tenant);
    await meter.flush(tenant);
    expect(recordUsage).toHaveBeenCalledOnce();
  });

  test("stores nothing for an anonymous tenant, or for one that is forgotten", async () => {
    const tenants = [openTenant("anonymous:shared"), openTenant()];
    const meter = new UsageMeter(env);
    for (const { tenant } of tenants) add(meter, tenant);
    meter.forget(tenants[1].tenant);
    await meter.flush();
    for (const { tables } of tenants) expect(await tables()).toEqual([]);
  });
});
