import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect } from "vitest";
import { tally } from "../support/caller.ts";
import { charged } from "../support/llm-rig.ts";
import { answer, expectShed, reset, silence, usePools, verdictOf } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const { rig, poolTest } = usePools();

const breaker = (cooldown) => ({ breaker: { failures: 3, cooldown } });

/** Fails calls of several tenants until the breaker refuses one, and resolves with that refusal. */
async function trip(pool, failure = answer(500)) {
  pool.reply = failure;
  let response;
  await eventually(async () => {
    response = await pool.send(await rig.caller());
    return verdictOf(response);
  }).toBe("503 circuit_open");
  pool.reply = answer(200);
  return response;
}

/** Waits as a refusal says, and then holds the probe. */
async function probeAfter(refusal, pool) {
  await sleep(Number(refusal.headers["retry-after-ms"]) + 20);
  return pool.hold(await rig.caller());
}

describe("opening", () => {
  const FAILURES = {
    "a 500": answer(500),
    "a 503": answer(503),
    "a reset": reset,
    "a time-out": silence,
  };
  for (const [name, failure] of Object.entries(FAILURES)) {
    poolTest(
      `${name} three times in a row opens it`,
      { ...breaker("1min"), timeout: "300ms" },
      async (pool, caller) => {
        expectShed(await trip(pool, failure), "circuit_open");
        expect(await pool.verdict(caller)).toBe("503 circuit_open");
        expect(pool.calls).toHaveLength(3);
        await eventually(() => charged(caller)).toMatchObject({ requests: 0 });
      },
    );
  }

  const HEALTHY = {
    "404s": [404, 404, 404, 404, 404],
    "429s": [429, 429, 429, 429, 429],
    "failures between successes": [500, 500, 200, 500, 500, 200],
  };
  for (const [name, statuses] of Object.entries(HEALTHY)) {
    poolTest(`${name} do not`, breaker("1min"), async (pool, caller) => {
      pool.willReply(...statuses.map((status) => answer(status)));
      expect(await pool.inTurn(statuses.length, caller)).toEqual(statuses.map(String));
    });
  }

  poolTest("callers who leave do not", breaker("1min"), async (pool, caller) => {
    for (let left = 0; left < 5; left++) (await pool.hold(caller)).client.reset();
    await eventually(() => caller.logs()).toHaveLength(5);
    expect(await pool.verdict(caller)).toBe("200");
  });

  poolTest(
    "one tenant's failing calls do not, while another's succeed",
    breaker("1min"),
    async (pool, healthy) => {
      const broken = await rig.caller();
      for (let round = 0; round < 3; round++) {
        expect(await pool.verdict(healthy)).toBe("200");
        pool.reply = answer(500);
        await pool.inTurn(6, broken);
        pool.reply = answer(200);
      }
      expect(await pool.verdict(healthy)).toBe("200");
    },
  );

  poolTest("a lone tenant's failures do", breaker("1min"), async (pool, caller) => {
    pool.reply = answer(500);
    expect(await pool.inTurn(4, caller)).toEqual(["500", "500", "500", "503 circuit_open"]);
  });
});

describe("Retry-After", () => {
  const VALUES = { seconds: "17", "a date": new Date(Date.now() + 600_000).toUTCString() };
  for (const [form, value] of Object.entries(VALUES)) {
    poolTest(
      `an upstream's arrives unchanged as ${form}`,
      { ...breaker("1min"), retries: 1 },
      async (pool, caller) => {
        pool.willReply(answer(429, { "retry-after": value }));
        expect(await pool.send(caller)).toMatchObject({
          status: 429,
          headers: { "retry-after": value },
        });
      },
    );
  }

  poolTest("the breaker's own is what is left of its cooldown", breaker("40s"), async (pool) => {
    const waitMs = Number((await trip(pool)).headers["retry-after-ms"]);
    expect(waitMs).toBeGreaterThan(30_000);
    expect(waitMs).toBeLessThanOrEqual(60_000);
  });
});

describe("while open", () => {
  poolTest(
    "a flood costs the Upstream object a few calls a second for each tenant",
    breaker("1min"),
    async (pool, caller) => {
      await trip(pool);
      expect(await pool.verdict(caller)).toBe("503 circuit_open");
      const [asksBefore, startMs] = [await pool.asks(), performance.now()];
      const flood = await Promise.all(Array.from({ length: 10 }, () => pool.inTurn(50, caller)));
      const seconds = (performance.now() - startMs) / 1000;

      expect(tally(flood.flat())).toEqual({ "503 circuit_open": 500 });
      // On a loaded machine the memory can lapse before it is renewed, and lets one round through.
      expect((await pool.asks()) - asksBefore).toBeLessThan(10 + 10 * seconds);
      await eventually(() => charged(caller)).toMatchObject({ requests: 0 });
    },
  );

  poolTest("it survives SIGKILL", breaker("10min"), async (pool, caller) => {
    await trip(pool);
    await rig.gateway.crashAndRestart();
    const response = await pool.send(caller);
    expectShed(response, "circuit_open");
    expect(Number(response.headers["retry-after"])).toBeGreaterThan(500);
    expect(pool.calls).toHaveLength(3);
  });
});

describe("closing", () => {
  poolTest(
    "one probe goes through, and its failure starts another cooldown",
    breaker("1s"),
    async (pool, caller) => {
      const probe = await probeAfter(await trip(pool), pool);
      expectShed(await pool.send(caller), "circuit_open");
      await probe.finish(answer(500));
      expectShed(await pool.send(await rig.caller()), "circuit_open");
      expect(pool.calls).toHaveLength(4);
    },
  );

  const PROBES = {
    "gets a 200": (probe) => probe.finish(),
    "gets a 404": (probe) => probe.finish(answer(404)),
    "loses its caller": (probe) => probe.client.reset(),
    "is never answered": silence,
  };
  for (const [fate, end] of Object.entries(PROBES)) {
    poolTest(
      `traffic flows again after a probe that ${fate}`,
      breaker("1s"),
      async (pool, caller) => {
        await end(await probeAfter(await trip(pool), pool));
        await eventually(() => pool.inTurn(3, caller)).toEqual(["200", "200", "200"]);
      },
    );
  }

  poolTest(
    "after a good probe, traffic ramps up to the full capacity",
    { ...breaker("1s"), capacity: { concurrent: 12 }, adaptive: false, classes: { all: {} } },
    async (pool, caller) => {
      await (await probeAfter(await trip(pool), pool)).finish();
      const held = [];
      pool.reply = (response) => held.push(response);
      for (let sent = 0; sent < 12; sent++) await pool.enqueue(caller);
      expect(held.length).toBeLessThan(12);

      await eventually(() => {
        if (held.length < 12) held.shift()?.end();
        if (held.length < 12) pool.start(caller);
        return held.length;
      }).toBe(12);
    },
  );
});
