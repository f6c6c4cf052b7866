import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect } from "vitest";
import { charged } from "../support/llm-rig.ts";
import { answer, chat, providerError, usePools } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const { rig, poolTest } = usePools({ paced: { limits: { rate: { requests: "50/s", burst: 2 } } } });

const route = { protocol: "openai", fallback: [{ model: "small-1" }] };
const modelsOf = (pool) => pool.calls.map(({ body }) => JSON.parse(body).model);

describe("a refusal of the operator's account", () => {
  const REFUSALS = {
    "a 401": answer(401),
    "a 402": answer(402),
    "an empty balance": providerError(400, { message: "Your credit balance is too low" }),
    "a bad key at Google": providerError(400, { details: [{ reason: "API_KEY_INVALID" }] }),
  };
  poolTest("is not retried, and falls back", { retries: 2, route }, async (pool, caller) => {
    for (const [name, refusal] of Object.entries(REFUSALS)) {
      pool.calls.length = 0;
      pool.willReply(refusal);
      const verdict = await pool.verdict(caller, chat());
      expect([name, verdict, modelsOf(pool)]).toEqual([name, "200", ["big-1", "small-1"]]);
    }
  });

  const OTHERS = {
    "with the caller's own token": { forward_auth: true, route },
    "on an http route": { route: { fallback: [{ upstream: "mock" }] } },
  };
  for (const [where, settings] of Object.entries(OTHERS)) {
    poolTest(`is not what a 401 is ${where}`, settings, async (pool, caller) => {
      pool.willReply(answer(401));
      const init = settings.forward_auth ? chat() : {};
      expect(await pool.verdict(caller, init)).toBe("401");
    });
  }
});

poolTest(
  "a pause for one model lets the fallback to another through",
  { capacity: { concurrent: 5 }, route },
  async (pool, caller) => {
    pool.willReply(providerError(429, { details: [{ retryDelay: "43s" }] }));
    expect(await pool.inTurn(3, caller, chat())).toEqual(["200", "200", "200"]);
    expect(modelsOf(pool)).toEqual(["big-1", "small-1", "small-1", "small-1"]);
  },
);

poolTest(
  "a POST is resent after a 521, but not after a 522 or 524",
  { retries: 1 },
  async (pool, caller) => {
    pool.willReply(answer(521), answer(200), answer(522), answer(524));
    expect(await pool.inTurn(3, caller, { method: "POST", body: "x" })).toEqual([
      "200",
      "502 upstream_unreachable",
      "504 upstream_timeout",
    ]);
    await eventually(() => charged(caller)).toMatchObject({ requests: 3 });
  },
);

for (const [kind, capacity] of Object.entries({ with: { concurrent: 5 }, without: undefined })) {
  poolTest(
    `one model's spent quota slows no other, ${kind} an object`,
    { capacity, route: { protocol: "openai" } },
    async (pool) => {
      const caller = await rig.caller({ plan: "paced" });
      const spent = answer(200, {
        "x-ratelimit-limit-requests": 1000,
        "x-ratelimit-remaining-requests": 0,
        "x-ratelimit-reset-requests": "6h0m0s",
      });
      pool.reply = spent;
      await eventually(async () => {
        await pool.send(caller, chat());
        return (await caller.send("/_sluice/v1/limits")).text;
      }).toContain("refill_factor");
      pool.reply = answer(200);
      for (let sent = 0; sent < 6; sent++) {
        await sleep(25);
        expect(await pool.verdict(caller, chat({ model: "small-1" }))).toBe("200");
      }
    },
  );
}
