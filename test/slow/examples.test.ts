import { readdirSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { AzureOpenAI } from "openai";
import { chromium } from "playwright-core";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { executablePath } from "../support/browser.ts";
import { callerWith, tally, toolCall } from "../support/caller.ts";
import {
  configOf,
  reservePort,
  runScript,
  startExample,
  startStandIn,
} from "../support/examples.ts";
import { captures } from "../support/pages.ts";

const PATIENCE = { timeout: 40_000 };
const EXAMPLES = readdirSync("examples").filter((name) => !name.includes("."));
let gateway;

const readmeOf = (name) => readFileSync(`examples/${name}/README.md`, "utf8");

/** What a README says that its script prints. */
const shownIn = (name) => captures(readmeOf(name), /^```text\n(.*?)\n```/gms)[0].split("\n");

/** Waits and counts of updates vary with the machine. */
const steady = (lines) => lines.map((line) => line.replace(/\d+ (s\b|progress)/g, "N $1"));

/** The secrets that a README's first command writes to `.dev.vars`. */
function secretsIn(name) {
  const [lines] = captures(readmeOf(name), /^printf '%s\\n' (.*) > \.dev\.vars$/gm);
  const settings = lines.replaceAll("$(openssl rand -hex 32)", "s".repeat(64)).split(" ");
  return Object.fromEntries(settings.map((setting) => setting.split("=")));
}

describe.each(EXAMPLES)("examples/%s", (name) => {
  test("has the bindings, flags and rules that these tests run it with", () => {
    const [own, tested] = [configOf(`examples/${name}`), configOf(".")];
    for (const key of ["compatibility_date", "compatibility_flags", "durable_objects"])
      expect(own[key]).toEqual(tested[key]);
    expect(own.migrations.flatMap((it) => it.new_sqlite_classes)).toEqual(
      tested.durable_objects.bindings.map((it) => it.class_name),
    );
    const hasToml = readdirSync(`examples/${name}`).includes("policy.toml");
    expect(own.rules).toEqual(hasToml ? tested.rules : undefined);
  });

  test("is in the index", () => {
    expect(readmeOf(".")).toContain(`](${name})`);
  });
});

describe("the MCP server with OAuth", () => {
  let issuer;
  let front;

  beforeAll(async () => {
    issuer = await startStandIn("mcp-oauth/local/issuer.ts");
    // The policy's audience is the server's own address.
    front = await reservePort((socket) =>
      pipeline(socket, connect(new URL(gateway.url).port, "127.0.0.1"), socket, () => {}),
    );
    gateway = await startExample("mcp-oauth", {
      ISSUER: issuer.url,
      JWKS_URL: `${issuer.url}/jwks.json`,
      RESOURCE: `${front.url}/mcp`,
    });
    return () => (issuer.stop(), front.release(), gateway.stop());
  });

  async function signIn(clientId, resource = `${front.url}/mcp`) {
    const response = await fetch(`${issuer.url}/token`, {
      method: "POST",
      headers: { authorization: `Basic ${btoa(`${clientId}:any`)}` },
      body: new URLSearchParams({ grant_type: "client_credentials", resource }),
    });
    return { authorization: `Bearer ${(await response.json()).access_token}` };
  }

  test("the official client finds its token, and prints what the README shows", async () => {
    const env = { GATEWAY: front.url, ISSUER: issuer.url };
    const lines = await runScript("mcp-oauth/local/client.ts", env);
    expect(steady(lines)).toEqual(steady(shownIn("mcp-oauth")));
    expect(Number(/(\d+) progress/.exec(lines[1])[1])).toBeLessThan(100);
  });

  test("a colleague has a count of its own, on the revision of 2026 too", async () => {
    const client = new Client(
      { name: "test", version: "1.0.0" },
      { versionNegotiation: { mode: { pin: "2026-07-28" } } },
    );
    onTestFinished(() => client.close());
    const requestInit = { headers: await signIn("bob@acme") };
    await client.connect(
      new StreamableHTTPClientTransport(new URL(`${gateway.url}/mcp`), { requestInit }),
    );
    const { content } = await client.callTool({ name: "count_primes", arguments: { upTo: 100 } });
    expect(content[0].text).toBe("There are 25 primes up to 100.");
  });

  test("a token for another server is refused", async () => {
    const stranger = callerWith(gateway, await signIn("ann@acme", "https://other.example.com/mcp"));
    expect((await stranger.rpc("/mcp", toolCall("whoami"))).status).toBe(401);
  });
});

describe("the shared Azure OpenAI quota", () => {
  let secrets;

  beforeAll(async () => {
    const azure = await startStandIn("azure-openai/local/azure.ts");
    secrets = secretsIn("azure-openai");
    gateway = await startExample("azure-openai", {
      ...secrets,
      PAID_ENDPOINT: `${azure.url}/paid`,
      FREE_ENDPOINT: `${azure.url}/free`,
    });
    return () => (azure.stop(), gateway.stop());
  });

  async function signUp(tenant, plan) {
    const operator = callerWith(gateway, { authorization: `Bearer ${secrets.ADMIN_TOKEN}` });
    const path = `/_sluice/admin/tenants/${tenant}`;
    await operator.send(path, { method: "PATCH", body: JSON.stringify({ plan }) });
    const { key } = (await operator.send(`${path}/keys`, { method: "POST", body: "{}" })).body;
    const options = { endpoint: gateway.url, apiKey: key, apiVersion: "2024-10-21", maxRetries: 0 };
    const ask = (model, content = "Hello") =>
      new AzureOpenAI(options).chat.completions
        .create({ model, messages: [{ role: "user", content }] })
        .then(
          ({ choices }) => choices[0].message.content,
          (error) => error.code,
        );
    return { ...callerWith(gateway, { "api-key": key }), ask };
  }

  test("the official client prints what the README shows", async () => {
    const env = { GATEWAY: gateway.url, ADMIN_TOKEN: secrets.ADMIN_TOKEN };
    const lines = await runScript("azure-openai/local/client.ts", env);
    expect(steady(lines)).toEqual(steady(shownIn("azure-openai")));
  });

  test("free customers run out of their shared quota, and a paying one goes on at its price", async () => {
    const names = ["a", "b", "c", "d"];
    const free = await Promise.all(names.map((name) => signUp(`free-${name}`, "free")));
    const paying = await signUp("paying", "business");
    const long = "word ".repeat(4000);
    const answers = await Promise.all(free.map(({ ask }) => ask("small", long)));
    expect(Object.keys(tally(answers)).sort()).toEqual([
      "This is small, on the free resource.",
      "overloaded",
    ]);

    expect(await paying.ask("large", long)).toBe("This is large, on the paid resource.");
    // 10 tokens at 2.5 a million, and 20 at 10.
    await expect.poll(() => paying.remaining("monthly"), PATIENCE).toBe(499.999775);
  });

  test("an upgrade moves a customer's old key to the paid resource", async () => {
    const { ask } = await signUp("grower", "free");
    expect(await ask("small")).toBe("This is small, on the free resource.");
    await signUp("grower", "team");
    expect(await ask("large")).toBe("This is large, on the paid resource.");
  });
});

describe("the Hono app with an EventSource", () => {
  beforeAll(async () => {
    gateway = await startExample("hono-eventsource", secretsIn("hono-eventsource"));
    return () => gateway.stop();
  });

  test("the page's cookie opens the API, and an altered one does not", async () => {
    const [cookie] = (await callerWith(gateway).send("/")).headers["set-cookie"].split(";");
    expect(await callerWith(gateway, { cookie }).remaining("watching")).toBe(2);
    const altered = callerWith(gateway, { cookie: cookie.replace("acme", "other") });
    expect(await altered.status("/api/exports/1")).toBe(401);
    expect(await callerWith(gateway).status("/api/exports/1")).toBe(401);
  });

  test.skipIf(!executablePath)(
    "in Chromium, the third export waits for its turn, and all arrive thinned out",
    { timeout: 180_000 },
    async () => {
      const browser = await chromium.launch({ executablePath });
      onTestFinished(() => browser.close());
      const page = await browser.newPage();
      await page.goto(gateway.url);
      // In the page, so that a slow machine cannot finish one export before the next starts.
      await page.evaluate(() => {
        window.shown = new Set();
        new MutationObserver(() => {
          for (const { value } of document.querySelectorAll("output")) shown.add(value);
        }).observe(document.body, { subtree: true, childList: true });
        for (let click = 0; click < 3; click++) document.querySelector("button").click();
      });

      const done = page.getByText(/^Done for acme: \d+ of 1000 updates arrived$/);
      await expect.poll(() => done.count(), { timeout: 120_000 }).toBe(3);
      for (const text of await done.allTextContents())
        expect(Number(/\d+/.exec(text))).toBeLessThan(200);
      expect(await page.evaluate(() => [...shown])).toContain("Waiting for its turn");
    },
  );
});

describe("the bot's webhook", () => {
  let platform;
  let secrets;

  beforeAll(async () => {
    platform = await reservePort();
    secrets = secretsIn("bot-webhook");
    gateway = await startExample("bot-webhook", { ...secrets, PLATFORM_URL: platform.url });
    return () => (platform.release(), gateway.stop());
  });

  test("each update is answered once and in order, through a failure and a flood", async () => {
    platform.release();
    const env = { ...secrets, GATEWAY: gateway.url, PORT: platform.port };
    const lines = await runScript("bot-webhook/local/platform.ts", env);
    const found = (pattern) => captures(lines.join("\n"), pattern);

    expect(found(/User 1 sends (.*)/g)).toEqual([
      '"one": 202 stored',
      '"one": 202 known already',
      '"two": 202 stored',
    ]);
    expect(found(/platform (fails) once/g)).toHaveLength(1);
    expect(found(/User 1 reads "You said: (.*)"/g)).toEqual(["one", "two"]);
    expect(found(/User 2 sends .*: (.*)/g)).toContain("200 busy");
    expect(found(/User 2 reads "You said: (.*)"/g)).toEqual(found(/User 2 sends "(.*)": 202/g));
  });

  test("an update that is no text message completes without a reply, and needs the secret", async () => {
    const update = { method: "POST", body: '{"update_id":1,"poll":{}}' };
    expect(await callerWith(gateway).status("/hook", update)).toBe(401);
    const sender = callerWith(gateway, { "x-hook-secret": secrets.HOOK_SECRET });
    const { id } = (await sender.send("/hook", update)).body;
    const operator = callerWith(gateway, { authorization: `Bearer ${secrets.ADMIN_TOKEN}` });
    const result = () => operator.send(`/_sluice/admin/tenants/bot/jobs/${id}/result`);
    await expect
      .poll(result, PATIENCE)
      .toMatchObject({ body: "Ignored: it is not a text message." });
  });
});
