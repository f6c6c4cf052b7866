import { describe, expect, test } from "vitest";
import { ADMIN_TOKEN, credentials, expectBadRequest, useApi } from "../support/api.ts";
import { callerWith, tally } from "../support/caller.ts";
import { outcome } from "../support/jobs.ts";
import { eventually } from "../support/wire.ts";

const SERVICE_TOKEN = "the service token of the tests 0123456789";
const PATH = "/_sluice/service/forward-auth";

const rig = useApi(() => ({
  auth: { anonymous: "single" },
  limits: {
    shared: { requests: "2/h", when: { path: "/a/shared" } },
    lanes: { concurrent: 1, when: { path: "/a/shared" } },
  },
  plans: {
    single: { limits: { rate: { requests: "1/h" } } },
    writes: { limits: { rate: { requests: "1/h", when: { method: "POST", path: "/a/*" } } } },
    slots: { limits: { rate: { requests: "10/h" }, seats: { concurrent: 1 } } },
    personal: { limits: { rate: { requests: "1/h", per: "user" } } },
  },
  routes: [
    { name: "mcp", path: "/mcp", upstream: "mock", protocol: "mcp" },
    { name: "body", path: "/body", upstream: "mock", facts: { user: "body:/user" } },
    { name: "metered", path: "/metered", upstream: "mock", reserve: { tokens: 1 } },
    { name: "open", path: "/open", upstream: "mock", public: true },
    {
      name: "fixed",
      path: "/fixed",
      upstream: "mock",
      facts: { user: "header:x-user" },
      refusal: { status: 200, body: "Slow down" },
    },
    { name: "events", path: "/events", upstream: "mock", refusal: "in-band" },
    { name: "a", path: "/a/*", upstream: "mock" },
  ],
}));
Object.assign(rig.secrets, { SERVICE_TOKEN });

const direct = { fetch: (path, init) => fetch(rig.gateway.directUrl + path, init) };
const proxy = (caller) =>
  callerWith(direct, { ...caller?.headers, "sluice-service-token": SERVICE_TOKEN });
const ask = (caller, uri, headers = {}) =>
  proxy(caller).send(PATH, {
    headers: { "x-forwarded-method": "GET", "x-forwarded-uri": uri, ...headers },
  });

