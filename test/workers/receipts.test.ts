import { runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { afterEach, expect, test, vi } from "vitest";
import { RECEIPT_MS } from "../../src/state/tenant/receipts.ts";

afterEach(() => vi.useRealTimers());

test("an idempotency key is kept for 90 days, and then deleted", async () => {
  const tenant = crypto.randomUUID();
  const stub = env.TENANT.getByName(tenant);
  const patchAt = async (sinceStartMs, key) => {
    vi.setSystemTime(Date.parse("2100-01-01") + sinceStartMs);
    using entered = await stub.enterAsOperator(tenant);
    return await entered.office.patchOnce({ limits: [], topUps: [] }, { key, fingerprint: "f" });
  };
  expect([await patchAt(0, "a"), await patchAt(0, "b")]).toEqual([undefined, undefined]);
  await runInDurableObject(stub, (_, { storage }) => storage.setAlarm(Date.now() + 1000));
  await runDurableObjectAlarm(stub);
  expect(await patchAt(RECEIPT_MS, "a")).toBe("repeated");
  expect(await patchAt(RECEIPT_MS + 1, "a")).toBeUndefined();
  const keys = await runInDurableObject(stub, (_, { storage }) =>
    storage.sql.exec("SELECT key FROM receipts").toArray(),
  );
  expect(keys).toEqual([{ key: "a" }]);
});
