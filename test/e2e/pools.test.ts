import { describe, expect } from "vitest";
import { charged, LIMITS, routedLogs } from "../support/llm-rig.ts";
import { memberOf, useMembers } from "../support/members.ts";
import {
  answer,
  chat,
  completion,
  expectShed,
  providerError,
  verdictOf,
} from "../support/pools.ts";
import { JSON_TYPE, sendJson } from "../support/provider.ts";
import { eventually } from "../support/wire.ts";

const { addPool, memberTest, admin, operate } = useMembers(
  {
    tight: { limits: { rate: { requests: "6/h" } } },
    pair: { limits: { ...LIMITS, slots: { concurrent: 2 } } },
    frugal: { limits: { ...LIMITS, spend: { spend: "0.05/total" } } },
    small: {
      models: ["small-*"],
      limits: { ...LIMITS, each: { requests: "1/h", per: "model" } },
    },
  },
  { limits: { pairs: { concurrent: 2, when: { plan: "pair" } } } },
);

const USAGE = { input: 1000, output: 100 };
const LLM = { route: { protocol: "openai" } };
const ONE_SLOT = { capacity: { concurrent: 1 }, adaptive: false };
const DEARER = { prices: { "big-*": { input: 20, output: 100 } } };
const post = (path, body) => ({ ...chat(), path, body: JSON.stringify(body) });

async function explain(caller, pool, { path, body }) {
  const question = { method: "POST", path: `/${pool.name}${path}`, body: JSON.parse(body) };
  const init = { method: "POST", headers: JSON_TYPE, body: JSON.stringify(question) };
  return JSON.parse((await caller.send("/_sluice/v1/explain", init)).text);
}

memberTest("a tenant stays on its member, which is no fallback", LLM, async (pool) => {
  const { first, second, caller, newCaller } = pool;
  const other = await newCaller(second);
  for (const [who, member] of [
    [caller, first],
    [other, second],
    [caller, first],
  ]) {
    const response = await first.send(who, chat());
    expect(memberOf(response)).toBe(member.name);
    expect(response.headers).not.toHaveProperty("sluice-fallback");
  }
  expect([first.calls.length, second.calls.length]).toEqual([2, 1]);
  expect(await explain(other, first, chat())).toMatchObject({
    admitted: true,
    upstream: second.name,
    pool: [second.name, first.name],
  });
});

describe("when its member is full", () => {
  memberTest(
    "a request pays once, at the prices of the member that serves it",
    { ...LLM, ...ONE_SLOT, own: DEARER, plan: "pair" },
    async ({ first, second, caller }) => {
      const held = await first.hold(caller, chat());
      second.reply = completion(USAGE);
      const spilled = await first.send(caller, chat());
      expect(memberOf(spilled)).toBe(second.name);
      expect(spilled.headers.ratelimit).toContain('"requests"');
      await held.finish(completion(USAGE));
      await eventually(() => charged(caller)).toEqual({ requests: 2, tokens: 2200, spend: 0.033 });
      expect(routedLogs(caller)).toMatchObject([
        { upstream: second.name, preferred: first.name, attempts: 1 },
        { upstream: first.name },
      ]);
    },
  );

  memberTest(
    "a burst gets all that its tenant's limit admits",
    { capacity: { requests: "3/h" }, plan: "tight" },
    async ({ first, second, caller }) => {
      await Promise.all(Array.from({ length: 12 }, () => first.send(caller)));
      expect([first.calls.length, second.calls.length]).toEqual([3, 3]);
    },
  );

  memberTest(
    "a member that the budget cannot pay for costs nothing",
    { ...LLM, ...ONE_SLOT, own: DEARER, plan: "frugal" },
    async ({ first, second, caller, newCaller }) => {
      await first.hold(await newCaller(), chat());
      expectShed(await first.send(caller, chat()), "overloaded");
      expect(second.calls).toEqual([]);
      await eventually(caller.remaining).toMatchObject({ requests: 1000, spend: 0.05 });
    },
  );

  memberTest(
    "a request that waits takes whichever place comes first",
    { ...ONE_SLOT, classes: { all: {} } },
    async ({ first, second, caller, newCaller }) => {
      await first.hold(caller);
      const held = await second.hold(await newCaller());
      const waiting = first.start(caller);
      const lengths = async () =>
        (await admin("/upstreams")).upstreams
          .filter(({ name }) => name === first.name || name === second.name)
          .map(({ queues }) => queues[0].length);
      await eventually(lengths).toEqual([1, 1]);
      await held.finish();
      expect(memberOf(await waiting.finished())).toBe(second.name);
      await eventually(lengths).toEqual([0, 0]);
    },
  );

  memberTest(
    "and so are all, the refusal names the soonest wait and is free",
    { capacity: { requests: "1/h" }, own: { capacity: { requests: "1/min" } } },
    async ({ first, caller }) => {
      await first.inTurn(2, caller);
      const refusal = await first.send(caller);
      expectShed(refusal, "overloaded");
      expect(Number(refusal.headers["retry-after"])).toBeGreaterThan(30);
      expect(Number(refusal.headers["retry-after"])).toBeLessThanOrEqual(60);
      await eventually(() => charged(caller)).toMatchObject({ requests: 2 });
    },
  );
});

