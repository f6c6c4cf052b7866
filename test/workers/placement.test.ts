import { createExecutionContext } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { SignJWT } from "jose";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { parsePolicy } from "../../src/policy/load.ts";
import { withLocations } from "../../src/runtime/placement.ts";
import app, { SECRET } from "./worker.ts";

const ADMIN_TOKEN = "an-operators-token-for-these-tests";
const POLICY = {
  auth: { default_plan: "any", anonymous: "any", jwt: { secret: SECRET, audience: false } },
  plans: { any: { limits: { rate: { requests: "100/min" } } } },
  locations: { "eu-east-*": "eeur", "eu-*": "weur", "eu-east-1": "me", "münchen*": "weur" },
  upstreams: { app: {}, far: { capacity: { concurrent: 5 }, location: "oc" } },
  routes: [
    { name: "far", path: "/far", upstream: "far" },
    { name: "open", path: "/open", upstream: "app", public: true },
    { name: "all", path: "/*", upstream: "app" },
  ],
};

beforeEach(() => void vi.spyOn(console, "log").mockImplementation(() => {}));
afterEach(() => vi.restoreAllMocks());

/** A gate over the real objects, which notes the hint of each stub that it gets. */
function startGate(policy = POLICY) {
  const hints = { TENANT: [], JOBS: [], UPSTREAM: [] };
  const noting = (binding) => ({
    idFromName: (name) => env[binding].idFromName(name),
    get: (id, options) => (
      hints[binding].push(options?.locationHint),
      env[binding].get(id, options)
    ),
    getByName: (name, options) => noting(binding).get(env[binding].idFromName(name), options),
  });
  const bindings = {
    ...Object.fromEntries(Object.keys(hints).map((binding) => [binding, noting(binding)])),
    MONITOR: { getByName: () => ({ merge() {}, noteTenant() {}, addTenant() {} }) },
    POLICY: policy,
    KEY_SECRET: SECRET,
    ADMIN_TOKEN,
  };
  async function send(path, token, init = {}) {
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    const ctx = createExecutionContext();
    const response = await app.request(path, { ...init, headers }, bindings, ctx);
    return { status: response.status, text: await response.text() };
  }
  return {
    hints,
    send,
    call: async (tenant, path = "/") =>
      send(
        path,
        await new SignJWT({ tenant_id: tenant })
          .setProtectedHeader({ alg: "HS256" })
          .setExpirationTime("1h")
          .sign(new TextEncoder().encode(SECRET)),
      ),
    operate: (method, path, body) =>
      send(`/_sluice/admin${path}`, ADMIN_TOKEN, { method, body: JSON.stringify(body) }),
  };
}

test.each([
  ["eu-acme", "weur"],
  ["eu-east-2", "eeur"],
  ["eu-east-1", "me"],
  ["münchen 1", "weur"],
  ["us-acme", undefined],
])("tenant %s gets the hint %s", async (tenant, hint) => {
  const { call, hints } = startGate();
  expect((await call(tenant)).status).toBe(200);
  expect(hints.TENANT).toEqual([hint]);
});

test("the operator's calls and reports of usage have the hint too", async () => {
  const { call, operate, hints } = startGate();
  await call("eu-read");
  expect((await operate("GET", "/tenants/eu-read/usage")).status).toBe(200);
  expect((await operate("GET", "/tenants/eu-read/jobs")).status).toBe(200);
  expect(hints.TENANT.length).toBeGreaterThan(3);
  expect(new Set(hints.TENANT)).toEqual(new Set(["weur"]));
  expect(hints.JOBS).toEqual(["weur"]);
});

test("an anonymous tenant stays beside its caller, even under *", async () => {
  const { send, hints } = startGate({ ...POLICY, locations: { "*": "weur" } });
  expect((await send("/open")).status).toBe(200);
  expect(hints.TENANT).toEqual([undefined]);
});

test("an upstream's object gets its hint, from the operator and from a request", async () => {
  const { call, operate, hints } = startGate({ ...POLICY, locations: {} });
  expect((await operate("GET", "/upstreams")).status).toBe(200);
  expect((await call("acme", "/far")).status).toBe(200);
  expect(hints.UPSTREAM).toEqual(["oc", "oc"]);
});

test.each([
  ["no locations", {}],
  ["a pattern that fits", POLICY.locations],
])("the operator places a tenant with its first key, under %s", async (_name, locations) => {
  const { operate, hints } = startGate({ ...POLICY, locations });
  const made = await operate("POST", "/tenants/eu-keyed/keys?location=apac-ne", { name: "first" });
  expect(made.status).toBe(201);
  expect([hints.TENANT[0], hints.JOBS[0]]).toEqual(["apac-ne", "apac-ne"]);
});

test.each([
  ["?location=europe", { name: "first" }, /location: must be \\"wnam\\", .* or \\"me\\"/],
  ["?location=", { name: "first" }, /location: must be/],
  ["", { name: "first", location: "weur" }, /location: is not a known key/],
])("a mistake (%s, %j) makes no object", async (query, body, message) => {
  const { operate, hints } = startGate();
  const { status, text } = await operate("POST", `/tenants/new/keys${query}`, body);
  expect([status, text]).toEqual([400, expect.stringMatching(message)]);
  expect(hints).toEqual({ TENANT: [], JOBS: [], UPSTREAM: [] });
});

test("a caller cannot choose a location", async () => {
  const { call, hints } = startGate();
  expect((await call("choosy", "/_sluice/v1/limits?location=oc")).status).toBe(200);
  expect(hints.TENANT).toEqual([undefined]);
});

test("a policy without locations leaves the bindings as they are", () => {
  const plain = { ...POLICY, locations: {}, upstreams: { app: {}, far: {} } };
  const { policy } = parsePolicy(plain, {}, { identifies: false });
  expect(withLocations(env, policy)).toBe(env);
});
