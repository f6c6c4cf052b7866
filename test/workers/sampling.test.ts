import { createExecutionContext } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { Hono } from "hono";
import { afterEach, expect, test, vi } from "vitest";
import { PLAIN_LINES } from "../../src/runtime/sampler.ts";
import { createSluicegate } from "../../src/sluicegate.ts";

const route = (name, more) => ({ name, path: `/${name}`, upstream: "app", public: true, ...more });
const { gate } = createSluicegate({
  upstreams: { app: { url: "https://app.example.com" } },
  routes: [route("plain"), route("metered", { reserve: { tokens: 1 } })],
});

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test.for([
  ["successes", 200],
  ["failures", 500],
])("plain %s are sampled and counted, and every metered call is logged", async ([kind, status]) => {
  const lines = [];
  vi.spyOn(console, "log").mockImplementation((line) => lines.push(JSON.parse(line)));
  // With the clock stopped, all fall into one second on any machine.
  vi.setSystemTime("2100-01-01");
  const app = new Hono().use(gate).all("*", (c) => c.text("served", status));
  const paths = [...Array(PLAIN_LINES.perTenant + 7).fill("plain"), "metered", "metered"];
  for (const path of paths)
    await (await app.request(`/${path}`, {}, env, createExecutionContext())).text();

  const skipped = () =>
    lines.reduce((sum, { event, count }) => sum + (event === `${kind}_skipped` ? count : 0), 0);
  await expect.poll(skipped, { timeout: 20_000 }).toBe(7);
  const logged = (name) => lines.filter((line) => line.route === name).length;
  expect([logged("plain"), logged("metered")]).toEqual([PLAIN_LINES.perTenant, 2]);
});
