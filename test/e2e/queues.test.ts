import { describe, expect } from "vitest";
import { tally } from "../support/caller.ts";
import { charged, LIMITS } from "../support/llm-rig.ts";
import { answer, chat, expectShed, usePools, verdictOf } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const { rig, poolTest } = usePools({
  heavy: { weight: 3 },
  batch: { class: "slow", limits: LIMITS },
});

const queued = (concurrent, classes) => ({ capacity: { concurrent }, adaptive: false, classes });
const ONE_SLOT = queued(1, { all: {} });
const TWO_SPEEDS = { fast: { weight: 5 }, slow: { weight: 1 } };
const inClass = (name) => ({ label: name, headers: { "sluice-class": name } });
const verdicts = (clients) =>
  Promise.all(clients.map(async (it) => verdictOf(await it.finished())));
const expectRefund = (caller) =>
  eventually(() => charged(caller)).toEqual({ requests: 0, tokens: 0, spend: 0 });

async function enqueueMany(pool, count, caller, init) {
  const clients = [];
  while (clients.length < count) clients.push(await pool.enqueue(caller, init));
  return clients;
}

/** Lets `fill` queue requests behind a held one, and resolves with the labels in the order served. */
async function orderServed(pool, fill) {
  const held = await pool.hold(await rig.caller());
  const clients = await fill();
  await held.finish();
  expect(new Set(await verdicts(clients))).toEqual(new Set(["200"]));
  return pool.labels().slice(1);
}

describe("stale work", () => {
  poolTest(
    "a waiter that timed out or reset gives up its place, never reaches the upstream, and pays nothing",
    { ...queued(1, { all: { queue: 2 } }), route: { protocol: "openai" } },
    async (pool, caller) => {
      const [late, gone] = [await rig.caller(), await rig.caller()];
      const a = await pool.hold(caller, { ...chat(), label: "A" });
      const b = await pool.enqueue(late, {
        ...chat({ headers: { "sluice-deadline": "1s" } }),
        label: "B",
      });
      const c = await pool.enqueue(gone, { ...chat(), label: "C" });
      expect((await charged(gone)).tokens).toBeGreaterThan(1000);
      c.reset();
      expectShed(await b.finished(), "queue_timeout");
      await expectRefund(late);
      await expectRefund(gone);

      const d = await pool.enqueue(caller, { ...chat(), label: "D" });
      const e = await pool.enqueue(caller, { ...chat(), label: "E" });
      await a.finish();
      expect(await verdicts([d, e])).toEqual(["200", "200"]);
      expect(pool.labels()).toEqual(["A", "D", "E"]);
    },
  );

  poolTest(
    "nobody waits longer than the class allows",
    queued(1, { all: { wait: "300ms" } }),
    async (pool, caller) => {
      await pool.hold(await rig.caller());
      const client = pool.start(caller, { headers: { "sluice-deadline": "1h" } });
      expectShed(await client.finished(), "queue_timeout");
      await expectRefund(caller);
    },
  );

  poolTest(
    "a call that would miss its deadline is refused without waiting for it, at a jittered pace",
    ONE_SLOT,
    async (pool, caller) => {
      pool.reply = (response) => setTimeout(answer(200), 300, response);
      await verdicts(await enqueueMany(pool, 5, caller));
      await pool.hold(caller);
      await enqueueMany(pool, 20, caller);

      const waits = new Set();
      for (let sent = 0; sent < 5; sent++) {
        const response = await pool.send(caller, { headers: { "sluice-deadline": "1s" } });
        expectShed(response, "overloaded");
        waits.add(response.headers["retry-after-ms"]);
      }
      expect(waits.size).toBeGreaterThan(1);
    },
  );

  poolTest(
    "Sluice-Supersede replaces a waiter of the same tenant, user and key, and no other",
    ONE_SLOT,
    async (pool) => {
      const ann = await rig.caller({ sub: "ann" });
      const colleague = await rig.caller({ sub: "bob", tenant_id: ann.tenant });
      const namesake = await rig.caller({ sub: "ann" });
      const draft = (label, key = "draft") => ({ label, headers: { "sluice-supersede": key } });

      const running = await pool.hold(ann, draft("running"));
      const old = await pool.enqueue(ann, draft("old"));
      const rest = [
        await pool.enqueue(colleague, draft("colleague")),
        await pool.enqueue(namesake, draft("namesake")),
        await pool.enqueue(ann, draft("other key", "title")),
        await pool.enqueue(ann, draft("new")),
      ];
      const replaced = await old.finished();
      expect(verdictOf(replaced)).toBe("503 superseded");
      expect(replaced.headers).not.toHaveProperty("retry-after");
      expect(replaced.headers["x-should-retry"]).toBe("false");

      expect(verdictOf(await running.finish())).toBe("200");
      expect(await verdicts(rest)).toEqual(["200", "200", "200", "200"]);
      expect(pool.labels()).not.toContain("old");
      await eventually(() => charged(ann)).toMatchObject({ requests: 4 });
    },
  );

  for (const headers of [{ "sluice-deadline": "soon" }, { "sluice-class": "gold" }]) {
    poolTest(`${JSON.stringify(headers)} is a bad request`, ONE_SLOT, async (pool, caller) => {
      expect(await pool.verdict(caller, { headers })).toBe("400 bad_request");
      await expectRefund(caller);
    });
  }
});

