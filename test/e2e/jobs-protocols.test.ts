import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { MCP_HEADERS, toolCall } from "../support/caller.ts";
import { sse } from "../support/events.ts";
import { jobRoute, JOBS, useJobs } from "../support/jobs.ts";
import { ask, llmRoutes } from "../support/llm-rig.ts";
import { said } from "../support/mcp-servers.ts";
import { answer, completion, providerError, silence } from "../support/pools.ts";
import { APIS, sendJson, startStream, streamOf } from "../support/provider.ts";
import { eventually } from "../support/wire.ts";

const ASYNC = { prefer: "respond-async" };
const USAGE = { input: 100, output: 50 };

const rig = useJobs((url) => ({
  plans: {
    "one-call": { limits: { budget: { tokens: "1500/total" } } },
    "slow-refill": { limits: { budget: { tokens: "1/min", burst: 1500 } } },
    "small-models": { models: ["small-*"] },
    "one-search": { limits: { search: { requests: "1/total", when: { tool: "search" } } } },
  },
  upstreams: {
    tiny: { url, prices: { "*": { input: 1, output: 1 } }, capacity: { tokens: "5/min" } },
  },
  routes: [
    ...llmRoutes("tiny", { jobs: true, upstream: "tiny" }),
    ...llmRoutes("llm", { jobs: true, job_backoff: "10ms" }),
    jobRoute("mcp", { protocol: "mcp", jobs: true }),
  ],
}));

describe("an LLM job", () => {
  const offer = (caller, name, fields) => caller.send(...ask(name, { ...fields, headers: ASYNC }));
  const submit = async (...request) => (await offer(...request)).body.id;

  test.for(
    ["chat", "responses", "anthropic", "gemini"].flatMap((name) => [
      { name, stream: false },
      { name, stream: true },
    ]),
  )("to $name with stream $stream is charged what it used, once", async ({ name, stream }) => {
    const caller = await rig.caller();
    caller.willReply(answer(503), (response) =>
      stream
        ? startStream(response).end(streamOf(APIS[name], { usage: USAGE }))
        : sendJson(response, APIS[name].answer({ text: "Hello there", usage: USAGE })),
    );
    const job = await caller.ended(await submit(caller, name, { stream }));

    expect(job).toMatchObject({ status: "completed", attempts: 2 });
    expect(JSON.stringify((await caller.result(job.id)).body)).toContain(" there");
    await eventually(() => caller.remaining("tokens")).toBe(100_000 - 150);
    expect(await caller.remaining("spend")).toBeCloseTo(10 - 0.0007, 9);
    expect(await caller.remaining("requests")).toBe(999);
  });

  test("can be submitted and read with OpenAI's client", async () => {
    const caller = await rig.caller();
    caller.willReply(completion(USAGE));
    const apiKey = caller.headers.authorization.replace("Bearer ", "");
    const client = new OpenAI({ apiKey, baseURL: `${rig.gateway.url}/llm/openai/v1` });
    const request = APIS.chat.request({ model: "big-1", text: "Hi", cap: 100 });
    const { id } = await client.chat.completions.create(request, { headers: ASYNC });
    await caller.ended(id);

    const result = await client.get(`${rig.gateway.url}${JOBS}/${id}/result`);
    expect(result.choices[0].message.content).toBe("Hello");
  });

  test("waits for tokens that another has reserved, and counts no attempt", async () => {
    const caller = await rig.caller({ plan: "one-call" });
    caller.willReply(silence, completion(USAGE));
    await submit(caller, "chat");
    const { response } = await caller.call();
    const second = await submit(caller, "chat");
    await caller.until(second, {
      status: "pending",
      attempts: 0,
      last_error: { code: "budget_held" },
    });

    completion(USAGE)(response);
    expect(await caller.ended(second)).toMatchObject({ status: "completed", attempts: 1 });
    await eventually(() => caller.remaining("budget")).toBe(1200);
  });

  test.for([
    {
      kind: "could never fit its budget",
      plan: "one-call",
      fields: { extra: { n: 2 } },
      status: 429,
    },
    { kind: "could never fit its upstream", fields: { route: "tiny" }, status: 429 },
    { kind: "names a model outside the plan", plan: "small-models", status: 403 },
    { kind: "is not JSON", fields: { body: "{" }, status: 400 },
    { kind: "cannot be metered", fields: { path: "/v1/files" }, status: 404 },
  ])("that $kind is refused at submission", async ({ plan, fields, status }) => {
    const caller = await rig.caller({ plan });
    expect(await offer(caller, "chat", fields)).toMatchObject({
      status,
      body: { error: { message: expect.any(String) } },
    });
    expect(await caller.listed()).toEqual([]);
  });

  test("is refused while those before it wait for a budget that refills after its deadline", async () => {
    const caller = await rig.caller({ plan: "slow-refill" });
    caller.willReply(completion({ input: 100, output: 900 }));
    await caller.ended(await submit(caller, "chat"));
    await caller.until(await submit(caller, "chat"), { last_error: { code: "rate_limited" } });

    const headers = { ...ASYNC, "sluice-deadline": "10min" };
    expect(await caller.send(...ask("chat", { headers }))).toMatchObject({
      status: 429,
      body: { error: { code: "too_many_jobs" } },
    });
  });

  test("is dead at once when the provider's credit is gone", async () => {
    const caller = await rig.caller();
    caller.willReply(
      providerError(429, { type: "insufficient_quota", code: "insufficient_quota" }),
    );
    const job = await caller.ended(await submit(caller, "chat"));
    expect(job).toMatchObject({ status: "dead", attempts: 1 });
  });
});

describe("an MCP job", () => {
  const message = (fields) => sse("message", { jsonrpc: "2.0", ...fields });
  const offer = (caller, tool) =>
    caller.post("/mcp/", JSON.stringify(toolCall(tool)), { ...MCP_HEADERS, ...ASYNC });

  test("shows the tool's progress as a percentage, and keeps its response", async () => {
    const caller = await rig.caller();
    caller.willReply(silence);
    const { id } = (await offer(caller, "count")).body;
    const { events } = caller.listen(id);
    const response = startStream((await caller.call()).response);
    const params = { progressToken: 1, progress: 50, total: 200 };
    response.write(message({ method: "notifications/progress", params }));
    await eventually(() => events.at(-1)).toMatchObject({ name: "job.progress", percent: 25 });

    const last = message({ id: 1, result: said("counted") });
    response.end(last);
    await eventually(() => events.at(-1).name).toBe("job.completed");
    expect((await caller.result(id)).body).toContain(last);
  });

  test("pays its tool's limit at submission, and is refused in JSON-RPC", async () => {
    const caller = await rig.caller({ plan: "one-search" });
    const accepted = await offer(caller, "search");
    expect(await offer(caller, "search")).toMatchObject({
      status: 429,
      body: { id: 1, error: { code: 429 } },
    });
    expect(await caller.ended(accepted.body.id)).toMatchObject({ status: "completed" });
  });
});
