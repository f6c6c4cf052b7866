import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { callerOn, callerWith } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";

let gateway;
let upstream;

const policy = (changes) => ({
  auth: { default_plan: "free", jwt: JWT },
  plans: { free: { limits: { rate: { requests: "30/s" } } } },
  upstreams: { app: { url: upstream.url } },
  routes: [{ name: "all", path: "/*", upstream: "app", public: true }],
  ...changes,
});

beforeAll(async () => {
  upstream = await startUpstream();
  gateway = await startGateway(policy());
});

afterAll(async () => {
  await gateway?.stop();
  upstream.stop();
});

async function restartWith(changes) {
  await gateway.crashAndRestart(policy(changes));
  gateway.output.length = 0;
  upstream.seen.length = 0;
}

function expectLogged(...phrases) {
  return vi.waitFor(
    () => {
      for (const phrase of phrases) expect(gateway.output.join("\n")).toContain(phrase);
    },
    { timeout: 10_000 },
  );
}

describe("a bad policy", () => {
  it("answers 500 everywhere, forwards nothing and tells callers no details", async () => {
    await restartWith({ plans: { free: { limits: { rate: { requests: "30/sec0nd" } } } } });
    const callers = [await callerOn(gateway, "free"), callerWith(gateway)];

    for (const caller of callers) {
      for (const path of ["/", "/_sluice/health", "/_sluice/v1/limits", "/.well-known/x"]) {
        const { status, headers, body } = await caller.send(path);
        expect([status, body.code], path).toEqual([500, "bad_policy"]);
        expect(headers).toHaveProperty("x-request-id");
        expect(JSON.stringify(body)).not.toContain("sec0nd");
      }
      expect(await caller.status("/", { method: "OPTIONS" })).toBe(500);
    }
    expect(upstream.seen).toEqual([]);
    await expectLogged(
      "plans.free.limits.rate.requests: ",
      "has no known period; use s, min, h, day or month",
    );
  });

  it("has every error logged at once, each with its path", async () => {
    await restartWith({
      tenants: { acme: "platinum" },
      plans: {
        free: { limits: { rate: { requests: "30/m" }, typo: { requests: "1/s", brust: 2 } } },
        hen: { extends: "egg" },
        egg: { extends: "hen" },
      },
      upstreams: { app: { url: upstream.url, headers: { authorization: "${ABSENT_KEY}" } } },
      routes: [
        { name: "all", path: "/*", upstream: "ap" },
        { name: "hidden", path: "/hidden", upstream: "app" },
      ],
    });
    expect(await callerWith(gateway).status("/_sluice/health")).toBe(500);
    await expectLogged(
      "tenants.acme",
      "plans.free.limits.rate.requests",
      "ambiguous",
      "brust",
      "plans.hen.extends: makes a circle",
      "ABSENT_KEY",
      "routes[0].upstream",
      "routes[1].path: is unreachable",
    );
  });

  it("includes one with a key that the gateway does not enforce", async () => {
    await restartWith({ plans: { free: { limits: { budget: { bytes: "200k/min" } } } } });
    expect(await callerWith(gateway).status("/")).toBe(500);
    await expectLogged("plans.free.limits.budget", "bytes");
  });

  it("includes one whose signing secret is not set: there is no default", async () => {
    await restartWith({ auth: { default_plan: "free", jwt: { ...JWT, secret: "${UNSET}" } } });
    expect(await (await callerOn(gateway, "free")).status("/")).toBe(500);
    await expectLogged("auth.jwt.secret", "UNSET");
  });
});

it("reads loose spellings of units as the clean ones", async () => {
  const spellings = { a: "30 / s", b: "30/second", c: "30/MIN", d: "1_000/h" };
  const limits = Object.entries(spellings).map(([name, requests]) => [name, { requests }]);
  await restartWith({
    plans: { free: { limits: Object.fromEntries(limits) } },
    routes: [{ name: "all", path: "/*", upstream: "app", max_body: "1 kib" }],
  });
  const caller = await callerOn(gateway, "free");

  expect((await caller.send("/")).headers["ratelimit-policy"]).toBe(
    '"a";q=30;w=1, "b";q=30;w=1, "c";q=30;w=60, "d";q=1000;w=3600',
  );
  expect(await caller.status("/", { method: "POST", body: "x".repeat(1025) })).toBe(413);
});
