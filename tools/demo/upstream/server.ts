import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { listenOnLoopback } from "../../scripts/lib/loopback.ts";
import { echo } from "./echo.ts";
import { flaky } from "./flaky.ts";
import { jobEvents } from "./job-events.ts";
import { mcpEndpoint } from "./mcp.ts";
import { slowEndpoint } from "./slow.ts";
import { standInChat } from "./stand-in-llm.ts";

/** Serves the demo upstream until the process ends, and returns its address. Port 0 picks a free one. */
export function startDemoUpstream(port: number): Promise<string> {
  const app = new Hono()
    .all("/mcp", mcpEndpoint())
    .get("/events/:jobId", jobEvents)
    .post("/v1/chat/completions", standInChat)
    .get("/slow", slowEndpoint())
    .all("/flaky", flaky)
    .all("/echo/*", echo);
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  return listenOnLoopback(
    createServer((request, response) => void listener(request, response)),
    port,
  );
}
