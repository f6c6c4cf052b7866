import { EventEmitter } from "node:events";
import { APIS, JSON_TYPE, provide } from "./provider.ts";
import { useRig } from "./rig.ts";

// `rush` awaits many arrivals on one emitter, which Node would take for a leak.
EventEmitter.defaultMaxListeners = Infinity;

/** Balances never refill, so what is missing from them is exactly what was charged. */
const BALANCES = { tokens: 100_000, spend: 10, requests: 1000 };
export const LIMITS = Object.fromEntries(
  Object.entries(BALANCES).map(([meter, amount]) => [meter, { [meter]: `${amount}/total` }]),
);
export const PRICES = {
  "big-*": { input: 2, cached: 0.5, cache_write: 3, output: 10, file_search: 0.0025 },
  "small-*": { input: 0.1, output: 0.4 },
};

/** What a caller whose plan has `LIMITS` has been charged, reservations included. */
export async function charged(caller) {
  const left = await caller.remaining();
  const billionths = (meter) => Math.round((BALANCES[meter] - left[meter]) * 1e9);
  return Object.fromEntries(Object.keys(BALANCES).map((meter) => [meter, billionths(meter) / 1e9]));
}

/** The log lines of a caller's finished requests, without its readings of the limits. */
export const routedLogs = (caller) => caller.logs().filter((line) => line.route);

/** One route for each LLM protocol, at `/NAME/PROTOCOL`. */
export function llmRoutes(name, options) {
  return ["openai", "anthropic", "gemini"].map((protocol) => ({
    name: `${name}-${protocol}`,
    path: `/${name}/${protocol}/*`,
    strip_prefix: `/${name}/${protocol}`,
    upstream: "mock",
    protocol,
    ...options,
  }));
}

/** A rig whose upstream has `PRICES`, whose default plan has `LIMITS`, and whose routes include `llm`. */
export function useLlmRig(policy) {
  return useRig(async (url) => {
    const { plans, upstreams, routes = [] } = await policy(url);
    const mock = { url, prices: PRICES, headers: { authorization: "Bearer operator-key" } };
    return {
      plans: { test: { limits: LIMITS }, ...plans },
      upstreams: { mock, ...upstreams },
      routes: [...llmRoutes("llm"), ...routes],
    };
  });
}

/** The path and options of a request to one of `APIS`. `extra` joins the body, and `body` replaces it. */
export function ask(name, { route = "llm", path, extra, body, headers, ...fields } = {}) {
  const api = APIS[name];
  const request = { model: "big-1", text: "Hi", cap: 1000, ...fields };
  return [
    `/${route}/${api.protocol}${path ?? api.path(request)}`,
    {
      method: "POST",
      headers: { ...JSON_TYPE, ...headers },
      body: body ?? JSON.stringify({ ...api.request(request), ...extra }),
    },
  ];
}

/** A whole exchange in which the provider reports `usage`. `forwarded` is the body that it received. */
export async function converse(caller, name, usage, fields) {
  const ends = await caller.call(...ask(name, fields));
  const forwarded = await provide(APIS[name], ends, usage);
  return { ...(await ends.client.finished()), forwarded };
}

/** A request that the gateway should answer itself, with the parsed `error` of its body. */
export async function refused(caller, name, fields) {
  const answer = await caller.send(...ask(name, fields));
  return { ...answer, error: answer.status === 200 ? undefined : JSON.parse(answer.text).error };
}

/** Sends `count` requests at once. The upstream holds the admitted ones until all have a verdict. */
export async function rush(caller, count, [path, init]) {
  const verdicts = await Promise.all(
    Array.from({ length: count }, () => {
      const { headers, arrival } = caller.expectCall();
      const client = caller.start(path, { ...init, headers: { ...init.headers, ...headers } });
      return Promise.race([arrival.then((ends) => ({ client, ...ends })), client.finished()]);
    }),
  );
  return {
    admitted: verdicts.filter((verdict) => verdict.client),
    refusals: verdicts.filter((verdict) => !verdict.client),
  };
}
