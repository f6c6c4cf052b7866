import { Hono } from "hono";
import { onTestFinished, vi } from "vitest";
import { createGateway } from "../../../src/gateway/admission/gateway.ts";
import { FREE_GRANT } from "../../../src/gateway/admission/limiter.ts";
import { FREE_TICKET } from "../../../src/gateway/admission/upstream-gate.ts";
import { createGate } from "../../../src/gateway/gate.ts";
import { proxy } from "../../../src/gateway/proxy/proxy.ts";
import { Telemetry } from "../../../src/gateway/telemetry/telemetry.ts";
import { parsePolicy } from "../../../src/policy/load.ts";
import * as monitor from "../../../src/runtime/monitor.ts";
import "./with-resolvers.ts";

export const JWT_SECRET = "a-development-secret";

/** Stops the date for one test, and puts a Cache API in place that keeps everything for ever. */
export function fakeCacheApi() {
  const entries = new Map();
  const cache = {
    entries,
    match: async (url) => entries.has(url) && new Response(...entries.get(url)),
    put: async (url, it) =>
      void entries.set(url, [await it.arrayBuffer(), { headers: it.headers }]),
    delete: async (url) => entries.delete(url),
  };
  vi.useFakeTimers({ toFake: ["Date"] });
  // A report waits a second for others to join it.
  vi.spyOn(monitor, "reportSoon").mockImplementation(() => {});
  vi.spyOn(console, "log").mockImplementation(() => {});
  vi.stubGlobal("caches", { open: async () => cache });
  for (const name of ["IdentityTransformStream", "FixedLengthStream"])
    vi.stubGlobal(
      name,
      class extends TransformStream {
        constructor() {
          super();
        }
      },
    );
  onTestFinished(() => {
    vi.useRealTimers();
    vi.restoreAllMocks();
    vi.unstubAllGlobals();
  });
  return cache;
}

/**
 * The gate with these `routes`, real credentials, and fakes for the limits and the upstreams' gates.
 * Each fake takes its next answer from `grants` or `tickets`, and says yes when that is empty.
 * The upstreams call `respond`, which by default answers with the number of the call.
 */
export function openCachingGate(routes, { main = "", before = [], after = [], identify } = {}) {
  const rig = { grants: [], tickets: [], acquired: [], settled: [], slots: 0, sent: [] };
  rig.respond = () => new Response(String(rig.sent.length));
  const service = {
    async fetch(url, init) {
      rig.sent.push(new Request(url, init));
      return rig.respond(rig.sent.at(-1));
    },
  };
  const env = { MAIN: service, KEY_SECRET: "k".repeat(40) };
  const toml = `
    [auth]
    default_plan = "free"
    anonymous = "free"
    jwt = { secret = "${JWT_SECRET}", audience = false }
    [plans]
    free.limits.rate = { requests = "10/min" }
    pro.limits.rate = { requests = "99/min" }
    [upstreams]
    spare = { service = "MAIN" }
    [upstreams.main]
    service = "MAIN"
    ${main}
    ${routes.map((it, at) => `[[routes]]\nname = "r${at}"\nupstream = "main"\n${it}`).join("\n")}`;
  const { policy, errors } = parsePolicy(toml, env);
  if (errors) throw new Error(errors.join("\n"));

  const limiter = {
    isPlanStale: async () => false,
    async acquire({ kind, descriptor }) {
      if (kind !== "call") return FREE_GRANT;
      rig.acquired.push(descriptor);
      return rig.grants.shift() ?? { ...FREE_GRANT, settle: (used) => void rig.settled.push(used) };
    },
  };
  const upstreamGate = () => ({
    refillFactor: () => 1,
    acquire: async () => (rig.slots++, rig.tickets.shift() ?? FREE_TICKET),
  });
  const telemetry = new Telemetry(env);
  for (const it of Object.values(telemetry.samplers)) it.shouldLog = () => true;
  vi.spyOn(telemetry.usage, "add").mockImplementation(() => {});
  rig.gateway = { ...createGateway(policy, telemetry), limiter, upstreamGate };
  const gate = createGate(() => rig.gateway, { identify });
  const app = new Hono().all("*", ...before, gate, ...after, proxy);

  /** Sends a request, reads its answer, and waits for what it stores. */
  rig.send = async (url = "/", init = {}) => {
    const request = new Request(new URL(url, "https://gateway.example"), init);
    const background = [];
    const response = await app.fetch(request, env, { waitUntil: (work) => background.push(work) });
    const text = await response.text().catch(() => undefined);
    for (const work of background) await work;
    const headers = Object.fromEntries(response.headers);
    return { status: response.status, text, headers, cache: headers["cache-status"] };
  };
  return rig;
}
