import { describe, expect, test } from "vitest";
import { ADMIN_TOKEN, credentials, expectBadRequest, useApi } from "../support/api.ts";
import { answer } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const rig = useApi((url) => ({
  plans: {
    paced: {
      limits: {
        pace: { requests: "1/2s", algorithm: "leaky-bucket" },
        quota: { requests: "10/total" },
      },
    },
  },
  upstreams: {
    queued: { url, capacity: { concurrent: 1 }, classes: { live: {} } },
    retried: { url, retries: 1 },
  },
  routes: [
    { name: "queued", path: "/queued", upstream: "queued" },
    { name: "retried", path: "/retried", upstream: "retried" },
    { name: "work", path: "/work", upstream: "mock", jobs: "always" },
    { name: "rest", path: "/*", upstream: "mock" },
  ],
}));

const ENDINGS = [
  {
    cause: "its key is revoked",
    refusal: "401 unauthorized",
    end: (tenant, { made }) => tenant.manager.api.delete(`/keys/${made.id}`),
  },
  {
    cause: "its tenant is suspended",
    refusal: "403 suspended",
    end: (tenant) => tenant.steer({ suspended: true }),
  },
];

describe.each(ENDINGS)("once $cause, a request is not sent", ({ refusal, end }) => {
  test("from an upstream's queue, and its place goes to the next", async () => {
    const upstreams = rig.api(credentials(ADMIN_TOKEN), "/admin/upstreams");
    const tenant = await rig.tenant();
    const holder = await tenant.key();
    await upstreams.patch("/queued", { paused: true });
    const waiting = holder.outcome("/queued");
    const queueOf = ({ upstreams: all }) => all.find(({ name }) => name === "queued").queues[0];
    await eventually(async () => queueOf(await upstreams.get("")).length).toBe(1);
    await end(tenant, holder);
    await upstreams.patch("/queued", { paused: false });
    expect([await waiting, holder.calls().length]).toEqual([refusal, 0]);
    expect(await (await rig.caller()).status("/queued")).toBe(200);
  });

  test.each(["/", "/work"])("after a leaky bucket's delay, to %s", async (path) => {
    const tenant = await rig.tenant({ plan: "paced" });
    const holder = await tenant.key();
    await holder.outcome();
    const room = async () => (await tenant.manager.limit("pace")).remaining;
    const roomBefore = await room();
    const delayed = holder.outcome(path);
    await eventually(room).toBeLessThan(roomBefore);
    await end(tenant, holder);
    expect([await delayed, holder.calls().length]).toEqual([refusal, 1]);
    await eventually(async () => (await tenant.manager.limit("quota")).remaining).toBe(9);
  });

  test("again, as a retry", async () => {
    const tenant = await rig.tenant();
    const holder = await tenant.key();
    holder.willReply((response) => end(tenant, holder).then(() => answer(503)(response)));
    expect([await holder.outcome("/retried"), holder.calls().length]).toEqual([refusal, 1]);
  });
});

describe("the keys that came of a key", () => {
  async function family() {
    const tenant = await rig.tenant();
    const make = (maker) => tenant.key({ manage: true }, maker?.api);
    const [leaked, other] = [await make(), await make()];
    const [child, middle] = [await make(leaked), await make(leaked)];
    const grandchild = await make(middle);
    const { api } = tenant.manager;
    await api.delete(`/keys/${middle.made.id}`);
    const statuses = () =>
      Promise.all([leaked, child, grandchild, other].map((it) => it.status("/")));
    const lastAudit = async () => (await api.get("/audit?limit=1")).entries[0];
    const ids = [child, grandchild].map(({ made }) => made.id).toSorted();
    return { api, path: `/keys/${leaked.made.id}`, statuses, lastAudit, ids };
  }

  test("all end with descendants=revoke, also behind a revoked one", async () => {
    const { api, path, statuses, lastAudit, ids } = await family();
    await api.delete(`${path}?descendants=revoke`);
    expect(await statuses()).toEqual([401, 401, 401, 200]);
    expect((await lastAudit()).after).toEqual({ revoked_descendants: ids });
  });

  test("outlive a plain revocation, which lists them, and can be ended later", async () => {
    const { api, path, statuses, lastAudit, ids } = await family();
    await api.delete(path);
    expect(await statuses()).toEqual([401, 200, 200, 200]);
    expect((await lastAudit()).after).toEqual({ live_descendants: ids });
    await api.delete(`${path}?descendants=revoke`);
    expect(await statuses()).toEqual([401, 401, 401, 200]);
    expect(await api.outcome("DELETE", `${path}?descendants=revoke`)).toBe("404 not_found");
  });

  test("are not touched by a misspelt wish", async () => {
    const { api, path, statuses } = await family();
    expectBadRequest(await api.send("DELETE", `${path}?descendants=yes`), "descendants");
    expect(await statuses()).toEqual([200, 200, 200, 200]);
  });
});
