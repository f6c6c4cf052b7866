import { randomUUID } from "node:crypto";
import { WebStandardStreamableHTTPServerTransport as Transport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import { isInitializeRequest } from "@modelcontextprotocol/sdk/types.js";
import type { Handler } from "hono";
import { createToolServer } from "./mcp-tools.ts";

/** Beyond this many sessions, the oldest is closed. */
const SESSIONS_MAX = 1000;

/**
 * A Streamable HTTP endpoint. `initialize` opens a session; any other call without one is served
 * statelessly, so that a single curl line can call a tool.
 */
export function mcpEndpoint(): Handler {
  const sessions = new Map<string, Transport>();

  function openSession(): Transport {
    const transport = new Transport({
      sessionIdGenerator: randomUUID,
      async onsessioninitialized(id) {
        sessions.set(id, transport);
        if (sessions.size > SESSIONS_MAX) await sessions.values().next().value?.close();
      },
    });
    transport.onclose = () => sessions.delete(transport.sessionId ?? "");
    return transport;
  }

  return async (c) => {
    const request = c.req.raw;
    const sessionId = c.req.header("mcp-session-id");
    if (sessionId !== undefined) {
      const error = { code: -32001, message: "Session not found" };
      const session = sessions.get(sessionId);
      return session?.handleRequest(request) ?? c.json({ jsonrpc: "2.0", id: null, error }, 404);
    }

    // The transport words the error for a body that is not JSON.
    const message: unknown = await request
      .clone()
      .json()
      .catch(() => undefined);
    const transport = isInitializeRequest(message) ? openSession() : new Transport();
    await createToolServer().connect(transport);
    return transport.handleRequest(request);
  };
}
