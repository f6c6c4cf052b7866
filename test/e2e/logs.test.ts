import { afterAll, beforeAll, expect, it, vi } from "vitest";
import { JWT, startGateway, token } from "../support/gateway.ts";
import { callerOn, callerWith, toolCall } from "../support/caller.ts";
import { startUpstream } from "../support/upstream.ts";

const UPSTREAM_KEY = "the key that only the upstream may see";
const SLOW_MS = 200;
const EVENTUALLY = { timeout: 10_000 };

let gateway;
let upstream;

beforeAll(async () => {
  upstream = await startUpstream((request, response) => {
    request.resume();
    if (request.url === "/broken") return request.socket.destroy();
    if (request.url === "/slow") {
      response.write("begun");
      return setTimeout(() => response.end(), SLOW_MS);
    }
    if (request.url !== "/events") return response.end("a private answer");
    response.writeHead(200, { "content-type": "text/event-stream" });
    const progress = 'event: job.progress\ndata: {"jobId":"j","percent":1}\n\n';
    response.end(`${progress.repeat(50)}event: job.completed\ndata: {"jobId":"j"}\n\n`);
  });
  gateway = await startGateway(
    {
      auth: { default_plan: "free", jwt: JWT, from: ["header:authorization", "query:key"] },
      plans: {
        free: { limits: { rate: { requests: "100/h" } } },
        single: { limits: { rate: { requests: "1/h" } } },
        shadowed: { limits: { trial: { requests: "1/h", mode: "shadow" } } },
      },
      upstreams: { app: { url: upstream.url, headers: { authorization: "${UPSTREAM_KEY}" } } },
      routes: [
        { name: "tools", path: "/mcp", upstream: "app", protocol: "mcp" },
        { name: "all", path: "/*", upstream: "app" },
      ],
    },
    { secrets: { UPSTREAM_KEY } },
  );
});

afterAll(async () => {
  await gateway?.stop();
  upstream.stop();
});

/** The one line that was logged for a response. */
function lineOf({ headers }) {
  return vi.waitFor(() => {
    const lines = gateway.logs().filter((line) => line.request_id === headers["x-request-id"]);
    expect(lines).toHaveLength(1);
    return lines[0];
  }, EVENTUALLY);
}

it("logs who called what, and how it ended", async () => {
  const caller = await callerOn(gateway, "free", { sub: "u-1" });
  const line = await lineOf(await caller.send("/", { method: "POST" }));

  expect(line).toMatchObject({
    event: "request",
    tenant: caller.tenant,
    user: "u-1",
    route: "all",
    method: "POST",
    status: 200,
    outcome: "ok",
    duration_ms: expect.any(Number),
  });
  expect(Math.abs(new Date(line.time).getTime() - Date.now())).toBeLessThan(60_000);
});

it("times a request to its last byte", async () => {
  const line = await lineOf(await (await callerOn(gateway, "free")).send("/slow"));
  expect(line.duration_ms).toBeGreaterThanOrEqual(SLOW_MS - 5);
});

it("counts a stream's events, in and out", async () => {
  const answer = await (await callerOn(gateway, "free")).send("/events");
  const delivered = answer.body.match(/^event:/gm).length;

  expect(delivered).toBeLessThan(51);
  expect(await lineOf(answer)).toMatchObject({
    outcome: "ok",
    events_in: 51,
    events_out: delivered,
  });
});

it("gives a refusal's code as the outcome", async () => {
  const caller = await callerOn(gateway, "single");
  for (const [answer, status, outcome] of [
    [await caller.rpc("/mcp", "{bad"), 400, "broken_json"],
    [await caller.send("/broken"), 502, "upstream_unreachable"],
    [await caller.send("/"), 429, "rate_limited"],
    [await callerWith(gateway).send("/"), 401, "unauthorized"],
  ]) {
    expect(await lineOf(answer)).toMatchObject({ status, outcome });
  }
});

it("names the shadow limits that would have refused", async () => {
  const caller = await callerOn(gateway, "shadowed");
  expect((await lineOf(await caller.send("/"))).shadow ?? []).toEqual([]);
  expect(await lineOf(await caller.send("/"))).toMatchObject({ outcome: "ok", shadow: ["trial"] });
});

it("logs no credential and no body", async () => {
  const [good, bad] = [await token("discreet"), await token("discreet", { aud: "other" })];
  const call = {
    ...toolCall("echo"),
    params: { name: "echo", arguments: { a: "a private word" } },
  };
  for (const jwt of [good, bad]) {
    await lineOf(await callerWith(gateway).rpc(`/mcp?key=${jwt}`, call));
    await lineOf(await callerWith(gateway).send(`/broken?key=${jwt}`));
    await lineOf(
      await callerWith(gateway, { authorization: `Bearer ${jwt}` }).rpc("/mcp", "a private {"),
    );
  }

  const output = gateway.output.join("\n");
  for (const secret of [good.split(".")[2], bad.split(".")[2], UPSTREAM_KEY, "a private"]) {
    expect(output).not.toContain(secret);
  }
});

it("samples a flood of refusals, accounts for each, and still logs a quiet tenant's", async () => {
  const noisy = await callerOn(gateway, "single");
  const quiet = await callerOn(gateway, "single");
  await Promise.all([noisy.send("/"), quiet.send("/")]);
  const startMs = Date.now();
  const [, quietRefusal] = await Promise.all([noisy.atOnce(200, "/"), quiet.send("/")]);
  const secondsTouched = Math.ceil((Date.now() - startMs) / 1000) + 1;

  await vi.waitFor(() => {
    const lines = gateway.logs().filter((line) => line.tenant === noisy.tenant);
    const logged = lines.filter((line) => line.outcome === "rate_limited").length;
    const skipped = lines
      .filter((line) => line.event === "refusals_skipped")
      .reduce((sum, line) => sum + line.count, 0);

    expect(logged + skipped).toBe(200);
    expect(logged).toBeLessThanOrEqual(5 * secondsTouched);
  }, EVENTUALLY);
  expect((await lineOf(quietRefusal)).outcome).toBe("rate_limited");
});

it("samples a flood of callers without credentials too", async () => {
  const unauthorized = () => gateway.logs().filter((line) => line.status === 401).length;
  const before = unauthorized();
  const startMs = Date.now();
  await callerWith(gateway).atOnce(200, "/");
  const secondsTouched = Math.ceil((Date.now() - startMs) / 1000) + 1;
  await lineOf(await (await callerOn(gateway, "free")).send("/"));

  expect(unauthorized() - before).toBeLessThanOrEqual(5 * secondsTouched);
});
