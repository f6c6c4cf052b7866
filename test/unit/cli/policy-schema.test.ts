import { readdirSync, readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { policyTemplate } from "../../../cli/init/policy-template.ts";
import { aimAt } from "../../../cli/init/starters.ts";
import { DESCRIPTIONS } from "../../../cli/policy-descriptions.ts";
import { policyJsonSchema } from "../../../cli/policy-schema.ts";
import { PROTOCOL_NAMES } from "../../../src/core/protocols/protocol.ts";
import { policiesIn } from "../../support/pages.ts";

const schema = policyJsonSchema();
const validate = new Ajv({ strict: true, allowUnionTypes: true }).compile(schema);
const read = (file) => readFileSync(file, "utf8");

const RICH = `
tenants = { acme = "Pro", "trial-*" = "free" }
[auth]
anonymous_key = ["cookie:visitor", "header:x-device"]
jwt = { jwks = "\${JWKS_URL}", issuer = "i", audience = false, claims.tenant = ["org", "/app/id"] }
[plans.free.limits]
viewers = { streams = 3, per = ["user", "ip"], when = { route = "events" } }
credit = { spend = "5/total", mode = "shadow" }
[plans.Pro]
extends = "free"
models = ["big-*"]
limits.credit = false
[upstreams.llm]
url = "HTTPS://\${HOST}/v2"
capacity = { tokens = "2M/min", concurrent = 30, refund = false }
breaker = {}
prices."big-*" = { input = 2.5, cached = 0.25, output = 10 }
classes.critical = { reserved = 5, wait = "5s", lend = false }
[[routes]]
name = "bot"
path = "/hooks/*"
upstream = "llm"
max_body = 1024
cors.origins = "HTTPS://App.example.com"
facts.user = "body:/message/from/id"
jobs = "always"
refusal = { status = 200, body = "busy" }
fallback = [{ upstream = "llm" }]
stream.conflate = [{ event = "tick", key = "/build/id", ends = ["done"] }]
`;

test.each([
  ["the repository's policy", read("policy.toml")],
  ["a policy with secrets, capitals and every kind of union", RICH],
  ...PROTOCOL_NAMES.map((name) => [
    `init's for ${name}`,
    policyTemplate(aimAt("http://a.test", name), "s"),
  ]),
  ...readdirSync("docs", { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".md"))
    .flatMap((name) => policiesIn(read(`docs/${name}`)).map((toml) => [`one in ${name}`, toml])),
])("accepts %s", (_name, toml) => {
  validate(parse(toml));
  expect(validate.errors).toBeNull();
});

test.each([
  ["[plan.free]", ""],
  ['plans.free.limits.rate = { request = "1/s" }', "/plans/free/limits/rate"],
  ["plans.free.limits.rate = { requests = 30 }", "/plans/free/limits/rate/requests"],
  ["plans.free.limits.calls = { streams = -1 }", "/plans/free/limits/calls/streams"],
  ['plans."my plan" = {}', "/plans"],
  ['upstreams.api.url = "localhost:3000"', "/upstreams/api/url"],
  ["upstreams.api.prices.m = { input = 1 }", "/upstreams/api/prices/m"],
  ['routes = [{ path = "/", upstream = "a" }]', "/routes/0"],
  ['routes = [{ name = "a", path = "api", upstream = "a" }]', "/routes/0/path"],
  [
    'routes = [{ name = "a", path = "/", upstream = "a", protocol = "grpc" }]',
    "/routes/0/protocol",
  ],
])("refuses %s", (toml, place) => {
  expect(validate(parse(toml))).toBe(false);
  expect(validate.errors[0].instancePath).toBe(place);
});

test("each description stands at its own key", () => {
  const text = JSON.stringify(schema);
  const unused = Object.entries(DESCRIPTIONS).filter(
    ([, it]) => !text.includes(JSON.stringify(it)),
  );
  expect(unused).toEqual([]);
  const { default_plan, anonymous } = schema.properties.auth.properties;
  expect(default_plan.description).toBe(DESCRIPTIONS["auth.default_plan"]);
  expect(anonymous.description).toBe(DESCRIPTIONS["auth.anonymous"]);
  expect(text).not.toContain("readOnly");
});
