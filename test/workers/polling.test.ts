import { createExecutionContext } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { Hono } from "hono";
import { expect, onTestFinished, test, vi } from "vitest";
import { createSluicegate } from "../../src/sluicegate.ts";

const { gate } = createSluicegate(
  { auth: { default_plan: "pair" }, plans: { pair: { limits: { rate: { requests: "2/min" } } } } },
  { identify: (c) => ({ tenant: c.req.header("tenant") }) },
);
const app = new Hono().use(gate).get("/", (c) => c.text("served"));

async function statusOf(path, headers) {
  const bindings = { ...env, ADMIN_TOKEN: "operator" };
  const response = await app.request(path, { headers }, bindings, createExecutionContext());
  await response.text();
  return response.status;
}

test("a polling loop meets a limit of its own, and hurts neither its traffic nor others", async () => {
  // With the clock stopped, the loop outruns the refill on any machine.
  vi.setSystemTime("2100-01-01");
  onTestFinished(() => void vi.useRealTimers());
  const poll = (tenant) => statusOf("/_sluice/v1/limits", { tenant });
  const statuses = [];
  for (let call = 0; call < 201; call++) statuses.push(await poll("poller"));
  expect(statuses).toEqual([...Array(200).fill(200), 429]);

  expect(await poll("bystander")).toBe(200);
  expect(
    await statusOf("/_sluice/admin/tenants/poller/limits", { authorization: "Bearer operator" }),
  ).toBe(200);
  const traffic = () => statusOf("/", { tenant: "poller" });
  expect([await traffic(), await traffic(), await traffic()]).toEqual([200, 200, 429]);
}, 60_000);
