import { Hono } from "hono";
import { expect, onTestFinished, test, vi } from "vitest";
import { createGateway } from "../../../../src/gateway/admission/gateway.ts";
import { withRefusalCache } from "../../../../src/gateway/admission/refusal-cache.ts";
import { REPEATS_MAX } from "../../../../src/gateway/admission/repeats.ts";
import { createGate } from "../../../../src/gateway/gate.ts";
import { Telemetry } from "../../../../src/gateway/telemetry/telemetry.ts";
import { parsePolicy } from "../../../../src/policy/load.ts";
import { metrics } from "../../../../src/runtime/reporter.ts";
import { signToken } from "../../../../tools/scripts/lib/tokens.ts";
import { post, refusedBy } from "../../support/gateway.ts";

const ORIGIN = "https://app.example.com";
const POLICY = `
  auth = { default_plan = "free", anonymous = "free", jwt = { secret = "a-development-secret", audience = false } }
  plans.free.limits.rate = { requests = "10/min" }
  plans.free.limits.reports = { requests = "1/min", when = { path = "/reports/*" } }
  upstreams.main.service = "MAIN"
  [[routes]]
  name = "bodies"
  path = "/bodies"
  upstream = "main"
  facts.user = "body:/from"
  [[routes]]
  name = "named"
  path = "/shared"
  upstream = "main"
  when.tool = "named"
  facts.tool = "header:x-name"
  [[routes]]
  name = "api"
  path = "/*"
  upstream = "main"
  public = true
  max_body = "1KiB"
  refusal = "in-band"
  cors.origins = ["${ORIGIN}"]
  facts = { tool = "query:tool", session = "cookie:visit" }`;

/** A gate whose tenant's object refuses everything, and which has just refused `first` twice. */
async function flooded({ first = {}, refused = refusedBy("rate", 60_000), identify } = {}) {
  vi.useFakeTimers();
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => {
    vi.useRealTimers();
    vi.restoreAllMocks();
  });
  const { policy, errors } = parsePolicy(POLICY, { MAIN: { fetch() {} } });
  if (errors) throw new Error(errors.join("\n"));
  const built = createGateway(policy, new Telemetry({}));
  const limiter = withRefusalCache({ acquire: async () => refused }, built.refusals, policy);
  const acquire = vi.spyOn(limiter, "acquire");
  const gateway = { ...built, limiter };
  const app = new Hono().use(createGate(() => gateway, { identify }));
  const token = await signToken(policy, { tenant: "acme", user: "ann" });

  function send({ path = "/items/1", headers, ...init } = {}) {
    const all = { authorization: `Bearer ${token}`, ...headers };
    const request = new Request(`http://gateway${path}`, { ...init, headers: all });
    return app.fetch(request, {}, { waitUntil() {} });
  }

  /** Whether the request was refused without the limiter's being asked. */
  async function isRepeated(init) {
    acquire.mockClear();
    const { status } = await send(init);
    return status === 429 && acquire.mock.calls.length === 0;
  }

  await send(first);
  const worded = await send(first);
  return { gateway, worded, log, send, isRepeated };
}

test("a repeat is the same refusal, under an id of its own", async () => {
  const first = { headers: { origin: ORIGIN } };
  const { worded, send, isRepeated } = await flooded({ first });
  const withoutId = async (response) => {
    const whole = JSON.stringify([response.status, [...response.headers], await response.text()]);
    return whole.split(response.headers.get("x-request-id"));
  };
  const repeats = [await send(first), await send(first)];

  expect(await isRepeated(first)).toBe(true);
  expect(worded.headers.get("access-control-allow-origin")).toBe(ORIGIN);
  expect(new Set([worded, ...repeats].map((it) => it.headers.get("x-request-id"))).size).toBe(3);
  const expected = await withoutId(worded);
  expect(expected).toHaveLength(3);
  for (const repeat of repeats) expect(await withoutId(repeat)).toEqual(expected);
});

test("a new path, query, body or idle header does not hide a flood", async () => {
  const { isRepeated } = await flooded({ first: post({ n: 1 }) });
  const other = post({ n: 1000 }, { cookie: "theme=dark", "user-agent": "other" });
  expect(await isRepeated({ path: "/items/2?page=3", ...other })).toBe(true);
});

