import {
  createExecutionContext,
  runInDurableObject,
  waitOnExecutionContext,
} from "cloudflare:test";
import { env } from "cloudflare:workers";
import { SignJWT } from "jose";
import { afterAll, afterEach, beforeEach, expect, test, vi } from "vitest";
import { QUIET_MS } from "../../src/runtime/usage-meter.ts";
import worker, { SECRET } from "./worker.ts";

const PATIENCE = { timeout: 10_000 };

beforeEach(() => vi.setSystemTime("2100-01-01"));
afterEach(() => vi.useRealTimers());
// A report that is still to go would take the figures of a later test with it.
const contexts = [];
afterAll(() => Promise.all(contexts.map((context) => waitOnExecutionContext(context))));
const pass = (ms) => vi.setSystemTime(Date.now() + ms);

/** A tenant with two slots, and the calls to its object that would be billed. */
async function openTenant(changeAnswer) {
  const tenant = crypto.randomUUID();
  const stub = env.TENANT.getByName(tenant);
  const calls = [];
  const billed =
    (method, then = (answer) => answer) =>
    (...values) => {
      calls.push(method);
      return stub[method](...values).then(then);
    };
  const object = { acquire: billed("acquire", changeAnswer), recordUsage: billed("recordUsage") };
  const bindings = { ...env, TENANT: { idFromName: (name) => name, get: () => object } };
  const token = await new SignJWT({ tenant_id: tenant, plan: "slots" })
    .setProtectedHeader({ alg: "HS256" })
    .setExpirationTime("1d")
    .sign(new TextEncoder().encode(SECRET));
  const requests = async () =>
    (await stub.readUsage({ interval: "day", rowsMax: 1 })).totals.requests;
  return {
    calls,
    send: async () => {
      const headers = { authorization: `Bearer ${token}` };
      const request = new Request("https://gateway.example.com/strict/a", { headers });
      const context = createExecutionContext();
      contexts.push(context);
      const response = await worker.fetch(request, bindings, context);
      expect(await response.text()).toBe("served");
    },
    expectUsage: (count) => expect.poll(requests, PATIENCE).toBe(count),
    rowsWritten: () =>
      runInDurableObject(
        stub,
        (_, { storage }) => storage.sql.exec("SELECT total_changes() AS n").one().n,
      ),
  };
}

test("a lone request's usage takes one row and no call, and its slot comes back", async () => {
  const { calls, send, expectUsage, rowsWritten } = await openTenant();
  await send();
  await expectUsage(1);
  const before = await rowsWritten();
  for (let count = 2; count <= 4; count++) {
    pass(count * 60_000);
    await send();
    await expectUsage(count);
  }
  expect(calls).toEqual(Array(4).fill("acquire"));
  expect((await rowsWritten()) - before).toBe(3);
});

test("requests that follow closely share a batch", async () => {
  const { calls, send, expectUsage } = await openTenant();
  await send();
  pass(QUIET_MS - 1);
  await Promise.all([send(), send()]);
  await expectUsage(3);
  expect(calls.filter((method) => method === "recordUsage")).toHaveLength(1);
});

test("an object of release 0.1, whose permit takes no usage, gets it in a call", async () => {
  const { calls, send, expectUsage } = await openTenant((answer) => ({
    ...answer,
    permit: { release: async () => {}, recordUsage: (batch) => answer.permit.noSuchMethod(batch) },
    [Symbol.dispose]: () => answer[Symbol.dispose](),
  }));
  await send();
  await expectUsage(1);
  expect(calls).toEqual(["acquire", "recordUsage"]);
});
