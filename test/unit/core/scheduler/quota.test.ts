import { expect, test } from "vitest";
import {
  QUOTA_MODELS_MAX,
  QUOTA_TENANTS_MAX,
  QuotaPressure,
} from "../../../../src/core/scheduler/quota.ts";
import { MINUTE_MS, rateLimit } from "../../support/ledger.ts";
import { openScheduler } from "../../support/scheduler.ts";

function openPressure(fraction) {
  const quota = new QuotaPressure();
  quota.noteUse({ tenant: "heavy" }, 100, 0);
  quota.noteUse({ tenant: "middling" }, 50, 0);
  quota.noteCapacityUsed(fraction, 0);
  return quota;
}

test.each([
  [0.8, [1, 1, 1]],
  [0.85, [0.775, 1, 1]],
  [0.9, [0.55, 0.955, 1]],
  [1, [0.1, 0.505, 0.91]],
  [7, [0.1, 0.505, 0.91]],
  [NaN, [1, 1, 1]],
])("with %d of the quota used, the heaviest are slowed first", (fraction, factors) => {
  const quota = openPressure(fraction);
  expect(["heavy", "middling", "new"].map((tenant) => quota.refillFactor(tenant, 0))).toEqual(
    factors.map((factor) => expect.closeTo(factor)),
  );
});

test("pressure lapses without a signal", () => {
  const quota = openPressure(1);
  expect(quota.refillFactor("heavy", 9999)).toBeCloseTo(0.1);
  expect(quota.refillFactor("heavy", 10_000)).toBe(1);
});

test("the tenant seen longest ago is forgotten when the table is full", () => {
  const quota = openPressure(1);
  for (let index = 2; index < QUOTA_TENANTS_MAX; index++)
    quota.noteUse({ tenant: `t${index}` }, 1, 0);
  expect(quota.refillFactor("heavy", 0)).toBeCloseTo(0.1);
  quota.noteUse({ tenant: "one more" }, 1, 0);
  expect(quota.refillFactor("heavy", 0)).toBeCloseTo(0.91);
});

test("a grant carries the factor for the fuller of the capacity and the provider's quota", () => {
  const rig = openScheduler({ rates: [rateLimit("requests", 100, MINUTE_MS)] });
  const calls = rig.askMany(90);
  expect(calls[78].verdict.refillFactor).toBe(1);
  expect(calls[89].verdict.refillFactor).toBeCloseTo(0.55);
  calls[0].end("served", { quotaUsed: 1 });
  expect(rig.ask().verdict.refillFactor).toBeCloseTo(0.1);
  calls[1].end("served", { quotaUsed: 0.2 });
  expect(rig.status().quotaUsed).toBeCloseTo(0.91);
});

const reporting = (...quotas) => ({ quotaUsed: quotas[0].used, quotas });

test("a provider's quota slows calls to its own model only", () => {
  const rig = openScheduler();
  rig.ask({ model: "scarce" }).end("served", reporting({ used: 1 }));
  expect(rig.ask({ model: "other" }).verdict.refillFactor).toBe(1);
  rig.ask({ model: "other" }).end("served", reporting({ used: 0 }));
  expect(rig.ask({ model: "scarce" }).verdict.refillFactor).toBeCloseTo(0.1);
});

test("each quota counts until its own reset", () => {
  const rig = openScheduler();
  rig.ask().end("served", reporting({ used: 1, resetMs: 500 }, { used: 0.9, resetMs: MINUTE_MS }));
  expect(rig.ask().verdict).toMatchObject({ refillFactor: expect.closeTo(0.1), slowdownMs: 500 });
  rig.pass(MINUTE_MS - 1);
  expect(rig.ask().verdict.refillFactor).toBeCloseTo(0.55);
  rig.pass(1);
  expect(rig.ask().verdict.refillFactor).toBe(1);
});

test("the model reported on longest ago is forgotten when the table is full", () => {
  const quota = new QuotaPressure();
  quota.noteHeaders({ model: "first" }, { quotaUsed: 1 }, 0);
  for (let at = 1; at < QUOTA_MODELS_MAX; at++)
    quota.noteHeaders({ model: `m${at}` }, { quotaUsed: 0 }, 0);
  expect(quota.quotaUsed(0)).toBe(1);
  quota.noteHeaders({ model: "one more" }, { quotaUsed: 0 }, 0);
  expect(quota.quotaUsed(0)).toBe(0);
});
