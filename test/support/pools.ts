import { EventEmitter, once } from "node:events";
import { text } from "node:stream/consumers";
import { afterAll, expect, test } from "vitest";
import { LIMITS, PRICES } from "./llm-rig.ts";
import { APIS, JSON_TYPE, sendJson } from "./provider.ts";
import { useRig } from "./rig.ts";
import { startUpstream } from "./upstream.ts";
import { eventually } from "./wire.ts";

// Replies for a pool's mock. Each takes the response to write.
export const answer = (status, headers) => (response) =>
  response.writeHead(status, headers).end(`upstream says ${status}`);
export const reset = (response) => response.socket.resetAndDestroy();
export const silence = () => {};
export const completion = (usage, headers) => (response) =>
  sendJson(response, APIS.chat.answer({ text: "Hello", usage }), { headers });
export const providerError = (status, error) => (response) =>
  sendJson(response, { error }, { status });

/** The options of a chat completion, for a pool whose route speaks `openai`. */
export function chat({ headers, ...fields } = {}) {
  const body = JSON.stringify(
    APIS.chat.request({ model: "big-1", text: "Hi", cap: 1000, ...fields }),
  );
  return {
    path: "/v1/chat/completions",
    method: "POST",
    headers: { ...JSON_TYPE, ...headers },
    body,
  };
}

/** "200", or a refusal's status and code, as in "503 overloaded". */
export function verdictOf({ status, text: body }) {
  const problem = status >= 400 && body.startsWith("{") ? JSON.parse(body) : {};
  return [status, problem.code ?? problem.error?.code].filter(Boolean).join(" ");
}

/** Checks that the gateway shed a request, said why, and said when to return. */
export function expectShed(response, code) {
  expect(verdictOf(response)).toBe(`503 ${code}`);
  const { detail, error } = JSON.parse(response.text);
  expect(detail ?? error.message).toMatch(/\w+ \w+/);
  const waitMs = Number(response.headers["retry-after-ms"]);
  expect(waitMs).toBeGreaterThan(0);
  expect(response.headers["retry-after"]).toBe(String(Math.ceil(waitMs / 1000)));
}

/**
 * One gateway for a test file, with an upstream, a route and a mock server for each pool, since an
 * upstream's object remembers what a test did to it. The default plan has `LIMITS`.
 */
export function usePools(plans = {}, options, tables) {
  const pools = [];
  const rig = useRig(async () => {
    const upstreams = await Promise.all(
      pools.map(async (pool) => [pool.name, await pool.listen()]),
    );
    return {
      plans: { test: { limits: LIMITS }, ...plans },
      upstreams: Object.fromEntries(upstreams),
      routes: pools.map((pool) => pool.route),
      ...tables,
    };
  }, options);
  afterAll(() => pools.forEach((pool) => pool.stop()));

  /** `settings` are the upstream's, and `settings.route` the route's. Call it before any test runs. */
  function addPool(settings) {
    pools.push(newPool(rig, `pool-${pools.length}`, settings));
    return pools.at(-1);
  }

  /** A test with a new pool and a new caller. */
  function poolTest(title, settings, body) {
    const pool = addPool(settings);
    test(title, async () => body(pool, await rig.caller()));
  }

  return { rig, addPool, poolTest };
}

function newPool(rig, name, { route, ...upstream }) {
  const holds = new EventEmitter();
  const script = [];
  let mock;
  let holdCount = 0;

  async function handle(request, response) {
    const body = await text(request).catch(() => undefined);
    pool.calls.push({
      label: request.headers["test-label"],
      url: request.url,
      body,
      atMs: performance.now(),
    });
    if (!holds.emit(request.headers["test-hold"], response))
      (script.shift() ?? pool.reply)(response);
  }

  const pool = {
    name,
    route: { name, path: `/${name}/*`, strip_prefix: true, upstream: name, ...route },
    async listen() {
      mock = await startUpstream(handle);
      return { url: mock.url, prices: PRICES, ...upstream };
    },
    stop: () => mock?.stop(),

    /** What has reached the mock. */
    calls: [],
    labels: () => pool.calls.map((call) => call.label),
    /** The mock's next replies. After them it goes back to `reply`. */
    willReply: (...replies) => script.push(...replies),
    reply: answer(200),
    asks: () => rig.gateway.asksOf(name),

    start: (caller, { path = "/", label = "", headers, ...init } = {}) =>
      caller.start(`/${name}${path}`, { ...init, headers: { "test-label": label, ...headers } }),
    send: (caller, init) => pool.start(caller, init).finished(),
    verdict: async (caller, init) => verdictOf(await pool.send(caller, init)),
    async inTurn(count, caller, init) {
      const verdicts = [];
      while (verdicts.length < count) verdicts.push(await pool.verdict(caller, init));
      return verdicts;
    },

    /** Resolves when the mock has the request, which it leaves for `finish` to answer. */
    async hold(caller, init = {}) {
      const id = String(holdCount++);
      const arrival = once(holds, id);
      const client = pool.start(caller, { ...init, headers: { ...init.headers, "test-hold": id } });
      const refusal = client.finished().then(({ status, text: body }) => {
        throw new Error(`The request did not reach the upstream: ${status} ${body}`);
      });
      const [response] = await Promise.race([arrival, refusal]);
      function finish(reply = answer(200)) {
        reply(response);
        return client.finished();
      }
      return { client, response, finish };
    },

    /** Resolves with the client when the upstream's object has the request, so that order is certain. */
    async enqueue(caller, init) {
      const before = await pool.asks();
      const client = pool.start(caller, init);
      await eventually(pool.asks).toBeGreaterThan(before);
      return client;
    },
  };
  return pool;
}
