import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { callerOn, tally } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";
import { eventually } from "../support/wire.ts";

const WINDOW_MS = 4000;
const perUser = { requests: "1/h", per: "user" };
const shared = { requests: "3/h" };
const once = (keys) => ({ rate: { requests: "1/h", ...keys } });

const LIMITS = {
  open: {},
  burst: { rate: { requests: "1/h", burst: 3 } },
  "token-bucket": { rate: { requests: "5/4s" } },
  "sliding-window": { rate: { requests: "5/4s", algorithm: "sliding-window" } },
  "fixed-window": { rate: { requests: "5/4s", algorithm: "fixed-window" } },
  daily: { rate: { requests: "1/day" } },
  monthly: { rate: { requests: "1/month" } },
  paced: { rate: { requests: "5/s", algorithm: "leaky-bucket" } },
  impatient: { rate: { requests: "60/h", algorithm: "leaky-bucket", wait: "1s" } },
  "one-stream": { rate: { requests: "2/h" }, viewers: { streams: 1 } },
  "user-first": { perUser, shared },
  "shared-first": { shared, perUser },
  eight: { rate: { requests: "8/h" } },
  seats: { seats: { concurrent: 7 } },
  overlapping: { rate: { requests: "4/h", when: { path: ["/v1/*", "/v1/chat"] } } },
  "per-user": { perUser },
  "per-ip": once({ per: "ip" }),
  "per-session": once({ per: "session" }),
  "per-tool": once({ per: "tool" }),
  "per-model": once({ per: "model" }),
  "per-pair": once({ per: ["session", "tool"] }),
  "when-route": once({ when: { route: "cost-2" } }),
  "when-path": once({ when: { path: "/reports/*" } }),
  "when-method": once({ when: { method: ["PUT", "DELETE"] } }),
  "when-tool": once({ when: { tool: "search_*" } }),
  "when-model": once({ when: { model: "big-*" } }),
  "when-both": once({ when: { method: "PUT", path: "/reports/*" } }),
  "when-plan": once({ when: { plan: "when-plan" } }),
  shadowed: { trial: { requests: "1/h", mode: "shadow" }, rate: { requests: "3/h" } },
  blocked: { rate: { requests: "0/s" } },
  small: { rate: { requests: "3/h" } },
  large: { rate: { requests: "5/h" } },
};

let gateway;
let upstream;

beforeAll(async () => {
  upstream = await startUpstream((request, response) => {
    if (!request.url.endsWith("/hold")) return response.end("ok");
    response.writeHead(200, { "content-type": request.headers.accept }).write("data: open\n\n");
  });
  gateway = await startGateway({
    auth: { default_plan: "open", jwt: JWT },
    plans: {
      ...Object.fromEntries(Object.entries(LIMITS).map(([name, limits]) => [name, { limits }])),
      "when-plan-heir": { extends: "when-plan" },
      heir: { extends: "user-first", limits: { perUser: false } },
    },
    upstreams: { app: { url: upstream.url } },
    routes: [
      ...[2, 4, 6, 900_000].map((cost) => ({
        name: `cost-${cost}`,
        path: `/cost/${cost}/*`,
        upstream: "app",
        cost,
      })),
      {
        name: "rest",
        path: "/*",
        upstream: "app",
        facts: { session: "query:session", tool: "query:tool", model: "query:model" },
      },
    ],
  });
});

afterAll(async () => {
  await gateway?.stop();
  upstream.stop();
});

const seenFrom = (caller) =>
  upstream.seen.filter((request) => request.headers["sluice-tenant"] === caller.tenant);

async function finishHeld(response) {
  for (const held of upstream.open) held.end();
  await response.text();
}

