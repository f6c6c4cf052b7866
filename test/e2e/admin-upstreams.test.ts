import { describe, expect, test } from "vitest";
import { callerWith } from "../support/caller.ts";
import { answer, expectShed, usePools, verdictOf } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const ADMIN_TOKEN = "the-token-of-the-operator-in-these-tests";
const UPSTREAMS = "/_sluice/admin/upstreams";
const PAUSED = "The operator has paused the upstream.";

const { rig, poolTest } = usePools({}, { secrets: { ADMIN_TOKEN } });

const operator = () => callerWith(rig.gateway, { authorization: `Bearer ${ADMIN_TOKEN}` });
const read = async ({ name }) =>
  (await operator().send(UPSTREAMS)).body.upstreams.find((it) => it.name === name);
const auditOf = async ({ name }, query = "") =>
  (await operator().send(`${UPSTREAMS}/${name}/audit${query}`)).body;
const patch = ({ name }, change) =>
  operator().send(`${UPSTREAMS}/${name}`, {
    method: "PATCH",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(change),
  });

const queued = (concurrent, terms = {}) => ({
  capacity: { concurrent },
  classes: { live: { queue: 2, ...terms } },
  route: { class: "live" },
});

async function trip(pool) {
  pool.reply = answer(500);
  await eventually(async () => pool.verdict(await rig.caller())).toBe("503 circuit_open");
  pool.reply = answer(200);
}

describe("the list", () => {
  poolTest(
    "shows the capacity, the slots in use, each queue and the breaker",
    { ...queued(1), capacity: { concurrent: 1, tokens: "200k/min", spend: "50/month" } },
    async (pool, caller) => {
      await pool.hold(caller);
      await pool.enqueue(caller);
      await eventually(async () => (await read(pool)).queues[0].oldest_wait_ms).toBeGreaterThan(0);
      expect(await read(pool)).toEqual({
        name: pool.name,
        managed: true,
        paused: false,
        capacity: { concurrent: 1, tokens: "200k/min", spend: "50/month" },
        overridden: false,
        slots: { in_use: 1, limit: 1, ceiling: 1 },
        queues: [
          { class: "live", length: 1, max: 2, slots_in_use: 1, oldest_wait_ms: expect.any(Number) },
        ],
        breaker: "closed",
        rates: [
          expect.objectContaining({ meter: "tokens", limit: 200_000, used: 0, remaining: 200_000 }),
          expect.objectContaining({ meter: "spend", limit: 50, used: 0, remaining: 50 }),
        ],
        provider_quota_used: 0,
        quota_used: 0,
        scale: { verdict: "up", reason: "queue_long", detail: expect.any(String) },
      });
    },
  );

  poolTest(
    "shows a rate that is used up, even after a restart, and every call that was shed",
    { capacity: { requests: "5/h" } },
    async (pool, caller) => {
      for (let sent = 0; sent < 12; sent++) await pool.send(caller);
      const { sheds } = (await operator().send("/_sluice/admin/sheds")).body;
      expect(sheds).toContainEqual({ upstream: pool.name, code: "overloaded", count: 7 });
      await rig.gateway.abortUpstream(pool.name);
      expect(await read(pool)).toMatchObject({
        rates: [{ meter: "requests", limit: 5, used: 5, held: 0, remaining: 0 }],
        quota_used: 1,
      });
    },
  );

  test("has an upstream without an object, and changing it says what the policy needs", async () => {
    const plain = { name: "mock" };
    expect(await read(plain)).toMatchObject({ managed: false, paused: false, queues: [] });
    const { status, body } = await patch(plain, { paused: true });
    expect([status, body.code]).toEqual([409, "conflict"]);
    expect(body.detail).toContain("capacity = {} to [upstreams.mock]");
    expect(await auditOf(plain)).toEqual({ entries: [] });
  });

  test.each(["nowhere", "__proto__"])("has no upstream named %s", async (name) => {
    expect((await patch({ name }, { paused: true })).body.code).toBe("not_found");
    expect((await auditOf({ name })).code).toBe("not_found");
  });
});

describe("a pause", () => {
  poolTest(
    "lets calls finish, and holds waiters until it ends",
    queued(1),
    async (pool, caller) => {
      const running = await pool.hold(caller, { label: "running" });
      const before = await pool.enqueue(caller, { label: "before" });
      expect((await patch(pool, { paused: true })).body.paused).toBe(true);
      const during = await pool.enqueue(caller, { label: "during" });
      expect((await running.finish()).status).toBe(200);
      await eventually(() => read(pool)).toMatchObject({
        slots: { in_use: 0 },
        queues: [{ length: 2 }],
      });

      const extra = await pool.send(caller);
      expectShed(extra, "overloaded");
      expect(JSON.parse(extra.text).detail).toContain(PAUSED);

      await patch(pool, { paused: false });
      for (const client of [before, during]) expect(verdictOf(await client.finished())).toBe("200");
      expect(pool.labels()).toEqual(["running", "before", "during"]);
    },
  );

  poolTest(
    "ends a wait at its class's bound",
    queued(1, { wait: "200ms" }),
    async (pool, caller) => {
      await patch(pool, { paused: true });
      const response = await pool.send(caller);
      expectShed(response, "queue_timeout");
      expect(JSON.parse(response.text).detail).toContain(PAUSED);
    },
  );

  poolTest(
    "needs only an empty capacity, and costs nothing",
    { capacity: {} },
    async (pool, caller) => {
      const before = await caller.remaining();
      await patch(pool, { paused: true });
      expectShed(await pool.send(caller), "overloaded");
      expect(pool.calls).toEqual([]);
      await eventually(caller.remaining).toEqual(before);
    },
  );
});

