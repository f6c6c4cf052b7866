import { describe, expect } from "vitest";
import { charged, LIMITS } from "../support/llm-rig.ts";
import { answer, chat, completion, reset, usePools, verdictOf } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const { rig, addPool, poolTest } = usePools({
  "big-only": { models: ["big-*"], limits: LIMITS },
  "no-small": { limits: { ...LIMITS, small: { requests: "0/s", when: { model: "small-*" } } } },
  frugal: { limits: { budget: { tokens: "500/month" } } },
});

const USAGE = { input: 1000, output: 100 };
const llm = (...fallback) => ({ route: { protocol: "openai", fallback } });
const SMALL = { model: "small-1", max_output: 500 };
const sent = (pool) => pool.calls.map((call) => JSON.parse(call.body));
const models = (pool) => sent(pool).map((body) => body.model);

describe("to another model", () => {
  const FAILURES = { 429: answer(429), 500: answer(500), reset };
  for (const [name, failure] of Object.entries(FAILURES)) {
    poolTest(
      `follows a ${name}, says so, and costs what that model costs`,
      llm(SMALL),
      async (pool, caller) => {
        pool.willReply(failure, completion(USAGE));
        const { status, headers } = await pool.send(caller, chat());
        expect([status, headers["sluice-fallback"]]).toEqual([
          200,
          'model="small-1", max_output=500',
        ]);
        expect(sent(pool)).toMatchObject([
          { model: "big-1", max_completion_tokens: 1000 },
          { model: "small-1", max_completion_tokens: 500, messages: [{ content: "Hi" }] },
        ]);
        await eventually(() => charged(caller)).toEqual({
          requests: 1,
          tokens: 1100,
          spend: 0.00014,
        });
      },
    );
  }

  for (const status of [200, 400]) {
    poolTest(`does not follow a ${status}`, llm(SMALL), async (pool, caller) => {
      pool.willReply(answer(status));
      const response = await pool.send(caller, chat());
      expect(response.status).toBe(status);
      expect(response.headers).not.toHaveProperty("sluice-fallback");
      expect(models(pool)).toEqual(["big-1"]);
    });
  }

  poolTest("never raises the caller's own output cap", llm(SMALL), async (pool, caller) => {
    pool.willReply(answer(503));
    await pool.send(caller, chat({ cap: 20 }));
    expect(sent(pool)[1].max_completion_tokens).toBe(20);
  });

  for (const plan of ["big-only", "no-small"]) {
    poolTest(
      `skips an entry that the plan ${plan} does not allow`,
      llm(SMALL, { model: "big-2" }),
      async (pool) => {
        pool.willReply(answer(503));
        const { headers } = await pool.send(await rig.caller({ plan }), chat());
        expect(headers["sluice-fallback"]).toBe('model="big-2"');
        expect(models(pool)).toEqual(["big-1", "big-2"]);
      },
    );
  }

  poolTest(
    "with no entry allowed, the caller gets the upstream's failure",
    llm(SMALL),
    async (pool) => {
      pool.willReply(answer(503));
      const response = await pool.send(await rig.caller({ plan: "big-only" }), chat());
      expect(response).toMatchObject({ status: 503, text: "upstream says 503" });
    },
  );

  poolTest(
    "if all fail, the caller gets the last failure and pays one request",
    llm(SMALL, { model: "small-2" }),
    async (pool, caller) => {
      pool.willReply(answer(503), answer(500), answer(502));
      expect(await pool.verdict(caller, chat())).toBe("502");
      expect(models(pool)).toEqual(["big-1", "small-1", "small-2"]);
      await eventually(() => charged(caller)).toEqual({ requests: 1, tokens: 0, spend: 0 });
    },
  );

  poolTest("is no way around the tenant's own limit", llm({ max_output: 100 }), async (pool) => {
    const caller = await rig.caller({ plan: "frugal" });
    expect(await pool.verdict(caller, chat())).toBe("429 cost_exceeds_limit");
  });

  poolTest(
    "changes the path where that names the model",
    { route: { protocol: "gemini", fallback: [SMALL] } },
    async (pool, caller) => {
      pool.willReply(answer(503));
      const body = JSON.stringify({ contents: [{ parts: [{ text: "Hi" }] }] });
      await pool.send(caller, { ...chat(), path: "/v1beta/models/big-1:generateContent", body });
      expect(pool.calls[1].url).toBe("/v1beta/models/small-1:generateContent");
      expect(sent(pool)[1].generationConfig).toEqual({ maxOutputTokens: 500 });
    },
  );
});

