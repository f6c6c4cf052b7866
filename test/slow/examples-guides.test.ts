import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { buildSync } from "esbuild";
import { serializeSigned } from "hono/utils/cookie";
import { parse } from "smol-toml";
import { describe, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { WORKER_BUILD } from "../../tools/workerd/esbuild-options.ts";
import { launchWorkerd } from "../../tools/workerd/launch.ts";
import { callerOn, callerWith } from "../support/caller.ts";
import { configOf, parseConfig } from "../support/examples.ts";
import { bearer, JWT_SECRET, startGateway } from "../support/gateway.ts";
import { INFO, said, startSessionServer } from "../support/mcp-servers.ts";
import { captures, policiesIn, secretsOf, section } from "../support/pages.ts";
import { startUpstream } from "../support/upstream.ts";

const PATIENCE = { timeout: 30_000 };

describe("Put limits inside a Hono app", () => {
  const page = readFileSync("docs/guides/middleware.md", "utf8");
  const samplesIn = (text) => captures(text, /^```ts\n(.*?)^```/gms);
  const config = parseConfig(captures(page, /^```ini\n(.*?)^```/gms)[0]);
  const LEFT_OUT = `
    import { Hono } from "hono";
    import { except } from "hono/combine";
    import { getSignedCookie } from "hono/cookie";
    import { jwt } from "hono/jwt";
    import { createSluicegate, isJobRun, proxy, RefusalError } from "sluicegate";
    export const { TenantObject, UpstreamObject, JobsObject, RunnerObject, MonitorObject } = sluicegate;`;

  /** Runs the sample under a heading, with the page's own wrangler.toml. */
  async function run(heading, bindings) {
    const [sample] = samplesIn(section(page, heading));
    const contents = sample.startsWith("import") ? sample : sample + LEFT_OUT;
    const { outputFiles } = buildSync({
      stdin: { contents, loader: "ts", resolveDir: process.cwd() },
      ...WORKER_BUILD,
      write: false,
    });
    const worker = {
      modules: [{ type: "ESModule", path: "index.js", contents: outputFiles[0].text }],
      compatibilityDate: config.compatibility_date,
      // The second flag lets a test call `queue` and `scheduled`.
      compatibilityFlags: [...config.compatibility_flags, "service_binding_extra_handlers"],
      durableObjects: Object.fromEntries(
        config.durable_objects.bindings.map(({ name, class_name: className }) => [
          name,
          { className, useSQLite: true },
        ]),
      ),
      bindings,
    };
    const { url, miniflare } = await launchWorkerd({ workers: [worker] });
    onTestFinished(() => miniflare.dispose());
    return { url, miniflare, fetch: (path, init) => fetch(url + path, init) };
  }

  test("its wrangler.toml has what the gateway's own has", () => {
    const own = configOf(".");
    for (const key of ["compatibility_flags", "durable_objects", "migrations"])
      expect(config[key]).toEqual(own[key]);
  });

  test("it names every export", () => {
    const source = readFileSync("src/sluicegate.ts", "utf8");
    const names = [
      ...captures(source, /^export (?:interface|function) (\w+)/gm),
      ...captures(source, /^export (?:type )?\{(.*?)\}/gms).flatMap((it) =>
        it.match(/\w+(?= ?,| $)/g),
      ),
    ];
    const named = captures(section(page, "Exports"), /`(\w+)/g);
    expect(names).toEqual(expect.arrayContaining(["createSluicegate", "Policy", "RefusalCode"]));
    expect(names.filter((name) => !named.includes(name))).toEqual([]);
  });

  test("the first app is under ten lines, and refuses the sixth call", async () => {
    expect(samplesIn(page)[0].trimEnd().split("\n").length).toBeLessThan(10);
    const caller = callerWith(await run("Start"));
    expect(await caller.inTurn(6, "/")).toEqual([200, 200, 200, 200, 200, 429]);
  });

  test("identify names the caller by the app's cookies", async () => {
    const app = await run("Name the caller", { COOKIE_SECRET: JWT_SECRET });
    const cookies = Object.entries({ tenant: "acme", user: "ann" }).map(([name, value]) =>
      serializeSigned(name, value, JWT_SECRET),
    );
    const cookie = (await Promise.all(cookies)).join("; ");
    const { body } = await callerWith(app, { cookie }).send("/");
    expect(body).toMatchObject({ tenant: "acme", user: "ann", limits: [{ remaining: 4 }] });
    expect(await callerWith(app, { cookie: "tenant=acme; user=ann" }).status("/")).toBe(401);
  });

  test("reported usage is charged in place of the reservation", async () => {
    const caller = callerWith(await run("Report usage"));
    const shout = { method: "POST", body: "a".repeat(200) };
    expect(await caller.inTurn(4, "/shout", shout)).toEqual([200, 200, 200, 429]);
  });

  test("a job's run passes the app's login", async () => {
    const app = await run("Streams and jobs", { LOGIN_SECRET: JWT_SECRET });
    const submit = { method: "POST", headers: { prefer: "respond-async" } };
    expect(await callerWith(app).status("/reports/sales", submit)).toBe(401);
    const caller = callerWith(app, await bearer(undefined, { org: "acme" }));
    const { headers } = await caller.send("/reports/sales", submit);
    await expect
      .poll(() => caller.send(`${headers.location}/result`), PATIENCE)
      .toMatchObject({ body: "sales for acme" });
  });

  test("a prefix is limited, with its handlers and its proxy under one count", async () => {
    const old = await startUpstream();
    onTestFinished(() => old.stop());
    const heading = "Limit part of an app, and proxy the rest";
    const caller = callerWith(await run(heading, { OLD_URL: old.url }));
    expect((await caller.send("/api/v3")).body.code).toBe("no_route");
    expect((await caller.send("/api/v1/hello")).body).toBe("ok");
    expect(await caller.inTurn(5, "/api/v2/hello")).toEqual([200, 200, 200, 200, 429]);
    for (const path of ["/", "/_sluice/health"]) expect(await caller.status(path)).toBe(200);
  });

  test("a queue consumer, a cron run and a WebSocket's messages are limited", async () => {
    const secrets = { ADMIN_TOKEN: "a".repeat(40), KEY_SECRET: "k".repeat(40) };
    const app = await run("Work that is not a request", secrets);
    const worker = await app.miniflare.getWorker();

    const message = { timestamp: new Date(), attempts: 1, body: { tenant: "queued", text: "Hi" } };
    const batch = ["a", "b", "c"].map((id) => ({ id, ...message }));
    const { explicitAcks, retryMessages } = await worker.queue("work", batch);
    expect(explicitAcks.sort()).toEqual(["a", "b"]);
    expect(retryMessages).toEqual([{ msgId: "c", delaySeconds: expect.any(Number) }]);
    expect(retryMessages[0].delaySeconds).toBeLessThanOrEqual(30);

    for (const outcome of ["ok", "ok", "exception"])
      expect(await worker.scheduled({ cron: "* * * * *" })).toMatchObject({ outcome });

    const operator = callerWith(app, { authorization: `Bearer ${secrets.ADMIN_TOKEN}` });
    const keys = "/_sluice/admin/tenants/chatty/keys";
    const { key } = (await operator.send(keys, { method: "POST", body: "{}" })).body;
    const headers = { authorization: `Bearer ${key}` };
    const socket = new WebSocket(`${app.url.replace("http", "ws")}/chat`, { headers });
    await once(socket, "open");
    for (const answer of ["Hello", "rate_limited"]) {
      socket.send("Hello");
      expect(String((await once(socket, "message"))[0])).toBe(answer);
    }
    socket.close();
    await expect.poll(() => callerWith(app, headers).remaining("daily"), PATIENCE).toBe(995);
  });
});

test("Put limits in front of an MCP server: a model reads its refusal, and keeps its other tools", async () => {
  const [toml] = policiesIn(readFileSync("docs/guides/mcp.md", "utf8"));
  const policy = parse(toml);
  const tools = await startSessionServer();
  policy.upstreams.tools.url = tools.url;
  const gateway = await startGateway(policy, { secrets: { ...secretsOf(toml), JWT_SECRET } });
  const client = new Client(INFO);
  onTestFinished(() => client.close().then(() => (tools.stop(), gateway.stop())));

  const { headers, tenant } = await callerOn(gateway, "free", { aud: "sluicegate", sub: "ann" });
  await client.connect(
    new StreamableHTTPClientTransport(new URL(`${gateway.url}/mcp`), { requestInit: { headers } }),
  );
  for (let call = 1; call <= 3; call++)
    expect(await client.callTool({ name: "search" })).toMatchObject(said("search"));
  expect(await client.callTool({ name: "search" })).toMatchObject({
    isError: true,
    ...said(expect.stringMatching(/"search".* \d+ s/)),
  });
  expect(await client.callTool({ name: "echo" })).toMatchObject(said("echo"));

  const seen = tools.seen.at(-1).headers;
  expect(seen).toMatchObject({ "sluice-tenant": tenant, "x-origin-secret": "ORIGIN_SECRET" });
  expect(seen).not.toHaveProperty("authorization");
});