describe.concurrent("algorithms", () => {
  const nextEdgeMs = () => Math.ceil((Date.now() + 300) / WINDOW_MS) * WINDOW_MS;

  it("lets a token bucket hold its burst, whatever its rate", async () => {
    const caller = await callerOn(gateway, "burst");
    expect(await caller.inTurn(4, "/")).toEqual([200, 200, 200, 429]);
    expect(seenFrom(caller)).toHaveLength(3);
  });

  it.for(["token-bucket", "sliding-window"])(
    "gives a %s no second burst across a window's edge",
    async (plan) => {
      const caller = await callerOn(gateway, plan);
      const edgeMs = nextEdgeMs();
      await sleep(edgeMs - 300 - Date.now());
      const startMs = Date.now();
      const before = await caller.atOnce(5, "/");
      await sleep(Math.max(0, edgeMs + 20 - Date.now()));
      const after = await caller.atOnce(5, "/");
      const earned = Math.floor(((Date.now() - startMs) * 5) / WINDOW_MS);

      expect(tally(before)).toEqual({ 200: 5 });
      expect(tally(after)[200] ?? 0).toBeLessThanOrEqual(earned);
    },
  );

  it("gives a fixed window its whole quota back at the edge", async () => {
    const caller = await callerOn(gateway, "fixed-window");
    const edgeMs = nextEdgeMs();
    await sleep(edgeMs - 300 - Date.now());
    expect(tally(await caller.atOnce(5, "/"))).toEqual({ 200: 5 });
    const nextStartMs = Math.ceil(Date.now() / WINDOW_MS) * WINDOW_MS;
    await sleep(nextStartMs + 20 - Date.now());
    expect(tally(await caller.atOnce(7, "/"))).toEqual({ 200: 5, 429: 2 });
  });

  it.for([
    ["daily", (now) => Date.UTC(now.getUTCFullYear(), now.getUTCMonth(), now.getUTCDate() + 1)],
    ["monthly", (now) => Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + 1)],
  ])("ends a %s quota with the UTC calendar", async ([plan, endOf]) => {
    const caller = await callerOn(gateway, plan);
    await caller.send("/");
    const sent = new Date();
    const waitMs = Number((await caller.send("/")).headers["retry-after-ms"]);

    expect(waitMs).toBeLessThanOrEqual(endOf(sent) - sent.getTime() + 1);
    expect(waitMs).toBeGreaterThanOrEqual(endOf(sent) - Date.now());
  });

  it("spreads a burst over time with a leaky bucket, and refuses none of it", async () => {
    const caller = await callerOn(gateway, "paced");
    const startMs = Date.now();
    expect(tally(await caller.atOnce(6, "/"))).toEqual({ 200: 6 });
    expect(Date.now() - startMs).toBeGreaterThanOrEqual(5 * 200 - 5);
  });

  it("refuses what a leaky bucket would delay beyond its wait", async () => {
    const caller = await callerOn(gateway, "impatient");
    expect(await caller.inTurn(2, "/")).toEqual([200, 429]);
  });
});

describe("a refusal costs nothing", () => {
  it("does not charge the rate for a stream that found no slot", async () => {
    const caller = await callerOn(gateway, "one-stream");
    const stream = { headers: { accept: "text/event-stream" } };
    const first = await caller.fetch("/hold", stream);
    expect(first.status).toBe(200);
    expect((await caller.send("/", stream)).body.code).toBe("too_many_streams");

    await finishHeld(first);
    await eventually(() => caller.remaining("viewers")).toBe(1);
    expect(await caller.status("/", stream)).toBe(200);
  });

  it.for(["user-first", "shared-first"])(
    "leaves the shared limit to others when one user floods (%s)",
    async (plan) => {
      const a = await callerOn(gateway, plan, { sub: "a" });
      const as = (sub) => callerOn(gateway, plan, { tenant: a.tenant, sub });

      expect(tally(await a.atOnce(10, "/"))).toEqual({ 200: 1, 429: 9 });
      expect(await (await as("b")).status("/")).toBe(200);
      expect(await (await as("c")).status("/")).toBe(200);
      expect((await (await as("d")).send("/")).body["violated-policies"]).toEqual(["shared"]);
    },
  );

  it("leaves one tenant untouched by another's flood", async () => {
    const noisy = await callerOn(gateway, "small");
    const quiet = await callerOn(gateway, "small");
    const [flood, calls] = await Promise.all([noisy.atOnce(60, "/"), quiet.inTurn(3, "/")]);

    expect(tally(flood)).toEqual({ 200: 3, 429: 57 });
    expect(calls).toEqual([200, 200, 200]);
  });
});

describe("cost", () => {
  it("admits what fits, and promises no retry for what never will", async () => {
    const caller = await callerOn(gateway, "eight");
    expect(await caller.status("/cost/6")).toBe(200);
    expect((await caller.send("/cost/4")).body.code).toBe("rate_limited");

    const never = await caller.send("/cost/900000");
    expect(never).toMatchObject({ status: 429, body: { code: "cost_exceeds_limit" } });
    expect(never.headers["x-should-retry"]).toBe("false");
    expect(never.headers).not.toHaveProperty("retry-after");
    expect(never.headers).not.toHaveProperty("retry-after-ms");

    expect(await caller.status("/cost/2")).toBe(200);
    expect(await caller.remaining("rate")).toBe(0);
  });

  it("takes as many slots as the route costs, and gives them all back", async () => {
    const caller = await callerOn(gateway, "seats");
    const held = await caller.fetch("/cost/6/hold", { headers: { accept: "text/plain" } });

    expect((await caller.send("/cost/2")).body.code).toBe("too_many_concurrent");
    expect(await caller.status("/")).toBe(200);
    await finishHeld(held);
    await eventually(() => caller.remaining("seats")).toBe(7);
  });

  it("blocks for good with a limit of zero", async () => {
    const caller = await callerOn(gateway, "blocked");
    expect((await caller.send("/")).body.code).toBe("cost_exceeds_limit");
    expect(seenFrom(caller)).toEqual([]);
  });
});

