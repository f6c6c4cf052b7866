import { describe, expect, test, vi } from "vitest";
import { STALE_PLAN } from "../../../../src/gateway/admission/limiter.ts";
import { Withheld } from "../../../../src/gateway/proxy/outbound.ts";
import {
  answer,
  limitStatus,
  openGateway,
  post,
  QUEUED,
  refusedBy,
  SHED,
} from "../../support/gateway.ts";

const SPARE = { route: 'fallback = [{ upstream = "spare" }]' };
const MODELS = {
  route: 'protocol = "openai"\nfallback = [{ model = "mid" }, { model = "small" }]',
};
const CHAT = { path: "/v1/chat/completions", ...post({ model: "big", messages: [] }) };
const USAGE = JSON.stringify({ usage: { prompt_tokens: 10, completion_tokens: 5 } });

const after = (delayMs, value) => new Promise((resolve) => setTimeout(resolve, delayMs, value));
const upstreamsOf = ({ send }) => send.map(({ upstream }) => upstream.name);
const modelsOf = ({ send }) => send.map(({ text }) => JSON.parse(text).model);
const paidModels = ({ acquire }) => acquire.map((it) => it.paidCalls?.map(({ model }) => model));

test("a fallback begins when the try before it is closed and settled, and says so", async () => {
  const rig = openGateway(SPARE, { answers: [answer(500)] });
  const { response } = await rig.proxy();
  expect(rig.steps.join(", ")).toBe(
    "acquire, slot main, send main, report main, close main, settle, " +
      "acquire, slot spare, send spare, report spare, close spare, settle",
  );
  expect(rig.calls.settle.map(({ isAwaited }) => isAwaited)).toEqual([true, false]);
  expect(Object.fromEntries(response.headers)).toMatchObject({
    "sluice-fallback": 'upstream="spare"',
    "sluice-attempts": "2",
  });
});

describe.each([
  ["the tenant's object", "grants", "told"],
  ["the upstream's object", "tickets", "closed"],
])("%s, as it hears that the first try has ended,", (_, list, field) => {
  test.each(["resolve", "reject"])(
    "holds the fallback back until the call ends: %s",
    async (ending) => {
      const { promise: heard, ...ends } = Promise.withResolvers();
      const rig = openGateway(SPARE, { answers: [answer(500)], [list]: [{ [field]: heard }] });
      const result = rig.start();
      await vi.advanceTimersByTimeAsync(1000);
      expect(rig.calls.acquire).toHaveLength(1);
      ends[ending]();
      expect((await result).response.status).toBe(200);
    },
  );
});

test.each([
  ["a 404", ["main"], { answers: [answer(404)] }],
  ["a GET's 500", ["main", "spare"], { answers: [answer(500)] }],
  ["a POST's 500", ["main"], { answers: [answer(500)] }, post({})],
  ["a POST's 503", ["main", "spare"], { answers: [answer(503)] }, post({})],
  ["the app's own middleware", ["main"], { answers: [new Withheld(answer(503))] }],
  ["the tenant's own limits", [], { grants: [refusedBy("rate")] }],
  ["a shed", ["spare"], { tickets: [SHED] }],
  ["a shed that the tenant's object repeats", ["spare"], { grants: [SHED] }],
  ["a later request that supersedes it", [], { tickets: [{ ...SHED, code: "superseded" }] }],
  [
    "a failure at the deadline",
    ["main"],
    { answers: [() => after(1000, answer(500))] },
    { headers: { "sluice-deadline": "1s" } },
  ],
])("a request that meets %s is sent to %j", async (_, upstreams, script, init) => {
  const rig = openGateway(SPARE, script);
  await rig.proxy(init);
  expect(upstreamsOf(rig.calls)).toEqual(upstreams);
});

test("each target has its own retries, which come first", async () => {
  const answers = [500, 500, 500].map((status) => answer(status));
  const rig = openGateway({ ...SPARE, main: "retries = 1", spare: "retries = 1" }, { answers });
  expect(await rig.proxy()).toMatchObject({ attempts: 4, response: { status: 200 } });
  expect(upstreamsOf(rig.calls)).toEqual(["main", "main", "spare", "spare"]);
  expect(rig.calls.slot.map(({ isRetry }) => isRetry)).toEqual([false, true, false, true]);
});

