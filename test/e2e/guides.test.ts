import OpenAI, { PermissionDeniedError, RateLimitError } from "openai";
import { json } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { callerWith, tally, toolCall } from "../support/caller.ts";
import { useGuide } from "../support/guide.ts";
import { JOBS } from "../support/jobs.ts";
import { chat as chatRequest } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

describe("Put a budget on an LLM API", () => {
  const guide = useGuide(
    "docs/guides/llm-budgets.md",
    "Write the policy",
    async (request, response) => {
      const received = { authorization: request.headers.authorization, ...(await json(request)) };
      const usage = {
        prompt_tokens: Number(request.headers["test-input"] ?? 1000),
        prompt_tokens_details: { cached_tokens: 400 },
        completion_tokens: 200,
      };
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ received, usage }));
    },
  );

  function chat(caller, request, headers) {
    const apiKey = caller.headers.authorization.replace("Bearer ", "");
    const client = new OpenAI({ baseURL: `${guide.gateway.url}/v1`, apiKey, maxRetries: 0 });
    const messages = [{ role: "user", content: "Hello" }];
    return client.chat.completions.create({ messages, ...request }, { headers });
  }

  test("a call gets the operator's key and an output cap, and costs what the prices say", async () => {
    const caller = await guide.caller("team");
    const { received } = await chat(caller, { model: "gpt-4o" });
    expect(received).toMatchObject({
      authorization: "Bearer LLM_KEY",
      max_completion_tokens: 1024,
    });
    // 600 tokens at 2.5 a million, 400 at 1.25 and 200 at 10.
    await expect.poll(() => caller.remaining("monthly")).toBe(49.996);
  });

  test("a trial gets small models and short answers only", async () => {
    const caller = await guide.caller();
    await expect(chat(caller, { model: "gpt-4o" })).rejects.toThrow(PermissionDeniedError);
    const { received } = await chat(caller, { model: "gpt-4o-mini", max_completion_tokens: 4000 });
    expect(received.max_completion_tokens).toBe(500);
  });

  test("a trial ends when its credit is spent", async () => {
    const caller = await guide.caller();
    await chat(caller, { model: "gpt-4o-mini" }, { "test-input": "2500000" });
    await expect.poll(() => caller.remaining("credit")).toBe(0);
    const error = await chat(caller, { model: "gpt-4o-mini" }).catch((it) => it);
    expect(error).toBeInstanceOf(RateLimitError);
    expect(error.code).toBe("balance_exhausted");
  });

  test("a heavy user must wait, while a colleague goes on past the shadow budget", async () => {
    const heavy = await guide.caller("team", { sub: "heavy" });
    const colleague = await guide.caller("team", { tenant: heavy.tenant, sub: "light" });
    await chat(heavy, { model: "gpt-4o" }, { "test-input": "1000000" });
    await expect.poll(() => heavy.remaining("pace")).toBe(0);
    await expect(chat(heavy, { model: "gpt-4o" })).rejects.toMatchObject({ code: "rate_limited" });

    await chat(colleague, { model: "gpt-4o" });
    await expect
      .poll(() => guide.gateway.logs())
      .toContainEqual(expect.objectContaining({ user: "light", status: 200, shadow: ["daily"] }));
  });
});

describe("Put a budget on an upstream that states its own costs", () => {
  const guide = useGuide("docs/guides/llm-budgets.md", "Other upstreams", (request, response) => {
    const report = request.headers["test-report"];
    response.writeHead(200, report ? { "sluice-usage": report } : {}).end();
  });

  test("a tool call costs what is reported, or else its reservation", async () => {
    const caller = await guide.caller();
    await caller.rpc("/mcp", toolCall("search"), { "test-report": "tokens=1200, spend=0.03" });
    await expect.poll(() => caller.remaining("monthly")).toBe(49.97);
    await caller.rpc("/mcp", toolCall("search"));
    await expect.poll(() => caller.remaining("monthly")).toBe(49.92);
  });
});

