import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import * as z from "zod";
import { pacedSteps, workSchema } from "./work.ts";

const ARTICLES = [
  "A sluice gate sets how much water enters a channel.",
  "A weir holds a river at a steady level.",
  "A lock lifts boats from one level of a canal to the next.",
  "A spillway lets a flood pass a dam.",
];

export const reindexSummarySchema = z.object({ progressSent: z.number() });

/** An MCP server with one quick tool and one chatty one. */
export function createToolServer(): McpServer {
  const server = new McpServer({ name: "sluicegate-demo", version: "1.0.0" });

  server.registerTool(
    "search",
    { description: "Finds articles about waterworks", inputSchema: { query: z.string() } },
    ({ query }) => {
      const found = ARTICLES.filter((text) => text.toLowerCase().includes(query.toLowerCase()));
      return { content: [{ type: "text", text: found.join("\n") || "Nothing found." }] };
    },
  );

  server.registerTool(
    "reindex",
    {
      description: "Pretends to rebuild the search index, and reports progress on every step",
      inputSchema: workSchema,
      outputSchema: reindexSummarySchema,
    },
    async (work, { _meta, sendNotification, signal }) => {
      const progressToken = _meta?.progressToken;
      const summary = { progressSent: 0 };
      for await (const progress of pacedSteps(work, signal)) {
        if (progressToken === undefined) continue;
        await sendNotification({
          method: "notifications/progress",
          params: { progressToken, progress, total: work.steps },
        });
        summary.progressSent++;
      }
      return {
        content: [{ type: "text", text: JSON.stringify(summary) }],
        structuredContent: summary,
      };
    },
  );

  return server;
}
