import { createExecutionContext, runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { TenantState } from "../../durable-objects/tenant-state.ts";
import { EXPORT_TENANTS_MAX } from "../../src/gateway/api/usage.ts";
import { DAY_MS } from "../../src/lib/util/units.ts";
import { countsOf } from "../../src/state/usage/counts.ts";
import { REPORT_INTERVALS } from "../../src/state/usage/intervals.ts";
import {
  CHARGES_BYTES_MAX,
  FOLD_CHARGES_MAX,
  SEARCH_ROWS_MAX,
} from "../../src/state/usage/ledger.ts";
import { readReport } from "../../src/state/usage/report.ts";
import app from "./worker.ts";

const START_MS = Date.parse("2200-01-01");

// The objects share this isolate, and so its clock. Far in the future, no alarm fires by itself.
beforeEach(() => vi.setSystemTime(START_MS));
afterEach(() => vi.useRealTimers());

function charge(more) {
  const id = crypto.randomUUID();
  const cost = { tokens: 10, spend: 1, basis: "reported" };
  return { id, requestId: id, tenant: "acme", route: "chat", model: "big", ...cost, ...more };
}

/** Runs `work` on a tenant's state, as a new instance of its object would open it. */
const inTenant = (work, tenant = crypto.randomUUID(), bindings = {}) =>
  runInDurableObject(env.TENANT.getByName(tenant), (_, ctx) =>
    work(new TenantState(ctx, bindings), ctx),
  );

/** Stores charges, and restarts the object so that it reads them. */
async function seed(tenant, charges, bindings = env) {
  await inTenant(
    ({ ledger }) =>
      charges.forEach((it) => ledger.record(charge({ ...it, tenant }), it.atMs ?? Date.now())),
    tenant,
    bindings,
  );
  await expect(inTenant((_, ctx) => ctx.abort("evicted"), tenant)).rejects.toThrow("evicted");
}

const report = (state, interval, more) =>
  readReport(state, { interval, fromMs: 0, rowsMax: 5000, ...more }, Date.now());
const spends = ({ rows }) => rows.map((it) => [it.group, ...it.subgroups, it.counts.exactSpend]);

const get = (path, bindings) =>
  app.request(
    `/_sluice/admin${path}`,
    { headers: { authorization: "Bearer the-operator" } },
    { ...env, ADMIN_TOKEN: "the-operator", ...bindings },
    createExecutionContext(),
  );

async function pagesOf(path, member, bindings) {
  const pages = [];
  for (let cursor = ""; cursor !== undefined;) {
    const page = await (await get(path + (cursor && `&cursor=${cursor}`), bindings)).json();
    pages.push(page[member]);
    cursor = page.next_cursor;
  }
  return pages;
}

/** Counts the rows that SQLite reads and writes while `work` runs. */
function countRows({ storage: { sql } }, work) {
  const exec = vi.spyOn(sql, "exec");
  work();
  const sum = (count) => exec.mock.results.reduce((rows, { value }) => rows + value[count], 0);
  const rows = { read: sum("rowsRead"), written: sum("rowsWritten") };
  exec.mockRestore();
  return rows;
}

describe("the sums", () => {
  test("keep every user, at every interval", () =>
    inTenant((state) => {
      for (let at = 0; at < 140; at++)
        state.ledger.record(charge({ user: `u${at % 70}` }), START_MS);
      for (const interval of REPORT_INTERVALS) {
        const { rows, totals } = report(state, interval, { groupBy: "user", thenBy: ["model"] });
        expect(rows.map(({ counts }) => counts.exactSpend)).toEqual(Array(70).fill(2n));
        expect(totals).toMatchObject({ tokens: 1400, exactSpend: 140n });
      }
    }));

  test("divide months by the calendar", () =>
    inTenant((state) => {
      const [february, march] = ["2200-02-01", "2200-03-01"].map(Date.parse);
      for (const atMs of [february - 1, february, march - 1, march])
        state.ledger.record(charge(), atMs);
      vi.setSystemTime(march);
      const { rows } = report(state, "month", { toMs: march });
      expect(rows.map(({ startMs, counts }) => [startMs, counts.tokens])).toEqual([
        [START_MS, 10],
        [february, 20],
      ]);
      expect(report(state, "day", { fromMs: february - 1, toMs: february + 1 }).totals.tokens).toBe(
        20,
      );
    }));

  test.each([false, true])("follow a late settlement (read before it: %s)", (isRead) =>
    inTenant((state) => {
      const expired = charge({ spend: 5_000_000_001, isProvisional: true });
      state.ledger.record(expired, START_MS);
      if (isRead) expect(spends(report(state, "month"))).toEqual([["", 5_000_000_001n]]);
      state.ledger.record({ ...expired, spend: 7, isProvisional: false }, START_MS + 5000);
      expect(spends(report(state, "minute"))).toEqual([["", 7n]]);
      expect(state.ledger.list({ rowsMax: 9 }, START_MS).charges).toMatchObject([
        { atMs: START_MS, spend: 7 },
      ]);
    }),
  );

  test("count a batch's requests beside their charges, and a cost that has no charge, once", () =>
    inTenant(async (state) => {
      const served = { isRequest: true, isSuccess: true };
      const line = (user, ending, isMetered) => ({
        names: ["chat", "big", "", user, ""],
        counts: countsOf(ending),
        isMetered,
      });
      state.ledger.record(charge({ user: "ann" }), START_MS);
      const lines = [
        line("ann", served, true),
        line("ann", { isRequest: true, isSuccess: false, refusedBy: "rate" }),
        line("bob", { ...served, tokens: 3, spend: 4 }),
      ];
      for (let sent = 0; sent < 2; sent++) await state.recordUsage({ id: "twice", lines });
      expect(report(state, "month", { groupBy: "model", thenBy: ["user"] }).rows).toMatchObject([
        { subgroups: ["ann"], counts: { requests: 2, refused: 1, successes: 1, tokens: 10 } },
        { subgroups: ["bob"], counts: { requests: 1, tokens: 3, exactSpend: 4n } },
      ]);
    }));

  test("cost a month's report as many rows whatever the charges, and a charge little more than its own", async () => {
    const measure = (count) =>
      inTenant((state, ctx) => {
        const { written } = countRows(ctx, () => {
          for (let at = 0; at < count; at++)
            state.ledger.record(charge({ user: `u${at % 70}` }), START_MS + at);
        });
        const { read } = countRows(ctx, () => report(state, "month", { groupBy: "user" }));
        return { read, writtenEach: written / count };
      });
    const [few, many] = [await measure(FOLD_CHARGES_MAX), await measure(3 * FOLD_CHARGES_MAX)];
    expect(few.read).toBeGreaterThanOrEqual(70);
    expect(many.read).toBeLessThanOrEqual(few.read);
    expect(many.writtenEach).toBeLessThan(1.2);
  });
});

test("charges last 90 days, their sums as long as usage, and then nothing is left", async () => {
  const tenant = crypto.randomUUID();
  await seed(tenant, [{}]);
  const stub = env.TENANT.getByName(tenant);
  async function after(days) {
    vi.setSystemTime(START_MS + days * DAY_MS);
    expect(await runDurableObjectAlarm(stub)).toBe(true);
    const { totals } = await stub.readUsage({ interval: "day", fromMs: 0, rowsMax: 1 });
    return [(await stub.readCharges({ rowsMax: 9 })).charges.length, totals.tokens];
  }
  const select = (query) =>
    runInDurableObject(stub, (_, { storage }) => storage.sql.exec(query).toArray());
  expect(await after(90)).toEqual([1, 10]);
  expect(await after(91)).toEqual([0, 10]);
  expect(await select("SELECT * FROM charges")).toEqual([]);
  expect(await after(399)).toEqual([0, 10]);
  expect(await after(432)).toEqual([0, 0]);
  expect(await select("SELECT name FROM sqlite_master WHERE name NOT GLOB '_*'")).toEqual([]);
});

test("the oldest charges go early when they have no more room, and their sums stay", () =>
  inTenant((state, { storage: { kv } }) => {
    for (const user of ["a", "b", "c"]) state.ledger.record(charge({ user }), START_MS);
    report(state, "day");
    kv.put("ledger_tail", { ...kv.get("ledger_tail"), foldedBytes: CHARGES_BYTES_MAX });
    state.ledger.record(charge({ user: "d" }), START_MS);
    expect(report(state, "day").totals.tokens).toBe(40);
    expect(state.ledger.list({ rowsMax: 9 }, START_MS).charges).toMatchObject([
      { user: "c" },
      { user: "d" },
    ]);
    expect(kv.get("ledger_tail").foldedBytes).toBeLessThan(CHARGES_BYTES_MAX);
  }));

describe("the API", () => {
  const tenant = "=billed";
  const users = ["=SUM(A1)", "ａ", "🌵", "a\u0000b", "a"];
  const path = `/tenants/${tenant}`;
  let seeded;
  beforeEach(
    () =>
      (seeded ??= seed(tenant, [
        {
          requestId: "first",
          user: users[0],
          upstream: "llm",
          counts: { input: 5, cached: 2, output: 3 },
        },
        ...users
          .slice(1)
          .map((user) => ({ user, spend: 3_999_999_999_999_999, atMs: START_MS + 1000 })),
      ])),
  );

  test("writes money with every digit, in JSON and in CSV", async () => {
    const usage = await (await get(`${path}/usage?interval=month&group_by=user`)).text();
    expect(usage).toContain('"spend":15999999.999999997');
    expect(usage).toContain('"spend":0.000000001');
    expect(await (await get(`${path}/charges?request_id=first&format=csv`)).text()).toBe(
      "request_id,time,user,team,key,route,upstream,model,input_tokens,cached_tokens,output_tokens,tokens,spend,basis\r\n" +
        "first,2200-01-01T00:00:00.000Z,'=SUM(A1),,,chat,llm,big,5,2,3,10,0.000000001,reported\r\n",
    );
    const all = await (await get("/usage?interval=month&group_by=user,model&format=csv")).text();
    expect(all).toMatch(/^tenant,time,user,model,requests,/);
    expect(all).toContain(
      "'=billed,2200-01-01T00:00:00.000Z,'=SUM(A1),big,0,0,0,0,10,0.000000001,,\r\n",
    );
  });

  test.each([
    ["", users],
    ["&order=desc", users.toReversed()],
    ["&order=desc&to=2200-01-01T00:00:01Z", users.slice(0, 1)],
    ["&order=desc&from=2200-01-01T00:00:01Z", users.slice(1).toReversed()],
    ["&user=🌵", ["🌵"]],
    ["&user=nobody", []],
    ["&to=2200-01-01T00:00:01Z", users.slice(0, 1)],
    ["&from=2200-01-01T00:00:01Z", users.slice(1)],
  ])("lists charges by ?%s", async (filter, listed) => {
    const pages = await pagesOf(`${path}/charges?limit=2${filter}`, "charges");
    expect(pages.flat().map(({ user }) => user)).toEqual(listed);
  });

  test.each([path, ""])("pages %s/usage in one order, whatever the names", async (prefix) => {
    const pages = await pagesOf(`${prefix}/usage?interval=day&group_by=user,model&limit=1`, "rows");
    const rows = pages.flat().filter((row) => (row.tenant ?? tenant) === tenant);
    expect(rows.map(({ user }) => user)).toEqual(["=SUM(A1)", "a", "a\u0000b", "ａ", "🌵"]);
  });
});

describe("sorted usage, of 2,000 users over three days", () => {
  const tenant = "sorted";
  const users = Array.from({ length: 2000 }, (_, at) => ({
    user: `u${at}`,
    tokens: 1 + (at % 7),
    spend: 1 + ((at * 7919) % 2000),
  }));
  const days = [0, 1, 2].map((day) => START_MS - (2 - day) * DAY_MS);
  const sorted = (query) =>
    pagesOf(`/tenants/${tenant}/usage?interval=day&group_by=user&limit=200&${query}`, "rows");
  const byName = (a, b) => (a.user < b.user ? -1 : 1);
  let seeded;
  beforeEach(
    () =>
      (seeded ??= seed(
        tenant,
        users.map((it, at) => ({ ...it, atMs: days[Math.floor(at / 700)] })).concat(users[0]),
      )),
  );
  const sums = users.with(0, { user: "u0", tokens: 2, spend: 2 });

  test.each([
    ["sort=spend", (a, b) => b.spend - a.spend || byName(a, b)],
    ["sort=tokens&order=asc", (a, b) => a.tokens - b.tokens || byName(a, b)],
    ["sort=name&order=desc", (a, b) => byName(b, a)],
  ])("has each once, by ?%s", async (query, compare) => {
    const rows = (await sorted(query)).flat();
    expect(rows.map(({ user, tokens, spend }) => [user, tokens, spend])).toEqual(
      sums.toSorted(compare).map(({ user, tokens, spend }) => [user, tokens, spend / 1e9]),
    );
  });
});

test("a search goes on beyond the charges that one call looks through", async () => {
  const tenant = crypto.randomUUID();
  const last = { user: "ann", atMs: START_MS + 1000 };
  await seed(tenant, [{ user: "ann" }, last]);
  const fill = `WITH RECURSIVE n(at) AS (VALUES (1) UNION ALL SELECT at + 1 FROM n LIMIT ?)
    INSERT INTO charges SELECT ? + at, NULL, '', 'bob', '{}' FROM n`;
  await inTenant(
    (_, { storage }) => void storage.sql.exec(fill, SEARCH_ROWS_MAX, START_MS * 1000),
    tenant,
  );
  const pages = await pagesOf(`/tenants/${tenant}/charges?user=ann`, "charges");
  expect(pages).toMatchObject([[{ user: "ann" }, { user: "ann" }]]);
  const backwards = await pagesOf(`/tenants/${tenant}/charges?user=ann&order=desc`, "charges");
  expect(backwards).toEqual([pages[0].toReversed()]);
  await inTenant((state) => state.erase(), tenant, env);
});

describe("the export", () => {
  const exported = async () =>
    (await pagesOf("/usage?interval=month", "rows")).flat().map(({ tenant }) => tenant);

  test("finds a tenant whose object died before it reached the Monitor, until it is deleted", async () => {
    const MONITOR = { getByName: () => ({ enrolTenant: () => new Promise(() => {}) }) };
    await seed("unlucky", [{}], { MONITOR });
    expect(await exported()).not.toContain("unlucky");
    expect(await runDurableObjectAlarm(env.TENANT.getByName("unlucky"))).toBe(true);
    expect(await exported()).toContain("unlucky");

    using entered = await env.TENANT.getByName("unlucky").enterAsOperator("unlucky");
    await entered.office.erase();
    const query = { firstId: "unlucky", sinceMs: START_MS, rowsMax: 1 };
    await expect
      .poll(() => env.MONITOR.getByName("monitor").listDirectory(query))
      .not.toContain("unlucky");
  });

  describe("of more tenants than a page asks", () => {
    const ids = Array.from({ length: EXPORT_TENANTS_MAX + 1 }, (_, at) => `t${1000 + at}`);
    const row = {
      startMs: START_MS,
      group: "",
      counts: countsOf({ isRequest: true, isSuccess: true }),
    };
    const listDirectory = async ({ firstId, rowsMax }) =>
      ids.filter((id) => id >= firstId).slice(0, rowsMax);
    const withRows = (rowsOf) => ({
      MONITOR: { getByName: () => ({ merge: async () => {}, listDirectory }) },
      TENANT: {
        idFromName: (id) => id,
        get: (id) => ({ readUsage: async ({ after }) => ({ rows: after ? [] : rowsOf(id) }) }),
      },
    });

    test("goes on past a page of tenants without rows", async () => {
      const bindings = withRows((id) => (id === ids.at(-1) ? [row] : []));
      expect(await pagesOf("/usage?interval=month", "rows", bindings)).toMatchObject([
        [],
        [{ tenant: ids.at(-1) }],
      ]);
    });

    test("has each of them once", async () => {
      const pages = await pagesOf(
        "/usage?limit=200",
        "rows",
        withRows(() => [row]),
      );
      expect(pages.flat().map(({ tenant }) => tenant)).toEqual(ids);
    });

    test("fails rather than leave one out", async () => {
      const bindings = withRows(() => {
        throw new Error("reset");
      });
      expect((await get("/usage", bindings)).status).toBe(503);
    });
  });
});
