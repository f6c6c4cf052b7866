import { describe, expect, test } from "vitest";
import { createPolicyLoader, parsePolicy } from "../../../src/policy/load.ts";
import { BASE_POLICY, parseWith, SECRETS } from "../support/policy.ts";

const errorsOf = (toml) => parseWith(toml).errors ?? [];
const pathsOf = (toml) => errorsOf(toml).map((error) => error.split(": ")[0]);
const route = (more = "", path = "/b", name = "b") =>
  `[[routes]]\nname = "${name}"\npath = "${path}"\nupstream = "api"\n${more}\n`;
const upstream = (more) => `[upstreams.b]\nurl = "https://b.example.com"\n${more}`;

test("an error names its path, the value and the fix", () => {
  expect(errorsOf('rate = { requests = "30/sec0nd" }')).toEqual([
    'plans.free.limits.rate.requests: "30/sec0nd" has no known period; use s, min, h, day or month',
  ]);
});

test("errors of every kind are reported at once", () => {
  const paths = pathsOf(`
    rate = { requests = "30/m", brust = 5, wait = "1s" }
    slots = { concurrent = "3", when = { route = "nowhere" } }
    [plans.pro]
    extends = "pro"
    ${upstream('headers = { authorization = "${UNSET}" }')}
    ${route('max_body = "lots"', "/api/b")}`);
  expect(paths.toSorted()).toEqual([
    "plans.free.limits.rate.brust",
    "plans.free.limits.rate.requests",
    "plans.free.limits.rate.wait",
    "plans.free.limits.slots.concurrent",
    "plans.free.limits.slots.when.route",
    "plans.pro.extends",
    "routes[1].max_body",
    "routes[1].path",
    "upstreams.b.headers.authorization",
  ]);
});

