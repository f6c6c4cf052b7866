import { randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { EventSource } from "eventsource";
import { afterAll, beforeAll, expect, onTestFinished, vi } from "vitest";
import { callerOn, callerWith } from "./caller.ts";
import { JWT, startGateway } from "./gateway.ts";
import { LIMITS, PRICES } from "./llm-rig.ts";
import { answer } from "./pools.ts";
import { startUpstream } from "./upstream.ts";

export const JOBS = "/_sluice/v1/jobs";
export const MIB = 1024 * 1024;

// Longer than it takes to notice a lost runner.
export const PATIENCE = { timeout: 45_000, interval: 50 };
const EVENT_NAMES = ["job.progress", "job.completed", "job.failed", "job.canceled"];

/** A route at `/NAME/*` on which every request is a job, and whose first retries come quickly. */
export function jobRoute(name, options) {
  const defaults = { upstream: "mock", jobs: "always", job_backoff: "10ms" };
  return { name, path: `/${name}/*`, strip_prefix: true, ...defaults, ...options };
}

/** A mock that reads each request whole, lists it in `calls`, and lets `reply(response, call)` answer. */
export async function startRecorder(reply) {
  const calls = [];
  const server = await startUpstream(async (request, response) => {
    const bytes = await buffer(request).catch(() => undefined);
    if (!bytes) return;
    const { method, url, headers } = request;
    const call = { method, url, headers, bytes, text: String(bytes), response, atMs: Date.now() };
    calls.push(call);
    reply(response, call);
  });
  return { ...server, calls };
}

/** A receiver of notices for a test file. It answers 204 unless a reply is waiting in `script`. */
export async function useReceiver() {
  const script = [];
  const receiver = await startRecorder((response) => (script.shift() ?? answer(204))(response));
  afterAll(() => receiver.stop());
  return { ...receiver, script };
}

/**
 * One gateway and one upstream for a test file. `policy(url)` gives the policy; the upstream `mock`
 * and the default plan `test`, which has `LIMITS`, are filled in. `options` may be a function of the
 * whole policy.
 */
export function useJobs(policy, options) {
  const scripts = new Map();
  const rig = {
    /** A caller with a JWT, of a tenant of its own unless `tenant` names one. `through` may be a front. */
    async caller({ plan = "test", through = rig.gateway, ...claims } = {}) {
      const caller = await callerOn(through, plan, claims);
      return withJobs(rig, caller, scriptOf(caller.tenant));
    },
    /** A caller that has no JWT, and that the policy takes for `tenant`. */
    sender: (tenant, headers) =>
      withJobs(rig, { ...callerWith(rig.gateway, headers), tenant }, scriptOf(tenant)),
  };

  function scriptOf(tenant) {
    if (!scripts.has(tenant)) scripts.set(tenant, { next: [], usual: answer(200) });
    return scripts.get(tenant);
  }

  beforeAll(async () => {
    rig.upstream = await startRecorder((response, call) => {
      const script = scriptOf(call.headers["sluice-tenant"]);
      (script.next.shift() ?? script.usual)(response, call);
    });
    const { url } = rig.upstream;
    const { auth, plans, upstreams, ...rest } = await policy(url);
    rig.policy = {
      auth: { default_plan: "test", jwt: JWT, ...auth },
      plans: { test: { limits: LIMITS }, ...plans },
      upstreams: { mock: { url, prices: PRICES }, ...upstreams },
      ...rest,
    };
    rig.gateway = await startGateway(
      rig.policy,
      typeof options === "function" ? options(rig.policy) : options,
    );
  });
  afterAll(async () => {
    rig.upstream.stop();
    await rig.gateway?.stop();
  });
  return rig;
}

/** An EventSource would wait 3 s before it reconnects. */
function reconnectingSoon(response) {
  if (response.status !== 200) return response;
  const start = (stream) => stream.enqueue(Buffer.from("retry: 50\n\n"));
  return new Response(response.body.pipeThrough(new TransformStream({ start })), response);
}

function withJobs(rig, base, script) {
  const caller = {
    ...base,
    /** The upstream's next replies to this tenant. */
    willReply: (...replies) => script.next.push(...replies),
    /** The upstream's reply to this tenant when none is waiting. It starts as a 200. */
    usuallyReply: (reply) => (script.usual = reply),
    /** The attempts of this tenant's jobs that have reached the upstream. */
    calls: () => rig.upstream.calls.filter((call) => call.headers["sluice-tenant"] === base.tenant),
    bodies: () => caller.calls().map((call) => call.text),
    /** Waits for the upstream to have its `count`th call. */
    call: (count = 1) =>
      vi.waitFor(() => {
        expect(caller.calls().length).toBeGreaterThanOrEqual(count);
        return caller.calls()[count - 1];
      }, PATIENCE),

    post: (path, body = randomUUID(), headers = {}) =>
      base.send(path, { method: "POST", body, headers }),
    /** Resolves with the id of the accepted job. */
    async submit(...request) {
      const { status, body } = await caller.post(...request);
      expect(status, JSON.stringify(body)).toBe(202);
      return body.id;
    },
    job: async (id) => (await base.send(`${JOBS}/${id}`)).body,
    /** Waits for the job to match `expected`, and resolves with it. */
    until: (id, expected) =>
      vi.waitFor(async () => {
        const job = await caller.job(id);
        expect(job, JSON.stringify(job)).toMatchObject(expected);
        return job;
      }, PATIENCE),
    ended: (id) => caller.until(id, { finished_at: expect.anything() }),
    run: async (...request) => caller.ended(await caller.submit(...request)),
    result: (id) => base.send(`${JOBS}/${id}/result`),
    cancel: (id) => base.send(`${JOBS}/${id}`, { method: "DELETE" }),
    retry: (id) => base.send(`${JOBS}/${id}/retry`, { method: "POST" }),
    list: async (query = "") => (await base.send(`${JOBS}?${query}`)).body,
    listed: async (query) => (await caller.list(query)).jobs.map((job) => job.id),

    /** A real EventSource on a job, and the events that it has received. */
    listen(id) {
      const source = new EventSource(`${rig.gateway.url}${JOBS}/${id}/events`, {
        fetch: (url, init) =>
          fetch(url, { ...init, headers: { ...init.headers, ...base.headers } }).then(
            reconnectingSoon,
          ),
      });
      onTestFinished(() => source.close());
      const events = [];
      for (const name of EVENT_NAMES) {
        source.addEventListener(name, ({ data }) => events.push({ name, ...JSON.parse(data) }));
      }
      return { source, events };
    },
  };
  return caller;
}

/** "202", or a refusal's status and code, as in "429 too_many_jobs". */
export const outcome = ({ status, body }) => [status, body.code].filter(Boolean).join(" ");

export const epochMs = (time) => new Date(time).getTime();
