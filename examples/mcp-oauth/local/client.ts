// The official MCP client. It starts without a token, and the gate's 401 leads it to one.
import {
  Client,
  ClientCredentialsProvider,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";

const { GATEWAY = "http://localhost:8787", ISSUER = "http://127.0.0.1:9000" } = process.env;
const [clientId = "ann@acme"] = process.argv.slice(2);

const authProvider = new ClientCredentialsProvider({
  clientId,
  clientSecret: "unchecked",
  expectedIssuer: ISSUER,
});
const client = new Client({ name: "example", version: "1.0.0" });
await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", GATEWAY), { authProvider }));

async function call(name: string, input: Record<string, unknown> = {}): Promise<void> {
  let updates = 0;
  const { content, isError } = await client.callTool(
    { name, arguments: input },
    { onprogress: () => updates++ },
  );
  const text = content.map((part) => (part.type === "text" ? part.text : "")).join("");
  const progress = updates > 0 ? ` (${updates} progress updates)` : "";
  console.log(`${name}: ${isError ? "error: " : ""}${text}${progress}`);
}

await call("whoami");
for (let turn = 1; turn <= 4; turn++) await call("count_primes", { upTo: 50_000 });
await client.close();
