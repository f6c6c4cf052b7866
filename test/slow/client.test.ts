import * as sdk2026 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { createFetch, followJob, JobError, runJob, submitJob } from "sluicegate/client";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { sse, SSE } from "../support/events.ts";
import { jobRoute, PATIENCE, useJobs } from "../support/jobs.ts";
import { INFO, said, startSessionServer, startStatelessServer } from "../support/mcp-servers.ts";
import { answer, reset, silence } from "../support/pools.ts";

const servers = { sessions: await startSessionServer(), stateless: await startStatelessServer() };
afterAll(() => Object.values(servers).forEach((server) => server.stop()));

const rig = useJobs(() => ({
  plans: {
    slow: { limits: { search: { requests: "1/s", when: { tool: "search" } } } },
    spent: { limits: { rate: { requests: "1/h" } } },
    deaf: { limits: { streams: { streams: 1 } } },
  },
  upstreams: { sessions: { url: servers.sessions.url }, stateless: { url: servers.stateless.url } },
  routes: [
    ...Object.keys(servers).flatMap((upstream) =>
      [undefined, "in-band"].map((refusal) => {
        const name = `${upstream}-${refusal ?? "status"}`;
        return { name, path: `/${name}/*`, strip_prefix: true, protocol: "mcp", upstream, refusal };
      }),
    ),
    jobRoute("work", { jobs: true, job_attempts: 1 }),
    jobRoute("touchy", {
      stream: { interval: "1ms", degrade: { events: "1/min", after: "100ms" } },
    }),
    { name: "live", path: "/live", upstream: "mock" },
  ],
}));

const at = (path) => rig.gateway.url + path;
const startStream = (response) => response.writeHead(200, { "content-type": SSE });
const progress = (percent, stage) => sse("job.progress", { jobId: "theirs", percent, stage });
const until = (check) => vi.waitFor(check, PATIENCE);

