import { expect, test, vi } from "vitest";
import { expectBadRequest, HOSTILE_NAMES, MANAGER, useApi } from "../support/api.ts";
import { epochMs, PATIENCE } from "../support/jobs.ts";

const ENTRIES_MAX = 1000;

const rig = useApi(() => ({
  plans: { pro: {} },
  routes: [{ name: "rest", path: "/*", upstream: "mock" }],
}));

const entriesOf = async ({ manager }) => (await manager.api.get("/audit")).entries;

test("a limit's life is recorded newest first, with before and after, through SIGKILL", async () => {
  const tenant = await rig.tenant();
  const [loose, tight] = [{ requests: "9/h" }, { requests: "1/h" }];
  const startMs = Date.now();
  await tenant.manager.api.put("/limits/cap", loose);
  await tenant.operator.put("/limits/cap", tight);
  await tenant.manager.api.delete("/limits/cap");
  await rig.gateway.crashAndRestart();

  const entries = await entriesOf(tenant);
  expect(entries.map(({ actor, target, before, after }) => [actor, target, before, after])).toEqual(
    [
      ["user:boss", "cap", tight, undefined],
      ["operator", "cap", loose, tight],
      ["user:boss", "cap", undefined, loose],
    ],
  );
  for (const { time } of entries) expect(epochMs(time)).toBeGreaterThanOrEqual(startMs);
});

test("an override that has expired is not recorded as cleared by the next change", async () => {
  const tenant = await rig.tenant();
  await tenant.steer({ limits: { brief: { streams: 1, expires_in: "500ms" } } });
  await expect.poll(() => tenant.manager.limit("brief"), PATIENCE).toBeUndefined();
  await tenant.steer({ plan: "pro" });
  const actions = (await entriesOf(tenant)).map(({ action }) => action);
  expect(actions).toContain("tenant.plan");
  expect(actions).not.toContain("override.delete");
});

test("every kind of change is recorded, and no reading or refused change", async () => {
  const tenant = await rig.tenant();
  const { api } = tenant.manager;
  const { id } = (await tenant.key({ name: "doomed" })).made;
  await tenant.manager.stream();
  const [stream] = (await api.get("/streams")).streams;
  const changes = [
    [() => api.patch(`/keys/${id}`, { expires_in: "1h" }), "expires_at"],
    [() => api.delete(`/keys/${id}`), "doomed"],
    [() => api.delete(`/streams/${stream.id}`), stream.id],
    [() => tenant.steer({ limits: { extra: { requests: "77/h" } } }), "77/h"],
    [() => tenant.steer({ top_up: { spend: 5 } }), "spend"],
    [() => tenant.operator.post("/limits/requests/reset"), "requests"],
    [() => tenant.steer({ plan: "pro" }), "pro"],
    [() => tenant.steer({ debug: true }), "debug"],
    [() => tenant.steer({ suspended: true }), "suspended"],
  ];
  expect(await entriesOf(tenant)).toMatchObject([{ target: id, after: { name: "doomed" } }]);

  for (const [index, [change, trace]] of changes.entries()) {
    await api.post("/explain", { path: "/" });
    expect(await api.outcome("DELETE", "/keys/unknown")).toBe("404 not_found");
    await change();
    const entries = await entriesOf(tenant);
    expect(entries, trace).toHaveLength(index + 2);
    expect(JSON.stringify(entries[0])).toContain(trace);
  }
});

test("the actor is a user, a key or a bare token, and stays text", async () => {
  const tenant = await rig.tenant();
  const holder = await tenant.key({ manage: true, user: "ann" });
  const actors = [[`key:${holder.made.id}`, holder]];
  for (const sub of [...HOSTILE_NAMES, "operator", undefined]) {
    actors.push([sub ? `user:${sub}` : "token", await tenant.user(sub, { scope: MANAGER.scope })]);
  }
  for (const [index, [actor, { api }]] of actors.entries()) {
    await api.put("/limits/cap", { concurrent: index });
    expect((await entriesOf(tenant))[0]).toMatchObject({ actor });
  }
});

test(`the log keeps the last ${ENTRIES_MAX} entries of a tenant, which cannot push out the operator's`, async () => {
  const { manager, operator } = await rig.tenant();
  await operator.patch("", { debug: true });
  // The routes' own rate limit may ask for a pause.
  const set = (concurrent) =>
    vi.waitFor(() => manager.api.put("/limits/a", { concurrent }), PATIENCE);
  await set(0);
  for (let done = 0; done < ENTRIES_MAX; done += 20) {
    await Promise.all(Array.from({ length: 20 }, (_, index) => set(done + index + 1)));
  }

  const pages = await vi.waitFor(() => operator.pages("/audit", "entries", 200), PATIENCE);
  const entries = pages.flat();
  expect(entries.pop()).toMatchObject({ actor: "operator" });
  expect(entries).toHaveLength(ENTRIES_MAX);
  expect(entries.at(-1).before).toEqual({ concurrent: 0 });
  // Simultaneous edits of one limit still form one chain.
  expect(entries.slice(0, -1).map((it) => it.before)).toEqual(
    entries.slice(1).map((it) => it.after),
  );
  expect((await vi.waitFor(() => operator.get("/audit"), PATIENCE)).entries).toHaveLength(50);
});

test.for(["/audit", "/keys", "/streams"])("%s refuses a bad page size or cursor", async (path) => {
  const { api } = (await rig.tenant()).manager;
  for (const query of ["limit=0", "limit=201", "limit=1.5", "limit=all", "cursor=';DROP"]) {
    expectBadRequest(await api.send("GET", `${path}?${query}`), query.split("=")[0]);
  }
});