describe("a change of capacity", () => {
  poolTest("upwards starts a waiter at once", queued(1), async (pool, caller) => {
    await pool.hold(caller);
    const waiter = await pool.enqueue(caller);
    const { body } = await patch(pool, { capacity: { concurrent: 2 } });
    expect(body).toMatchObject({ overridden: true, slots: { in_use: 2, ceiling: 2 } });
    expect(verdictOf(await waiter.finished())).toBe("200");
  });

  poolTest("downwards leaves calls in flight their slots", queued(2), async (pool, caller) => {
    const [first, second] = [await pool.hold(caller), await pool.hold(caller)];
    await patch(pool, { capacity: { concurrent: 1 } });
    const waiter = await pool.enqueue(caller);
    expect((await first.finish()).status).toBe(200);
    await eventually(() => read(pool)).toMatchObject({
      slots: { in_use: 1 },
      queues: [{ length: 1 }],
    });
    expect((await second.finish()).status).toBe(200);
    expect(verdictOf(await waiter.finished())).toBe("200");
  });

  poolTest(
    "keeps what was spent, and null restores",
    { capacity: { requests: "2/h" } },
    async (pool) => {
      expect(await pool.inTurn(3, await rig.caller())).toEqual(["200", "200", "503 overloaded"]);
      await patch(pool, { capacity: { requests: "3/h" } });
      expect(await pool.inTurn(2, await rig.caller())).toEqual(["200", "503 overloaded"]);
      const { body } = await patch(pool, { capacity: null });
      expect(body).toMatchObject({ capacity: { requests: "2/h" }, overridden: false });
      expect(await pool.verdict(await rig.caller())).toBe("503 overloaded");
    },
  );
});

poolTest(
  "a reset closes an open breaker",
  { breaker: { failures: 2, cooldown: "1h" } },
  async (pool, caller) => {
    await trip(pool);
    expect((await read(pool)).breaker).toBe("open");
    expect((await patch(pool, { reset_breaker: true })).body.breaker).toBe("closed");
    expect(await pool.verdict(caller)).toBe("200");
  },
);

describe("edits", () => {
  poolTest("that come together are all kept", queued(4), async (pool) => {
    const members = { requests: "9/s", tokens: "1.5k/min", spend: "$2/day", concurrent: 7 };
    const changes = Object.entries(members).map(([name, it]) => ({ capacity: { [name]: it } }));
    await Promise.all([...changes, { paused: true }].map((change) => patch(pool, change)));
    expect(await read(pool)).toMatchObject({ paused: true, capacity: members });
    expect((await auditOf(pool)).entries).toHaveLength(5);
  });

  poolTest(
    "with a wrong field name it, and change nothing",
    queued(4, { reserved: 3 }),
    async (pool) => {
      const before = await read(pool);
      for (const [wrong, complaint] of [
        [{ capacity: { concurrent: 2 } }, /capacity\.concurrent: .*use 3 or more/],
        [{ capacity: { concurrent: "5" } }, /capacity\.concurrent: .*without quotes/],
        [{ capacity: { requests: "5/m" } }, /capacity\.requests: .*min or month/],
        [{ capacity: { tokens: 5 } }, /capacity\.tokens: .*"30\/s"/],
        [{ capacity: { spend: "5M/day" } }, /capacity\.spend: .*is above/],
        [{ capacity: { slots: 5 } }, /capacity\.slots: .*concurrent/],
        [{ reset_breaker: "yes" }, /reset_breaker: must be true or false/],
        [{ pause: true }, /pause: .*paused/],
      ]) {
        const { status, body } = await patch(pool, Object.assign({ paused: true }, wrong));
        expect([status, body.detail]).toEqual([400, expect.stringMatching(complaint)]);
      }
      expect(await read(pool)).toEqual(before);
      expect(await auditOf(pool)).toEqual({ entries: [] });
    },
  );

  poolTest("are logged newest first, unless they change nothing", queued(4), async (pool) => {
    for (const change of [{ capacity: { concurrent: 8 } }, { paused: true }, { paused: true }, {}])
      await patch(pool, change);
    const first = await auditOf(pool, "?limit=1");
    const second = await auditOf(pool, `?limit=1&cursor=${first.next_cursor}`);
    const entry = { actor: "operator", action: "upstream.update", target: pool.name };
    expect([...first.entries, ...second.entries]).toMatchObject([
      { ...entry, before: { paused: false }, after: { paused: true } },
      { ...entry, before: { capacity: { concurrent: 4 } }, after: { capacity: { concurrent: 8 } } },
    ]);
    expect(second.next_cursor).toBeUndefined();
  });

  poolTest(
    "survive a crash",
    { ...queued(4, { queue: 0 }), breaker: { failures: 2, cooldown: "1h" } },
    async (pool) => {
      await trip(pool);
      await patch(pool, { paused: true, capacity: { requests: "1/h" }, reset_breaker: true });
      await rig.gateway.crashAndRestart();
      expect(JSON.parse((await pool.send(await rig.caller())).text).detail).toContain(PAUSED);
      expect((await auditOf(pool)).entries).toMatchObject([
        { before: { breaker: "open" }, after: { breaker: "closed" } },
      ]);
      await patch(pool, { paused: false });
      expect(await pool.inTurn(2, await rig.caller())).toEqual(["200", "503 overloaded"]);
    },
  );
});