describe("Survive an overload", () => {
  let reply;
  const guide = useGuide(
    "docs/guides/overload.md",
    "Write the policy",
    async (request, response) => {
      reply(response, await json(request));
    },
  );

  function send(caller, headers) {
    const { path, ...init } = chatRequest({ headers });
    return caller.send(path, init);
  }

  test("batch work borrows 25 slots, a person gets the next one, and five stay free for emergencies", async () => {
    const held = [];
    reply = (response) => held.push(response);
    const [batch, person, onCall] = await Promise.all(
      ["free", "pro", "on-call"].map((plan) => guide.caller(plan)),
    );
    const asks = () => eventually(() => guide.gateway.asksOf("llm"));
    const calls = Array.from({ length: 40 }, () => send(batch, { "sluice-class": "background" }));
    await asks().toBe(40);
    await eventually(() => held.length).toBe(25);

    calls.push(send(person));
    await asks().toBe(41);
    calls.push(...Array.from({ length: 5 }, () => send(onCall)));
    await eventually(() => held.length).toBe(30);
    held[0].end();
    await eventually(() => held.length).toBe(31);
    const order = guide.upstream.seen.map((request) => request.headers["sluice-tenant"]);
    expect(order.slice(25)).toEqual([...Array(5).fill(onCall.tenant), person.tenant]);

    reply = (response) => response.end();
    held.slice(1).forEach(reply);
    expect(tally((await Promise.all(calls)).map(({ status }) => status))).toEqual({ 200: 46 });
  });

  test("a model that is overloaded is retried once, and then a small one answers", async () => {
    reply = (response, { model }) => response.writeHead(model === "small-1" ? 200 : 529).end();
    expect(await send(await guide.caller())).toMatchObject({
      status: 200,
      headers: { "sluice-fallback": 'model="small-1", max_output=500', "sluice-attempts": "3" },
    });
  });
});

describe("Run long work as a job", () => {
  let reply;
  const guide = useGuide("docs/guides/jobs.md", "Write the policy", async (request, response) => {
    reply(response, await json(request));
  });

  function submit(caller, key) {
    const headers = { prefer: "respond-async", "idempotency-key": key };
    return caller.send("/reports/sales", { method: "POST", headers, body: '{"month":"2026-04"}' });
  }

  const jobAt = (caller, location) => eventually(async () => (await caller.send(location)).body);

  test("a report is accepted once, and its result can be fetched", async () => {
    reply = (response, { month }) => response.end(`Sales for ${month}`);
    const caller = await guide.caller();
    const { status, headers, body } = await submit(caller, "sales");
    expect([status, headers["preference-applied"]]).toEqual([202, "respond-async"]);
    expect((await submit(caller, "sales")).body.id).toBe(body.id);

    await jobAt(caller, headers.location).toMatchObject({ status: "completed", attempts: 1 });
    expect((await caller.send(`${headers.location}/result`)).body).toBe("Sales for 2026-04");
  });

  test("a report that fails three times is dead", async () => {
    reply = (response) => response.writeHead(500).end();
    const caller = await guide.caller();
    const { headers } = await submit(caller, "sales");
    await jobAt(caller, headers.location).toMatchObject({ status: "dead", attempts: 3 });
  });

  test("twenty reports are taken, of which two run, and the next is refused", async () => {
    const held = [];
    reply = (response) => held.push(response);
    const caller = await guide.caller();
    const answers = await Promise.all(Array.from({ length: 21 }, (_, at) => submit(caller, at)));
    expect(tally(answers.map(({ status }) => status))).toEqual({ 202: 20, 429: 1 });
    await eventually(() => held.length).toBe(2);
    expect(await caller.remaining("inflight")).toBe(0);
  });
});

describe("Put a bot's webhook behind the gate", () => {
  const updates = [];
  const guide = useGuide("docs/guides/jobs.md", "Webhooks", async (request, response) => {
    updates.push({ ...request.headers, ...(await json(request)) });
    response.end();
  });

  function deliver(user, id, secret = "HOOK_SECRET") {
    const body = JSON.stringify({ update_id: id, message: { from: { id: user }, text: "Hello" } });
    const sender = callerWith(guide.gateway, { "x-hook-secret": secret });
    return sender.send("/hooks/bot", { method: "POST", body });
  }

  const updatesOf = (user) => updates.filter((update) => update["sluice-user"] === String(user));

  test("the bot gets each update once and in order, with its own key, and a manager sees the jobs", async () => {
    for (const id of [1, 1, 2, 1, 3]) expect((await deliver(42, id)).status).toBe(202);
    await eventually(() => updatesOf(42).map((update) => update.update_id)).toEqual([1, 2, 3]);
    expect(updatesOf(42)[0].authorization).toBe("Bearer BOT_KEY");
    expect(updatesOf(42)[0]).not.toHaveProperty("x-hook-secret");

    const manager = await guide.caller("bot", { tenant: "acme", sub: "m", scope: "sluice:manage" });
    const { jobs } = (await manager.send(JOBS)).body;
    expect(jobs.filter(({ user }) => user === "42")).toHaveLength(3);
  });

  test("a flooding user is told busy, while another is served", async () => {
    const flood = await Promise.all(Array.from({ length: 30 }, (_, at) => deliver(7, 100 + at)));
    expect(flood).toContainEqual(expect.objectContaining({ status: 200, body: "busy" }));
    expect((await deliver(8, 200)).status).toBe(202);
    await eventually(() => updatesOf(8)).toHaveLength(1);
  });

  test("a wrong secret is refused", async () => {
    expect((await deliver(9, 300, "a guess")).status).toBe(401);
  });
});
