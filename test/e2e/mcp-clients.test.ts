import * as sdk2026 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { callerOn, toolCall } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import {
  INFO,
  said,
  startSessionServer,
  startSseServer,
  startStatelessServer,
  STEPS,
} from "../support/mcp-servers.ts";
import { eventually } from "../support/wire.ts";

let gateway;
const servers = {};

beforeAll(async () => {
  servers.sse = await startSseServer();
  servers.sessions = await startSessionServer();
  servers.stateless = await startStatelessServer();
  const route = (name, upstream, keys) => ({
    name,
    path: `/${name}/*`,
    upstream,
    protocol: "mcp",
    strip_prefix: true,
    stream: { heartbeat: "200ms" },
    ...keys,
  });
  gateway = await startGateway({
    auth: { default_plan: "roomy", jwt: JWT },
    plans: {
      roomy: { limits: { rate: { requests: "100/h" }, streams: { streams: 5 } } },
      "one-search": {
        limits: { searches: { requests: "1/h", when: { tool: "search" } } },
      },
      "one-each": {
        limits: { calls: { requests: "1/h", per: "session", when: { rpc: "tools/call" } } },
      },
      twenty: { limits: { rate: { requests: "20/h" } } },
      "three-streams": { limits: { streams: { streams: 3 } } },
      "one-probe": { limits: { probes: { requests: "1/h", when: { rpc: "server/discover" } } } },
      "one-seat": { limits: { seat: { concurrent: 1 }, streams: { streams: 5 } } },
    },
    upstreams: {
      ...Object.fromEntries(Object.entries(servers).map(([name, { url }]) => [name, { url }])),
      nested: { url: `${servers.sse.url}/inner` },
    },
    routes: [
      ...Object.keys(servers).flatMap((name) => [
        route(name, name),
        route(`${name}-in-band`, name, { refusal: "in-band" }),
      ]),
      route("unstripped", "sse", { strip_prefix: undefined }),
      route("nested", "nested"),
    ],
  });
});

afterAll(async () => {
  await gateway?.stop();
  for (const server of Object.values(servers)) server.stop();
});

