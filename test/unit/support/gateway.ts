import { onTestFinished, vi } from "vitest";
import { createGateway } from "../../../src/gateway/admission/gateway.ts";
import { FREE_GRANT } from "../../../src/gateway/admission/limiter.ts";
import { FREE_TICKET } from "../../../src/gateway/admission/upstream-gate.ts";
import { inboundOf } from "../../../src/gateway/request/inbound.ts";
import { Scope } from "../../../src/gateway/request/scope.ts";
import { chooseRoute } from "../../../src/gateway/routing/routing.ts";
import { proxyRequest } from "../../../src/gateway/serve.ts";
import { Telemetry } from "../../../src/gateway/telemetry/telemetry.ts";
import { parsePolicy } from "../../../src/policy/load.ts";
import "./with-resolvers.ts";

export const CALLER = { tenant: "acme", plan: "free", basePlan: "free" };
export const SHED = { kind: "shed", code: "overloaded", reason: "Full.", retryAfterMs: 1000 };
export const QUEUED = "capacity = { concurrent = 2 }\nclasses = { live = {} }";

export function limitStatus(name, remaining) {
  return { name, meter: "requests", limit: 10, remaining, windowMs: 60_000, refillMs: 1000 };
}

export const refusedBy = (name, waitMs = 500) => ({
  kind: "refused",
  readings: [limitStatus(name, 0)],
  violations: [{ name, meter: "requests", waitMs }],
});

/** An upstream's whole answer. */
export function answer(status, headers = {}, body = "{}") {
  return new Response(body, { status, headers: { "content-length": body.length, ...headers } });
}

/** An upstream that says nothing until its call is aborted. */
export const silence = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(new Error("aborted"))));

export function post(json, headers = {}) {
  const body = JSON.stringify(json);
  const own = { "content-type": "application/json", "content-length": body.length };
  return { method: "POST", body, headers: { ...own, ...headers } };
}

function parse({ route = "", main = "", spare = "" }) {
  const toml = `
    auth = { default_plan = "free", jwt = { secret = "a-development-secret", audience = false } }
    plans.free.limits.rate = { requests = "10/min" }
    [upstreams.main]
    service = "MAIN"
    ${main}
    [upstreams.spare]
    service = "SPARE"
    ${spare}
    [[routes]]
    name = "api"
    path = "/*"
    upstream = "main"
    ${route}`;
  const { policy, errors } = parsePolicy(toml, { MAIN: { fetch() {} }, SPARE: { fetch() {} } });
  if (errors) throw new Error(errors.join("\n"));
  return policy;
}

/** Stops the clock for one test, takes chance out of the backoff, and adds what Node lacks of workerd. */
function fakeRuntime() {
  vi.useFakeTimers();
  vi.spyOn(Math, "random").mockReturnValue(0);
  vi.stubGlobal("IdentityTransformStream", TransformStream);
  onTestFinished(() => {
    vi.useRealTimers();
    vi.restoreAllMocks();
    vi.unstubAllGlobals();
  });
}

/** Moves the clock until `work` is done. */
export async function untilDone(work) {
  let isDone = false;
  const done = work.finally(() => (isDone = true));
  done.catch(() => {});
  await vi.advanceTimersByTimeAsync(0);
  for (let timers = 0; timers < 100; timers++) {
    if (isDone) return done;
    await vi.advanceTimersToNextTimerAsync();
  }
  throw new Error("The work did not end");
}

/**
 * A gateway with one route to the upstream `main`, whose limiter, upstream gates and sender are
 * fakes. `toml` adds lines to the `route`, to `main` and to the upstream `spare`.
 *
 * Each fake takes its next answer from a list in `script`, and says yes when that is empty. An entry
 * without a `kind` changes the grant or the ticket. `steps` has all calls to the fakes, in order.
 */
export function openGateway(toml = {}, script = {}) {
  fakeRuntime();
  const { grants = [], rechecks = [], tickets = [], answers = [] } = script;
  const steps = [];
  const calls = { acquire: [], recheck: [], slot: [], send: [], report: [], close: [], settle: [] };
  function record(step, call, upstream) {
    steps.push(upstream ? `${step} ${upstream}` : step);
    calls[step].push(call);
  }

  const limiter = {
    isPlanStale: async () => script.isPlanStale ?? false,
    async acquire({ kind, descriptor }) {
      record(kind === "call" ? "acquire" : kind, descriptor);
      if (kind === "recheck") return rechecks.shift() ?? FREE_GRANT;
      const { told, ...scripted } = grants[0] ?? {};
      if (scripted.kind) return grants.shift();
      grants.shift();
      const settle = (used, feedback, isAwaited) => {
        record("settle", { used, feedback, isAwaited });
        return told;
      };
      return { ...FREE_GRANT, settle, ...scripted };
    },
  };

  const upstreamGate = ({ name }) => ({
    refillFactor: () => 1,
    async acquire(request) {
      record("slot", request, name);
      const { closed, ...scripted } = (await tickets.shift()) ?? {};
      if (scripted.kind) return scripted;
      return {
        ...FREE_TICKET,
        report: (outcome) => record("report", outcome, name),
        close: (closing) => (record("close", closing, name), closed),
        ...scripted,
      };
    },
  });

  async function send(outbound) {
    const { upstream, body } = outbound;
    const text = body && new TextDecoder().decode(body);
    record("send", { ...outbound, text, atMs: Date.now() }, upstream.name);
    const next = answers.shift() ?? answer(200);
    if (next instanceof Error) throw next;
    return typeof next === "function" ? next(outbound) : next;
  }

  const policy = parse(toml);
  const env = { MONITOR: { getByName: () => ({ merge: async () => {} }) }, ...script.env };
  const gateway = { ...createGateway(policy, new Telemetry(env)), limiter, upstreamGate };
  const background = [];
  const scope = new Scope({ waitUntil: (work) => background.push(work) });
  onTestFinished(() => scope.abandon());

  /** Routes a request as `serve` does. `changes` go into its operation. */
  async function route({ path = "/", ...init } = {}, changes = {}) {
    const inbound = inboundOf(new Request(`http://gateway${path}`, init), scope);
    const match = { path, method: inbound.method };
    const operation = await chooseRoute(
      { inbound, scope },
      match,
      policy.routes,
      async () => CALLER,
    );
    if (operation.refusal) throw new Error(operation.refusal.message);
    return { inbound, operation: { ...operation, ...changes } };
  }

  /** Sends the rig's one request, and leaves the clock to the test. */
  async function start(init, changes) {
    const { inbound, operation } = await route(init, changes);
    return proxyRequest({ gateway, inbound, scope, send }, operation);
  }

  const proxy = (init, changes) => untilDone(start(init, changes));
  return { gateway, scope, background, steps, calls, route, start, proxy };
}
