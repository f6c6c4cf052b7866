import { describe, expect, test } from "vitest";
import {
  findExampleAddresses,
  findIpAddresses,
  findLocalAddresses,
} from "../../../cli/deploy/addresses.ts";
import {
  findCertainIssues,
  findReusedSecrets,
  neededSecrets,
} from "../../../cli/deploy/secrets.ts";
import { formatPath } from "../../../src/policy/issue.ts";

const POLICY = {
  auth: { default_plan: "free", jwt: { secret: "${JWT_SECRET}", audience: "a" } },
  plans: { free: {} },
  upstreams: { api: { url: "${API_URL}", headers: { authorization: "Bearer ${ API_KEY }" } } },
  routes: [{ name: "api", path: "/*", upstream: "api" }],
};
const paths = (issues) => issues.map(({ path }) => formatPath(path));

describe("addresses", () => {
  test.each([
    "http://localhost:3000",
    "http://LOCALHOST.",
    "http://app.localhost",
    "http://127.0.0.1:8700",
    "http://127.1",
    "http://0.0.0.0",
    "http://[::1]:3000",
    "http://[::ffff:127.0.0.1]",
    "http://[fd00::1]",
    "http://10.1.2.3",
    "http://172.31.0.1",
    "http://192.168.1.9",
    "http://host.docker.internal",
    "http://backend:8080",
  ])("%s is local", (API_URL) => {
    expect(paths(findLocalAddresses(POLICY, { API_URL }))).toEqual(["upstreams.api.url"]);
  });

  test.each([
    "https://localhost.example.com",
    "https://api.example.com/localhost",
    "http://172.32.0.1",
    "http://[2001:db8::1]",
    "https://${HOST}/v1",
    "${URL}",
  ])("%s is not", (url) =>
    expect(findLocalAddresses({ upstreams: { demo: { url } } }, {})).toEqual([]),
  );

  test.each([
    ["http://203.0.113.7:8080", 1],
    ["https://[2001:db8::1]/v1", 1],
    ["http://3405803783", 1],
    ["http://127.0.0.1", 0],
    ["https://203.0.113.7.acme.dev", 0],
  ])("%s is refused as a public IP address %i times", (API_URL, count) => {
    expect(findIpAddresses(POLICY, { API_URL })).toHaveLength(count);
  });

  test("count wherever the Worker fetches, and nowhere else", () => {
    const local = "http://localhost";
    const written = {
      auth: { jwt: { jwks: local, issuer: local } },
      alerts: { webhook: local },
      upstreams: { api: { headers: { url: local } } },
      routes: [{ notify: local, cors: { origins: local } }],
    };
    expect(paths(findLocalAddresses(written, {}))).toEqual([
      "auth.jwt.jwks",
      "alerts.webhook",
      "routes[0].notify",
    ]);
  });

  test("that are kept for examples are told from look-alikes", () => {
    expect(findExampleAddresses(POLICY, { API_URL: "https://a.example.com" })).toHaveLength(1);
    expect(findExampleAddresses(POLICY, { API_URL: "https://anexample.com" })).toEqual([]);
  });
});

describe("secrets", () => {
  const known = { API_URL: "https://a.test" };

  test.each([
    ["those that the policy names, less the variables", {}, ["JWT_SECRET", "API_KEY"]],
    [
      "one to sign alerts",
      { alerts: { webhook: "https://a.test" } },
      ["JWT_SECRET", "API_KEY", "WEBHOOK_SECRET"],
    ],
    [
      "one for keys, where nothing else admits",
      { auth: { default_plan: "free" } },
      ["API_KEY", "KEY_SECRET"],
    ],
  ])("a Worker needs %s", (_name, change, names) => {
    expect(neededSecrets({ written: { ...POLICY, ...change }, known })).toEqual(names);
  });

  test("one that cannot be read is no fault, and hides none", () => {
    const limits = { rate: { requests: "${RATE}" }, bad: { requests: "1/m" } };
    const written = { ...POLICY, plans: { free: { limits, extend: "${BASE}" } } };
    expect(paths(findCertainIssues({ written, known: {} })).toSorted()).toEqual([
      "plans.free.extend",
      "plans.free.limits.bad.requests",
    ]);
  });

  test("the gateway's own may not be reused, while a provider's key may", () => {
    const uploaded = {
      JWT_SECRET: "j",
      KEY_SECRET: "new, k",
      ADMIN_TOKEN: "new",
      API_KEY: "a",
      OTHER: "replace-me",
    };
    const names = findReusedSecrets(POLICY, uploaded, ["j", "k", "a"]).map(
      (line) => line.split(":")[0],
    );
    expect(names).toEqual(["JWT_SECRET", "KEY_SECRET", "OTHER"]);
  });

  test.each([
    ["new, dev", ["dev"], 1],
    ["dev", ["other, dev"], 1],
    ["new,replace-me", [], 1],
    ["new, older", ["other, dev"], 0],
  ])("the list %j is checked part by part against %j", (WEBHOOK_SECRET, development, count) => {
    expect(findReusedSecrets(POLICY, { WEBHOOK_SECRET }, development)).toHaveLength(count);
  });
});
