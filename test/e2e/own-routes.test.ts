import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { callerOn, callerWith, tally } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";
import { eventually } from "../support/wire.ts";

const LIMITS = "/_sluice/v1/limits";

let gateway;
let upstream;

beforeAll(async () => {
  upstream = await startUpstream();
  gateway = await startGateway({
    auth: { default_plan: "free", anonymous: "free", jwt: JWT },
    plans: {
      free: {
        limits: {
          rate: { requests: "5/h" },
          mine: { requests: "3/h", per: "user" },
          seats: { concurrent: 2 },
          viewers: { streams: 4 },
        },
      },
    },
    upstreams: { app: { url: upstream.url } },
    routes: [{ name: "all", path: "/*", upstream: "app", public: true }],
  });
});

afterAll(async () => {
  await gateway?.stop();
  upstream.stop();
});

it("answers a health check from anyone, however often", async () => {
  const stranger = callerWith(gateway);
  const { status, headers } = await stranger.send("/_sluice/health");

  expect(status).toBe(200);
  expect(headers["content-type"]).toMatch(/^application\/json/);
  expect(headers).toHaveProperty("x-request-id");
  expect(tally(await stranger.atOnce(10, "/_sluice/health"))).toEqual({ 200: 10 });
});

it.for(["/_sluice", "/_sluice/unknown", "/_sluice/v1/unknown"])(
  "keeps %s from a route that matches everything",
  async (path) => {
    const { status, headers } = await (await callerOn(gateway, "free")).send(path);
    expect(status).toBe(404);
    expect(headers["content-type"]).toMatch(/^application\/problem\+json/);
  },
);

describe("GET /v1/limits", () => {
  it("shows the caller's plan and what is left of each limit", async () => {
    const caller = await callerOn(gateway, "free", { sub: "a" });
    await caller.inTurn(2, "/");

    await eventually(async () => (await caller.send(LIMITS)).body).toMatchObject({
      tenant: caller.tenant,
      plan: "free",
      limits: [
        { name: "rate", meter: "requests", limit: 5, remaining: 3 },
        { name: "mine", meter: "requests", limit: 3, remaining: 1 },
        { name: "seats", meter: "concurrent", limit: 2, remaining: 2 },
        { name: "viewers", meter: "streams", limit: 4, remaining: 4 },
      ],
    });
  });

  it("shows each user their own share, and no tenant another's", async () => {
    const a = await callerOn(gateway, "free", { sub: "a" });
    const b = await callerOn(gateway, "free", { tenant: a.tenant, sub: "b" });
    const outsider = await callerOn(gateway, "free", { sub: "a" });
    await a.inTurn(2, "/");

    expect([await b.remaining("rate"), await b.remaining("mine")]).toEqual([3, 3]);
    expect([await outsider.remaining("rate"), await outsider.remaining("mine")]).toEqual([5, 3]);
  });

  it("charges nothing, and answers a tenant that has nothing left", async () => {
    const caller = await callerOn(gateway, "free");
    await caller.inTurn(6, LIMITS);
    expect(await caller.inTurn(4, "/")).toEqual([200, 200, 200, 429]);
    expect(await caller.remaining("mine")).toBe(0);
  });

  it("needs good credentials", async () => {
    expect(await callerWith(gateway).status(LIMITS)).toBe(401);
    expect(await callerWith(gateway, { authorization: "Bearer bad" }).status(LIMITS)).toBe(401);
  });

  it("is not stored by caches", async () => {
    const { headers } = await (await callerOn(gateway, "free")).send(LIMITS);
    expect(headers["cache-control"]).toMatch(/no-store/);
  });
});