const CLIENTS = {
  sessions: (url, options) => [new Client(INFO), new StreamableHTTPClientTransport(url, options)],
  stateless: (url, options) => [
    new sdk2026.Client(INFO, { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
    new sdk2026.StreamableHTTPClientTransport(url, options),
  ],
};

describe.for(Object.keys(CLIENTS))("the official MCP client, with %s", (kind) => {
  test.for(["status", "in-band"])("succeeds where a %s refusal fails it", async (refusal) => {
    async function searchTwice(fetch) {
      const { headers } = await rig.caller({ plan: "slow" });
      const url = new URL(at(`/${kind}-${refusal}/mcp`));
      const [client, transport] = CLIENTS[kind](url, { fetch, requestInit: { headers } });
      onTestFinished(() => client.close());
      await client.connect(transport);
      const search = () => client.callTool({ name: "search" }).catch(() => ({ isError: true }));
      return Promise.all([search(), search()]);
    }
    expect((await searchTwice()).filter(({ isError }) => isError)).toHaveLength(1);
    expect(await searchTwice(createFetch())).toMatchObject([said("search"), said("search")]);
  });
});

describe("fetch", () => {
  /** Posts once, and says how it ended and how often the client went back. */
  async function post({ headers }, path, extra) {
    const onRetry = vi.fn();
    const init = { method: "POST", headers: { ...headers, ...extra } };
    const response = await createFetch({ onRetry, attemptsMax: 2 })(at(path), init);
    await response.body.cancel();
    return [response.status, onRetry.mock.calls.length];
  }

  test("returns at once a refusal that would take an hour", async () => {
    const caller = await rig.caller({ plan: "spent" });
    expect(await post(caller, "/live")).toEqual([200, 0]);
    expect(await post(caller, "/live")).toEqual([429, 0]);
  });

  test("repeats a POST that broke off only if it has a key", async () => {
    const caller = await rig.caller();
    caller.willReply(reset, reset);
    expect(await post(caller, "/live")).toEqual([502, 0]);
    expect(await post(caller, "/live", { "idempotency-key": "7" })).toEqual([200, 1]);
  });

  test("does not repeat a POST whose stream was refused after the upstream had it", async () => {
    const caller = await rig.caller({ plan: "deaf" });
    caller.usuallyReply((response) => startStream(response).write(sse("hello", {})));
    const open = await caller.fetch("/live");
    expect(await post(caller, "/live")).toEqual([429, 0]);
    expect(await post(caller, "/live", { accept: SSE })).toEqual([429, 1]);
    expect(caller.calls()).toHaveLength(2);
    await open.body.cancel();
  });

  test("repeats a job that may have been stored only if it has a key", async () => {
    const caller = await rig.caller();
    await caller.run("/touchy/");
    await rig.gateway.rollBackJobs(caller.tenant);
    onTestFinished(() => rig.gateway.rollForwardJobs());
    expect(await post(caller, "/touchy/")).toEqual([503, 0]);
    expect(await post(caller, "/touchy/", { "idempotency-key": "7" })).toEqual([503, 1]);
  });
});

describe("a job", () => {
  /** Starts `runJob`, and waits until the upstream has the call and the client has heard of the job. */
  async function start(caller, path, options) {
    caller.willReply(silence);
    const asked = [];
    const seen = [];
    const count = caller.calls().length;
    const outcome = runJob(at(path), {
      headers: caller.headers,
      onProgress: (it) => seen.push(it),
      retry: {
        async fetch(url, init) {
          const response = await fetch(url, init);
          asked.push(`${/\/(events|result|)$/.exec(url)?.[1] ?? "poll"} ${response.status}`.trim());
          return response;
        },
      },
      ...options,
    }).catch((error) => error);
    const { response } = await caller.call(count + 1);
    await until(() => expect(seen).not.toEqual([]));
    return { outcome, asked, seen, response };
  }

  test("is followed by its stream alone, to the upstream's answer", async () => {
    const caller = await rig.caller();
    const { outcome, asked, seen, response } = await start(caller, "/work/", { body: "April" });
    startStream(response).write(progress(40, "write"));
    await until(() =>
      expect(seen.at(-1)).toEqual({ status: "running", percent: 40, stage: "write" }),
    );
    response.end(sse("report", { total: 12 }));
    expect(await (await outcome).text()).toContain('{"total":12}');
    expect(asked).toEqual(["202", "events 200", "result 200"]);
    expect(caller.bodies()).toEqual(["April"]);
  });

  test("is polled after its stream broke", async () => {
    const caller = await rig.caller();
    const { outcome, asked, response } = await start(caller, "/work/");
    await rig.gateway.abortTenant(caller.tenant);
    await until(() => expect(asked).toContain("poll 200"));
    response.end("done");
    expect(await (await outcome).text()).toBe("done");
  });

  test("is polled when a limit refuses its stream", async () => {
    const caller = await rig.caller({ plan: "deaf" });
    const first = await start(caller, "/work/");
    const second = await start(caller, "/work/");
    for (const { response } of [first, second]) response.end("done");
    expect(await (await second.outcome).text()).toBe("done");
    expect(second.asked.slice(0, 3)).toEqual(["202", "events 429", "poll 200"]);
    await first.outcome;
  });

  test("is polled after system.overloaded", async () => {
    const caller = await rig.caller();
    const { outcome, asked, response } = await start(caller, "/touchy/");
    // A 206 is not relayed, so the client's stream is the only one to degrade.
    response.writeHead(206, { "content-type": SSE });
    let sent = 0;
    await until(() => {
      response.write(progress(0, `part ${++sent}`));
      expect(asked).toContain("poll 200");
    });
    response.end();
    expect((await outcome).status).toBe(206);
    const line = { tenant: caller.tenant, degradation: 2, outcome: "client_left" };
    await until(() => expect(rig.gateway.logs()).toContainEqual(expect.objectContaining(line)));
  });

  test("whose 202 was lost is not made twice", async () => {
    const caller = await rig.caller();
    const lossy = vi.fn(fetch).mockImplementationOnce(async (...request) => {
      await (await fetch(...request)).text();
      throw new TypeError("fetch failed");
    });
    const { headers } = caller;
    const address = await submitJob(at("/work/"), { headers, retry: { fetch: lossy } });
    const job = await followJob(address, { headers });
    expect(job).toEqual(await caller.job(job.id));
    expect(await caller.listed()).toEqual([job.id]);
  });

  test("gives the upstream's 4xx as an answer, and throws when it is dead", async () => {
    const caller = await rig.caller();
    caller.willReply(answer(422), answer(500));
    const run = () => runJob(at("/work/"), { headers: caller.headers });
    expect((await run()).status).toBe(422);
    const error = await run().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(JobError);
    expect(error.job).toMatchObject({ status: "dead", last_error: { code: "upstream_status" } });
  });

  test("goes on when its follower aborts", async () => {
    const caller = await rig.caller();
    const controller = new AbortController();
    const { outcome, response } = await start(caller, "/work/", { signal: controller.signal });
    controller.abort();
    expect(await outcome).toBe(controller.signal.reason);
    response.end();
    expect((await caller.ended((await caller.listed())[0])).status).toBe("completed");
  });

  test("that is refused, or is not the caller's, says so", async () => {
    expect((await runJob(at("/work/"))).status).toBe(401);
    await expect(submitJob(at("/work/"))).rejects.toThrow("not accepted: the answer was 401");
    const [owner, stranger] = [await rig.caller(), await rig.caller()];
    const address = await submitJob(at("/work/"), { headers: owner.headers });
    await expect(followJob(address, { headers: stranger.headers })).rejects.toThrow("was 404");
  });
});
