import { readFileSync } from "node:fs";
import { parse } from "smol-toml";
import { describe, expect, test } from "vitest";
import { describePolicy } from "../../../cli/check/describe.ts";
import { findWarnings } from "../../../cli/check/warnings.ts";
import { formatIssue } from "../../../src/policy/issue.ts";
import { parsePolicy } from "../../../src/policy/load.ts";

const SECRETS = { JWT_SECRET: "s".repeat(32), SHORT: "short", HOST: "hidden.test" };
const BASE = {
  auth: { default_plan: "free", jwt: { secret: "${JWT_SECRET}", audience: "a" } },
  plans: { free: { limits: { rate: { requests: "5/s" } } } },
  upstreams: { api: { url: "https://${HOST}" } },
  routes: [{ name: "api", path: "/*", upstream: "api" }],
};

const route = (keys) => ({ routes: [{ ...BASE.routes[0], ...keys }] });
const limits = (table) => ({ plans: { free: { limits: table } } });
const upstream = (keys) => ({ upstreams: { api: { ...BASE.upstreams.api, ...keys } } });
const LLM = route({ protocol: "openai" });
const BUDGET = { tokens: "1k/min" };

function check(...changes) {
  const written = Object.assign({}, BASE, ...changes);
  const { policy, errors } = parsePolicy(written, SECRETS);
  expect(errors).toBeUndefined();
  return { written, policy, isMiddleware: false };
}

