import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { useApi } from "../support/api.ts";
import { ask, LIMITS, llmRoutes, PRICES } from "../support/llm-rig.ts";
import { APIS, sendJson, startStream } from "../support/provider.ts";
import { dial, eventually } from "../support/wire.ts";

const rig = useApi((url) => ({
  upstreams: { priced: { url, prices: PRICES } },
  plans: { test: { limits: { ...LIMITS, slots: { concurrent: 5 }, open: { streams: 1 } } } },
  routes: llmRoutes("llm", {
    upstream: "priced",
    stream: { max_event: "16KiB", heartbeat: "100ms" },
  }),
}));

const { responses } = APIS;
const usage = { input: 1000, output: 900 };
const listed = async ({ manager }) => (await manager.api.get("/streams")).streams;
const remaining = async ({ manager }, name) => (await manager.limit(name)).remaining;
const GATEWAY_ERROR = /"type":"error","code":"(\w+)"/;
const endingOf = async ({ client }) => GATEWAY_ERROR.exec((await client.finished()).text)?.[1];

/** Both ends of a call that a key of a new tenant makes, once the upstream has it. */
async function call() {
  const tenant = await rig.tenant();
  const holder = await tenant.key();
  holder.willReply(() => {});
  const [path, init] = ask("responses", { stream: true });
  const headers = { ...init.headers, ...holder.headers };
  const client = dial(rig.gateway.directUrl, path, { ...init, headers });
  onTestFinished(() => void client.close());
  const { response } = await holder.call();
  return { tenant, holder, client, response };
}

/** Such a call, once its stream has delivered two events. */
async function stream() {
  const ends = await call();
  startStream(ends.response).write(responses.opening() + responses.delta("First"));
  await eventually(ends.client.text).toContain("First");
  return ends;
}

async function statusOf({ headers }, fields) {
  const [path, init] = ask("responses", fields);
  const all = { ...init.headers, ...headers };
  return (await dial(rig.gateway.directUrl, path, { ...init, headers: all }).finished()).status;
}

/** A stream, once its tenant's object has restarted and lists it again. */
async function restarted() {
  const ends = await stream();
  const [before] = await listed(ends.tenant);
  await rig.gateway.abortTenant(ends.tenant.id);
  await eventually(() => listed(ends.tenant)).toMatchObject([
    { id: before.id, opened_at: before.opened_at },
  ]);
  return ends;
}

test("a model's stream is listed with its figures as they are now", async () => {
  const { tenant, holder, client, response } = await stream();
  const first = { kind: "sse", key: holder.made.id, events_in: 2, buffer_bytes: 256 * 1024 };
  expect(await listed(tenant)).toMatchObject([first]);
  response.write(responses.delta("Second"));
  await eventually(client.text).toContain("Second");
  expect(await listed(tenant)).toMatchObject([{ events_in: 3, events_out: 3 }]);
  response.end(responses.closing({ usage }));
  await eventually(() => listed(tenant)).toEqual([]);
});

describe("a model's stream whose tenant's object restarts", () => {
  test("goes on, is counted again, and leaves its charge and its ids", async () => {
    const ends = await restarted();
    const { tenant, holder, response } = ends;
    expect([await remaining(tenant, "slots"), await remaining(tenant, "open")]).toEqual([4, 0]);
    expect(await statusOf(holder, { stream: true })).toBe(429);

    response.end(responses.closing({ usage }));
    expect(await endingOf(ends)).toBeUndefined();
    await eventually(() => remaining(tenant, "slots")).toBe(5);
    expect(await remaining(tenant, "tokens")).toBe(100_000 - 1900);

    await rig.gateway.abortTenant(tenant.id);
    holder.willReply((answer) => sendJson(answer, responses.answer({ usage })));
    const extra = { previous_response_id: "resp_1" };
    expect(await statusOf(holder, { extra })).toBe(200);
  });

  const CUTS = {
    revoked: ({ tenant, holder }) => tenant.manager.api.delete(`/keys/${holder.made.id}`),
    suspended: ({ tenant }) => tenant.steer({ suspended: true }),
    closed: async ({ tenant }) =>
      tenant.manager.api.delete(`/streams/${(await listed(tenant))[0].id}`),
  };

  test.for(Object.keys(CUTS))("can still be %s, and is read on", async (code) => {
    const ends = await restarted();
    await CUTS[code](ends);
    expect(await endingOf(ends)).toBe(code);
    expect(await remaining(ends.tenant, "slots")).toBe(4);
    ends.response.end(responses.closing({ usage }));
    await eventually(() => remaining(ends.tenant, "tokens")).toBe(100_000 - 1900);
    await eventually(() => remaining(ends.tenant, "slots")).toBe(5);
  });
});

test("a key that is revoked before the model answers gets none of the answer", async () => {
  const ends = await call();
  const { tenant, holder } = ends;
  await tenant.manager.api.delete(`/keys/${holder.made.id}`);
  ends.response.writeHead(200, { "content-type": "text/event-stream" });
  ends.response.end(responses.delta("Secret") + responses.closing({ usage }));
  expect(await endingOf(ends)).toBe("revoked");
  expect(ends.client.text()).not.toContain("Secret");
  await eventually(() => remaining(tenant, "tokens")).toBe(100_000 - 1900);
});

describe("an event above max_event", () => {
  const event = responses.closing({ text: "x".repeat(100_000), usage });
  const [start, rest] = [event.slice(0, 50_000), event.slice(50_000)];

  test("passes in pieces, with no heartbeat inside it, and is charged exactly", async () => {
    const { tenant, client, response } = await stream();
    response.write(start);
    await eventually(() => client.text().endsWith(start)).toBe(true);
    await sleep(250);
    response.end(rest);
    expect((await client.finished()).text.includes(event)).toBe(true);
    expect(await remaining(tenant, "tokens")).toBe(100_000 - 1900);
  });

  test("that breaks off is followed by an error, as an event of its own", async () => {
    const { client, response } = await stream();
    response.end(start);
    const { text } = await client.finished();
    expect(text.slice(text.indexOf(start) + start.length)).toMatch(
      /^\n\ndata: \{.*"upstream_broken".*\}\n\n$/,
    );
  });
});
