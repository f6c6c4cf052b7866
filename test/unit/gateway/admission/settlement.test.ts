import { describe, expect, test, vi } from "vitest";
import { admit } from "../../../../src/gateway/admission/admit.ts";
import { createGateway } from "../../../../src/gateway/admission/gateway.ts";
import { STALE_PLAN } from "../../../../src/gateway/admission/limiter.ts";
import { KEY_INVALID, SUSPENDED } from "../../../../src/state/tenant/rpc.ts";
import {
  answer,
  openGateway,
  post,
  QUEUED,
  refusedBy,
  SHED,
  silence,
} from "../../support/gateway.ts";

const METERED = { route: "reserve = { tokens = 30 }" };
const SENT = "acquire, slot main, send main, report main";

async function admitOn({ gateway, scope, route }, changes, init) {
  const { operation } = await route(init, changes);
  return admit(gateway, operation, operation.route.targets[0], scope);
}

test("a permit lasts to the last byte, whose copying has reached waitUntil by the headers", async () => {
  const upstream = new TransformStream();
  const writer = upstream.writable.getWriter();
  const rig = openGateway({}, { answers: [new Response(upstream.readable)] });
  const { response } = await rig.proxy();
  const keptAlive = Promise.all(rig.background).then(() => rig.steps.join(", "));
  const text = response.text();
  await writer.write(new TextEncoder().encode("some"));
  await vi.advanceTimersByTimeAsync(5000);
  expect(rig.steps.join(", ")).toBe(SENT);

  await writer.close();
  expect([await text, await keptAlive]).toEqual(["some", `${SENT}, close main, settle`]);
});

test.each([
  ["an answer", { answers: [answer(200)] }, { tokens: 30 }],
  ["a report", { answers: [answer(200, { "sluice-usage": "tokens=4" })] }, { tokens: 4 }],
  ["a 400", { answers: [answer(400)] }, { tokens: 0 }],
  ["a broken connection", { answers: [new Error("reset")] }, { tokens: 0 }],
  ["a time-out", { answers: [silence] }, { tokens: 30 }],
  ["a shed", { tickets: [SHED] }, { tokens: 0, requests: 0 }],
  [
    "a key revoked in the queue",
    { tickets: [{ hasQueued: true }], rechecks: [KEY_INVALID] },
    { tokens: 0, requests: 0 },
  ],
])("%s is settled once, at its cost", async (_, script, used) => {
  const rig = openGateway({ ...METERED, main: 'timeout = "2s"' }, script);
  await rig.proxy();
  rig.scope.abandon();
  expect(rig.calls.settle.map((it) => it.used)).toEqual([{ spend: 0, ...used }]);
});

test("a request that its limits refuse takes no place, and has nothing to settle", async () => {
  const rig = openGateway({}, { grants: [refusedBy("rate")] });
  expect((await rig.proxy()).refusal.code).toBe("rate_limited");
  expect(rig.steps).toEqual(["acquire"]);
});

test("the tenant's object is told of a shed, so that it can repeat it", async () => {
  const rig = openGateway({}, { tickets: [SHED] });
  await rig.proxy();
  expect(rig.calls.settle[0].feedback.shed).toEqual(SHED);
});

test("a client that leaves in the queue is refunded, and a late place is given back", async () => {
  const { promise: place, resolve: grant } = Promise.withResolvers();
  const rig = openGateway(METERED, { tickets: [place] });
  const result = rig.start();
  await vi.advanceTimersByTimeAsync(10);
  rig.scope.abandon();
  expect(rig.calls.settle).toMatchObject([{ used: { requests: 0, tokens: 0 } }]);
  grant({});
  await result;
  expect(rig.steps).toEqual(["acquire", "slot main", "settle", "close main"]);
  expect(rig.calls.close[0].wasSent).toBe(false);
});

test("a client that leaves during the call pays at once, and the upstream is not blamed", async () => {
  const rig = openGateway(METERED, { answers: [silence] });
  const result = rig.start();
  await vi.advanceTimersByTimeAsync(10);
  rig.scope.abandon();
  expect(rig.calls.settle.map(({ used }) => used)).toEqual([{ tokens: 30, spend: 0 }]);
  await result;
  expect(rig.steps.join(", ")).toBe("acquire, slot main, send main, close main, settle");
});

test("finish settles once, however often it is called, and before the scope ends", async () => {
  const rig = openGateway(METERED);
  const admission = await admitOn(rig);
  await admission.slot();
  const [first, second] = [await admission.finish(), await admission.finish()];
  rig.scope.finish("ok");
  expect(second).toBe(first);
  expect(rig.steps).toEqual(["acquire", "slot main", "close main", "settle"]);
});

test("a job's submission keeps its charge when its scope ends, and loses it if abandoned", async () => {
  const rig = openGateway(METERED);
  await (await admitOn(rig, { mode: "job-submit" })).abandon();
  await admitOn(rig, { mode: "job-submit" });
  rig.scope.finish("ok");
  expect(rig.calls.settle.map(({ used }) => used)).toEqual([{ requests: 0 }, {}]);
});