describe("forward-auth", () => {
  test("charges the count that the gate does, names the caller and calls no upstream", async () => {
    const caller = await rig.caller({ plan: "single", sub: "Ana María", team: "ops" });
    const seen = rig.upstream.seen.length;
    const { status, headers } = await ask(caller, "/a/1?page=2");
    expect([status, headers["sluice-tenant"]]).toEqual([200, caller.tenant]);
    expect(headers).toMatchObject({ "sluice-user": "Ana Mar%C3%ADa", "sluice-team": "ops" });
    expect(headers.ratelimit).toContain('"rate";r=0');
    expect(await caller.status("/a/1")).toBe(429);
    const refused = await ask(caller, "/a/1");
    expect(outcome(refused)).toBe("429 rate_limited");
    expect(Number(refused.headers["retry-after"])).toBeGreaterThan(3000);
    expect(rig.upstream.seen).toHaveLength(seen);
  });

  test("takes the method and the path from the headers, or from its own as Envoy sends them", async () => {
    const caller = await rig.caller({ plan: "writes" });
    const post = { "x-forwarded-method": "POST" };
    expect((await proxy(caller).send(`${PATH}/a/1?b`, { method: "POST" })).status).toBe(200);
    expect((await ask(caller, "//A/%31", post)).status).toBe(429);
    expect((await ask(caller, "/a/1")).status).toBe(200);
    expect((await proxy(caller).send(`${PATH}/a/1`, { headers: post })).status).toBe(200);
    expect(outcome(await ask(caller, "/elsewhere"))).toBe("404 no_route");
  });

  test("reads nothing without a service token, which a tenant's never is", async () => {
    const caller = await rig.caller({ plan: "single", scope: "sluice:manage" });
    for (const token of ["", "wrong", caller.headers.authorization.slice(7)]) {
      const refused = await ask(caller, "/a/1", { "sluice-service-token": token });
      expect(outcome(refused)).toBe("403 bad_service_token");
    }
    const asBearer = await ask({ headers: { authorization: `Bearer ${SERVICE_TOKEN}` } }, "/a/1");
    expect(outcome(asBearer)).toBe("401 unauthorized");
    expect((await ask(caller, "/a/1", { "sluice-service-token": ADMIN_TOKEN })).status).toBe(200);
  });

  test("refuses a description that is missing, double or open to two readings", async () => {
    const caller = await rig.caller({ plan: "single" });
    expectBadRequest(await proxy(caller).send(PATH), "X-Forwarded-Uri");
    const both = { headers: { "x-forwarded-uri": "/open" } };
    expectBadRequest(await proxy(caller).send(`${PATH}/a/1`, both), "X-Forwarded-Uri");
    expectBadRequest(await ask(caller, "/a/1", { "x-forwarded-method": "" }), "X-Forwarded-Method");
    const paths = ["/a/../open", "/a/%2e%2E/open", "/a\\..\\open", "/a/.\t./open", "/open#/a"];
    for (const uri of [...paths, "a/1", "@example.com/a/1", "/open, /a/1"])
      expectBadRequest(await ask(caller, uri), "path");
    expect(await caller.remaining("rate")).toBe(1);
  });

  test("counts a stranger by the address that the proxy added", async () => {
    const from = async (addresses, connecting = "192.0.2.200") => {
      const headers = { "x-forwarded-for": addresses, "cf-connecting-ip": connecting };
      return (await ask(undefined, "/open", headers)).status;
    };
    expect(await from("192.0.2.1")).toBe(200);
    expect(await from("192.0.2.9, 192.0.2.1", "192.0.2.8")).toBe(429);
    expect(await from("192.0.2.1, 192.0.2.200")).toBe(429);
    expect(await from("192.0.2.2")).toBe(200);
  });

  test("never refuses with a 200, whatever the route's `refusal`", async () => {
    const caller = await rig.caller({ plan: "personal", sub: "ann" });
    await ask(caller, "/fixed");
    const events = { accept: "text/event-stream" };
    expect(await caller.status("/fixed")).toBe(200);
    expect(await caller.status("/events", { headers: events })).toBe(200);
    expect((await ask(caller, "/fixed")).status).toBe(429);
    expect((await ask(caller, "/events", events)).status).toBe(429);
  });

  test("gives nginx each refusal as a 403, with the real one in headers", async () => {
    const caller = await rig.caller({ plan: "single" });
    const nginx = { "sluice-proxy": "nginx" };
    expect((await ask(caller, "/a/1", nginx)).status).toBe(200);
    const { status, headers } = await ask(caller, "/a/1", nginx);
    expect([status, headers["sluice-status"]]).toEqual([403, "429"]);
    expect(JSON.parse(headers["sluice-body"])).toMatchObject({ code: "rate_limited" });
  });

  test("takes no slots, and names the limits that it leaves out", async () => {
    const caller = await rig.caller({ plan: "slots" });
    const answers = await Promise.all(Array.from({ length: 30 }, () => ask(caller, "/a/1")));
    expect(tally(answers.map((it) => it.body.code ?? it.headers["sluice-unenforced"]))).toEqual({
      seats: 10,
      rate_limited: 20,
    });
  });

  test("spends a limit over all tenants, which no selector resets", async () => {
    const caller = await rig.caller({ plan: "slots" });
    const { headers } = await ask(caller, "/a/shared");
    expect(headers["sluice-unenforced"]).toBe("seats, lanes");
    await ask(caller, "/a/shared");
    const operator = rig.api(credentials(ADMIN_TOKEN), "/admin/limits/shared/reset");
    expectBadRequest(await operator.send("POST", "?user=ann"), "user");
    expectBadRequest(await operator.send("POST", "", { user: "ann" }), "user");
    expect((await ask(caller, "/a/shared")).body["violated-policies"]).toEqual(["shared"]);
    await eventually(() => rig.gateway.logs()).toContainEqual(
      expect.objectContaining({ via: "forward-auth", unenforced: ["seats", "lanes"] }),
    );
  });

  test("refuses a route that needs the body or the response, and charges nothing", async () => {
    const caller = await rig.caller({ plan: "single" });
    for (const uri of ["/mcp", "/body", "/metered"]) {
      const answer = await ask(caller, uri, { "x-forwarded-method": "POST" });
      expect(outcome(answer)).toBe("501 not_configured");
      expect(answer.body.detail).toContain("forward-auth cannot");
    }
    expect(await caller.remaining("rate")).toBe(1);
  });
});
