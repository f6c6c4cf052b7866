import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { callerOn, callerWith, toolCall } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";
import { dial } from "../support/wire.ts";

let gateway;
let upstream;

beforeAll(async () => {
  upstream = await startUpstream((request, response) => {
    request.resume().on("end", () => response.end(`${request.headers.pool} ${request.url}`));
  });
  const routes = [
    { name: "chat", path: "/v1/chat" },
    { name: "special", path: "/files/special" },
    { name: "files", path: "/files/*" },
    { name: "open", path: "/open/*", public: true },
    { name: "writes", path: "/items", when: { method: ["POST", "PUT"] } },
    { name: "cheap", path: "/items", when: { plan: "free" } },
    { name: "items", path: "/items" },
    { name: "renders", path: "/mcp", protocol: "mcp", when: { tool: "render_*" } },
    { name: "lists", path: "/mcp", protocol: "mcp", when: { rpc: "*/list" } },
    { name: "tools", path: "/mcp", protocol: "mcp" },
    { name: "big", path: "/ask", facts: { model: "body:/model" }, when: { model: "big-*" } },
    { name: "ask", path: "/ask" },
  ];
  gateway = await startGateway({
    auth: { default_plan: "free", jwt: JWT },
    plans: {
      free: { limits: { rate: { requests: "100/h" } } },
      pro: { extends: "free" },
      "by-route": { limits: { rate: { requests: "1/h", when: { route: "chat" } } } },
      "by-path": { limits: { rate: { requests: "1/h", when: { path: "/files/big" } } } },
    },
    // Each route has a pool of its own, which the answer names.
    upstreams: Object.fromEntries(
      routes.map(({ name }) => [name, { url: upstream.url, headers: { pool: name } }]),
    ),
    routes: routes.map((route) => ({ ...route, upstream: route.name })),
  });
});

afterAll(async () => {
  await gateway?.stop();
  upstream.stop();
});

/** `fetch` would tidy the path before sending it. */
const rawGet = ({ headers }, path) => dial(gateway.directUrl, path, { headers }).finished();

const poolOf = async (answer) => String((await answer).body).split(" ")[0];

describe("paths", () => {
  it.for([
    ["/files/special", "special"],
    ["/files/special/more", "files"],
    ["/files/a/b/c", "files"],
    ["/files", "files"],
    ["/FILES//%53pecial/?a=%2f", "special"],
  ])("sends %s to the first route that matches, as it came", async ([path, pool]) => {
    const { text } = await rawGet(await callerOn(gateway, "free"), path);
    expect(text).toBe(`${pool} ${path}`);
  });

  it.for(["/", "/filesystem", "/v1/chat/more", "/v1"])("has no route for %s", async (path) => {
    const caller = await callerOn(gateway, "free");
    expect(await caller.send(path)).toMatchObject({ status: 404, body: { code: "no_route" } });
    expect(await caller.remaining("rate")).toBe(100);
  });

  it.for([
    ["by-route", "v1", "chat"],
    ["by-path", "files", "big"],
  ])("lets no spelling slip past a limit %s", async ([plan, folder, name]) => {
    const caller = await callerOn(gateway, plan);
    const escaped = `%${name.charCodeAt(0).toString(16)}${name.slice(1)}`;
    expect(await caller.status(`/${folder}/${name}`)).toBe(200);
    const seenBefore = upstream.seen.length;

    for (const path of [
      `/${folder}//${name}`,
      `//${folder}/${name}`,
      `/${folder}/${name}/`,
      `/${folder}/${name}`.toUpperCase(),
      `/${folder}/${escaped}`,
      `/${folder}/./${name}`,
      `/${folder}/x/../${name}`,
      `/${folder}/x/%2e%2e/${name}`,
      `/${folder}/x%2f..%2f${name}`,
      `/${folder}%2f${name}`,
      `/${folder}/${name}?x=1`,
    ]) {
      expect([400, 404, 429], path).toContain((await rawGet(caller, path)).status);
    }
    expect(upstream.seen).toHaveLength(seenBefore);
  });

  it.for(["/open/../files/a", "/open/%2e%2e/files/a", "/open/..%2ffiles/a", "/open/..%5cfiles/a"])(
    "does not let %s climb out of a public route",
    async (path) => {
      expect([400, 401, 404]).toContain((await rawGet(callerWith(gateway), path)).status);
    },
  );

  it("does not fail on a broken escape", async () => {
    const { status } = await rawGet(await callerOn(gateway, "free"), "/files/%zz%ff%");
    expect([200, 400]).toContain(status);
  });
});

describe("a route's when", () => {
  it("chooses by method, then by plan", async () => {
    const free = await callerOn(gateway, "free");
    const pro = await callerOn(gateway, "pro");

    expect(await poolOf(free.send("/items", { method: "PUT" }))).toBe("writes");
    expect(await poolOf(free.send("/items"))).toBe("cheap");
    expect(await poolOf(pro.send("/items"))).toBe("items");
    expect(await callerWith(gateway).status("/items")).toBe(401);
  });

  it("chooses by tool and by JSON-RPC method", async () => {
    const caller = await callerOn(gateway, "free");
    const list = { jsonrpc: "2.0", id: 1, method: "prompts/list" };

    expect(await poolOf(caller.rpc("/mcp", toolCall("render_video")))).toBe("renders");
    expect(await poolOf(caller.rpc("/mcp", toolCall("echo")))).toBe("tools");
    expect(await poolOf(caller.rpc("/mcp", list))).toBe("lists");
    expect(await poolOf(caller.send("/mcp"))).toBe("tools");
    expect(await caller.remaining("rate")).toBe(96);
  });

  it("does not let a batch carry a tool to another pool", async () => {
    const caller = await callerOn(gateway, "free");
    const answer = await caller.rpc("/mcp", [toolCall("echo", 1), toolCall("render_video", 2)]);
    expect(answer.status).toBe(400);
  });

  it("chooses by a fact in the body", async () => {
    const caller = await callerOn(gateway, "free");
    expect(await poolOf(caller.rpc("/ask", { model: "big-1" }))).toBe("big");
    expect(await poolOf(caller.rpc("/ask", { model: "small-1" }))).toBe("ask");
  });
});