describe("warnings", () => {
  const warningsOf = (changes) => findWarnings(check(...changes)).map(formatIssue);

  test.each([
    [/^routes\[0\]: is an LLM route with no enforced budget on plan free;/, LLM],
    [
      /no enforced budget/,
      LLM,
      limits({ rate: { requests: "1/s" }, t: { ...BUDGET, mode: "shadow" } }),
    ],
    [
      /no enforced budget on plan pro;/,
      LLM,
      {
        plans: {
          free: { limits: { t: BUDGET } },
          pro: { extends: "free", limits: { t: { requests: "1/s" } } },
        },
      },
    ],
    [/cache: has no effect/, route({ cache: { ttl: "1s" }, when: { method: "POST" } })],
    [
      /cache.per: shares nothing/,
      route({ cache: { ttl: "1s", per: "all" } }),
      upstream({ forward_auth: true }),
    ],
    [/^upstreams.api: has no prices/, LLM, limits({ month: { spend: "5/month" } })],
    [
      /^upstreams.api: has no prices/,
      LLM,
      limits({ t: BUDGET }),
      upstream({ capacity: { spend: "5/day" } }),
    ],
    [
      /"gpt-4o\*": covers models of different list prices, from .* to .*\(\$\d/,
      upstream({ provider: "openai", prices: { "gpt-4o*": { input: 1, output: 1 } } }),
    ],
    [/covers models of different/, upstream({ prices: { "claude-*": { input: 1, output: 1 } } })],
    [/gives every model one price/, upstream({ prices: { "*": { input: 1, output: 1 } } })],
    [/^routes\[0\].public: lets callers without credentials through/, route({ public: true })],
    [/^auth.anonymous: has no effect/, { auth: { ...BASE.auth, anonymous: "free" } }],
    [/^routes\[0\].path: .*not UTF-8/, route({ path: "/caf\ufffd" })],
    [
      /^auth.jwt.audience: starts or ends with a special space/,
      { auth: { ...BASE.auth, jwt: { ...BASE.auth.jwt, audience: "a\u00a0" } } },
    ],
    [/^routes: there are none/, { routes: [], upstreams: {} }],
    [
      /^upstreams.spare: is unused/,
      { upstreams: { ...BASE.upstreams, spare: { url: "https://b.test" } } },
    ],
    [
      /^plans.pro: is unused/,
      route({ public: true }),
      { auth: { anonymous: "free" }, plans: { ...BASE.plans, pro: { extends: "free" } } },
    ],
    [/^upstreams.api.location: has no effect/, upstream({ location: "weur" })],
    [
      /^locations."eu-east-\*": never applies, as "eu-\*" comes first/,
      { locations: { "eu-*": "weur", "eu-east-*": "eeur" } },
    ],
    [/^plans.free: has no limits/, limits({})],
    [/^plans.free: has only shadow limits/, limits({ rate: { requests: "1/s", mode: "shadow" } })],
    [/^plans.free.limits.t: never applies.* LLM protocol or reserve/, limits({ t: BUDGET })],
    [/^plans.free.limits.j: never applies.* takes jobs/, limits({ j: { jobs: 1 } })],
    [
      /^plans.free.limits.s: never applies/,
      limits({ s: { requests: "1/s", when: { tool: "x" } } }),
    ],
    [
      /^plans.free.limits.rate: admits 5 at once, so it always refuses route api/,
      route({ cost: 6 }),
    ],
    [
      /^upstreams.api.headers.x-api-key: is a secret in the clear/,
      upstream({ headers: { "x-api-key": "k" } }),
    ],
    [
      /^routes\[0\].auth.secret: is a secret in the clear/,
      route({ auth: { header: "h", secret: "s", tenant: "t" } }),
    ],
    [
      /^auth.jwt.secret: is short/,
      { auth: { ...BASE.auth, jwt: { secret: "${SHORT}", audience: "a" } } },
    ],
  ])("%s", (warning, ...changes) => {
    expect(warningsOf(changes)).toEqual([expect.stringMatching(warning)]);
  });

  test.each([
    ["the repository's policy", parse(readFileSync("policy.toml", "utf8"))],
    [
      "a budget with prices",
      LLM,
      limits({ m: { spend: "5/month" } }),
      upstream({ prices: { m: { input: 1, output: 1 } } }),
    ],
    ["list prices", LLM, limits({ m: { spend: "5/month" } }), upstream({ provider: "openai" })],
    [
      "a pattern for models of one price",
      upstream({ provider: "anthropic", prices: { "claude-opus-4-8*": { input: 1, output: 1 } } }),
    ],
    ["a budget on a route that reserves", route({ reserve: { tokens: 1 } }), limits({ t: BUDGET })],
    [
      "a public route within a capacity",
      route({ public: true }),
      upstream({ capacity: { concurrent: 1 } }),
    ],
    ["a narrow location first", { locations: { "eu-*": "weur", "*": "enam", "eu-1": "eeur" } }],
    ["a plan that only a claim names", { plans: { ...BASE.plans, pro: { extends: "free" } } }],
    ["an empty base plan", { plans: { base: {}, free: { ...BASE.plans.free, extends: "base" } } }],
    ["a limit of zero, which blocks on purpose", limits({ off: { requests: "0/s" } })],
    [
      "plain and secret headers",
      upstream({ headers: { accept: "a", authorization: "Bearer ${SHORT}" } }),
    ],
    [
      "a visitors' plan that cannot reach the LLM",
      {
        auth: { ...BASE.auth, anonymous: "visitor" },
        plans: { free: { limits: { t: BUDGET } }, visitor: BASE.plans.free },
        routes: [{ name: "open", path: "/open", upstream: "api", public: true }, ...LLM.routes],
      },
    ],
  ])("spare %s", (_name, ...changes) => expect(warningsOf(changes)).toEqual([]));
});

describe("in plain words", () => {
  test.each([
    [{ requests: "1/s" }, "1 request a second"],
    [{ requests: "30/10s", burst: 60 }, "30 requests every 10 seconds, up to 60 requests at once"],
    [
      { tokens: "1.5M/h", algorithm: "sliding-window" },
      "1,500,000 tokens an hour, in a sliding window",
    ],
    [
      { spend: "0.25/month", mode: "shadow" },
      "a spend of 0.25 a month, by the UTC calendar, counted but not enforced",
    ],
    [{ spend: "5/total" }, "a spend of 5 in total, never refilled"],
    [
      { requests: "2/min", algorithm: "leaky-bucket" },
      "2 requests a minute, evenly paced by a wait of up to 10 seconds",
    ],
    [{ streams: 3, per: ["user", "ip"] }, "3 streams open at once, for each address and user"],
    [
      { concurrent: 2, when: { route: "api", tool: ["a", "b"] } },
      "2 requests in flight, when the route is api and the tool is a or b",
    ],
  ])("%j", (limit, words) => {
    expect(describePolicy(check(limits({ it: limit })))[1]).toBe(`  it  ${words}`);
  });

  test("where a team comes from", () => {
    const auth = { ...BASE.auth, jwt: { ...BASE.auth.jwt, claims: { team: "unit" } } };
    const text = describePolicy(check({ auth }, route({ facts: { team: "header:x-team" } })));
    expect(text).toContain("  A JWT names its team in the claim unit.");
    expect(text).toContain(
      "  A caller whose credential names no team may choose one, in header:x-team.",
    );
  });

  test("a cache", () => {
    expect(
      describePolicy(check(route({ cache: { ttl: "90s", per: "tenant", stale: "1h" } }))),
    ).toContain(
      "  Answers to GETs are cached for 90 seconds, and shared within each tenant. For 1 hour more, they stand in for an upstream that is shed or failing.",
    );
  });

  test("locations, in the order in which they are tried", () => {
    const lines = describePolicy(
      check(
        { locations: { "eu-*": "weur", "eu-1": "me" } },
        upstream({ breaker: {}, location: "oc" }),
      ),
    );
    expect(lines).toContain("  Its object is made in or near Oceania, unless it exists.");
    expect(lines.slice(-5, -1)).toEqual([
      "Locations (the first that fits; objects that exist do not move)",
      "  The objects of tenant eu-1 are made in or near the Middle East.",
      "  The objects of a tenant that matches eu-* are made in or near western Europe.",
      "  Any other tenant's are made beside whoever first calls for it, which may be the operator.",
    ]);
  });

  test("a wrong location is an error that lists the right ones", () => {
    const wrong = { ...BASE, locations: { "eu-*": "eu" }, ...upstream({ location: "WEUR" }) };
    expect(parsePolicy(wrong, SECRETS).errors).toEqual([
      expect.stringMatching(/^locations."eu-\*": must be "wnam", .*"weur", .* or "me"$/),
      expect.stringMatching(/^upstreams.api.location: must be "wnam", /),
    ]);
  });

  test("a whole policy, with what is inherited and without its secrets", () => {
    const checked = check(
      { tenants: { "big-*": "pro" } },
      {
        plans: {
          free: { ...BASE.plans.free, models: "small" },
          pro: { extends: "free", weight: 5 },
        },
      },
      upstream({ capacity: { tokens: "2M/min", concurrent: 30 }, breaker: {} }),
      route({
        protocol: "anthropic",
        when: { method: "POST" },
        jobs: true,
        fallback: [{ model: "small" }],
      }),
    );
    expect(describePolicy(checked).join("\n")).toBe(`Plan free (the default)
  rate  5 requests a second
  It may call only the models small.

Plan pro (for big-*)
  rate  5 requests a second
  It may call only the models small.
  It has 5 times the usual share of a busy upstream.

Route api: /*, when the method is POST
  It goes to upstream api, as Anthropic's API.
  Callers need a JWT.
  It falls back to model small on upstream api.
  A caller may ask for a job.

Upstream api: https://\${HOST}
  All tenants share 2,000,000 tokens a minute.
  All tenants share 30 requests in flight.
  Its breaker opens after 5 failures in a row.
`);
  });
});

test("the list prices are named with their date", () => {
  expect(describePolicy(check(upstream({ provider: "google" })))).toContainEqual(
    expect.stringMatching(/google's list prices of \d{4}-\d\d-\d\d, in US dollars/),
  );
});