describe("fair share", () => {
  poolTest(
    "quiet tenants are all served beside a flood",
    queued(2, { all: { queue: 20 } }),
    async (pool, noisy) => {
      pool.reply = (response) => setTimeout(answer(200), 30, response);
      const quiet = await Promise.all(Array.from({ length: 5 }, () => rig.caller()));
      const flood = Array.from({ length: 40 }, () => pool.inTurn(8, noisy));
      await Promise.race(flood);

      const served = await Promise.all(quiet.map((caller) => pool.inTurn(4, caller)));
      expect(tally(served.flat())).toEqual({ 200: 20 });
      expect(Object.keys(tally((await Promise.all(flood)).flat()))).toEqual([
        "200",
        "503 overloaded",
      ]);
    },
  );

  poolTest(
    "a full queue drops the newest call of the tenant with the most waiting",
    queued(1, { all: { queue: 3 } }),
    async (pool, greedy) => {
      const held = await pool.hold(await rig.caller());
      const [first, second, newest] = await enqueueMany(pool, 3, greedy);
      const newcomer = await pool.enqueue(await rig.caller());
      expectShed(await newest.finished(), "overloaded");

      await held.finish();
      expect(await verdicts([first, second, newcomer])).toEqual(["200", "200", "200"]);
      await eventually(() => charged(greedy)).toMatchObject({ requests: 2 });
    },
  );

  poolTest(
    "a latecomer does not wait for another tenant's backlog",
    ONE_SLOT,
    async (pool, early) => {
      const order = await orderServed(pool, async () => [
        ...(await enqueueMany(pool, 10, early, { label: "early" })),
        await pool.enqueue(await rig.caller(), { label: "late" }),
      ]);
      expect(order.slice(0, 3)).toContain("late");
    },
  );

  poolTest("a plan of weight 3 gets three turns to one", ONE_SLOT, async (pool, light) => {
    const heavy = await rig.caller({ plan: "heavy" });
    const order = await orderServed(pool, async () => [
      ...(await enqueueMany(pool, 12, light, { label: "light" })),
      ...(await enqueueMany(pool, 12, heavy, { label: "heavy" })),
    ]);
    expect(tally(order.slice(0, 12)).heavy).toBeOneOf([8, 9, 10]);
  });
});

describe("classes", () => {
  const FAST_ROUTE = { route: { class: "fast" } };

  poolTest(
    "weights 5 and 1 are served five to one, so neither starves",
    { ...queued(1, TWO_SPEEDS), ...FAST_ROUTE },
    async (pool, caller) => {
      const order = await orderServed(pool, async () => [
        ...(await enqueueMany(pool, 6, caller, inClass("slow"))),
        ...(await enqueueMany(pool, 18, caller, inClass("fast"))),
      ]);
      expect(tally(order.slice(0, 18)).slow).toBeOneOf([2, 3, 4]);
    },
  );

  const CHOICES = [
    { why: "the route's", route: "fast", expected: "fast" },
    { why: "the plan's, before the route's", route: "fast", plan: "batch", expected: "slow" },
    { why: "the lightest, if none is named", expected: "slow" },
    { why: "a lighter one on request", route: "fast", asked: "slow", expected: "slow" },
    { why: "never a heavier one on request", route: "slow", asked: "fast", expected: "slow" },
  ];
  for (const { why, route, plan, asked, expected } of CHOICES) {
    poolTest(
      `a request's class is ${why}`,
      { ...queued(1, TWO_SPEEDS), route: { class: route } },
      async (pool) => {
        const caller = await rig.caller({ plan });
        const client = pool.start(caller, asked && inClass(asked));
        await eventually(() => caller.logOf(client)).toMatchObject({
          status: 200,
          upstream: pool.name,
          class: expected,
        });
      },
    );
  }

  const reserving = (lend) => ({
    ...queued(3, { fast: { weight: 5, reserved: 2, lend }, slow: { wait: "300ms" } }),
    ...FAST_ROUTE,
  });

  poolTest(
    "idle reserved slots are lent, and their owner is first to get them back",
    reserving(true),
    async (pool, caller) => {
      const borrowed = [];
      while (borrowed.length < 3) borrowed.push(await pool.hold(caller, inClass("slow")));
      await pool.enqueue(caller, inClass("slow"));
      const owner = await pool.enqueue(caller, inClass("fast"));
      await borrowed[0].finish();
      expect(await verdicts([owner])).toEqual(["200"]);
      expect(pool.labels()[3]).toBe("fast");
    },
  );

  poolTest("lend = false keeps them free", reserving(false), async (pool, caller) => {
    await pool.hold(caller, inClass("slow"));
    expectShed(await pool.send(caller, inClass("slow")), "queue_timeout");
    await pool.hold(caller);
    await pool.hold(caller);
  });

  poolTest(
    "a large call is not overtaken for ever by small ones",
    { ...queued(3, { all: {} }), tokens_per_slot: 1000, route: { protocol: "openai" } },
    async (pool, caller) => {
      const small = { ...chat({ cap: 100 }), label: "small" };
      pool.reply = (response) => setTimeout(answer(200), 10, response);
      const held = await Promise.all([1, 2, 3].map(() => pool.hold(caller, small)));
      const clients = [
        await pool.enqueue(await rig.caller(), { ...chat({ cap: 2500 }), label: "large" }),
        ...(await enqueueMany(pool, 20, caller, small)),
      ];
      for (const call of held) await call.finish();
      expect(tally(await verdicts(clients))).toEqual({ 200: 21 });
      expect(pool.labels().slice(0, 12)).toContain("large");
    },
  );

  poolTest("the log says how long a request waited", ONE_SLOT, async (pool, caller) => {
    const held = await pool.hold(caller);
    const waiter = await pool.enqueue(caller);
    await held.finish();
    await eventually(async () => (await caller.logOf(waiter))?.queue_ms).toBeGreaterThan(0);
  });
});
