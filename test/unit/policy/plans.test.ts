import { expect, test } from "vitest";
import { limitCostsOf } from "../../../src/policy/limit-costs.ts";
import { parsePolicy } from "../../../src/policy/load.ts";
import { BASE_POLICY, parseWith, SECRETS } from "../support/policy.ts";

const limitsOf = (toml, plan = "free") => parseWith(toml).policy.plan(plan).limits;

test("a BOM, CRLF and loose spellings read as the clean policy", () => {
  const loose = `\uFEFF${BASE_POLICY}rate = { requests = "1_000 / HOUR" }\n`.replaceAll(
    "\n",
    "\r\n",
  );
  const { policy } = parsePolicy(loose, SECRETS);
  expect(policy.plan("free").limits[0].rate).toEqual(limitsOf('rate.requests = "1000/h"')[0].rate);
  expect(policy.auth.jwt.secret).toBe(SECRETS.JWT_SECRET);
});

test.each([
  ['requests = "30/h"', { algorithm: "token-bucket", capacity: 30 }],
  ['requests = "30/day"', { algorithm: "fixed-window" }],
  ['requests = "30/month"', { algorithm: "fixed-window" }],
  ['requests = "30/day", burst = 5', { algorithm: "token-bucket", capacity: 5 }],
  ['requests = "0/s", burst = 5', { capacity: 0 }],
  ['requests = "30/s", algorithm = "leaky-bucket"', { delayMsMax: 10_000 }],
])("{ %s } means %j", (written, rate) => {
  expect(limitsOf(`rate = { ${written} }`)[0].rate).toMatchObject(rate);
});

test("a plan inherits limits, replaces them whole, and drops them", () => {
  const toml = `
    kept = { concurrent = 1 }
    replaced = { concurrent = 2, per = "user" }
    dropped = { concurrent = 3 }
    [plans]
    pro = { extends = "free", limits = { replaced = { concurrent = 20 } } }
    top = { extends = "pro", limits = { dropped = false } }`;
  expect(limitsOf(toml, "top")).toMatchObject([
    { name: "kept", slots: 1 },
    { name: "replaced", slots: 20, per: [] },
  ]);
});

test.each([
  ["trial-vip", "free", "pro"],
  ["trial-7", "pro", "trial"],
  ["acme", "pro", "pro"],
  ["acme", "constructor", "free"],
])("tenant %s, claiming %s, is on %s", (tenant, claimed, plan) => {
  const toml = '[plans.pro]\n[plans.trial]\n[tenants]\n"trial-*" = "trial"\ntrial-vip = "pro"';
  expect(parseWith(toml).policy.planNameFor(tenant, claimed)).toBe(plan);
});

test("a batch is charged for each call at the route's cost, and takes one stream", () => {
  const plan = parseWith(`
    all = { requests = "9/s" }
    search = { requests = "9/s", when.tool = "sea*" }
    each = { concurrent = 9, per = "tool" }
    viewers = { streams = 9 }
    writes = { requests = "9/s", when.method = "put" }`).policy.plan("free");
  const calls = [{ tool: "search" }, { tool: "search" }, { tool: "echo" }];
  const limitCosts = limitCostsOf(plan, {
    method: "POST",
    path: "/api",
    calls,
    cost: 2,
    isStream: true,
  });
  expect(limitCosts.map(({ limit, amount }) => `${limit.name} ${amount}`)).toEqual([
    "all 6",
    "search 4",
    "each 4",
    "each 2",
    "viewers 1",
  ]);
});

test("no choice of names makes two callers share a partition", () => {
  const plan = parseWith('rate = { requests = "9/s", per = ["user", "session"] }').policy.plan(
    "free",
  );
  const names = [undefined, "null", "*", "a", "a,a", 'a","a', "a a"];
  const partitions = names.flatMap((user) =>
    names.map(
      (session) => limitCostsOf(plan, { user, session, calls: [{}], cost: 1 })[0].partition,
    ),
  );
  expect(new Set(partitions).size).toBe(names.length ** 2);
});
