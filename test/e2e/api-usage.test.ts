import { expect, test } from "vitest";
import { GROUPS_MAX } from "../../src/state/usage/groups.ts";
import { ADMIN_TOKEN, credentials, HOSTILE_NAMES, useApi } from "../support/api.ts";
import { tally, toolCall } from "../support/caller.ts";
import { ask, llmRoutes } from "../support/llm-rig.ts";
import { answer } from "../support/pools.ts";
import { APIS, sendJson } from "../support/provider.ts";
import { eventually } from "../support/wire.ts";

const USAGE = "/_sluice/v1/usage";

const rig = useApi(() => ({
  plans: {
    tight: { limits: { rate: { requests: "20/day", algorithm: "token-bucket" } } },
    picky: { models: ["small-*"] },
  },
  routes: [
    ...llmRoutes("llm", { jobs: true }),
    { name: "mcp", path: "/mcp", upstream: "mock", protocol: "mcp" },
    { name: "app", path: "/*", upstream: "mock" },
  ],
}));

const completion = (usage) => (response) =>
  sendJson(response, APIS.chat.answer({ text: "Hello", usage }));
const usageOf = (tenant, query) => tenant.manager.api.get(`/usage?${new URLSearchParams(query)}`);
// A client has its last byte a moment before its request ends.
const totalsOf = (tenant) => eventually(async () => (await usageOf(tenant)).totals);

/** A figure by group. A test may span two periods. */
async function byGroup(tenant, dimension, figure = "requests") {
  const sums = new Map();
  for (const row of (await usageOf(tenant, { group_by: dimension, limit: 200 })).rows) {
    sums.set(row.group, (sums.get(row.group) ?? 0) + row[figure]);
  }
  return sums;
}

test("the totals of a flood equal what the client counted, at every interval", async () => {
  const [tenant, neighbour] = [await rig.tenant({ plan: "tight" }), await rig.tenant()];
  const statuses = [];
  for (let wave = 0; wave < 6; wave++) statuses.push(...(await tenant.manager.atOnce(50, "/")));
  const { 200: admitted, 429: refused } = tally(statuses);
  expect([admitted, refused]).toEqual([20, 280]);

  const expected = {
    requests: 300,
    admitted,
    refused,
    refusals: { rate: refused },
    successes: admitted,
    tokens: 0,
    spend: 0,
    cost_per_success: 0,
  };
  await totalsOf(tenant).toEqual(expected);
  for (const interval of ["minute", "hour", "day", "month"]) {
    const { totals, rows } = await usageOf(tenant, { interval });
    expect(totals).toEqual(expected);
    expect(rows.reduce((sum, row) => sum + row.refused, 0)).toBe(refused);
  }
  expect((await tenant.operator.get("/usage")).totals).toEqual(expected);
  expect(await usageOf(neighbour)).toMatchObject({ totals: { requests: 0 }, rows: [] });
});

test("tokens and spend equal what the limits were charged, and a failure is no success", async () => {
  const tenant = await rig.tenant();
  const { manager } = tenant;
  manager.willReply(
    completion({ input: 100, output: 50 }),
    completion({ input: 1000, output: 500 }),
    answer(500),
  );
  const statuses = [];
  for (const model of ["big-1", "small-1", "big-1"])
    statuses.push(await manager.status(...ask("chat", { model })));
  expect(statuses).toEqual([200, 200, 500]);

  await totalsOf(tenant).toMatchObject({
    requests: 3,
    admitted: 3,
    successes: 2,
    tokens: 1650,
    spend: 0.001,
    cost_per_success: 0.0005,
  });
  await eventually(() => manager.remaining("tokens")).toBe(100_000 - 1650);
  expect(Object.fromEntries(await byGroup(tenant, "model", "tokens"))).toEqual({
    "big-1": 150,
    "small-1": 1500,
  });
});

test("a refusal that no limit made counts under its code", async () => {
  const tenant = await rig.tenant({ plan: "picky" });
  expect(await tenant.manager.status(...ask("chat", { model: "big-1" }))).toBe(403);
  await totalsOf(tenant).toEqual({
    requests: 1,
    admitted: 0,
    refused: 1,
    refusals: { model_not_allowed: 1 },
    successes: 0,
    tokens: 0,
    spend: 0,
  });
});

test("a job is one request and one success, however many attempts it takes", async () => {
  const tenant = await rig.tenant();
  tenant.manager.willReply(answer(503), completion({ input: 100, output: 50 }));
  const [path, { body, headers }] = ask("chat");
  const job = await tenant.manager.run(path, body, { ...headers, prefer: "respond-async" });
  expect([job.status, tenant.manager.calls().length]).toEqual(["completed", 2]);
  await totalsOf(tenant).toMatchObject({ requests: 1, admitted: 1, successes: 1, tokens: 150 });
});

