import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { useApi } from "../support/api.ts";
import { ask, LIMITS, llmRoutes, PRICES } from "../support/llm-rig.ts";
import { APIS, sendJson, startStream } from "../support/provider.ts";
import { dial, eventually } from "../support/wire.ts";

const rig = useApi((url) => ({
  upstreams: { slow: { url, prices: PRICES, timeout: "1s" } },
  plans: { test: { limits: { ...LIMITS, slots: { concurrent: 5 } } } },
  routes: [
    ...llmRoutes("llm"),
    ...llmRoutes("impatient", { stream: { stall: "300ms" } }),
    ...llmRoutes("slow", { upstream: "slow" }),
    ...llmRoutes("job", { jobs: "always" }),
  ],
}));

const { chat } = APIS;
const usage = { input: 1000, output: 900 };
const used = async ({ manager }) => 100_000 - (await manager.limit("tokens")).remaining;
const freeSlots = async ({ manager }) => (await manager.limit("slots")).remaining;

/** Both ends of a call that a key of a new tenant makes, once the upstream has it. */
async function call(fields, options) {
  const tenant = await rig.tenant();
  const holder = await tenant.key();
  holder.willReply(() => {});
  const [path, init] = ask("chat", fields);
  const headers = { ...init.headers, ...holder.headers };
  const client = dial(rig.gateway.directUrl, path, { ...init, headers, ...options });
  onTestFinished(() => void client.close());
  const { response } = await holder.call();
  return { tenant, holder, client, response };
}

async function stream(fields) {
  const ends = await call({ stream: true, ...fields });
  startStream(ends.response).write(chat.delta("First"));
  await eventually(() => ends.client.text()).toContain("First");
  return ends;
}

/** Checks that the call still has its slot, and then that the usage which `finish` sends is charged. */
async function expectReadOn(tenant, finish, slots = 4) {
  await sleep(300);
  expect(await freeSlots(tenant)).toBe(slots);
  finish();
  await eventually(() => freeSlots(tenant)).toBe(5);
  await eventually(() => used(tenant)).toBe(1900);
}

const CUTS = {
  revoked: ({ tenant, holder }) => tenant.manager.api.delete(`/keys/${holder.made.id}`),
  closed: async ({ tenant, client }) =>
    tenant.manager.api.delete(`/streams/${(await client.head).headers["x-request-id"]}`),
};

test.for(Object.keys(CUTS))("a stream that is %s ends at once, and is read on", async (code) => {
  const ends = await stream();
  await CUTS[code](ends);
  expect((await ends.client.finished()).text).toContain(`"code":"${code}"`);
  await expectReadOn(ends.tenant, () => ends.response.end(chat.closing({ usage })));
});

test("a stream that is left is no longer listed, and keeps its slot", async () => {
  const { tenant, client, response } = await stream();
  client.reset();
  await eventually(async () => (await tenant.manager.api.get("/streams")).streams).toEqual([]);
  await expectReadOn(tenant, () => response.end(chat.closing({ usage })));
});

test.for([true, false])("a stalled reader's answer is read on (stream: %s)", async (isStream) => {
  const fields = { route: "impatient", stream: isStream };
  const { tenant, response } = await call(fields, { paused: true });
  // More than the sockets swallow.
  const padding = " ".repeat(24 * 1024 * 1024);
  if (isStream) {
    const ping = `: ${padding.slice(0, 32 * 1024)}\n\n`;
    startStream(response).end(ping.repeat(768) + chat.delta("a") + chat.closing({ usage }));
  } else sendJson(response, { padding, ...chat.answer({ text: "a", usage }) });
  await eventually(() => used(tenant)).toBe(1900);
  await eventually(() =>
    rig.gateway.logs().filter((line) => line.tenant === tenant.id && line.outcome === "stalled"),
  ).not.toEqual([]);
});

test("a job that is canceled costs the provider's figure", async () => {
  const { tenant, holder, client, response } = await call({ route: "job" });
  await holder.cancel(JSON.parse((await client.finished()).text).id);
  await expectReadOn(tenant, () => sendJson(response, chat.answer({ text: "a", usage })));
});

test("a call that is revoked before its headers gets 401, and is read on", async () => {
  const ends = await call();
  await CUTS.revoked(ends);
  expect((await ends.client.finished()).status).toBe(401);
  await expectReadOn(ends.tenant, () => sendJson(ends.response, chat.answer({ usage })));
}, 30_000);

test("the upstream's timeout still ends a call that was left before its headers", async () => {
  const { tenant, client, response } = await call({ route: "slow" });
  client.reset();
  await eventually(() => rig.upstream.open.has(response)).toBe(false);
  await eventually(() => used(tenant)).toBeLessThan(500);
  expect(await used(tenant)).toBeGreaterThan(100);
});

test("after 20 s without usage, the call is stopped and costs 100 tokens a second", async () => {
  const startedAtMs = Date.now();
  const calls = [await stream({ cap: 50_000 }), await call({ cap: 50_000 })];
  const capped = await stream({ cap: 500 });
  for (const { client } of [...calls, capped]) client.reset();
  await sleep(19_000);
  for (const { response } of calls) expect(rig.upstream.open.has(response)).toBe(true);

  for (const { tenant, response } of [...calls, capped]) {
    await eventually(() => rig.upstream.open.has(response)).toBe(false);
    await eventually(() => freeSlots(tenant)).toBe(5);
  }
  const inputTokens = (await used(capped.tenant)) - 500;
  expect(inputTokens).toBeGreaterThan(0);
  expect(inputTokens).toBeLessThan(20);
  for (const { tenant } of calls) {
    const outputTokens = (await used(tenant)) - inputTokens;
    expect(outputTokens).toBeGreaterThanOrEqual(2000);
    expect(outputTokens).toBeLessThanOrEqual((Date.now() - startedAtMs) / 10);
  }
}, 60_000);
