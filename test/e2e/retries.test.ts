import { describe, expect } from "vitest";
import { SSE } from "../support/events.ts";
import { charged } from "../support/llm-rig.ts";
import {
  answer,
  chat,
  completion,
  providerError,
  reset,
  silence,
  usePools,
  verdictOf,
} from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const { rig, poolTest } = usePools();

const ONCE = { retries: 1 };
const LLM = { ...ONCE, route: { protocol: "openai" } };
const POST = { method: "POST", body: "an order" };
const REQUESTS = {
  GET: {},
  PUT: { ...POST, method: "PUT" },
  POST,
  "keyed POST": { ...POST, headers: { "idempotency-key": "k-1" } },
  "large PUT": { method: "PUT", body: "x".repeat(2 ** 20 + 1) },
  "chunked PUT": { method: "PUT", body: "x", headers: { "transfer-encoding": "chunked" } },
};
const FAULTS = { reset, "time-out": silence };
const replyFor = (fault) => FAULTS[fault] ?? answer(fault);

describe("what is safe to send again", () => {
  const RETRIED = [
    ...[408, 429, 503, 529].map((status) => ["POST", status]),
    ...[500, "reset", "time-out"].flatMap((fault) => [
      ["GET", fault],
      ["keyed POST", fault],
    ]),
    ["PUT", 502],
  ];
  for (const [kind, fault] of RETRIED) {
    poolTest(
      `a ${kind} is retried after a ${fault}`,
      { ...ONCE, timeout: "1s" },
      async (pool, caller) => {
        pool.willReply(replyFor(fault));
        const response = await pool.send(caller, REQUESTS[kind]);
        expect(response).toMatchObject({ status: 200, headers: { "sluice-attempts": "2" } });
        const { body = "" } = REQUESTS[kind];
        expect(pool.calls.map((call) => call.body)).toEqual([body, body]);
      },
    );
  }

  const NOT_RETRIED = [
    ["POST", 500, "500"],
    ["POST", "reset", "502 upstream_unreachable"],
    ["POST", "time-out", "504 upstream_timeout"],
    ["GET", 404, "404"],
    ["large PUT", 503, "503"],
    ["chunked PUT", 503, "503"],
  ];
  for (const [kind, fault, verdict] of NOT_RETRIED) {
    poolTest(
      `a ${kind} is not retried after a ${fault}`,
      { ...ONCE, timeout: "1s" },
      async (pool, caller) => {
        pool.willReply(replyFor(fault));
        const response = await pool.send(caller, REQUESTS[kind]);
        expect(verdictOf(response)).toBe(verdict);
        expect(response.headers).not.toHaveProperty("sluice-attempts");
        expect(pool.calls).toHaveLength(1);
      },
    );
  }

  poolTest(
    "nothing is retried by default",
    { capacity: { concurrent: 5 } },
    async (pool, caller) => {
      pool.willReply(answer(503));
      expect(await pool.verdict(caller)).toBe("503");
    },
  );

  poolTest("nothing is retried once the client has a byte", ONCE, async (pool, caller) => {
    const { client, response } = await pool.hold(caller, { headers: { accept: SSE } });
    response.writeHead(200, { "content-type": SSE }).write("data: first\n\n");
    await eventually(client.text).toContain("first");
    reset(response);
    expect((await client.finished()).text).toContain("system.error");
    expect(pool.calls).toHaveLength(1);
  });

  const BILLING = {
    OpenAI: { type: "insufficient_quota", code: "insufficient_quota" },
    Anthropic: {
      type: "rate_limit_error",
      details: { error_code: "enforced_spend_limit_reached" },
    },
  };
  for (const [provider, error] of Object.entries(BILLING)) {
    poolTest(`${provider}'s billing 429 is passed on, not retried`, LLM, async (pool, caller) => {
      pool.willReply(providerError(429, error));
      const { status, text } = await pool.send(caller, chat());
      expect([status, JSON.parse(text)]).toEqual([429, { error }]);
      expect(pool.calls).toHaveLength(1);
    });
  }
});

describe("a retry", () => {
  poolTest(
    "costs the tenant one request and the usage of the answer it got",
    LLM,
    async (pool, caller) => {
      pool.willReply(
        providerError(429, { code: "rate_limit_exceeded" }),
        completion({ input: 100, output: 10 }),
      );
      const client = pool.start(caller, chat());
      await eventually(() => caller.logOf(client)).toMatchObject({ status: 200, attempts: 2 });
      await eventually(() => charged(caller)).toEqual({ requests: 1, tokens: 110, spend: 0.0003 });
    },
  );

  poolTest(
    "that fails too gives the caller the last answer",
    { retries: 2 },
    async (pool, caller) => {
      pool.willReply(answer(503), answer(500), answer(502));
      expect(await pool.send(caller)).toMatchObject({
        status: 502,
        text: "upstream says 502",
        headers: { "sluice-attempts": "3" },
      });
    },
  );

  poolTest("waits for the upstream's Retry-After", ONCE, async (pool, caller) => {
    pool.willReply(answer(429, { "retry-after": "1" }));
    expect(await pool.verdict(caller)).toBe("200");
    expect(pool.calls[1].atMs - pool.calls[0].atMs).toBeGreaterThan(950);
  });

  poolTest("is not made if that wait passes the deadline", ONCE, async (pool, caller) => {
    pool.willReply(answer(429, { "retry-after": "8" }));
    expect(await pool.verdict(caller, { headers: { "sluice-deadline": "5s" } })).toBe("429");
    expect(pool.calls).toHaveLength(1);
  });

  poolTest(
    "counts against the upstream's capacity",
    { ...ONCE, capacity: { requests: "1/month" } },
    async (pool, caller) => {
      pool.willReply(answer(503));
      expect(await pool.send(caller)).toMatchObject({ status: 503, text: "upstream says 503" });
      await eventually(() => charged(caller)).toMatchObject({ requests: 1 });
    },
  );

  poolTest(
    "comes out of a budget of about a tenth of the traffic",
    { retries: 3 },
    async (pool, caller) => {
      pool.reply = answer(500);
      await Promise.all(Array.from({ length: 20 }, () => pool.inTurn(10, caller)));
      const retries = pool.calls.length - 200;
      expect(retries).toBeGreaterThan(5);
      expect(retries).toBeLessThanOrEqual(30);
    },
  );

  poolTest(
    "queues below first attempts",
    { ...ONCE, capacity: { concurrent: 1 }, adaptive: false, classes: { all: {} } },
    async (pool, caller) => {
      const blocker = [];
      pool.willReply((response) => blocker.push(response));
      const failing = await pool.hold(caller, { label: "retried" });
      await pool.enqueue(await rig.caller(), { label: "blocker" });
      answer(503)(failing.response);
      await eventually(pool.asks).toBe(3);
      await pool.enqueue(await rig.caller(), { label: "later" });
      blocker[0].end();

      expect(verdictOf(await failing.client.finished())).toBe("200");
      expect(pool.labels()).toEqual(["retried", "blocker", "later", "retried"]);
    },
  );

  poolTest(
    "takes the class named retry, with its reserved slot",
    {
      ...ONCE,
      capacity: { concurrent: 2 },
      adaptive: false,
      classes: { all: {}, retry: { reserved: 1, lend: false } },
    },
    async (pool, caller) => {
      const failing = await pool.hold(caller);
      const blocker = pool.hold(await rig.caller());
      await eventually(pool.asks).toBe(2);
      expect(verdictOf(await failing.finish(answer(503)))).toBe("200");
      await (await blocker).finish();
    },
  );
});