poolTest(
  "a shorter output fits where the first choice was shed",
  { ...llm({ max_output: 200 }), capacity: { tokens: "1500/month" } },
  async (pool, caller) => {
    await pool.hold(await rig.caller(), chat());
    const { status, headers } = await pool.send(caller, chat());
    expect([status, headers["sluice-fallback"]]).toEqual([200, "max_output=200"]);
    expect(sent(pool).map((body) => body.max_completion_tokens)).toEqual([1000, 200]);
  },
);

describe("to another upstream", () => {
  /** A test of a first choice, and of a spare whose prices are ten times as high. */
  function spareTest(title, { route, ...upstream }, body) {
    const spare = addPool({ prices: { "big-*": { input: 20, output: 100 } } });
    const settings = { ...upstream, route: { ...route, fallback: [{ upstream: spare.name }] } };
    poolTest(title, settings, (pool, caller) => body(pool, spare, caller));
  }
  const ONE_SLOT = { capacity: { concurrent: 1 }, adaptive: false };
  const POST = { method: "POST", body: "an order" };

  spareTest(
    "a shed call runs there, at that upstream's price",
    { ...ONE_SLOT, ...llm() },
    async (pool, spare, caller) => {
      await pool.hold(await rig.caller(), chat());
      spare.reply = completion(USAGE);
      const client = pool.start(caller, chat());
      expect((await client.finished()).headers["sluice-fallback"]).toBe(`upstream="${spare.name}"`);
      await eventually(() => charged(caller)).toEqual({ requests: 1, tokens: 1100, spend: 0.03 });
      await eventually(() => caller.logOf(client)).toMatchObject({
        upstream: spare.name,
        fallback: expect.anything(),
      });
    },
  );

  spareTest(
    "every call goes there while the breaker is open",
    { breaker: { failures: 1 } },
    async (pool, spare, caller) => {
      pool.reply = answer(500);
      expect(await pool.inTurn(5, caller)).toEqual(["200", "200", "200", "200", "200"]);
      expect([pool.calls.length, spare.calls.length]).toEqual([1, 5]);
    },
  );

  spareTest(
    "a POST goes there after a 503, but not after a 500, which may have done the work",
    {},
    async (pool, spare, caller) => {
      pool.willReply(answer(503), answer(500));
      expect(await pool.inTurn(2, caller, POST)).toEqual(["200", "500"]);
      expect(spare.calls).toMatchObject([{ body: POST.body }]);
    },
  );

  spareTest(
    "a call whose deadline has passed does not",
    { ...ONE_SLOT, classes: { all: {} } },
    async (pool, spare, caller) => {
      await pool.hold(caller);
      const headers = { "sluice-deadline": "300ms" };
      expect(await pool.verdict(caller, { headers })).toBe("503 queue_timeout");
      expect(spare.calls).toEqual([]);
    },
  );

  spareTest(
    "a superseded call does not",
    { ...ONE_SLOT, classes: { all: {} } },
    async (pool, spare, caller) => {
      const draft = { headers: { "sluice-supersede": "draft" } };
      await pool.hold(caller);
      const old = await pool.enqueue(caller, draft);
      await pool.enqueue(caller, draft);
      expect(verdictOf(await old.finished())).toBe("503 superseded");
      expect(spare.calls).toEqual([]);
    },
  );
});