describe("per", () => {
  it.for(["session", "tool", "model"])("keeps a bucket for each %s", async (fact) => {
    const caller = await callerOn(gateway, `per-${fact}`);
    expect(await caller.inTurn(2, `/?${fact}=a`)).toEqual([200, 429]);
    expect(await caller.inTurn(2, `/?${fact}=b`)).toEqual([200, 429]);
  });

  it("keeps a bucket for each address", async () => {
    const caller = await callerOn(gateway, "per-ip");
    for (const address of ["192.0.2.1", "192.0.2.2"]) {
      const from = { headers: { "cf-connecting-ip": address } };
      expect(await caller.inTurn(2, "/", from)).toEqual([200, 429]);
    }
  });

  it("makes callers without the value share one bucket", async () => {
    const nameless = await callerOn(gateway, "per-user");
    expect(await nameless.inTurn(2, "/")).toEqual([200, 429]);
    for (const sub of ["undefined", "null"]) {
      const named = await callerOn(gateway, "per-user", { tenant: nameless.tenant, sub });
      expect(await named.status("/")).toBe(200);
    }
  });

  it("never confuses two pairs of values, whatever they contain", async () => {
    const caller = await callerOn(gateway, "per-pair");
    const paths = ["", ":", "|", "/", ",", " ", '","'].flatMap((glue) => [
      `/?${new URLSearchParams({ session: `a${glue}b`, tool: "c" }).toString()}`,
      `/?${new URLSearchParams({ session: "a", tool: `b${glue}c` }).toString()}`,
    ]);
    for (const path of paths) expect(await caller.inTurn(2, path), path).toEqual([200, 429]);
  });

  it("keeps long session ids apart, though it does not store them whole", async () => {
    const caller = await callerOn(gateway, "per-session");
    const prefix = "s".repeat(4000);
    expect(await caller.inTurn(2, `/?session=${prefix}1`)).toEqual([200, 429]);
    expect(await caller.inTurn(2, `/?session=${prefix}2`)).toEqual([200, 429]);
  });
});

describe("when", () => {
  it.for([
    { plan: "when-path", inside: ["/reports/1"], outside: ["/reportsmith"] },
    { plan: "when-method", inside: ["/", { method: "DELETE" }], outside: ["/"] },
    { plan: "when-tool", inside: ["/?tool=search_web"], outside: ["/?tool=research_web"] },
    { plan: "when-model", inside: ["/?model=big-1"], outside: ["/"] },
    { plan: "when-both", inside: ["/reports/1", { method: "PUT" }], outside: ["/reports/1"] },
  ])("applies $plan to matching requests alone", async ({ plan, inside, outside }) => {
    const caller = await callerOn(gateway, plan);
    expect(await caller.inTurn(2, ...outside)).toEqual([200, 200]);
    expect(await caller.inTurn(2, ...inside)).toEqual([200, 429]);
    expect(await caller.status(...outside)).toBe(200);
  });

  it("applies a limit to the route that it names", async () => {
    const caller = await callerOn(gateway, "when-route");
    expect(await caller.status("/cost/2")).toBe(429);
    expect(await caller.inTurn(2, "/cost/4")).toEqual([200, 200]);
  });

  it("applies an inherited limit to the plan that it names", async () => {
    expect(await (await callerOn(gateway, "when-plan")).inTurn(2, "/")).toEqual([200, 429]);
    expect(await (await callerOn(gateway, "when-plan-heir")).inTurn(2, "/")).toEqual([200, 200]);
  });

  it("charges a limit once when two of its patterns match", async () => {
    const caller = await callerOn(gateway, "overlapping");
    const statuses = await caller.inTurn(5, "/v1/chat", { method: "POST" });
    expect(statuses).toEqual([200, 200, 200, 200, 429]);
  });
});

describe("plans", () => {
  it("counts and reports a shadow limit, and never refuses for it", async () => {
    const caller = await callerOn(gateway, "shadowed");
    expect(await caller.inTurn(2, "/")).toEqual([200, 200]);
    const { status, headers } = await caller.send("/");

    expect(status).toBe(200);
    expect(headers["ratelimit-policy"] + headers.ratelimit).not.toContain("trial");
    expect((await caller.send("/")).body["violated-policies"]).toEqual(["rate"]);
    expect((await caller.send("/_sluice/v1/limits")).body.limits).toContainEqual(
      expect.objectContaining({ name: "trial", mode: "shadow", remaining: 0 }),
    );
  });

  it("inherits limits, less those that it drops", async () => {
    const caller = await callerOn(gateway, "heir", { sub: "a" });
    expect(await caller.inTurn(4, "/")).toEqual([200, 200, 200, 429]);
  });

  it("keeps what was spent when a tenant moves to a larger plan, and back", async () => {
    const small = await callerOn(gateway, "small");
    const large = await callerOn(gateway, "large", { tenant: small.tenant });

    expect(await small.inTurn(4, "/")).toEqual([200, 200, 200, 429]);
    expect(await large.inTurn(3, "/")).toEqual([200, 200, 429]);
    expect(await small.status("/")).toBe(429);
  });

  it("gives nothing back for a visit to a plan without the limit", async () => {
    const small = await callerOn(gateway, "small");
    const other = await callerOn(gateway, "seats", { tenant: small.tenant });

    expect(await small.inTurn(3, "/")).toEqual([200, 200, 200]);
    expect(await other.status("/")).toBe(200);
    expect(await small.status("/")).toBe(429);
  });
});
