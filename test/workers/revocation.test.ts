import { createExecutionContext } from "cloudflare:test";
import { Hono } from "hono";
import { expect, onTestFinished, test, vi } from "vitest";
import { createSluicegate } from "../../src/sluicegate.ts";
import { KEY_INVALID, SUSPENDED } from "../../src/state/tenant/rpc.ts";

const ADMITTED = { kind: "admitted", readings: [], delayMs: 0, shadowed: [] };

test.each([KEY_INVALID, SUSPENDED])(
  "a long plain reply ends within 10 s of: $message",
  async (denial) => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    let verdict: object = ADMITTED;
    let signal;
    const tenant = { acquire: async () => verdict, recordUsage: async () => {} };
    const TENANT = { idFromName: () => ({}), get: () => tenant, getByName: () => tenant };
    const policy = { auth: { default_plan: "any" }, plans: { any: {} } };
    const { gate } = createSluicegate(policy, { identify: () => ({ tenant: "acme" }) });
    const app = new Hono().use(gate).get("/", (c) => {
      ({ signal } = c.req.raw);
      return new Response(new ReadableStream());
    });

    expect((await app.request("/", {}, { TENANT }, createExecutionContext())).status).toBe(200);
    await vi.advanceTimersByTimeAsync(10_000);
    expect(signal.aborted).toBe(false);
    verdict = denial;
    await vi.advanceTimersByTimeAsync(10_000);
    expect(signal.aborted).toBe(true);
  },
);
