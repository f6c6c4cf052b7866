import { expect, test } from "vitest";
import { createPolicyLoader, parsePolicy } from "../../../src/policy/load.ts";
import { withObjectsChecked } from "../../../src/runtime/env.ts";

const HOST = { identifies: true };
const BASE = { auth: { default_plan: "free" }, plans: { free: {} } };

test("a host's policy without routes has one for every path, answered by the app", () => {
  const [route, ...others] = parsePolicy(BASE, {}, HOST).policy.routes;
  expect(route).toMatchObject({
    name: "app",
    isPublic: false,
    reserve: undefined,
    upstream: { name: "app", isHost: true },
  });
  expect(others).toEqual([]);
  expect(parsePolicy(BASE, {}).policy.routes).toEqual([]);
});

test("that route is public if strangers have a plan, and metered if a plan has a budget", () => {
  const policy = {
    auth: { anonymous: "free" },
    plans: { free: { limits: { money: { spend: "5/day" } } } },
  };
  const [route] = parsePolicy(policy, {}, { identifies: false }).policy.routes;
  expect(route).toMatchObject({ isPublic: true, reserve: { spend: 0 } });
});

test("a front door needs an address for every route", () => {
  const policy = {
    ...BASE,
    upstreams: { pool: {} },
    routes: [{ name: "a", path: "/*", public: true }],
  };
  expect(parsePolicy(policy, {}, HOST).errors).toBeUndefined();
  expect(parsePolicy(policy, {}).errors).toEqual([
    "routes[0].upstream: is missing; name the upstream that answers it",
    "upstreams.pool: needs one address; set either url or service",
  ]);
});

test.each([
  [{ plans: { free: {} } }, "auth.default_plan: is missing"],
  [
    { ...BASE, upstreams: { app: { retries: 1 } } },
    "upstreams.app.retries: needs a url or service",
  ],
  [{ ...BASE, routes: "all" }, "routes: must be a list"],
])("a host's policy is refused with its cause (%#)", (policy, error) => {
  expect(parsePolicy(policy, {}, HOST).errors).toEqual([expect.stringContaining(error)]);
});

test("an object that is needed and not bound is named, with the fix", () => {
  const load = (policy) => withObjectsChecked(createPolicyLoader(policy, HOST))({ TENANT: {} });
  expect(load(BASE).errors).toBeUndefined();
  expect(load({ ...BASE, upstreams: { app: { breaker: {} } } }).errors).toEqual([
    expect.stringMatching(/^UPSTREAM: is not bound; export UpstreamObject, and add it/),
  ]);
});
