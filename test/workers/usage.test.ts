import { createExecutionContext, runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import fc from "fast-check";
import { USAGE_LINES_PER_TENANT_MAX, UsageMeter } from "../../src/runtime/usage-meter.ts";
import { countsOf } from "../../src/state/usage/counts.ts";
import { GROUPS_MAX } from "../../src/state/usage/groups.ts";
import {
  ADD_USAGE_BY_ALL,
  CREATE_USAGE,
  MOVE_USAGE_TO_PAGES,
} from "../../src/state/usage/history-schema.ts";
import { OPEN_REQUESTS_MAX, UsageHistory } from "../../src/state/usage/history.ts";
import {
  INTERVAL_NAMES,
  INTERVALS,
  keptSpan,
  periodStartMs,
  REPORT_INTERVALS,
} from "../../src/state/usage/intervals.ts";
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
    record: async (user = "ann", id = crypto.randomUUID(), requests = 1) =>
      await stub().recordUsage({
        id,
        lines: [{ names: ["chat", "", "", user, ""], counts: { ...countsOf(SERVED), requests } }],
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

  test.each(INTERVAL_NAMES)("shows a %s for its retention, and no longer", async (interval) => {
    const { lengthMs, periodsKept } = INTERVALS[interval];
    const keptMs = lengthMs * periodsKept;
    const tenant = openTenant();
    await recordAt(tenant, [0], [keptMs - 1]);
    expect(await tenant.requests(interval)).toBe(2);
    pass(1);
    expect(await tenant.requests(interval)).toBe(1);
    await recordAt(tenant, [keptMs], [keptMs + lengthMs]);
    expect((await tenant.rows(interval)).map((row) => row[2])).toEqual([1, 1, 1]);
  });

  test("writes one row for a batch, however long after the last", async () => {
    const tenant = openTenant();
    await tenant.record();
    for (const waitMs of [1000, MINUTE_MS, HOUR_MS, DAY_MS, 40 * DAY_MS]) {
      const before = await tenant.rowsWritten();
      pass(waitMs);
      await tenant.record();
      expect((await tenant.rowsWritten()) - before).toBe(1);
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

  test("goes on from the rows of release 0.1, and knows their last batches", async () => {
    const tenant = openTenant();
    await tenant.record();
    await tenant.inside(({ sql }) => {
      sql.exec(`DROP TABLE usage_pages; ${CREATE_USAGE}`);
      const groups = (name) => JSON.stringify([[name, countsOf(SERVED)]]);
      const columns = ["", "chat", "", "", "ann", ""].map(groups);
      const insert = "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
      sql.exec(insert, 0, START_MS + MINUTE_MS, '["open"]', ...columns);
      for (const slot of [100_000, 200_000, 300_000])
        sql.exec(insert, slot, START_MS, '["folded"]', ...columns);
      sql.exec(ADD_USAGE_BY_ALL + MOVE_USAGE_TO_PAGES);
    });
    pass(MINUTE_MS);
    for (const id of ["open", "folded", "new"]) await tenant.record("bob", id);
    pass(MINUTE_MS);
    for (let at = 0; at < 2; at++, pass(MINUTE_MS))
      await tenant.record("cy", `many-${at}`, OPEN_REQUESTS_MAX);
    for (const interval of ["hour", "day"]) {
      expect(await tenant.rows(interval, { groupBy: "user" })).toEqual([
        [0, "ann", 2],
        [0, "bob", 1],
        [0, "cy", 2 * OPEN_REQUESTS_MAX],
      ]);
      expect(await tenant.rows(interval, { groupBy: "route" })).toEqual([
        [0, "chat", 3 + 2 * OPEN_REQUESTS_MAX],
      ]);
    }
    expect((await tenant.rows("minute")).map((row) => row[2])).toEqual([
      1,
      2,
      OPEN_REQUESTS_MAX,
      OPEN_REQUESTS_MAX,
    ]);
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

describe("the history's pages", () => {
  /** Runs `work` on a history in a new object's SQLite, and counts the rows that it costs. */
  async function withHistory(work) {
    const tenant = openTenant();
    await tenant.record();
    return tenant.inside(({ sql }) => {
      sql.exec("DELETE FROM usage_pages");
      const cost = { read: 0, written: 0 };
      function rows(query, ...values) {
        const cursor = sql.exec(query, ...values);
        const found = cursor.toArray();
        cost.read += cursor.rowsRead;
        cost.written += cursor.rowsWritten;
        return found;
      }
      const value = (...query) => Object.values(rows(...query)[0] ?? {})[0] ?? undefined;
      return work(new UsageHistory({ rows, value, write: rows, erase: rows }), cost, value);
    });
  }
  const line = (user, requests = 1, route = "chat") => ({
    names: [route, "", "", user, ""],
    counts: { ...countsOf(SERVED), requests },
  });
  const record = (history, atMs, lines) => history.record({ id: crypto.randomUUID(), lines }, atMs);

  function tally(entries) {
    const sums = {};
    for (const [key, requests] of entries) sums[key] = (sums[key] ?? 0) + requests;
    return sums;
  }

  test("report what a plain list of all requests would", async () => {
    // Long names fill pages, and many requests fill the open one.
    const lines = fc.array(
      fc.record({
        user: fc.nat(6).map((at) => `${at}`.repeat(2000)),
        route: fc.constantFrom("chat", "other", ""),
        requests: fc.constantFrom(1, 1, 1, 7, OPEN_REQUESTS_MAX),
      }),
      { minLength: 1, maxLength: 8 },
    );
    const gapMs = fc.oneof(
      { weight: 12, arbitrary: fc.constantFrom(0, 999, MINUTE_MS, 7 * MINUTE_MS, HOUR_MS) },
      { weight: 3, arbitrary: fc.constantFrom(DAY_MS - 1, 17 * DAY_MS) },
      { weight: 1, arbitrary: fc.constant(199 * DAY_MS) },
    );
    const batches = fc.array(fc.tuple(gapMs, lines), { minLength: 1, maxLength: 60, size: "max" });
    const agrees = (script, lookBackMs) =>
      withHistory((history) => {
        let nowMs = START_MS;
        const all = script.flatMap(([waitMs, batch]) => {
          nowMs += waitMs;
          record(
            history,
            nowMs,
            batch.map((it) => line(it.user, it.requests, it.route)),
          );
          return batch.map((it) => ({ ...it, atMs: nowMs }));
        });
        for (const interval of REPORT_INTERVALS)
          for (const dimensions of [[], ["user"], ["route", "user"]]) {
            const span = keptSpan(interval, { fromMs: nowMs - lookBackMs }, nowMs);
            const keyOf = (startMs, names) =>
              [startMs, ...names.map((it) => it.slice(0, 5))].join();
            const reported = history
              .periods(interval, span)
              .flatMap((period) =>
                period
                  .lines(dimensions)
                  .map((it) => [keyOf(period.startMs, it.names), it.counts.requests]),
              );
            const expected = all
              .filter(({ atMs }) => atMs >= span.fromMs)
              .map((it) => [
                keyOf(
                  periodStartMs(interval, it.atMs),
                  dimensions.map((name) => it[name]),
                ),
                it.requests,
              ]);
            expect(tally(reported)).toEqual(tally(expected));
          }
      });
    const lookBackMs = fc.constantFrom(HOUR_MS, 20 * DAY_MS, 500 * DAY_MS, 500 * DAY_MS);
    await fc.assert(fc.asyncProperty(batches, lookBackMs, agrees), { seed: 1, numRuns: 25 });
  });

  test("keep each route exact where the users are too many to keep", () =>
    withHistory((history) => {
      const users = 2 * GROUPS_MAX;
      for (let at = 0; at < users; at++)
        record(history, START_MS + at * MINUTE_MS, [line(`user-${at}`, 9, `route-${at % 2}`)]);
      const [day] = history.periods("day", { fromMs: START_MS, toMs: START_MS + DAY_MS });
      const by = (...dimensions) =>
        tally(day.lines(dimensions).map((it) => [it.names[0], it.counts.requests]));
      expect(by("route")).toEqual({ "route-0": 9 * GROUPS_MAX, "route-1": 9 * GROUPS_MAX });
      expect([by("user").other, by("user", "route").other]).toEqual([
        9 * GROUPS_MAX,
        9 * GROUPS_MAX,
      ]);
    }));

  test.each([
    ["two minutes", 2 * MINUTE_MS],
    ["a day", DAY_MS],
  ])("cost a request every %s little more than one row, and a report few", (_, gapMs) =>
    withHistory((history, cost) => {
      const count = 2 * OPEN_REQUESTS_MAX + 1;
      for (let at = 1; at <= count; at++) record(history, START_MS + at * gapMs, [line("ann")]);
      expect(cost.written / count).toBeLessThan(1.01);
      cost.read = 0;
      const span = keptSpan("day", { fromMs: 0 }, START_MS + count * gapMs);
      const lines = history.periods("day", span).flatMap((period) => period.lines(["user"]));
      expect(lines.reduce((sum, it) => sum + it.counts.requests, 0)).toBe(
        gapMs === DAY_MS ? INTERVALS.day.periodsKept : count,
      );
      expect(cost.read).toBeLessThan(10);
    }),
  );

  test("cost a busy tenant three more rows a minute, and are deleted as they expire", () =>
    withHistory((history, cost, value) => {
      const crowd = Array.from({ length: GROUPS_MAX }, (_, at) => line(`${at}`.padEnd(250), 100));
      const minutes = 30;
      for (let at = 0; at <= minutes; at++) record(history, START_MS + at * MINUTE_MS, crowd);
      expect(cost.written).toBe(1 + minutes * (1 + 3));
      const pages = () => value("SELECT count(*) FROM usage_pages");
      expect(pages()).toBeGreaterThan(5);
      record(history, START_MS + 2 * DAY_MS, crowd);
      expect(pages()).toBe(3);
      record(history, START_MS + 403 * DAY_MS, crowd);
      expect(pages()).toBe(1);
    }));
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

  test.each([
    ["takes it", undefined, 0],
    ["stores it and breaks", new Error("reset"), 1],
    ["stores it and is overloaded", Object.assign(new Error("busy"), { overloaded: true }), 0],
  ])("counts a request once if its permit %s", async (_, error, calls) => {
    const { tenant, requests } = openTenant();
    const { meter, recordUsage } = failingAfterwards([]);
    const permit = {
      async recordUsage(batch) {
        await env.TENANT.getByName(tenant).recordUsage(batch);
        if (error) throw error;
      },
    };
    meter.add({ tenant, plan: "pair", route: "chat", ...SERVED }, () => {}, permit);
    await meter.flush(tenant);
    expect([recordUsage.mock.calls.length, await requests()]).toEqual([calls, 1]);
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
