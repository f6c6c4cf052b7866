import { createExecutionContext } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect, onTestFinished, test, vi } from "vitest";
import app from "./worker.ts";

// The policy has no jobs and no capacity, so the gate asks for no other object.
const BINDINGS = { TENANT: env.TENANT, MONITOR: env.MONITOR, ADMIN_TOKEN: "the-operator" };

async function asOperator(method, path, body, bindings = BINDINGS) {
  const context = createExecutionContext();
  const headers = { authorization: "Bearer the-operator" };
  const init = { method, headers, body: JSON.stringify(body) };
  const response = await app.request(`/_sluice/admin${path}`, init, bindings, context);
  const text = await response.text();
  return [response.status, text && JSON.parse(text)];
}

test.each([
  ["PATCH", "/tenants/a", { suspended: true }, 200, { suspended: true }],
  ["DELETE", "/tenants/b", undefined, 204, ""],
  ["PATCH", "/tenants/c", { limits: { few: { jobs: 3 } } }, 200, { id: "c" }],
  ["GET", "/tenants/d/jobs", undefined, 200, { jobs: [] }],
  ["GET", "/tenants/d/jobs/1", undefined, 404, { code: "not_found" }],
  ["GET", "/upstreams/app/audit", undefined, 200, { entries: [] }],
])(
  "%s %s (%j) works without the objects that the policy does not need",
  async (method, path, body, ...expected) => {
    expect(await asOperator(method, path, body)).toMatchObject(expected);
  },
);

test("without a Monitor, the log names the binding", async () => {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  const [status] = await asOperator("GET", "/tenants", undefined, {
    ...BINDINGS,
    MONITOR: undefined,
  });
  expect(status).toBe(503);
  expect(log.mock.calls.join()).toContain("MONITOR is not bound");
});