test("rows are grouped by route, tool, user and key, and those without one have no group", async () => {
  const tenant = await rig.tenant();
  const [ann, robot] = [await tenant.user("ann"), await tenant.key({ user: "robot" })];
  await ann.inTurn(2, "/");
  await robot.rpc("/mcp", toolCall("search"));
  await totalsOf(tenant).toMatchObject({ requests: 3 });

  const groups = async (dimension) => Object.fromEntries(await byGroup(tenant, dimension));
  expect(await groups("route")).toEqual({ app: 2, mcp: 1 });
  expect(await groups("user")).toEqual({ ann: 2, robot: 1 });
  expect(await byGroup(tenant, "tool")).toEqual(
    new Map([
      [undefined, 2],
      ["search", 1],
    ]),
  );
  expect(await byGroup(tenant, "key")).toEqual(
    new Map([
      [undefined, 2],
      [robot.made.id, 1],
    ]),
  );
});

test("groups beyond the bound join other, and the pages add up to the totals", async () => {
  const tenant = await rig.tenant();
  const count = GROUPS_MAX + 10;
  for (let at = 0; at < count; at++) await tenant.manager.rpc("/mcp", toolCall(`tool-${at}`));
  await totalsOf(tenant).toMatchObject({ requests: count });

  const query = { interval: "day", group_by: "tool", limit: 7 };
  let page = await usageOf(tenant, query);
  const rows = [...page.rows];
  while (page.next_cursor) {
    page = await usageOf(tenant, { ...query, cursor: page.next_cursor });
    expect(page.totals.requests).toBe(count);
    rows.push(...page.rows);
  }
  expect(rows.reduce((sum, row) => sum + row.requests, 0)).toBe(count);
  expect(rows).toHaveLength(GROUPS_MAX + 1);
  expect(rows.find((row) => row.group === "other").requests).toBe(10);
});

test("hostile names stay text in JSON and in CSV", async () => {
  const tenant = await rig.tenant();
  for (const name of HOSTILE_NAMES) await (await tenant.user(name)).send("/");
  await totalsOf(tenant).toMatchObject({ requests: HOSTILE_NAMES.length });
  expect(await byGroup(tenant, "user")).toEqual(new Map(HOSTILE_NAMES.map((name) => [name, 1])));

  const { headers, body } = await tenant.manager.api.send("GET", "/usage?group_by=user&format=csv");
  expect(headers["content-type"]).toMatch(/^text\/csv/);
  const [header, ...lines] = body.split("\r\n");
  expect(header).toBe(
    "time,user,requests,admitted,refused,successes,tokens,spend,cost_per_success,refusals",
  );
  const users = [
    "<img src=x onerror=alert(1)>",
    "'=SUM(A1)",
    "__proto__",
    `"'; DROP TABLE keys; --"`,
    "Київ/🌵 100%",
  ];
  expect(new Set(lines.map((line) => line.replace(/^[^,]+Z,/, "")))).toEqual(
    new Set([...users.map((user) => `${user},1,1,0,1,0,0,0,`), ""]),
  );
});

test("Accept asks for CSV, whose next cursor is in a header", async () => {
  const tenant = await rig.tenant();
  for (const name of ["ann", "bob"]) await (await tenant.user(name)).send("/");
  await totalsOf(tenant).toMatchObject({ requests: 2 });
  const read = (more = "") =>
    tenant.manager.send(`${USAGE}?group_by=user&limit=1${more}`, {
      headers: { accept: "text/csv" },
    });

  const first = await read();
  const second = await read(`&cursor=${first.headers["sluice-next-cursor"]}`);
  expect([first, second].map(({ body }) => body.split("\r\n")[1].split(",")[1])).toEqual([
    "ann",
    "bob",
  ]);
  expect(second.headers["sluice-next-cursor"]).toBeUndefined();
  expect((await read("&format=json")).body.rows).toHaveLength(1);
});

test("a span is widened to whole periods and cut to what is kept", async () => {
  const tenant = await rig.tenant();
  await tenant.manager.send("/");
  await totalsOf(tenant).toMatchObject({ requests: 1 });

  const all = await usageOf(tenant, { interval: "minute", from: "0001-01-01", to: "9999-01-01" });
  expect([Date.parse(all.to) - Date.parse(all.from), all.totals.requests]).toEqual([86_400_000, 1]);
  const date = new Date(Date.now() - 2 * 86_400_000).toISOString().slice(0, 10);
  expect(
    await usageOf(tenant, { from: `${date}T12:30:00+02:00`, to: `${date}T11:00:01Z` }),
  ).toMatchObject({
    from: `${date}T10:00:00.000Z`,
    to: `${date}T12:00:00.000Z`,
    totals: { requests: 0 },
    rows: [],
  });
});

