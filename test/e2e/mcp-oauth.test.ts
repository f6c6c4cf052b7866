import { text } from "node:stream/consumers";
import { ClientCredentialsProvider } from "@modelcontextprotocol/sdk/client/auth-extensions.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { callerWith, toolCall } from "../support/caller.ts";
import { JWT, startGateway, token } from "../support/gateway.ts";
import { INFO, said, startSessionServer } from "../support/mcp-servers.ts";
import { startUpstream } from "../support/upstream.ts";

const METADATA = "/.well-known/oauth-protected-resource";

let gateway;
let tools;
let issuer;
const tokenRequests = [];

async function answerAsIssuer(request) {
  if (request.url === "/token") {
    tokenRequests.push(new URLSearchParams(await text(request)));
    return { token_type: "Bearer", access_token: await token("acme", { iss: issuer.url }) };
  }
  return {
    issuer: issuer.url,
    authorization_endpoint: `${issuer.url}/authorize`,
    token_endpoint: `${issuer.url}/token`,
    response_types_supported: ["code"],
  };
}

beforeAll(async () => {
  tools = await startSessionServer();
  issuer = await startUpstream(async (request, response) => {
    const answer = JSON.stringify(await answerAsIssuer(request));
    response.writeHead(200, { "content-type": "application/json" }).end(answer);
  });
  gateway = await startGateway({
    auth: { default_plan: "free", jwt: { ...JWT, issuer: issuer.url, scopes: ["tools:call"] } },
    plans: { free: { limits: { rate: { requests: "100/h" } } } },
    upstreams: { tools: { url: tools.url }, issuer: { url: issuer.url } },
    routes: [
      { name: "mcp", path: "/team/mcp", upstream: "tools", protocol: "mcp" },
      { name: "own-metadata", path: `${METADATA}/other`, upstream: "issuer", public: true },
    ],
  });
});

afterAll(async () => {
  await gateway?.stop();
  tools.stop();
  issuer.stop();
});

it("leads the official client from a 401 to a token and a working session", async () => {
  const url = new URL(`${gateway.url}/team/mcp`);
  const authProvider = new ClientCredentialsProvider({
    clientId: "a",
    clientSecret: "b",
    expectedIssuer: issuer.url,
  });
  const client = new Client(INFO);
  onTestFinished(() => client.close());
  await client.connect(new StreamableHTTPClientTransport(url, { authProvider }));

  expect(await client.callTool({ name: "echo" })).toMatchObject(said("echo"));
  expect(tokenRequests.map((form) => form.get("resource"))).toEqual([url.href]);
});

it.for([
  ["no token", {}],
  ["a bad token", { authorization: "Bearer bad" }],
])("points a caller with %s to the metadata", async ([, credentials]) => {
  const { status, headers } = await callerWith(gateway, credentials).rpc(
    "/team/mcp",
    toolCall("echo"),
  );
  expect(status).toBe(401);
  expect(headers["www-authenticate"]).toContain(
    `resource_metadata="${gateway.url}${METADATA}/team/mcp"`,
  );
});

it.for(["/team/mcp", ""])("serves the metadata of %j to anyone, browsers too", async (path) => {
  const browser = callerWith(gateway, { origin: "https://app.example.com" });
  const { headers, body } = await browser.send(METADATA + path);

  expect(body).toMatchObject({
    authorization_servers: [issuer.url],
    scopes_supported: ["tools:call"],
  });
  expect(new URL(body.resource).href).toBe(new URL(gateway.url + path).href);
  expect(headers["access-control-allow-origin"]).toBe("*");
});

it("leaves the metadata to a route that matches it", async () => {
  await callerWith(gateway).send(`${METADATA}/other`);
  expect(issuer.seen.at(-1).url).toBe(`${METADATA}/other`);
});
