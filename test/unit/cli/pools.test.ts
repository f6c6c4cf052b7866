import { expect, test } from "vitest";
import { describePolicy } from "../../../cli/check/describe.ts";
import { findWarnings } from "../../../cli/check/warnings.ts";
import { formatIssue } from "../../../src/policy/issue.ts";
import { parsePolicy } from "../../../src/policy/load.ts";

function check({ route, us, plan }) {
  const written = {
    auth: { default_plan: "free", jwt: { secret: "${JWT_SECRET}", audience: "a" } },
    plans: { free: { limits: { pace: { tokens: "1k/min" } }, ...plan } },
    upstreams: { eu: { url: "https://eu.test", weight: 3 }, us: { url: "https://us.test", ...us } },
    routes: [
      {
        name: "fast",
        path: "/*",
        protocol: "openai",
        when: { model: "fast" },
        model: "small-1",
        upstream: ["eu", "us"],
        ...route,
      },
    ],
  };
  return { ...parsePolicy(written, { JWT_SECRET: "s".repeat(32) }), written, isMiddleware: false };
}

test.each([
  [/upstream: is an empty list/, { route: { upstream: [] } }],
  [/upstream: "uk" names no upstream/, { route: { upstream: ["eu", "uk"] } }],
  [/upstream: names eu twice/, { route: { upstream: ["eu", "eu"] } }],
  [/upstream: .*differ in the names of their classes/, { us: { classes: { chat: {} } } }],
  [/upstream: .*MCP route/, { route: { protocol: "mcp", model: undefined, when: {} } }],
  [/model: needs an LLM protocol/, { route: { protocol: "http", when: {} } }],
  [/model: .*no pattern/, { route: { model: "small-*" } }],
  [/us.weight: must be at least/, { us: { weight: 0 } }],
  [/jobs: .*on upstream us/, { route: { jobs: true }, us: { forward_auth: true } }],
])("refuses %s", (error, changes) => {
  expect(check(changes).errors).toEqual([expect.stringMatching(error)]);
});

test.each([
  [/plan free, which has only its alias/, { plan: { models: ["fast"] } }],
  [
    /not met by limit few of plan free/,
    { plan: { limits: { few: { tokens: "1k/min", when: { model: "fast" } } } } },
  ],
  [/eu.weight: has no effect/, { route: { upstream: "eu", fallback: [{ upstream: "us" }] } }],
])("warns %s", (warning, changes) => {
  expect(findWarnings(check(changes)).map(formatIssue)).toEqual([expect.stringMatching(warning)]);
});

test("a pool and an alias are put in plain words", () => {
  const checked = check({ route: { fallback: [{ model: "tiny-1" }] } });
  const text = describePolicy(checked).join("\n");
  expect(findWarnings(checked)).toEqual([]);
  expect(text).toContain("It goes to a pool of eu and us");
  expect(text).toContain("75% prefer eu and 25% prefer us");
  expect(text).toContain("It sends the model small-1");
  expect(text).toContain("It falls back to model tiny-1 on the pool.");
});
