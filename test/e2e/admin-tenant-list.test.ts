import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { ADMIN_TOKEN, credentials, HOSTILE_NAMES, useApi } from "../support/api.ts";
import { ask, llmRoutes } from "../support/llm-rig.ts";
import { APIS, sendJson } from "../support/provider.ts";
import { eventually } from "../support/wire.ts";

const rig = useApi(() => ({
  auth: { anonymous: "test" },
  plans: { tight: { limits: { rate: { requests: "2/day", algorithm: "token-bucket" } } } },
  routes: [...llmRoutes("llm"), { name: "app", path: "/*", upstream: "mock", public: true }],
}));

const admin = () => rig.api(credentials(ADMIN_TOKEN), "/admin/tenants");
const read = (query) => admin().get(`?${new URLSearchParams(query)}`);
const find = async (q) => (await read({ q })).tenants;

test("a tenant is listed with its plan and its recent traffic", async () => {
  const { id, manager } = await rig.tenant({ plan: "tight" });
  const startedAtMs = Date.now();
  manager.willReply((response) =>
    sendJson(response, APIS.chat.answer({ text: "Hello", usage: { input: 100, output: 50 } })),
  );
  expect([await manager.status(...ask("chat")), ...(await manager.inTurn(4, "/"))]).toEqual([
    200, 200, 429, 429, 429,
  ]);

  const recent = { requests: 5, refused: 3, tokens: 150, spend: 0.0007 };
  await eventually(() => find(id)).toEqual([
    { id, plan: "tight", suspended: false, last_seen_at: expect.any(String), recent },
  ]);
  expect(Date.parse((await find(id))[0].last_seen_at)).toBeGreaterThanOrEqual(startedAtMs);
});

test("pages give each tenant once, by id or by traffic", async () => {
  const q = randomUUID();
  const traffic = { a: 1, b: 3, c: 1, d: 2, e: 1 };
  for (const [name, count] of Object.entries(traffic))
    await (await rig.tenant({ id: `${q}-${name}` })).manager.inTurn(count, "/");
  await eventually(() => find(q)).toHaveLength(5);

  async function pages(sort, cursor) {
    const { tenants, next_cursor: next } = await read({
      q,
      sort,
      limit: 2,
      ...(cursor && { cursor }),
    });
    return [tenants.map(({ id }) => id.at(-1)).join(""), ...(next ? await pages(sort, next) : [])];
  }
  expect(await pages("id")).toEqual(["ab", "cd", "e"]);
  expect(await pages("traffic")).toEqual(["bd", "ac", "e"]);
});

test("a search is for plain text in either case, and hostile ids come back as they are", async () => {
  for (const id of HOSTILE_NAMES) await (await rig.tenant({ id })).manager.send("/");
  for (const id of HOSTILE_NAMES) await eventually(() => find(id)).toMatchObject([{ id }]);
  expect(await find("%")).toMatchObject([{ id: "Київ/🌵 100%" }]);
  expect(await find("=sum(")).toMatchObject([{ id: "=SUM(A1)" }]);
});

test("the operator's changes show at once, and a deleted tenant leaves the list", async () => {
  const tenant = await rig.tenant();
  await tenant.steer({ plan: "tight", suspended: true });
  const recent = { requests: 0, refused: 0, tokens: 0, spend: 0 };
  expect(await find(tenant.id)).toEqual([
    { id: tenant.id, plan: "tight", suspended: true, recent },
  ]);

  await tenant.steer({ suspended: false });
  await tenant.manager.send("/");
  await eventually(() => find(tenant.id)).toMatchObject([
    { plan: "tight", suspended: false, recent: { requests: 1 } },
  ]);
  await tenant.operator.delete("");
  expect(await find(tenant.id)).toEqual([]);
});

test("a tenant that has only a key or a limit is listed, and one that was only read is not", async () => {
  const [keyed, limited, own, looked] = await Promise.all([1, 2, 3, 4].map(() => rig.tenant()));
  await keyed.operator.post("/keys", {});
  await limited.operator.put("/limits/slow", { requests: "1/s" });
  await own.key();
  await looked.operator.get("/keys");
  await looked.operator.send("DELETE", "/keys/none");
  for (const { id } of [keyed, limited])
    expect(await find(id)).toMatchObject([{ id, plan: "test", suspended: false }]);
  await eventually(() => find(own.id)).toHaveLength(1);
  expect(await find(looked.id)).toEqual([]);

  await keyed.steer({ suspended: true });
  await keyed.operator.post("/keys", {});
  expect(await find(keyed.id)).toMatchObject([{ suspended: true }]);
});

test("`id` finds only the tenant with exactly that id", async () => {
  for (const id of ["noisy", "noisy-too"]) await (await rig.tenant({ id })).steer({});
  expect((await read({ id: "noisy" })).tenants).toMatchObject([{ id: "noisy" }]);
  for (const id of ["Noisy", "nois", ""]) expect((await read({ id })).tenants).toEqual([]);
});

test("anonymous callers are not listed", async () => {
  expect(await rig.sender("anonymous").status("/")).toBe(200);
  const { id, manager } = await rig.tenant();
  await manager.send("/");
  await eventually(() => find(id)).toHaveLength(1);
  expect(await find("anonymous")).toEqual([]);
});

test.each([
  ['sort: must be "id" or "traffic"', "sort=size"],
  ["cursor: must be the next_cursor", "cursor=W10"],
  ["q: is too long; use up to 256", `q=${"x".repeat(257)}`],
])("a wrong parameter is refused with its fix (%s)", async (fix, query) => {
  const { status, body } = await admin().send("GET", `?${query}`);
  expect([status, body.detail]).toEqual([400, expect.stringContaining(fix)]);
});

test("the list survives a crash", async () => {
  const { id, manager } = await rig.tenant();
  await manager.send("/");
  await eventually(() => find(id)).toHaveLength(1);
  await rig.gateway.crashAndRestart();
  expect(await find(id)).toMatchObject([{ recent: { requests: 1 } }]);
});