test.each([
  ["plans.free.limits.a", /exactly one meter/, "a = {}"],
  ["plans.free.limits.a", /meter/, "a = { streams = 1, concurrent = 1 }"],
  ["plans.free.limits.a", /a count.*remove/, "a = { streams = 1, burst = 1 }"],
  ["plans.free.limits.a", /does not inherit/, "a = false"],
  ["plans.free.limits.a.requests", /such as "30\/s"/, "a = { requests = 30 }"],
  ["plans.free.limits.a.per[1]", /"user"/, 'a = { streams = 1, per = ["ip", "usr"] }'],
  [
    "plans.free.limits.a.when.plan",
    /"gold" names no plan/,
    'a = { streams = 1, when.plan = "gold" }',
  ],
  ["plans.pro.extends", /"fre" names no plan; use free/, '[plans.pro]\nextends = "fre"'],
  ["plans.pro.extends", /names no plan/, '[plans.pro]\nextends = "constructor"'],
  ['tenants."trial-*"', /"gold" names no plan/, '[tenants]\n"trial-*" = "gold"'],
  ["upstreams.b", /either url or service/, "[upstreams.b]"],
  ["upstreams.b.service", /names no binding/, '[upstreams.b]\nservice = "APP"'],
  ["upstreams.b.url", /write it like "https:/, '[upstreams.b]\nurl = "b.example.com"'],
  ["routes[1].upstream", /"x" names no upstream; use api/, route().replace('"api"', '"x"')],
  ["routes[1].name", /taken by an earlier route/, route("", "/b", "api")],
  ["routes[1].path", /use \*/, route("", "/users/:id")],
  ["routes[1].strip_prefix", /not the start/, route('strip_prefix = "/c"')],
  ["routes[1].cors", /list the origins/, route('cors = { origins = "*", credentials = true }')],
])("%s: %s", (path, fix, toml) => {
  expect(pathsOf(toml)).toEqual([path]);
  expect(errorsOf(toml)[0]).toMatch(fix);
});

test.each([
  ['stream.buffer = "1024B"', 'stream.buffer = "1023B"'],
  ['stream.buffer = "8MiB"', 'stream.buffer = "8388609B"'],
  ['stream.heartbeat = "10ms"', 'stream.heartbeat = "9ms"'],
  ["stream.step = 100", "stream.step = 100.1"],
  ["cost = 1", "cost = 0"],
])("a route takes %s, and not %s", (inside, outside) => {
  expect(errorsOf(route(inside))).toEqual([]);
  expect(pathsOf(route(outside))).toEqual([`routes[1].${outside.split(" ")[0]}`]);
});

test("a circle of extends is spelled out for each plan in it, and no other", () => {
  expect(errorsOf('[plans]\na.extends = "b"\nb.extends = "a"\nc.extends = "a"')).toEqual([
    "plans.a.extends: makes a circle (a → b → a); remove one extends",
    "plans.b.extends: makes a circle (b → a → b); remove one extends",
  ]);
});

describe("a route", () => {
  const get = 'when.method = "GET"';

  test.each([
    ["under an earlier wildcard", route("", "/API/jobs/")],
    ["at an earlier wildcard's folder", route("", "/api")],
    ["with narrower conditions", route('when.method = ["GET", "PUT"]') + route(get, "/b", "c")],
    ["under /_sluice", route("", "/_sluice/mine")],
  ])("%s is unreachable", (_, toml) => {
    expect(errorsOf(toml)).toEqual([expect.stringMatching(/^routes\[\d]\.path: is unreachable/)]);
  });

  test.each([
    ["wider than the earlier one", route("", "/*")],
    ["that only shares a prefix", route("", "/apiary")],
    ["behind one with conditions", route(get) + route("", "/b", "c")],
  ])("%s is reachable", (_, toml) => {
    expect(errorsOf(toml)).toEqual([]);
  });

  test("that nobody could authenticate to is an error", () => {
    expect(parsePolicy(BASE_POLICY.replace(/^jwt.*/m, ""), {}).errors).toEqual([
      expect.stringMatching(/^routes\[0]: admits nobody/),
    ]);
  });
});

describe("secrets", () => {
  test.each([[{}], [{ JWT_SECRET: "" }]])(
    "one that is missing from %j says how to set it",
    (env) => {
      expect(parsePolicy(BASE_POLICY, env).errors).toEqual([
        expect.stringMatching(/^auth\.jwt\.secret: .*wrangler secret put JWT_SECRET/),
      ]);
    },
  );

  test("a reference that is not closed is an error, not a secret that anyone can read", () => {
    const { errors } = parsePolicy(BASE_POLICY.replace("${JWT_SECRET}", "${JWT_SECRET"), SECRETS);
    expect(errors).toEqual([expect.stringMatching(/^auth\.jwt\.secret: /)]);
  });

  test.each([
    'a = { requests = "${KEY}" }',
    'a = { requests = "5/${KEY}" }',
    '[plans.pro]\nextends = "${KEY}"',
    '[upstreams.b]\nurl = "${KEY}"',
    '[upstreams.b]\nservice = "${KEY}"',
    upstream('timeout = "${KEY}"'),
    upstream('headers.authorization = "é ${KEY}"'),
    upstream('headers.authorization = "hunter2'),
    route('facts.user = "${KEY}"'),
  ])("none is quoted by the error in %j", (toml) => {
    expect(errorsOf(toml)).not.toEqual([]);
    expect(errorsOf(toml).join()).not.toContain("hunter2");
  });
});

test.each([
  ["plans.free.limits.a.jobs", 'a = { jobs = "5/s" }'],
  ["plans.free.limits.a.per", 'a = { streams = 5, per = "planet" }'],
  ["plans.pro.class", '[plans.pro]\nclass = "vip"'],
  ["upstreams.b.classes", upstream("capacity.concurrent = 3\nclasses.a.reserved = 4")],
  ["routes[1].class", route('class = "vip"')],
  ["routes[1].fallback", route('fallback = [{ model = "small" }]')],
  ["routes[1].fallback[0].upstream", route('fallback = [{ upstream = "nowhere" }]')],
  ["plans.free.limits.a", 'a = { spend = "5/total", burst = 2 }'],
  ["plans.free.limits.a.burst", 'a = { tokens = "5/s", burst = 1.5 }'],
  ["plans.free.limits.a.spend", 'a = { spend = "0.0000000001/s" }'],
  ["routes[1]", route("enforce_output = true")],
  ["routes[1].reserve", route('protocol = "openai"\nreserve = { tokens = 5 }')],
  ["routes[1].jobs", route("jobs = true\npublic = true")],
  ["routes[1]", route('facts.idempotency_key = "body:/id"')],
])("%s, which the gateway cannot honour, is an error", (path, toml) => {
  expect(pathsOf(toml)).toContain(path);
});

test("broken TOML names its line", () => {
  expect(parsePolicy("[auth]\n\ndefault_plan = free", {}).errors).toEqual([
    expect.stringMatching(/^line 3, column \d+: /),
  ]);
});

test.each([
  "{",
  "null",
  "[]",
  '{"routes":[null,5]}',
  '{"plans":{"a":{"limits":{"b":null}}}}',
  '{"plans":{"__proto__":{}}}',
])("a POLICY of %s is an error, and the bundled policy does not stand in", (POLICY) => {
  expect(createPolicyLoader(BASE_POLICY)({ ...SECRETS, POLICY })).toEqual({
    errors: expect.arrayContaining([expect.any(String)]),
  });
});
