import { randomUUID } from "node:crypto";
import { getRequestListener } from "@hono/node-server";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { EmptyResultSchema } from "@modelcontextprotocol/sdk/types.js";
import { createMcpHandler, McpServer as McpServer2026 } from "@modelcontextprotocol/server";
import { startUpstream } from "./upstream.ts";

export const INFO = { name: "test", version: "1.0.0" };
export const STEPS = 500;

export const said = (text) => ({ content: [{ type: "text", text }] });

/** Tools for a server of either SDK. `running` holds the calls of `wait` that nobody has cancelled. */
function addTools(server, running, contextOf) {
  const add = (name, run) => server.registerTool(name, {}, (extra) => run(contextOf(extra)));
  for (const name of ["echo", "search"]) add(name, () => said(name));
  add("count", async ({ _meta: { progressToken }, notify }) => {
    for (let progress = 1; progress <= STEPS; progress++) {
      const params = { progressToken, progress, total: STEPS };
      await notify({ method: "notifications/progress", params });
    }
    return said("counted");
  });
  add("wait", async ({ signal }) => {
    running.add(signal);
    await new Promise((resolve) => signal.addEventListener("abort", resolve));
    running.delete(signal);
    return said("cancelled");
  });
  return add;
}

function server2025(running) {
  const server = new McpServer(INFO);
  const add = addTools(server, running, (extra) => ({ ...extra, notify: extra.sendNotification }));
  add("ask", async ({ sendRequest }) => {
    await sendRequest({ method: "ping" }, EmptyResultSchema);
    return said("answered");
  });
  add("hang-up", ({ closeSSEStream }) => {
    closeSSEStream();
    return said("resumed");
  });
  return server;
}

function eventStore() {
  const events = [];
  return {
    storeEvent: async (streamId, message) => String(events.push({ streamId, message })),
    async replayEventsAfter(lastId, { send }) {
      const { streamId } = events[lastId - 1];
      for (const [index, event] of events.entries()) {
        if (index >= lastId && event.streamId === streamId)
          await send(`${index + 1}`, event.message);
      }
      return streamId;
    },
  };
}

/** Streamable HTTP with sessions and resumption: the revisions of 2025. */
export async function startSessionServer() {
  const running = new Set();
  const sessions = new Map();
  const upstream = await startUpstream(async (request, response) => {
    const id = request.headers["mcp-session-id"];
    if (id !== undefined && !sessions.has(id)) return response.writeHead(404).end();
    let transport = sessions.get(id);
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        eventStore: eventStore(),
        retryInterval: 50,
        onsessioninitialized: (created) => sessions.set(created, transport),
        onsessionclosed: (closed) => sessions.delete(closed),
      });
      await server2025(running).connect(transport);
    }
    await transport.handleRequest(request, response);
  });
  return { ...upstream, running, sessions };
}

/** HTTP+SSE, revision 2024-11-05. A GET of `…/sse` names `…/messages` as the address to post to. */
export async function startSseServer() {
  const running = new Set();
  const sessions = new Map();
  const upstream = await startUpstream(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, upstream.url);
    if (request.method === "GET" && pathname.endsWith("/sse")) {
      const transport = new SSEServerTransport(pathname.replace(/sse$/, "messages"), response);
      sessions.set(transport.sessionId, transport);
      return server2025(running).connect(transport);
    }
    const transport = sessions.get(searchParams.get("sessionId"));
    if (!transport || !pathname.endsWith("/messages")) return response.writeHead(404).end();
    await transport.handlePostMessage(request, response);
  });
  return { ...upstream, running };
}

/** Revision 2026-07-28 alone: no sessions, and closing a stream cancels its call. */
export async function startStatelessServer() {
  const running = new Set();
  const handler = createMcpHandler(
    () => {
      const server = new McpServer2026(INFO);
      addTools(server, running, (context) => context.mcpReq);
      return server;
    },
    { legacy: "reject", responseMode: "sse" },
  );
  const upstream = await startUpstream(
    getRequestListener((request) => handler.fetch(request), { overrideGlobalObjects: false }),
  );
  return { ...upstream, running, notify: handler.notify };
}
