import { Hono } from "hono";
import { describe, expect, test, vi } from "vitest";
import { createGate } from "../../../../src/gateway/gate.ts";
import { Withheld } from "../../../../src/gateway/proxy/outbound.ts";
import { proxy } from "../../../../src/gateway/proxy/proxy.ts";
import { KEY_INVALID } from "../../../../src/state/tenant/rpc.ts";
import { answer, openGateway, post, SHED, silence, untilDone } from "../../support/gateway.ts";

const TWICE = { main: "retries = 2" };
const KEYED = { "idempotency-key": "k" };
const gapsMs = ({ send }) => send.slice(1).map(({ atMs }, at) => atMs - send[at].atMs);

test("a retry gives its place up, asks for another, and is admitted and settled once", async () => {
  const rig = openGateway(TWICE, { answers: [answer(503)] });
  const { response } = await rig.proxy();
  expect([response.status, response.headers.get("sluice-attempts")]).toEqual([200, "2"]);
  expect(rig.steps.join(", ")).toBe(
    "acquire, slot main, send main, report main, close main, " +
      "slot main, recheck, send main, report main, close main, settle",
  );
  expect(rig.calls.slot.map(({ isRetry }) => isRetry)).toEqual([false, true]);
  expect(rig.calls.report.map(({ kind }) => kind)).toEqual(["overloaded", "served"]);
});

test("retries back off, end at the upstream's number, and give the last failure", async () => {
  const rig = openGateway(TWICE, { answers: [503, 502, 500].map((status) => answer(status)) });
  expect((await rig.proxy()).response.status).toBe(500);
  expect(gapsMs(rig.calls)).toEqual([50, 100]);
});

test("a retry waits for as long as the upstream asks, and backs off on top", async () => {
  const rig = openGateway(TWICE, { answers: [answer(429, { "retry-after": "3" })] });
  await rig.proxy();
  expect(gapsMs(rig.calls)).toEqual([3050]);
});

const LLM = { ...TWICE, route: 'protocol = "openai"' };
const CHAT = { path: "/v1/chat/completions", ...post({ model: "m", messages: [] }, KEYED) };
const within = (deadline) => ({ headers: { "sluice-deadline": deadline } });

test.each([
  ["a GET's 500", 2, answer(500)],
  ["a GET's 408", 2, answer(408)],
  ["a GET's 404", 1, answer(404)],
  ["a GET's broken connection", 2, new Error("reset")],
  ["a POST's broken connection", 1, new Error("reset"), post({})],
  ["a POST's 500", 1, answer(500), post({})],
  ["a POST's 503", 2, answer(503), post({})],
  ["a POST's 500, with an idempotency key", 2, answer(500), post({}, KEYED)],
  ["a model's 500, with an idempotency key", 1, answer(500), CHAT, LLM],
  ["a 503 that forbids a retry", 1, answer(503, { "x-should-retry": "false" })],
  ["a 429 for an unpaid bill", 1, answer(429, {}, '"insufficient_quota"')],
  ["a 503 whose pause would reach the deadline", 1, answer(503), within("50ms")],
  ["a 503 whose pause would not", 2, answer(503), within("51ms")],
  ["a 503 of the app's own middleware", 1, new Withheld(answer(503))],
])("%s makes %i calls in all", async (_, sends, first, init, toml = TWICE) => {
  const rig = openGateway(toml, { answers: [first] });
  await rig.proxy(init);
  expect(rig.calls.send).toHaveLength(sends);
});

test("a job's run is not retried, as the job has attempts of its own", async () => {
  const rig = openGateway(TWICE, { answers: [answer(503)] });
  expect(await rig.proxy({}, { mode: "job-run" })).toMatchObject({ attempts: 1 });
});

test("a retry has the body again", async () => {
  const rig = openGateway(TWICE, { answers: [answer(503)] });
  await rig.proxy(post({ n: 1 }));
  expect(rig.calls.send.map(({ text }) => text)).toEqual(['{"n":1}', '{"n":1}']);
});

test("a time-out aborts its own call, and not the retry", async () => {
  const rig = openGateway({ main: 'retries = 1\ntimeout = "2s"' }, { answers: [silence] });
  expect((await rig.proxy()).response.status).toBe(200);
  expect(gapsMs(rig.calls)).toEqual([2050]);
  expect(rig.calls.send.map(({ signal }) => signal.aborted)).toEqual([true, false]);
});

test("max_duration counts from the first attempt", async () => {
  const toml = { main: 'retries = 9\ntimeout = "2s"', route: 'max_duration = "3s"' };
  const rig = openGateway(toml, { answers: [silence, silence] });
  expect(await rig.proxy()).toMatchObject({ attempts: 2, refusal: { code: "upstream_timeout" } });
  expect(Date.now() - rig.calls.send[0].atMs).toBe(3000);
});

test("a retry that is shed leaves the caller the failure before it, whole and charged", async () => {
  const rig = openGateway(TWICE, { answers: [answer(503, {}, "busy")], tickets: [{}, SHED] });
  const { response } = await rig.proxy();
  expect([response.status, await response.text()]).toEqual([503, "busy"]);
  const [{ used, feedback }] = rig.calls.settle;
  expect([used.requests, feedback.shed]).toEqual([undefined, undefined]);
});

test("a failure that a retry replaces is let go", async () => {
  const cancel = vi.fn();
  const failure = new Response(new ReadableStream({ cancel }), { status: 500 });
  await openGateway(TWICE, { answers: [failure] }).proxy();
  expect(cancel).toHaveBeenCalledOnce();
});

test("a key that is revoked during the pause gets no retry", async () => {
  const rig = openGateway(TWICE, { answers: [answer(503)], rechecks: [KEY_INVALID] });
  expect(await rig.proxy()).toMatchObject({ attempts: 1, response: { status: 401 } });
  expect(rig.calls.close.map(({ wasSent }) => wasSent)).toEqual([true, false]);
});

test("a client that leaves during the pause ends the retries", async () => {
  const rig = openGateway(TWICE, { answers: [answer(503)] });
  const result = rig.start();
  await vi.advanceTimersByTimeAsync(49);
  rig.scope.abandon();
  await result;
  expect(rig.steps.join(", ")).toBe(
    "acquire, slot main, send main, report main, close main, settle",
  );
});

describe("the app's middleware behind the gate", () => {
  async function request(middleware) {
    const route = 'public = true\nfallback = [{ upstream = "spare" }]';
    const { gateway } = openGateway({ main: "retries = 1", route });
    vi.spyOn(console, "log").mockImplementation(() => {});
    const fetch = vi.fn(async () => answer(503));
    const app = new Hono()
      .use(createGate(() => gateway, {}))
      .use(middleware)
      .all("*", proxy);
    const bindings = { MAIN: { fetch }, SPARE: { fetch } };
    const { status } = await untilDone(app.request("/", {}, bindings, { waitUntil() {} }));
    return { status, runs: middleware.mock.calls.length, fetches: fetch.mock.calls.length };
  }

  test("runs once, however many retries and fallbacks follow", async () => {
    const passOn = vi.fn((_, next) => next());
    expect(await request(passOn)).toEqual({ status: 503, runs: 1, fetches: 3 });
  });

  test("has the last word if it answers by itself", async () => {
    const turnAway = vi.fn(() => answer(429));
    expect(await request(turnAway)).toEqual({ status: 429, runs: 1, fetches: 0 });
  });
});