memberTest("work is told which member has given it a place", ONE_SLOT, async (pool) => {
  const { first, second, caller } = pool;
  const acquire = () =>
    operate("/service/acquire", "POST", { tenant: caller.tenant, route: first.name });
  const answers = [await acquire(), await acquire(), await acquire()];
  expect(answers.map((it) => it.upstream ?? it.code)).toEqual([
    first.name,
    second.name,
    "overloaded",
  ]);
  await eventually(() => charged(caller)).toMatchObject({ requests: 2 });
});

memberTest("a paused member is skipped, and shown", { capacity: {} }, async (pool) => {
  const { first, second, caller } = pool;
  await admin(`/upstreams/${first.name}`, { paused: true });
  expect(memberOf(await first.send(caller, { method: "POST", body: "x" }))).toBe(second.name);
  const { pools } = await admin("/upstreams");
  expect(pools.find(({ route }) => route === first.name).members).toEqual([
    { name: first.name, weight: 1, share: 0.5, state: "paused" },
    { name: second.name, weight: 1, share: 0.5, state: "ready" },
  ]);
});

describe("after a failure", () => {
  const UNDONE = {
    "a 429": answer(429),
    "a refused key": providerError(401, { code: "invalid_api_key" }),
  };
  for (const [name, failure] of Object.entries(UNDONE)) {
    memberTest(`such as ${name}, another member serves`, LLM, async ({ first, second, caller }) => {
      first.reply = failure;
      second.reply = completion(USAGE);
      const { status, headers } = await first.send(caller, chat());
      expect([status, headers["sluice-attempts"]]).toEqual([200, "2"]);
      await eventually(() => charged(caller)).toEqual({ requests: 1, tokens: 1100, spend: 0.003 });
    });
  }

  memberTest("that may have been billed, only the next request moves", LLM, async (pool) => {
    const { first, second, caller, newCaller } = pool;
    first.willReply(answer(500));
    expect(await first.verdict(caller, chat())).toBe("500");
    expect(second.calls).toEqual([]);
    expect(memberOf(await first.send(caller, chat()))).toBe(second.name);
    expect(memberOf(await first.send(await newCaller(), chat()))).toBe(first.name);
  });

  memberTest(
    "with no other member to go to, the member retries, and its answer is the caller's",
    { ...LLM, capacity: {}, retries: 1 },
    async ({ first, second, caller }) => {
      await admin(`/upstreams/${second.name}`, { paused: true });
      first.willReply(answer(503), completion(USAGE), answer(429, { "retry-after": "20" }));
      expect(await first.inTurn(2, caller, chat())).toEqual(["200", "429"]);
      await eventually(() => charged(caller)).toEqual({ requests: 2, tokens: 1100, spend: 0.003 });
    },
  );

  const spare = addPool({});
  memberTest(
    "of every member, the fallbacks follow",
    { route: { protocol: "openai", fallback: [{ model: "small-1" }, { upstream: spare.name }] } },
    async ({ first, second, caller }) => {
      first.reply = second.reply = answer(503);
      const { headers } = await first.send(caller, chat());
      expect(headers).toMatchObject({
        "sluice-fallback": `upstream="${spare.name}"`,
        "sluice-attempts": "5",
      });
      for (const { calls } of [first, second])
        expect(calls.map(({ body }) => JSON.parse(body).model)).toEqual(["big-1", "small-1"]);
      await eventually(() => charged(caller)).toMatchObject({ requests: 1 });
    },
  );

  memberTest("a job goes on too", { route: { jobs: "always" } }, async (pool) => {
    const { first, second, caller } = pool;
    first.reply = answer(503);
    const { location } = (await first.send(caller, { method: "POST", body: "work" })).headers;
    await eventually(async () => (await caller.send(location)).text).toContain('"completed"');
    expect(second.calls).toMatchObject([{ body: "work" }]);
    expect(await charged(caller)).toMatchObject({ requests: 1 });
  });
});