const CLIENTS = {
  sse: (url, options) => [new Client(INFO), new SSEClientTransport(new URL(`${url}/sse`), options)],
  sessions: (url, options) => [
    new Client(INFO),
    new StreamableHTTPClientTransport(new URL(`${url}/mcp`), options),
  ],
  stateless: (url, options) => [
    new sdk2026.Client(INFO, { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
    new sdk2026.StreamableHTTPClientTransport(new URL(`${url}/mcp`), options),
  ],
};

/** Connects the official client that suits `kind` of server, through the gateway. */
async function connect(kind, { headers }, route = kind) {
  const [client, transport] = CLIENTS[kind](`${gateway.url}/${route}`, {
    requestInit: { headers },
  });
  onTestFinished(() => client.close());
  await client.connect(transport);
  const call = (name, options) =>
    kind === "stateless"
      ? client.callTool({ name }, options)
      : client.callTool({ name }, undefined, options);
  return { client, transport, call };
}

/** Starts a call that runs until the returned function cancels it. */
async function startWaiting(kind, call) {
  const controller = new AbortController();
  const outcome = call("wait", { signal: controller.signal }).catch(() => {});
  await eventually(() => servers[kind].running.size).toBe(1);
  return async () => {
    controller.abort();
    await outcome;
  };
}

describe.for([
  { revision: "2024-11-05", kind: "sse" },
  { revision: "2025-11-25", kind: "sessions" },
  { revision: "2026-07-28", kind: "stateless" },
])("the official client and server of $revision", ({ kind }) => {
  it("list and call tools, and leave no slot taken", async () => {
    const caller = await callerOn(gateway, "roomy");
    const { client, call } = await connect(kind, caller);

    expect((await client.listTools()).tools.map(({ name }) => name)).toContain("echo");
    expect(await call("echo")).toMatchObject(said("echo"));
    await client.close();
    await eventually(() => caller.remaining("streams")).toBe(5);
  });

  it("see progress thinned out and rising, then the result", async () => {
    const { call } = await connect(kind, await callerOn(gateway, "roomy"));
    const values = [];
    const result = await call("count", { onprogress: ({ progress }) => values.push(progress) });

    expect(result).toMatchObject(said("counted"));
    expect(values[0]).toBe(1);
    expect(values.length).toBeLessThan(STEPS / 5);
    expect(values).toEqual([...new Set(values)].toSorted((a, b) => a - b));
  });

  it("are refused a tool with the wait, and carry on", async () => {
    const { call } = await connect(kind, await callerOn(gateway, "one-search"));
    expect(await call("search")).toMatchObject(said("search"));

    await expect(call("search")).rejects.toThrow(/searches.*retry_after_ms/);
    expect(await call("echo")).toMatchObject(said("echo"));
  });

  it("call a tool while idle clients hold every listener's slot", async () => {
    const caller = await callerOn(gateway, "three-streams");
    const clients = [];
    for (const left of [2, 1, 0]) {
      const connected = await connect(kind, caller);
      if (kind === "stateless") await connected.client.listen({ toolsListChanged: true });
      await eventually(() => caller.remaining("streams")).toBe(left);
      clients.push(connected);
    }
    const results = await Promise.all(clients.map(({ call }) => call("echo")));
    expect(results).toMatchObject(clients.map(() => said("echo")));
  });

  it("cancel a call when the rate limit has nothing left", async () => {
    const caller = await callerOn(gateway, "twenty");
    const { call } = await connect(kind, caller);
    const cancel = await startWaiting(kind, call);
    await Promise.allSettled(Array.from({ length: 20 }, () => call("echo")));
    expect(await caller.remaining("rate")).toBe(0);

    await cancel();
    await eventually(() => servers[kind].running.size).toBe(0);
  });
});

describe.for(["sessions", "stateless"])("in-band refusals (%s)", (kind) => {
  it("reach the model as a tool error that names the limit and the wait", async () => {
    const { call } = await connect(kind, await callerOn(gateway, "one-search"), `${kind}-in-band`);
    await call("search");
    const result = await call("search");

    expect(result.isError).toBe(true);
    expect(result.content[0].text).toMatch(/searches.*\d|\d.*searches/);
    expect(await call("echo")).toMatchObject(said("echo"));
  });

  it("reach the host as a structured error for other methods", async () => {
    const caller = await callerOn(gateway, "twenty");
    const { client, call } = await connect(kind, caller, `${kind}-in-band`);
    await Promise.all(Array.from({ length: 20 }, () => call("echo")));

    await expect(client.listTools()).rejects.toMatchObject({
      code: 429,
      data: { code: "rate_limited", retry_after_ms: expect.any(Number) },
    });
  });
});

describe.for(["sse", "sessions"])("sessions (%s)", (kind) => {
  it("each have a bucket of their own", async () => {
    const caller = await callerOn(gateway, "one-each");
    for (const { call } of [await connect(kind, caller), await connect(kind, caller)]) {
      expect(await call("echo")).toMatchObject(said("echo"));
      await expect(call("echo")).rejects.toThrow(/rate_limited/);
    }
  });

  it("let the client answer the server with the last request of the limit spent", async () => {
    const caller = await callerOn(gateway, "twenty");
    const { client, call } = await connect(kind, caller);
    // The client opens its standing stream in the background, and that is a request too.
    await eventually(() => caller.remaining("rate")).toBe(17);
    for (let left = 17; left > 1; left--) await client.ping();

    expect(await call("ask")).toMatchObject(said("answered"));
    await expect(call("echo")).rejects.toThrow(/rate_limited/);
  });
});

describe("2024-11-05", () => {
  it.for([
    { route: "sse", posted: "/messages" },
    { route: "unstripped", posted: "/unstripped/messages" },
    { route: "nested", posted: "/inner/messages" },
  ])("posts through the gateway to $posted", async ({ route, posted }) => {
    const caller = await callerOn(gateway, "roomy");
    const { call } = await connect("sse", caller, route);

    expect(await call("echo")).toMatchObject(said("echo"));
    expect(servers.sse.seen.at(-1).url).toMatch(new RegExp(`^${posted}\\?sessionId=`));
    expect(servers.sse.seen.at(-1).headers["sluice-tenant"]).toBe(caller.tenant);
  });

  it("is never refused in-band, since its client reads no answer to a POST", async () => {
    const { call } = await connect("sse", await callerOn(gateway, "one-search"), "sse-in-band");
    await call("search");
    await expect(call("search", { timeout: 10_000 })).rejects.toThrow(/HTTP 429/);
  });
});

describe("the revisions of 2025", () => {
  it("resume a call whose stream the server closed", async () => {
    const { call } = await connect("sessions", await callerOn(gateway, "roomy"));
    expect(await call("hang-up")).toMatchObject(said("resumed"));
    expect(servers.sessions.seen.at(-1).headers).toHaveProperty("last-event-id");
  });

  it("resume a call while idle clients hold every listener's slot", async () => {
    const caller = await callerOn(gateway, "three-streams");
    const [{ call }] = await Promise.all([1, 2, 3].map(() => connect("sessions", caller)));
    await eventually(() => caller.remaining("streams")).toBe(0);
    expect(await call("hang-up")).toMatchObject(said("resumed"));
  });

  it("end a session, after which the server's 404 comes through", async () => {
    const caller = await callerOn(gateway, "roomy");
    const { transport } = await connect("sessions", caller);
    const session = { "mcp-session-id": transport.sessionId };
    expect(servers.sessions.sessions.has(transport.sessionId)).toBe(true);

    await transport.terminateSession();
    expect((await caller.rpc("/sessions/mcp", toolCall("echo"), session)).status).toBe(404);
  });

  it("cancel a call that holds the only slot", async () => {
    const caller = await callerOn(gateway, "one-seat");
    const { client, call } = await connect("sessions", caller);
    const cancel = await startWaiting("sessions", call);
    await expect(client.ping()).rejects.toThrow(/too_many_concurrent/);

    await cancel();
    await eventually(() => servers.sessions.running.size).toBe(0);
  });

  it.for(["2025-03-26", "2025-06-18"])("carry a session of %s", async (protocolVersion) => {
    const caller = await callerOn(gateway, "roomy");
    const params = { protocolVersion, capabilities: {}, clientInfo: INFO };
    const initialize = { jsonrpc: "2.0", id: 0, method: "initialize", params };
    const opened = await caller.rpc("/sessions/mcp", initialize);
    expect(opened.body).toContain(`"protocolVersion":"${protocolVersion}"`);

    // Only the first has batches, and only the second names itself in a header.
    const batched = protocolVersion === "2025-03-26";
    const calls = batched ? [toolCall("echo", 1), toolCall("search", 2)] : toolCall("echo");
    const { body } = await caller.rpc("/sessions/mcp", calls, {
      "mcp-session-id": opened.headers["mcp-session-id"],
      ...(!batched && { "mcp-protocol-version": protocolVersion }),
    });
    expect(body.match(/"result"/g)).toHaveLength(batched ? 2 : 1);
    expect(await caller.remaining("rate")).toBe(batched ? 97 : 98);
  });
});

describe("2026-07-28", () => {
  it.for(["stateless", "stateless-in-band"])(
    "does not downgrade when %s refuses its probe",
    async (route) => {
      const caller = await callerOn(gateway, "one-probe");
      await connect("stateless", caller, route);
      const seen = servers.stateless.seen.length;
      const client = new sdk2026.Client(INFO, { versionNegotiation: { mode: "auto" } });
      const [, transport] = CLIENTS.stateless(`${gateway.url}/${route}`, {
        requestInit: { headers: caller.headers },
      });

      await expect(client.connect(transport)).rejects.toMatchObject({
        data: { status: 503, text: expect.stringMatching(/probes.*retry_after_ms/) },
      });
      expect(servers.stateless.seen).toHaveLength(seen);
    },
  );

  it("holds a stream slot and no concurrent one while it listens", async () => {
    const caller = await callerOn(gateway, "one-seat");
    const { client, call } = await connect("stateless", caller);
    const onChange = vi.fn();
    client.setNotificationHandler("notifications/tools/list_changed", onChange);
    await eventually(() => caller.remaining("seat")).toBe(1);
    const subscription = await client.listen({ toolsListChanged: true });

    await eventually(() => caller.remaining("seat")).toBe(1);
    expect(await caller.remaining("streams")).toBe(4);
    expect(await call("echo")).toMatchObject(said("echo"));
    servers.stateless.notify.toolsChanged();
    await eventually(() => onChange).toHaveBeenCalledOnce();

    await subscription.close();
    await eventually(() => caller.remaining("streams")).toBe(5);
  });
});
