import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CallToolResultSchema } from "@modelcontextprotocol/sdk/types.js";
import { formatCount } from "../../scripts/lib/format.ts";
import type { Chapter } from "../chapter.ts";
import { reindexSummarySchema } from "../upstream/mcp-tools.ts";

const SEARCHES = ["sluice", "weir", "spillway"];

export const mcpClient: Chapter = {
  title: "The official MCP client, with two searches a minute",
  async play(stage) {
    const transport = new StreamableHTTPClientTransport(new URL("/mcp", stage.gatewayUrl), {
      requestInit: { headers: { authorization: `Bearer ${await stage.token("agent")}` } },
    });
    const client = new Client({ name: "sluicegate-demo", version: "1.0.0" });
    await client.connect(transport);

    for (const query of SEARCHES) {
      const answer = await client.callTool({ name: "search", arguments: { query } });
      const { content, isError } = CallToolResultSchema.parse(answer);
      const text = content.map((part) => (part.type === "text" ? part.text : "")).join("");
      stage.say(`search "${query}"${isError ? " is refused" : ""}: ${text}`);
    }

    let progressReceived = 0;
    const { structuredContent } = await client.callTool(
      { name: "reindex", arguments: {} },
      undefined,
      { onprogress: () => progressReceived++ },
    );
    const sent = formatCount(reindexSummarySchema.parse(structuredContent).progressSent);
    stage.say(
      `reindex, in the same session: ${sent} progress notifications in, ${progressReceived} out`,
    );

    await transport.terminateSession();
    await client.close();
  },
};