test.each([
  ["interval=week", 'interval: must be "minute", "hour", "day" or "month"'],
  ["group_by=__proto__", 'group_by: must be "route", "model"'],
  ["group_by=user,user", "or a list of different ones"],
  ["group_by=user,", "or a list of different ones"],
  ["format=xml", 'format: must be "json" or "csv"'],
  ["from=yesterday", "from: is not a time; write it like"],
  ["to=2026-02-30", "to: is not a time; write it like"],
  ["from=2026-02-02&to=2026-02-01", "from: is after to; swap them"],
  ["limit=201", "limit: must be a whole number from 1 to 200"],
  ["cursor=nonsense", "cursor: must be the next_cursor"],
])("?%s is refused with its fix", async (query, fix) => {
  const { manager } = await rig.tenant();
  const { status, body } = await manager.api.send("GET", `/usage?${query}`);
  expect([status, body.detail]).toEqual([400, expect.stringContaining(fix)]);
});

test("a stream counts when it ends, and is stored although its client has reset the connection", async () => {
  const tenant = await rig.tenant();
  const user = `leaver-of-${tenant.id}`;
  const { client } = await (await tenant.user(user)).stream();
  expect((await usageOf(tenant)).totals.requests).toBe(0);
  client.reset();
  await eventually(() => rig.gateway.isOnDisk(user)).toBe(true);
  await totalsOf(tenant).toMatchObject({ requests: 1, admitted: 1, successes: 0 });
});

test("a deleted tenant has no usage, neither stored nor waiting to be sent", async () => {
  const tenant = await rig.tenant();
  await tenant.manager.send("/");
  await totalsOf(tenant).toMatchObject({ requests: 1 });
  const { headers } = await tenant.manager.send("/");
  await eventually(() =>
    rig.gateway.logs().some((line) => line.request_id === headers["x-request-id"]),
  ).toBe(true);
  await tenant.operator.delete("");
  expect(await usageOf(tenant)).toMatchObject({ totals: { requests: 0 }, rows: [] });
});

test("usage is stored without being asked for, and survives a crash", async () => {
  const tenant = await rig.tenant();
  const user = `user-of-${tenant.id}`;
  await (await tenant.user(user)).send("/");
  await eventually(() => rig.gateway.isOnDisk(user)).toBe(true);
  await rig.gateway.crashAndRestart();
  expect(await byGroup(tenant, "user")).toEqual(new Map([[user, 1]]));
});

test("each metered call has one charge, which only a manager reads, and which a crash does not lose", async () => {
  const tenant = await rig.tenant();
  const ann = await tenant.user("ann");
  ann.willReply(completion({ input: 100, output: 50 }), answer(500));
  const served = await ann.send(...ask("chat", { model: "big-1" }));
  await ann.send(...ask("chat", { model: "big-1" }));
  await ann.send("/");
  await totalsOf(tenant).toMatchObject({ requests: 3, tokens: 150 });
  const listed = async () => (await tenant.manager.api.get("/charges")).charges;
  await eventually(listed).toHaveLength(2);
  await rig.gateway.crashAndRestart();

  const charges = await listed();
  const names = { user: "ann", upstream: "mock", model: "big-1" };
  expect(charges).toMatchObject([
    {
      ...names,
      request_id: served.headers["x-request-id"],
      input_tokens: 100,
      output_tokens: 50,
      tokens: 150,
      basis: "reported",
    },
    { ...names, tokens: 0, spend: 0, basis: "refunded" },
  ]);
  expect(await ann.api.outcome("GET", "/charges")).toBe("403 forbidden");
  const operator = rig.api(credentials(ADMIN_TOKEN), "/admin");
  const { rows } = await operator.get("/usage?interval=month&group_by=user,model&limit=200");
  expect(rows.filter((row) => row.tenant === tenant.id && row.model)).toMatchObject([
    {
      user: "ann",
      model: "big-1",
      requests: 2,
      successes: 1,
      tokens: 150,
      spend: charges[0].spend,
    },
  ]);
});

test("a sorted row joins a key's charged and free requests, under its name even once it is revoked", async () => {
  const tenant = await rig.tenant();
  const [zebra, apple] = [await tenant.key({ name: "Zebra" }), await tenant.key({ name: "apple" })];
  zebra.willReply(completion({ input: 100, output: 50 }));
  await zebra.send(...ask("chat"));
  await zebra.inTurn(1, "/");
  await apple.inTurn(3, "/");
  await tenant.manager.api.delete(`/keys/${zebra.made.id}`);
  await totalsOf(tenant).toMatchObject({ requests: 5 });

  const sortedBy = async (sort) => (await usageOf(tenant, { group_by: "key", sort })).rows;
  const rows = [
    { key: zebra.made.id, key_name: "Zebra", requests: 2, tokens: 150 },
    { key: apple.made.id, key_name: "apple", requests: 3, tokens: 0 },
  ];
  for (const sort of ["spend", "cost_per_success"])
    expect(await sortedBy(sort)).toMatchObject(rows);
  for (const sort of ["requests", "name"])
    expect(await sortedBy(sort)).toMatchObject(rows.toReversed());
  expect((await tenant.manager.api.get("/charges")).charges).toMatchObject([{ key_name: "Zebra" }]);
  for (const query of ["sort=height", "order=asc"])
    expect(await tenant.manager.api.outcome("GET", `/usage?${query}`)).toBe("400 bad_request");
});
