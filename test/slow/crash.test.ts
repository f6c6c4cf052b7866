import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, it } from "vitest";
import { callerOn, tally } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";
import { eventually } from "../support/wire.ts";

const ALGORITHMS = ["token-bucket", "sliding-window", "fixed-window"];
const REFILL_MS = 4000;

let gateway;
let upstream;

function policy(changing = { requests: "100/day" }) {
  const rate = (limit) => ({ limits: { rate: limit } });
  return {
    auth: { default_plan: "token-bucket", jwt: JWT },
    plans: {
      ...Object.fromEntries(
        ALGORITHMS.map((algorithm) => [algorithm, rate({ requests: "100/day", algorithm })]),
      ),
      // A shadow limit must see every request, so this plan gets no leases, which can cost more.
      unleased: {
        limits: { rate: { requests: "100/day" }, trial: { requests: "500/day", mode: "shadow" } },
      },
      refilling: rate({ requests: "1/4s", burst: 100 }),
      sparse: rate({ requests: "1/10min", per: "user" }),
      changing: rate(changing),
      seat: { limits: { seat: { concurrent: 1 } } },
    },
    upstreams: { app: { url: upstream.url } },
    routes: [{ name: "all", path: "/*", upstream: "app" }],
  };
}

beforeAll(async () => {
  upstream = await startUpstream((request, response) => {
    if (request.url !== "/hold") response.end("ok");
  });
  gateway = await startGateway(policy());
});

afterAll(async () => {
  await gateway?.stop();
  upstream.stop();
});

const reached = (caller) =>
  upstream.seen.filter((request) => request.headers["sluice-tenant"] === caller.tenant).length;

it.for(ALGORITHMS)(
  "admits exactly 100 of 300 at once, and none more after SIGKILL (%s)",
  async (plan) => {
    const caller = await callerOn(gateway, plan);
    expect(tally(await caller.atOnce(300, "/"))).toEqual({ 200: 100, 429: 200 });

    await gateway.crashAndRestart();
    expect(tally(await caller.atOnce(20, "/"))).toEqual({ 429: 20 });
    expect(reached(caller)).toBe(100);
  },
);

/** The statuses of 100 calls, after a crash in the middle of a burst of 80. */
async function afterCrashInBurst(caller) {
  const burst = Promise.allSettled(Array.from({ length: 80 }, () => caller.status("/")));
  await expect.poll(() => reached(caller), { interval: 1, timeout: 20_000 }).toBeGreaterThan(10);
  await gateway.crashAndRestart();
  await burst;
  return tally(await caller.atOnce(100, "/"));
}

it("never passes the limit when killed in the middle of a burst", async () => {
  const caller = await callerOn(gateway, "unleased");
  expect((await afterCrashInBurst(caller))[200]).toBeGreaterThan(0);
  expect(reached(caller)).toBeLessThanOrEqual(100);
});

it("nor when the burst has taken a lease, which may cost the rest of the limit", async () => {
  const caller = await callerOn(gateway, "token-bucket");
  const { 200: admitted = 0, 429: refused = 0 } = await afterCrashInBurst(caller);
  expect(admitted + refused).toBe(100);
  expect(reached(caller)).toBeLessThanOrEqual(100);
});

it("loses at most a tenth of the limit to a crash without leases, and gains nothing", async () => {
  const caller = await callerOn(gateway, "unleased");
  await caller.atOnce(50, "/");
  await gateway.crashAndRestart();
  await caller.atOnce(60, "/");

  expect(reached(caller)).toBeLessThanOrEqual(100);
  expect(reached(caller)).toBeGreaterThanOrEqual(90);
});

it("keeps Retry-After true after a crash with the bucket empty", async () => {
  const caller = await callerOn(gateway, "refilling");
  await caller.atOnce(130, "/");
  await gateway.crashAndRestart();

  let refusal;
  do refusal = await caller.send("/");
  while (refusal.status === 200);

  // A longer wait would be debt that the crash invented.
  expect(Number(refusal.headers["retry-after-ms"])).toBeLessThanOrEqual(REFILL_MS);
  await sleep(Number(refusal.headers["retry-after"]) * 1000);
  expect(await caller.status("/")).toBe(200);
});

it("remembers each user's lone request when the object is evicted", async () => {
  const first = await callerOn(gateway, "sparse", { sub: "first" });
  const second = await callerOn(gateway, "sparse", { tenant: first.tenant, sub: "second" });
  expect(await first.status("/")).toBe(200);
  await gateway.abortTenant(first.tenant);

  expect(await first.status("/")).toBe(429);
  expect(await second.status("/")).toBe(200);
});

it("holds no slot for a request that died with the process", async () => {
  const caller = await callerOn(gateway, "seat");
  const held = caller.status("/hold").catch(() => "cut off");
  await eventually(() => reached(caller)).toBe(1);
  expect(await caller.status("/")).toBe(429);

  await gateway.crashAndRestart();
  expect(await held).toBe("cut off");
  expect(await caller.status("/")).toBe(200);
});

it.for([
  { change: "raised", limit: { requests: "105/day" }, left: 5 },
  { change: "lowered", limit: { requests: "50/day" }, left: 0 },
  {
    change: "given another algorithm",
    limit: { requests: "105/day", algorithm: "token-bucket" },
    left: 5,
  },
])("keeps what was spent when a limit is $change", async ({ limit, left }) => {
  await gateway.crashAndRestart();
  const caller = await callerOn(gateway, "changing");
  expect(tally(await caller.atOnce(100, "/"))).toEqual({ 200: 100 });

  await gateway.crashAndRestart(policy(limit));
  await caller.atOnce(20, "/");
  expect(reached(caller)).toBe(100 + left);
});
