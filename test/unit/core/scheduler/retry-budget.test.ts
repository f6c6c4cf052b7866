import { expect, test } from "vitest";
import { RetryBudget } from "../../../../src/core/scheduler/retry-budget.ts";
import { openScheduler, statesOf } from "../../support/scheduler.ts";

function takeAll(budget, nowMs, tenant = "a") {
  let taken = 0;
  while (budget.takeRetry(nowMs, tenant)) taken++;
  return taken;
}

test("when every call wants retries, they are a tenth of the traffic", () => {
  const budget = new RetryBudget();
  let retries = 0;
  for (let call = 0; call < 5000; call++) {
    budget.noteFirstAttempt(call * 20, "a");
    retries += takeAll(budget, call * 20);
  }
  expect(retries).toBeGreaterThan(480);
  expect(retries).toBeLessThanOrEqual(500);
});

test("two tenants whose every call fails take none of another's retries", () => {
  const budget = new RetryBudget();
  const rare = [];
  for (let nowMs = 100; nowMs <= 60_000; nowMs += 100) {
    for (const tenant of ["failing", "failing too"]) {
      budget.noteFirstAttempt(nowMs, tenant);
      takeAll(budget, nowMs, tenant);
    }
    if (nowMs % 6000 === 0) rare.push(budget.takeRetry(nowMs, "rare"));
  }
  expect(rare).toEqual(Array(10).fill(true));
});

test("many small tenants together retry about a tenth of their traffic", () => {
  const budget = new RetryBudget();
  let retries = 0;
  for (let call = 0; call < 5000; call++) {
    budget.noteFirstAttempt(call * 20, `t${call % 200}`);
    retries += Number(budget.takeRetry(call * 20, `t${call % 200}`));
  }
  expect(retries).toBeGreaterThan(450);
  expect(retries).toBeLessThan(550);
});

test("old traffic earns nothing, and a clock that steps back gives nothing twice", () => {
  const budget = new RetryBudget();
  for (let call = 0; call < 1000; call++) budget.noteFirstAttempt(0, "a");
  expect(takeAll(budget, 120_000)).toBe(3);
  expect(takeAll(budget, 110_000) + takeAll(budget, 120_000)).toBe(0);
});

test("the scheduler lets a lone call retry, and sheds retries once the budget is spent", () => {
  const rig = openScheduler();
  const retries = rig.askMany(4, { isRetry: true });
  expect(statesOf(retries)).toEqual(["granted", "granted", "granted", "overloaded"]);
  expect(retries[3].verdict.isRepeatable).toBe(false);
  rig.askMany(50);
  expect(rig.ask({ isRetry: true }).state).toBe("granted");
});