test.each([
  ["method", { method: "DELETE" }],
  ["credential", { headers: { authorization: "Bearer wrong" } }],
  ["lack of a credential", { headers: { authorization: "" } }],
  ["address", { headers: { "cf-connecting-ip": "192.0.2.1" } }],
  ["origin", { headers: { origin: ORIGIN } }],
  ["stream", { headers: { accept: "text/event-stream" } }],
  ["upgrade", { headers: { upgrade: "websocket" } }],
  ["deadline", { headers: { "sluice-deadline": "" } }],
  ["tool", { path: "/items/1?tool=export" }],
  ["session", { headers: { cookie: "visit=7" } }],
  ["limit", { path: "/reports/1" }],
  ["first route", { path: "/shared" }],
  ["dot segment", { path: "/items/..%2f1" }],
  ["path of the API", { path: "/_sluice/none" }],
])("a request with another %s takes the usual way", async (_, init) => {
  const { isRepeated } = await flooded();
  expect([await isRepeated(init), await isRepeated()]).toEqual([false, true]);
});

test("a body that is too large is still 413", async () => {
  const { send } = await flooded({ first: post("small") });
  expect((await send(post("x".repeat(1024)))).status).toBe(413);
});

test.each([
  ["takes a fact from the body", { first: { path: "/bodies", ...post({ from: "ann" }) } }],
  ["an earlier route passed over", { first: { path: "/shared" } }],
  ["the host names the caller of", { identify: () => ({ tenant: "acme" }) }],
])("nothing is repeated on a route that %s", async (_, options) => {
  const { isRepeated } = await flooded(options);
  expect(await isRepeated(options.first)).toBe(false);
});

test("a tenant's own limit on a path ties the repeat to that path", async () => {
  const { isRepeated } = await flooded({ refused: { ...refusedBy("own"), varies: "path" } });
  expect([await isRepeated(), await isRepeated({ path: "/items/2" })]).toEqual([true, false]);
});

test.each([
  [50, 50],
  [500, 100],
  [3000, 300],
  [60_000, 1000],
])("a wait of %i ms is repeated for %i ms", async (waitMs, lifetimeMs) => {
  const { isRepeated } = await flooded({ refused: refusedBy("rate", waitMs) });
  vi.setSystemTime(Date.now() + lifetimeMs - 1);
  expect(await isRepeated()).toBe(true);
  vi.setSystemTime(Date.now() + 1);
  expect(await isRepeated()).toBe(false);
});

test.each([
  ["the cached refusal is dropped", ({ refusals }) => refusals.forget("acme")],
  ["the tenant is debugged", ({ tenants }) => tenants.setDebug("acme", 1000, Date.now())],
  ["the clock steps back", () => vi.setSystemTime(Date.now() - 1)],
])("repeats end when %s", async (_, change) => {
  const { gateway, isRepeated } = await flooded();
  change(gateway);
  expect(await isRepeated()).toBe(false);
});

test("repeats end when the token must be checked again", async () => {
  const { send, isRepeated } = await flooded();
  vi.setSystemTime(Date.now() + 9990);
  await send();
  await send();
  expect(await isRepeated()).toBe(true);
  vi.setSystemTime(Date.now() + 10);
  expect(await isRepeated()).toBe(false);
});

test("a limiter that refuses by itself is asked once about each repeat", async () => {
  const refusesAgain = vi.fn();
  const refused = { ...refusedBy("rate"), refusesAgain };
  const { gateway, isRepeated } = await flooded({ refused });
  expect(gateway.refusals.knows("acme")).toBe(false);
  refusesAgain.mockReset().mockReturnValueOnce(true);
  expect([await isRepeated(), await isRepeated()]).toEqual([true, false]);
  expect(refusesAgain).toHaveBeenCalledTimes(2);
});

test("each repeat is counted and logged as the first refusal was", async () => {
  const { gateway, log, send } = await flooded();
  const usage = vi.spyOn(gateway.telemetry.usage, "add");
  const worded = JSON.parse(log.mock.lastCall[0]);
  const traceId = "1".repeat(32);
  metrics.take();
  const { headers } = await send({
    headers: { traceparent: `00-${traceId}-${"2".repeat(16)}-01` },
  });
  const own = { request_id: headers.get("x-request-id"), trace_id: traceId };
  expect(JSON.parse(log.mock.lastCall[0])).toEqual({ ...worded, ...own });

  for (let count = 1; count < 20; count++) await send();
  expect(metrics.take()).toContainEqual(["sluice_requests_total\tapi\tfree\trate_limited", [20]]);
  expect(usage.mock.calls.map(([entry]) => entry)).toMatchObject(
    Array.from({ length: 20 }, () => ({ tenant: "acme", user: "ann", refusedBy: "rate" })),
  );
});

test(`at most ${REPEATS_MAX} wordings are kept`, async () => {
  const { send, isRepeated } = await flooded();
  for (let tool = 1; tool < REPEATS_MAX; tool++) await send({ path: `/?tool=${tool}` });
  expect(await isRepeated()).toBe(true);
  await send({ path: "/?tool=last" });
  expect(await isRepeated()).toBe(false);
});
