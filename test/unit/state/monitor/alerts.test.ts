import { expect, test } from "vitest";
import { namedTenant } from "../../../../src/auth/caller.ts";
import { DAY_MS } from "../../../../src/lib/util/units.ts";
import { budgetAlerts } from "../../../../src/state/monitor/alert.ts";

const USE = { name: "daily", meter: "tokens", amount: 1000, used: 800, windowEndMs: DAY_MS };
const alertsOf = (change, tenant = "acme") =>
  budgetAlerts(namedTenant(tenant), { ...USE, endsInMs: 5000, hasRefused: false, ...change });

test.for([
  [799, false, []],
  [799, true, []],
  [800, false, ["budget.warning"]],
  [999, false, ["budget.warning"]],
  [800, true, ["budget.warning", "budget.exhausted"]],
  [1000, false, ["budget.warning", "budget.exhausted"]],
])("%i of 1,000 used, with a refusal %s, raises %j", ([used, hasRefused, types]) => {
  expect(alertsOf({ used, hasRefused }).map(({ type }) => type)).toEqual(types);
});

test("an alert is another only for another tenant, limit, amount or window", () => {
  const keyOf = (...use) => alertsOf(...use)[0].key;
  expect(keyOf({ used: 900, endsInMs: 1 })).toBe(keyOf());
  const others = [{ name: "other" }, { amount: 999 }, { windowEndMs: 2 * DAY_MS }];
  expect(new Set([keyOf(), keyOf({}, "zeta"), ...others.map((it) => keyOf(it))]).size).toBe(5);
  expect(alertsOf()[0].mutesForMs).toBeGreaterThan(5000);
});

test("a tenant's id puts no markup in the text, and is whole in the data", () => {
  const tenant = "<!channel> Київ";
  const [{ text, data }] = alertsOf({}, tenant);
  expect(text).not.toMatch(/[<>]/);
  expect(data.tenant).toBe(tenant);
});
