import { afterAll, beforeAll, expect, test } from "vitest";
import { MANAGER } from "../support/api.ts";
import { callerOn } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { ask, llmRoutes, PRICES } from "../support/llm-rig.ts";
import { APIS, provide, startStream } from "../support/provider.ts";
import { startUpstream } from "../support/upstream.ts";
import { eventually } from "../support/wire.ts";

let gateway;
let upstream;
let lastStream;

function policy(tokens = 5500) {
  const limits = { tokens: { tokens: `${tokens}/total` }, spend: { spend: "1/month" } };
  return {
    auth: { default_plan: "prepaid", jwt: JWT },
    plans: { prepaid: { limits } },
    upstreams: { mock: { url: upstream.url, prices: PRICES } },
    routes: llmRoutes("llm"),
  };
}

beforeAll(async () => {
  // A request that names no usage to report gets the start of a stream, which stays open.
  upstream = await startUpstream((request, response) => {
    const input = Number(request.headers["test-input"]);
    if (input) void provide(APIS.chat, { request, response }, { input, output: 0 });
    else (lastStream = startStream(response)).write(APIS.chat.delta("Hello"));
  });
  gateway = await startGateway(policy());
});

afterAll(async () => {
  upstream.stop();
  await gateway?.stop();
});

const use = (caller, input) => caller.send(...ask("chat", { headers: { "test-input": input } }));
const open = (caller) => caller.fetch(...ask("chat", { stream: true }));
const charges = async (caller) => (await caller.send("/_sluice/v1/charges")).body.charges;
const left = async (caller) => ({
  tokens: await caller.remaining("tokens"),
  spend: await caller.remaining("spend"),
});

test("holds keep their room across SIGKILL, and cost nothing yet", async () => {
  const caller = await callerOn(gateway, "prepaid", MANAGER);
  const streams = await Promise.all(Array.from({ length: 4 }, () => open(caller)));
  const held = await left(caller);
  expect(streams.map(({ status }) => status)).toEqual(Array(4).fill(200));
  // Each holds its cap and its input's bound, and a fifth such hold would not fit.
  expect(held.tokens).toBeLessThan((5500 - held.tokens) / 4);

  await gateway.crashAndRestart();
  expect(await left(caller)).toEqual(held);
  expect((await use(caller, 1)).body.error.code).toBe("budget_held");
  expect(await charges(caller)).toEqual([]);
});

test("a stream whose object restarts goes on, and costs what the provider reports", async () => {
  const caller = await callerOn(gateway, "prepaid", MANAGER);
  const stream = await open(caller);
  expect((await left(caller)).tokens).toBeLessThan(4500);

  await gateway.abortTenant(caller.tenant);
  const usage = { prompt_tokens: 10, completion_tokens: 20 };
  lastStream.end(`data: ${JSON.stringify({ choices: [], usage })}\n\ndata: [DONE]\n\n`);
  expect(await stream.text()).toBe(`${APIS.chat.delta("Hello")}data: [DONE]\n\n`);
  await eventually(() => charges(caller)).toMatchObject([{ tokens: 30, basis: "reported" }]);
  expect((await left(caller)).tokens).toBe(5470);
});

test("a refund and a debt survive SIGKILL, and a top-up pays the debt first", async () => {
  const [frugal, debtor] = [await callerOn(gateway, "prepaid"), await callerOn(gateway, "prepaid")];
  await use(frugal, 100);
  await use(debtor, 8000);
  await eventually(() => left(frugal)).toEqual({ tokens: 5400, spend: 0.9998 });
  await eventually(() => left(debtor)).toEqual({ tokens: 0, spend: 0.984 });

  await gateway.crashAndRestart(policy(10_000));
  expect(await left(frugal)).toEqual({ tokens: 9900, spend: 0.9998 });
  expect(await left(debtor)).toEqual({ tokens: 2000, spend: 0.984 });
});
