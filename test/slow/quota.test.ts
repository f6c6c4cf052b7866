import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect } from "vitest";
import { answer, chat, usePools, verdictOf } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const { rig, addPool, poolTest } = usePools({
  test: { limits: { rate: { requests: "1000/s" }, monthly: { requests: "1M/month" } } },
  paced: { limits: { rate: { requests: "5/s", burst: 1 } } },
});

const LLM = { capacity: { concurrent: 50 }, route: { protocol: "openai" } };
const QUOTA_HEADERS = {
  OpenAI: (left) => ({ "x-ratelimit-limit-tokens": 1000, "x-ratelimit-remaining-tokens": left }),
  Anthropic: (left) => ({
    "anthropic-ratelimit-requests-limit": 1000,
    "anthropic-ratelimit-requests-remaining": left,
  }),
};
const withQuotaLeft = (left) => answer(200, QUOTA_HEADERS.OpenAI(left));

async function refillFactor(caller, name = "rate") {
  const { limits } = JSON.parse((await caller.send("/_sluice/v1/limits")).text);
  return limits.find((limit) => limit.name === name).refill_factor ?? 1;
}

/** The signal rides on calls, so this makes one before each look. */
function factorInUse(pool, caller) {
  return eventually(async () => {
    await pool.send(caller, chat());
    return refillFactor(caller);
  });
}

describe("a tenant's refill", () => {
  for (const [provider, headers] of Object.entries(QUOTA_HEADERS)) {
    poolTest(
      `slows when ${provider}'s headers show the quota nearly used`,
      LLM,
      async (pool, caller) => {
        pool.reply = answer(200, headers(20));
        await factorInUse(pool, caller).toBeLessThan(0.9);
        expect(await refillFactor(caller)).toBeGreaterThanOrEqual(0.1);
        expect(await refillFactor(caller, "monthly")).toBe(1);
      },
    );
  }

  poolTest("is untouched below 80%", LLM, async (pool, caller) => {
    pool.reply = withQuotaLeft(250);
    await pool.inTurn(10, caller, chat());
    expect(await refillFactor(caller)).toBe(1);
  });

  poolTest(
    "slows when the upstream's own capacity is nearly used",
    { ...LLM, capacity: { requests: "40/h" } },
    async (pool, caller) => {
      await pool.inTurn(30, caller, chat());
      expect(await refillFactor(caller)).toBe(1);
      await pool.inTurn(9, caller, chat());
      await eventually(() => refillFactor(caller)).toBeLessThan(1);
    },
  );

  poolTest("slows most for the heaviest user", LLM, async (pool, heavy) => {
    const light = await rig.caller();
    pool.reply = withQuotaLeft(80);
    await pool.inTurn(30, heavy, chat());
    await factorInUse(pool, heavy).toBeLessThan(0.9);
    await pool.send(light, chat());
    expect(await refillFactor(light)).toBeGreaterThan(await refillFactor(heavy));
  });

  const other = addPool(LLM);
  poolTest("is untouched for a tenant that uses another upstream", LLM, async (pool, caller) => {
    pool.reply = withQuotaLeft(0);
    await factorInUse(pool, caller).toBeLessThan(1);
    const bystander = await rig.caller();
    await other.inTurn(3, bystander, chat());
    expect(await refillFactor(bystander)).toBe(1);
  });

  poolTest("recovers by itself once the quota has", LLM, async (pool, caller) => {
    pool.reply = withQuotaLeft(0);
    await factorInUse(pool, caller).toBeLessThan(1);
    pool.reply = withQuotaLeft(900);
    await factorInUse(pool, caller).toBe(1);
  });
});

poolTest("Retry-After follows the slowed rate, and is enough", LLM, async (pool) => {
  const caller = await rig.caller({ plan: "paced" });
  pool.reply = withQuotaLeft(0);
  await factorInUse(pool, caller).toBeLessThan(0.25);
  await eventually(() => pool.verdict(caller, chat())).toBe("200");

  const refusal = await pool.send(caller, chat());
  expect(verdictOf(refusal)).toBe("429 rate_limited");
  // At the plan's own rate, no wait is above 200 ms.
  const waitMs = Number(refusal.headers["retry-after-ms"]);
  expect(waitMs).toBeGreaterThan(200);
  await sleep(waitMs + 5);
  expect(await pool.verdict(caller, chat())).toBe("200");
});