for (const isOpen of [false, true]) {
  memberTest(
    `stored state stays with the member that made it, with provider_state = ${isOpen}`,
    { route: { protocol: "openai", provider_state: isOpen } },
    async ({ first, second, caller }) => {
      const ask = (more) => post("/v1/responses", { model: "big-1", input: "Hi", ...more });
      const id = `resp_${"a".repeat(48)}`;
      first.willReply(answer(503, { "retry-after": "0" }));
      second.willReply((it) => sendJson(it, { id, object: "response", output: [] }), answer(503));
      await first.send(caller, ask());
      const next = ask({ previous_response_id: id });
      expect(await first.inTurn(2, caller, next)).toEqual(["503", "200"]);
      expect([first.calls.length, second.calls.length]).toEqual([1, 3]);
      expect((await explain(caller, first, next)).upstream).toBe(second.name);
      const unknown = await first.send(
        caller,
        ask({ previous_response_id: `resp_${"b".repeat(48)}` }),
      );
      expect(verdictOf(unknown)).toMatch(isOpen ? "200" : "provider_state");
    },
  );
}

describe("an alias", () => {
  const aliased = (protocol) => ({
    route: { protocol, when: { model: ["fast", "quick"] }, model: "small-1" },
    plan: "small",
  });

  memberTest("is sent, priced and limited as its model", aliased("openai"), async (pool) => {
    const { first, caller } = pool;
    first.reply = completion(USAGE);
    expect(await first.verdict(caller, chat({ model: "small-1" }))).toBe("404 no_route");
    expect(await first.verdict(caller, chat({ model: "fast" }))).toBe("200");
    expect(await first.verdict(caller, chat({ model: "quick" }))).toBe("429 rate_limited");
    expect(first.calls.map(({ body }) => JSON.parse(body).model)).toEqual(["small-1"]);
    await eventually(() => charged(caller)).toEqual({ requests: 1, tokens: 1100, spend: 0.00014 });
  });

  memberTest("is replaced in a count of tokens", aliased("anthropic"), async (pool) => {
    const body = { model: "fast", messages: [{ role: "user", content: "Hi" }] };
    await pool.first.send(pool.caller, post("/v1/messages/count_tokens", body));
    expect(JSON.parse(pool.first.calls[0].body)).toEqual({ ...body, model: "small-1" });
  });

  memberTest("is replaced wherever Gemini repeats it", aliased("gemini"), async (pool) => {
    const item = (model) => ({ model: `models/${model}`, content: { parts: [{ text: "Hi" }] } });
    const body = { requests: [item("fast"), item("fast")] };
    await pool.first.send(pool.caller, post("/v1beta/models/fast:batchEmbedContents", body));
    const [{ url, body: sent }] = pool.first.calls;
    expect(url).toBe("/v1beta/models/small-1:batchEmbedContents");
    expect(JSON.parse(sent)).toEqual({ requests: [item("small-1"), item("small-1")] });
  });
});