test("a leaky bucket's delay is waited out, and the key checked again", async () => {
  const rig = openGateway({}, { grants: [{ delayMs: 300 }] });
  await rig.proxy();
  expect(rig.calls.send[0].atMs - rig.scope.startedAtMs).toBe(300);
  expect(rig.steps.slice(0, 4)).toEqual(["acquire", "slot main", "recheck", "send main"]);
});

test.each([
  [KEY_INVALID, 401],
  [SUSPENDED, 403],
])("a call in flight ends at the next check after: $message", async (denial, status) => {
  const rig = openGateway({}, { answers: [silence], rechecks: [denial] });
  expect((await rig.proxy()).response.status).toBe(status);
  expect(Date.now() - rig.scope.startedAtMs).toBe(10_000);
});

test.each([
  [false, { kind: "declined", refusal: { code: "provider_state" } }],
  [true, STALE_PLAN],
])(
  "a refusal before the limits asks whether the plan is stale: %s",
  async (isPlanStale, result) => {
    const rig = openGateway({ route: 'protocol = "openai"' }, { isPlanStale });
    const init = { path: "/v1/responses", ...post({ model: "m", conversation: "c" }) };
    expect(await admitOn(rig, {}, init)).toMatchObject(result);
    expect(rig.steps).toEqual([]);
  },
);

describe("a request that names an id", () => {
  const ROUTE = { route: 'protocol = "openai"' };
  const init = { path: "/v1/responses", ...post({ model: "m", previous_response_id: "r" }) };
  const REFUSED = { refusal: { code: "provider_state" } };

  test("is refunded and refused if the object admits it without looking, as one of 0.1 does", async () => {
    const rig = openGateway(ROUTE);
    expect(await rig.proxy(init)).toMatchObject(REFUSED);
    expect(rig.steps).toEqual(["acquire", "settle"]);
    expect(rig.calls.settle[0].used).toEqual({ requests: 0, tokens: 0, spend: 0 });
  });

  test("is refused without a tenant", async () => {
    const rig = openGateway(ROUTE, { grants: [{ ownsIds: true }] });
    expect(await rig.proxy(init, { caller: undefined })).toMatchObject(REFUSED);
    expect(rig.steps).toEqual([]);
  });
});

describe("a cancellation", () => {
  const MCP = { route: 'protocol = "mcp"', main: QUEUED };
  const CANCEL = post({ jsonrpc: "2.0", method: "notifications/cancelled" });

  test("that the allowance covers skips the queue", async () => {
    const rig = openGateway(MCP, { grants: [{ isExempt: true }] });
    await rig.proxy(CANCEL);
    expect(rig.steps).toEqual(["acquire", "send main", "settle"]);
  });

  test("still has its key checked", async () => {
    const rig = openGateway(MCP, { grants: [KEY_INVALID] });
    expect((await rig.proxy(CANCEL)).response.status).toBe(401);
    expect(rig.steps).toEqual(["acquire"]);
  });
});

describe("the permit of a tenant's object", () => {
  /** A rig with the real limiter, over an object that admits all. */
  function overObject(toml, script) {
    const told = [];
    const permit = { settle: async (used) => void told.push(used) };
    const granted = { kind: "admitted", readings: [], delayMs: 0, shadowed: [], permit };
    const acquire = async () => ({ ...granted, [Symbol.dispose]: () => told.push("disposed") });
    const TENANT = { idFromName: (name) => name, get: vi.fn(() => ({ acquire })) };
    const rig = openGateway(toml, { ...script, env: { TENANT } });
    rig.gateway.limiter = createGateway(rig.gateway.policy, rig.gateway.telemetry).limiter;
    return { ...rig, told, TENANT };
  }

  const SLOWED = { refill: { refillFactor: 0.5, slowdownMs: 1000 } };

  test.each([
    ["nothing to correct", {}, {}, []],
    ["a shed that it keeps no refund for", {}, { tickets: [SHED] }, []],
    ["a shed in a queue", { main: QUEUED }, { tickets: [SHED] }, [{ requests: 0 }]],
    ["a reservation", METERED, {}, [{ tokens: 30, spend: 0 }]],
    ["a slowdown", {}, { tickets: [SLOWED] }, [{}]],
  ])("is disposed of, and settled only if needed, with %s", async (_, toml, script, settled) => {
    const rig = overObject(toml, script);
    await rig.proxy();
    expect(rig.told).toEqual([...settled, "disposed"]);
    expect(rig.background).toHaveLength(settled.length);
  });

  test("is settled even so when a fallback must wait for it", async () => {
    const toml = { route: 'fallback = [{ upstream = "spare" }]' };
    const rig = overObject(toml, { answers: [answer(500)] });
    await rig.proxy();
    expect(rig.told).toEqual([{}, "disposed", "disposed"]);
  });

  test("comes through a stub and a call that no other request shares", async () => {
    const rig = overObject();
    await Promise.all([admitOn(rig), admitOn(rig)]);
    rig.scope.finish("ok");
    // A quiet tenant's permit is kept for one more microtask, to carry its usage.
    await Promise.resolve();
    expect(rig.TENANT.get).toHaveBeenCalledTimes(2);
    expect(rig.told).toEqual(["disposed", "disposed"]);
  });
});