describe("the charge for requests", () => {
  test("stays with each try that was sent, and the next is told so", async () => {
    const rig = openGateway(MODELS, { answers: [answer(500), answer(500)] });
    await rig.proxy(CHAT);
    expect(modelsOf(rig.calls)).toEqual(["big", "mid", "small"]);
    expect(paidModels(rig.calls)).toEqual([undefined, ["big"], ["big", "mid"]]);
    expect(rig.calls.settle.map(({ used }) => used.requests)).toEqual(Array(3).fill(undefined));
  });

  test("is refunded for a try that was shed, and made again by the next", async () => {
    const rig = openGateway(MODELS, { tickets: [SHED] });
    await rig.proxy(CHAT);
    expect(paidModels(rig.calls)).toEqual([undefined, undefined]);
    expect(rig.calls.settle.map(({ used }) => used.requests)).toEqual([0, undefined]);
  });

  test.each([
    ["is shed by its upstream", { tickets: [{}, SHED] }],
    ["is shed by the tenant's object", { grants: [{}, SHED] }],
    ["is refused", { grants: [{}, refusedBy("mid")] }],
  ])("is not forgotten over a fallback that %s", async (_, script) => {
    const rig = openGateway(MODELS, { answers: [answer(500)], ...script });
    expect(await rig.proxy(CHAT)).toMatchObject({ attempts: 2 });
    expect(paidModels(rig.calls)).toEqual([undefined, ["big"], ["big"]]);
  });
});

test("the tenant pays for the last target's work, and each upstream counts its own", async () => {
  const answers = [answer(500, { "sluice-usage": "tokens=7" }), answer(200)];
  const rig = openGateway({ route: `${SPARE.route}\nreserve = { tokens = 30 }` }, { answers });
  await rig.proxy();
  expect(rig.calls.settle.map(({ used }) => used.tokens)).toEqual([0, 30]);
  expect(rig.calls.close.map(({ used }) => used.tokens)).toEqual([7, 30]);
  expect(rig.scope.notes.usage).toMatchObject({
    charged: { tokens: 30 },
    attempts: [
      { upstream: "main", cost: { tokens: 7 } },
      { upstream: "spare", cost: { tokens: 30 } },
    ],
  });
});

test("a fallback's model is charged at its own price", async () => {
  const main = "prices = { big = { input = 9, output = 9 }, mid = { input = 1, output = 2 } }";
  const answers = [answer(500), answer(200, { "content-type": "application/json" }, USAGE)];
  const rig = openGateway({ ...MODELS, main }, { answers });
  await rig.proxy(CHAT);
  expect(rig.calls.settle.map(({ used }) => used)).toEqual([
    { tokens: 0, spend: 0 },
    { tokens: 15, spend: 20_000 },
  ]);
});

test.each([
  ["that the tenant's limits refuse", refusedBy("spare-only")],
  ["that finds the plan changed", STALE_PLAN],
])("a fallback %s leaves the first answer and its headers", async (_, second) => {
  const limits = [limitStatus("rate", 9)];
  const first = answer(503, { "x-own": "kept" }, "busy");
  const rig = openGateway(SPARE, { answers: [first], grants: [{ limits }, second] });
  const { response } = await rig.proxy();
  const { status, headers } = response;
  expect([status, headers.get("x-own"), await response.text()]).toEqual([503, "kept", "busy"]);
  expect(headers.get("ratelimit")).toMatch(/^"rate";r=9[^,]*$/);
  expect([headers.get("sluice-fallback"), headers.get("retry-after")]).toEqual([null, null]);
  expect(rig.calls.settle).toHaveLength(1);
});

test("a changed plan starts a request again if nothing of it was sent", async () => {
  const rig = openGateway(SPARE, { tickets: [SHED], grants: [{}, STALE_PLAN] });
  expect(await rig.proxy()).toBe(STALE_PLAN);
  expect(rig.calls.settle).toMatchObject([{ used: { requests: 0 } }]);
});

test("the limits of both targets are shown, the later status of each", async () => {
  const grants = [
    { limits: [limitStatus("first", 1), limitStatus("both", 5)] },
    { limits: [limitStatus("both", 4)] },
  ];
  const { limits } = await openGateway(SPARE, { answers: [answer(500)], grants }).proxy();
  expect(limits).toEqual([limitStatus("first", 1), limitStatus("both", 4)]);
});

test("a fallback that is shed is the answer, and is not named as one that was called", async () => {
  const rig = openGateway(SPARE, { answers: [answer(500)], tickets: [{}, SHED] });
  const { refusal, response } = await rig.proxy();
  expect([refusal.code, response.headers.get("sluice-fallback")]).toEqual(["overloaded", null]);
});

test("a request logs no time in a queue for a target that shed it", async () => {
  const script = { answers: [answer(500)], tickets: [{ waitedMs: 40 }, SHED] };
  const rig = openGateway({ ...SPARE, main: QUEUED, spare: QUEUED }, script);
  await rig.proxy();
  const { upstream, queue_ms } = rig.scope.logFields;
  expect([upstream, queue_ms]).toEqual(["spare", undefined]);
});
