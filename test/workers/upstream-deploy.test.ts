import { env } from "cloudflare:workers";
import { expect, onTestFinished, test } from "vitest";
import { upstream as schema } from "../../src/policy/schema/upstreams.ts";
import { compileUpstream } from "../../src/policy/upstreams.ts";

const capacityOf = (config) => compileUpstream("any", schema.parse(config)).capacity;
const SENT = { wasSent: true, used: {}, brokeOff: false };

/** An upstream that the object's own policy does not have. */
function openUpstream() {
  const name = crypto.randomUUID();
  const stub = env.UPSTREAM.getByName(name);
  return {
    inspect: async (capacity) => await stub.inspect(name, capacity),
    steer: async (change, capacity) => await stub.steer(name, change, capacity),
    async ask(capacity, fields) {
      const ask = { tenant: "a", weight: 1, requests: 1, slots: 1, lifetimeMs: 60_000, ...fields };
      const arrival = await stub.acquire(name, ask, capacity);
      onTestFinished(() => arrival[Symbol.dispose]());
      return arrival;
    },
  };
}

const stateOf = ({ verdict }) => verdict?.code ?? verdict?.kind ?? "waiting";

test("a new upstream can be inspected, overridden and called at once", async () => {
  const capacity = capacityOf({ capacity: { concurrent: 5 } });
  expect(await openUpstream().inspect(capacity)).toMatchObject({ limit: 5 });
  const upstream = openUpstream();
  expect(await upstream.steer({ capacity: { concurrent: 1 } }, capacity)).toMatchObject({
    limit: 1,
  });
  expect(stateOf(await upstream.ask(capacity))).toBe("granted");
  expect(stateOf(await upstream.ask(capacityOf({ capacity: { concurrent: 9 } })))).toBe(
    "overloaded",
  );
});

test.each([
  ["slots", { concurrent: 1 }, { concurrent: 3 }],
  ["rate", { requests: "1/h" }, { requests: "3/h" }],
])(
  "Workers that alternate each get their own %s, and nothing is forgotten",
  async (_what, ...both) => {
    const [small, large] = both.map((capacity) => capacityOf({ capacity }));
    const upstream = openUpstream();
    const grants = [];
    for (const capacity of [small, small, large, small, large, small, large])
      grants.push(stateOf(await upstream.ask(capacity)) === "granted");
    expect(grants).toEqual([true, false, true, false, true, false, false]);
  },
);

test("a new class queues at once, and keeps its waiter while an old Worker asks", async () => {
  const old = capacityOf({ capacity: { concurrent: 1 } });
  const queued = capacityOf({ capacity: { concurrent: 1 }, classes: { live: {} } });
  const upstream = openUpstream();
  const running = await upstream.ask(old);
  const waiter = await upstream.ask(queued, { className: "live" });
  expect([waiter, await upstream.ask(old)].map(stateOf)).toEqual(["waiting", "overloaded"]);
  expect((await upstream.inspect(old)).classes).toMatchObject([{ name: "live", length: 1 }]);
  await running.ticket.close(SENT);
  expect(await waiter.decided()).toMatchObject({ kind: "granted" });
  await waiter.ticket.close(SENT);
  expect(await upstream.inspect(old)).toMatchObject({ slotsInUse: 0, classes: [] });
});

test("a waiter that the other policy could never run is told to try again", async () => {
  const [small, large] = [1, 4].map((concurrent) =>
    capacityOf({ capacity: { concurrent }, classes: { live: {} } }),
  );
  const upstream = openUpstream();
  await upstream.ask(large);
  const waiter = await upstream.ask(large, { slots: 4 });
  await upstream.inspect(small);
  expect(await waiter.decided()).toMatchObject({ code: "overloaded" });
});

test("a cut and an open breaker outlast a policy that has neither", async () => {
  const guarded = capacityOf({ capacity: { concurrent: 8 }, breaker: { failures: 1 } });
  const upstream = openUpstream();
  await (await upstream.ask(guarded)).ticket.report({ kind: "overloaded" });
  const plain = capacityOf({ capacity: { concurrent: 2, adaptive: false } });
  expect(stateOf(await upstream.ask(plain))).toBe("granted");
  expect(await upstream.inspect(guarded)).toMatchObject({ limit: 6, breaker: "open" });
  // A Worker of the release before sends no capacity.
  expect(stateOf(await upstream.ask(undefined))).toBe("circuit_open");
});
