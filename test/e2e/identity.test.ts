import { text } from "node:stream/consumers";
import { decodeJwt, SignJWT, UnsecuredJWT } from "jose";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { callerOn, callerWith } from "../support/caller.ts";
import { JWT, JWT_SECRET, startGateway, token } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";

const BOT_SECRET = "what the bot sends with each message";

let gateway;
let upstream;
let stranger;

function policy(auth = {}) {
  const hourly = (amount, keys) => ({ limits: { rate: { requests: `${amount}/h`, ...keys } } });
  return {
    auth: { default_plan: "free", anonymous: "visitor", jwt: JWT, ...auth },
    tenants: { acme: "pro", "trial-*": "single", bots: "each-user" },
    plans: {
      free: hourly(100),
      pro: hourly(1000),
      single: hourly(1),
      visitor: hourly(1),
      crowd: { limits: { together: { requests: "1/h" } } },
      "each-user": hourly(1, { per: "user" }),
    },
    upstreams: { app: { url: upstream.url }, trusted: { url: upstream.url, forward_auth: true } },
    routes: [
      { name: "public", path: "/public", upstream: "app", public: true },
      { name: "trusted", path: "/trusted", upstream: "trusted" },
      {
        name: "facts",
        path: "/facts",
        upstream: "app",
        facts: { user: ["header:x-user", "cookie:user", "query:user", "body:/from/id"] },
      },
      {
        name: "bot",
        path: "/bot",
        upstream: "app",
        auth: { header: "x-bot-secret", secret: "${BOT_SECRET}", tenant: "bots" },
        facts: { user: "body:/from/id" },
      },
      { name: "rest", path: "/*", upstream: "app" },
    ],
  };
}

beforeAll(async () => {
  upstream = await startUpstream(async (request, response) => {
    const { url, headers } = request;
    const echo = JSON.stringify({ url, headers, body: await text(request) });
    response.writeHead(200, { "content-type": "application/json" }).end(echo);
  });
  gateway = await startGateway(policy(), { secrets: { BOT_SECRET } });
  stranger = callerWith(gateway);
});

afterAll(async () => {
  await gateway?.stop();
  upstream.stop();
});

const holderOf = (jwt) => callerWith(gateway, { authorization: `Bearer ${jwt}` });
const at = (address) => callerWith(gateway, { "cf-connecting-ip": address });
const inSeconds = (seconds) => Math.floor(Date.now() / 1000) + seconds;
const headersUpstream = async (caller, path = "/", init = {}) =>
  (await caller.send(path, init)).body.headers;

async function signed(alg, secret) {
  return new SignJWT(decodeJwt(await token("victim")))
    .setProtectedHeader({ alg })
    .sign(new TextEncoder().encode(secret));
}

describe("a JWT", () => {
  it.for([
    ["another audience", () => token("victim", { aud: "other" })],
    ["no audience", () => token("victim", { aud: undefined })],
    ["another issuer", () => token("victim", { iss: "https://other.example.com/" })],
    ["no issuer", () => token("victim", { iss: undefined })],
    ["a past expiry", () => token("victim", { exp: inSeconds(-60) })],
    ["no expiry", () => token("victim", { exp: undefined })],
    ["a future start", () => token("victim", { nbf: inSeconds(120) })],
    ["another secret", () => signed("HS256", `not ${JWT_SECRET}`)],
    ["another algorithm", () => signed("HS512", JWT_SECRET)],
    ["no signature", async () => new UnsecuredJWT(decodeJwt(await token("victim"))).encode()],
    ["no structure", () => "not.a.token"],
    ["no tenant", () => token(undefined)],
    ["an empty tenant", () => token("")],
    ["an object as its tenant", () => token({ id: "victim" })],
    ["a tenant of 257 characters", () => token("t".repeat(257))],
    ["a line break in its tenant", () => token("victim\r\nx-admin: 1")],
    ["a NUL in its tenant", () => token("victim\0")],
  ])("with %s is 401, on a public route too, and costs nobody", async ([, make]) => {
    const caller = holderOf(await make());
    const seenBefore = upstream.seen.length;

    for (const path of ["/", "/public"]) {
      const { status, headers, body } = await caller.send(path);
      expect([status, body.code]).toEqual([401, "unauthorized"]);
      expect(headers["www-authenticate"]).toMatch(/^Bearer/);
    }
    expect(upstream.seen).toHaveLength(seenBefore);
    expect(await holderOf(await token("victim")).remaining("rate")).toBe(100);
  });

  it("may name several audiences", async () => {
    const caller = await callerOn(gateway, "free", { aud: ["other", "gate"] });
    expect(await caller.status("/")).toBe(200);
  });

  it("may come from an issuer whose clock is a little ahead", async () => {
    const caller = await callerOn(gateway, "free", { nbf: inSeconds(3) });
    expect(await caller.status("/")).toBe(200);
  });

  it("stops working when it expires, though it was accepted before", async () => {
    const caller = await callerOn(gateway, "pro", { exp: inSeconds(3) });
    expect(await caller.status("/")).toBe(200);
    await expect.poll(() => caller.status("/"), { interval: 250, timeout: 15_000 }).toBe(401);
  });

  it.for([
    ["the tenants table over the claim", "acme", "single", "pro"],
    ["a pattern in the table over the claim", "trial-7", "pro", "single"],
    ["the claim", "unlisted", "pro", "pro"],
    ["the default when the claim names no plan", "unlisted", "platinum", "free"],
    ["the default when the claim names a built-in property", "unlisted", "constructor", "free"],
  ])("takes its plan from %s", async ([, tenant, claimed, plan]) => {
    const caller = await callerOn(gateway, claimed, { tenant });
    expect((await caller.send("/_sluice/v1/limits")).body.plan).toBe(plan);
  });
});

describe("odd names", () => {
  it.for([
    ["t".repeat(256), "t".repeat(256)],
    ["münchen-東京", "m%C3%BCnchen-%E6%9D%B1%E4%BA%AC"],
    ["__proto__", "__proto__"],
    ["constructor", "constructor"],
    ["../a/b?c#d", "../a/b?c#d"],
    [42, "42"],
  ])("limits odd tenant id %# like any other", async ([tenant, header]) => {
    const caller = await callerOn(gateway, "single", { tenant });
    expect((await headersUpstream(caller))["sluice-tenant"]).toBe(header);
    expect(await caller.status("/")).toBe(429);
  });

  it("keeps tenants apart whose ids differ only in spelling", async () => {
    const names = ["é", "%C3%A9", "e\u0301", "twin", "Twin", "twin ", " twin"];
    const headers = new Set();
    for (const tenant of names) {
      const { status, body } = await (await callerOn(gateway, "single", { tenant })).send("/");
      expect(status, tenant).toBe(200);
      headers.add(body.headers["sluice-tenant"]);
    }
    expect(headers.size).toBe(names.length);
  });

  it("does not fail on half a surrogate pair", async () => {
    const tenant = await callerOn(gateway, "free", { tenant: "a\ud800" });
    const user = await callerOn(gateway, "free", { sub: "a\ud800" });
    expect([200, 401]).toContain(await tenant.status("/"));
    expect([200, 400]).toContain(await user.status("/"));
  });

  it("refuses a user of 257 characters, at no cost", async () => {
    const caller = await callerOn(gateway, "single");
    const refusal = await caller.send(`/facts?user=${"u".repeat(257)}`);
    expect(refusal).toMatchObject({ status: 400, body: { code: "bad_request" } });
    expect(await caller.status(`/facts?user=${"u".repeat(256)}`)).toBe(200);
  });

  it("cannot add a header through a user's name", async () => {
    const caller = await callerOn(gateway, "free");
    const headers = await headersUpstream(caller, "/facts?user=a%0D%0Ax-admin:1");
    expect(headers["sluice-user"]).toBe("a%0D%0Ax-admin:1");
  });
});

describe("the upstream", () => {
  it("hears who is calling from the gateway alone", async () => {
    const caller = await callerOn(gateway, "free");
    const forged = { "sluice-tenant": "acme", "sluice-user": "root", "sluice-anything": "1" };
    const { headers, body } = await caller.send("/", { headers: forged });

    expect(Object.keys(body.headers).filter((name) => name.startsWith("sluice-"))).toEqual([
      "sluice-tenant",
    ]);
    expect(body.headers["sluice-tenant"]).toBe(caller.tenant);
    expect(body.headers["x-request-id"]).toBe(headers["x-request-id"]);
  });

  it.for([
    ["authorization", "bearer "],
    ["x-api-key", ""],
    ["api-key", ""],
    ["x-goog-api-key", ""],
  ])("never sees a credential sent in %s", async ([name, scheme]) => {
    const jwt = await token("sender", { sub: "u-1" });
    const headers = await headersUpstream(callerWith(gateway, { [name]: scheme + jwt }));

    expect(headers).toMatchObject({ "sluice-tenant": "sender", "sluice-user": "u-1" });
    expect(JSON.stringify(headers)).not.toContain(jwt);
  });

  it("never sees a second credential either", async () => {
    const caller = await callerOn(gateway, "free");
    const headers = await headersUpstream(caller, "/", { headers: { "x-api-key": "spare" } });
    expect(headers).not.toHaveProperty("x-api-key");
  });

  it("gets the caller's JWT with forward_auth", async () => {
    const caller = await callerOn(gateway, "free");
    expect(await headersUpstream(caller, "/trusted")).toMatchObject(caller.headers);
  });
});

describe("anonymous callers", () => {
  it("are let in on public routes only", async () => {
    expect(await at("192.0.2.100").status("/")).toBe(401);
    const headers = await headersUpstream(at("192.0.2.100"), "/public");
    expect(headers["sluice-tenant"]).toBe("anonymous:ip:192.0.2.100");
  });

  it("do not include a caller with a token, who pays from its own plan", async () => {
    const caller = await callerOn(gateway, "free");
    expect(await caller.inTurn(2, "/public")).toEqual([200, 200]);
    expect(await caller.remaining("rate")).toBe(98);
  });

  it.for([
    [["2001:db8:7:7::1", "2001:DB8:7:7::beef", "2001:db8:7:7::192.0.2.9", "2001:0db8:7:7:1:2:3:4"]],
    [["2001:db8:7:8::1"]],
    [["2001:db8::1", "2001:db8:0:0:ffff::"]],
    [["192.0.2.5", "::ffff:192.0.2.5", "::ffff:c000:205"]],
    [["::ffff:192.0.2.6"]],
  ])("are one tenant across %j", async ([[first, ...others]]) => {
    expect(await at(first).status("/public")).toBe(200);
    for (const address of others) expect(await at(address).status("/public"), address).toBe(429);
  });

  it("gain nothing from X-Forwarded-For", async () => {
    const statuses = [];
    for (const claimed of ["198.51.100.1", "198.51.100.2", "198.51.100.1:40001"]) {
      statuses.push(await stranger.status("/public", { headers: { "x-forwarded-for": claimed } }));
    }
    expect(statuses).toEqual([200, 429, 429]);
  });

  it("cannot be charged or impersonated by a tenant that takes their name", async () => {
    const name = "anonymous:ip:192.0.2.77";
    const { body } = await (await callerOn(gateway, "single", { tenant: name })).send("/");

    expect(body.headers?.["sluice-tenant"]).not.toBe(name);
    expect(await at("192.0.2.77").status("/public")).toBe(200);
  });
});

describe("facts", () => {
  const post = (body) => ({ method: "POST", body });

  it.for([
    ["header", "/facts?user=q", { headers: { "x-user": "h", cookie: "user=c" } }, "h"],
    ["cookie", "/facts?user=q", { headers: { cookie: "theme=dark; user=c" } }, "c"],
    ["query", "/facts?user=q", post('{"from":{"id":"b"}}'), "q"],
    ["body", "/facts", post('{"from":{"id":77}}'), "77"],
  ])("come from the first source present: the %s", async ([, path, init, user]) => {
    const headers = await headersUpstream(await callerOn(gateway, "free"), path, init);
    expect(headers["sluice-user"]).toBe(user);
  });

  it("leave the body that they were read from as it came", async () => {
    const sent = '{ "from": {"id": "b"},\n "big": 12345678901234567890, "é": 1.0 }';
    const { body } = await (await callerOn(gateway, "free")).send("/facts", post(sent));
    expect(body.body).toBe(sent);
  });

  it("never override a verified claim", async () => {
    const caller = await callerOn(gateway, "each-user", { sub: "verified" });
    expect((await headersUpstream(caller, "/facts?user=a"))["sluice-user"]).toBe("verified");
    expect(await caller.status("/facts?user=b")).toBe(429);
  });
});

describe("a route's own auth", () => {
  const message = (id, secret = BOT_SECRET) => ({
    method: "POST",
    headers: { "x-bot-secret": secret },
    body: JSON.stringify({ from: { id } }),
  });

  it("admits the secret's holder as its tenant, and keeps the secret back", async () => {
    const headers = await headersUpstream(stranger, "/bot", message(1));
    expect(headers).toMatchObject({ "sluice-tenant": "bots", "sluice-user": "1" });
    expect(headers).not.toHaveProperty("x-bot-secret");

    expect(await stranger.status("/bot", message(1))).toBe(429);
    expect(await stranger.status("/bot", message(2))).toBe(200);
  });

  it.for(["", "wrong", BOT_SECRET.slice(0, -1), `${BOT_SECRET}!`])("refuses %j", async (secret) => {
    expect(await stranger.status("/bot", message(3, secret))).toBe(401);
  });

  it("takes no JWT in its place, and opens no other route", async () => {
    expect(await (await callerOn(gateway, "free")).status("/bot")).toBe(401);
    expect(await stranger.status("/", message(4))).toBe(401);
  });
});

describe("with auth.from, other claims and a key for anonymous callers", () => {
  const claims = { tenant: ["/org/id", "https://example.com/org"], user: "email", plan: "tier" };
  const member = () => token(undefined, { org: { id: "org-1" }, email: "a@example.com" });

  beforeAll(() =>
    gateway.crashAndRestart(
      policy({
        from: ["cookie:session", "query:access_token"],
        anonymous_key: "header:x-device",
        jwt: { ...JWT, audience: false, claims },
      }),
    ),
  );

  it("reads a cookie, and removes that one alone", async () => {
    const caller = callerWith(gateway, { cookie: `a=1; session=${await member()}; my_session=2` });
    expect(await headersUpstream(caller)).toMatchObject({
      cookie: "a=1; my_session=2",
      "sluice-tenant": "org-1",
      "sluice-user": "a@example.com",
    });
  });

  it("reads a query parameter, and leaves the others as they were spelled", async () => {
    const jwt = await member();
    const { body } = await stranger.send(
      `/x?a=b%20c&access_token=${jwt}&flag&access%5Ftoken=${jwt}&d=1+2`,
    );
    expect(body.url).toBe("/x?a=b%20c&flag&d=1+2");
  });

  it("reads no other place", async () => {
    expect(await holderOf(await member()).status("/")).toBe(401);
  });

  it("takes the first claim present, and a token without an audience", async () => {
    const jwt = await token("unused", {
      "https://example.com/org": "org-2",
      tier: "pro",
      aud: undefined,
    });
    const { body } = await stranger.send(`/_sluice/v1/limits?access_token=${jwt}`);
    expect(body).toMatchObject({ tenant: "org-2", plan: "pro" });
  });

  it("makes one anonymous tenant of each key, and one of all who lack it", async () => {
    for (const headers of [{ "x-device": "a" }, { "x-device": "d".repeat(5000) }, {}]) {
      expect(await stranger.inTurn(2, "/public", { headers })).toEqual([200, 429]);
    }
  });
});

it("makes one tenant of all anonymous callers with a shared key", async () => {
  await gateway.crashAndRestart(policy({ anonymous: "crowd", anonymous_key: "shared" }));
  expect(await at("192.0.2.201").status("/public")).toBe(200);
  expect(await at("192.0.2.202").status("/public")).toBe(429);
});

it("charges nobody on a public route when there is no anonymous plan", async () => {
  await gateway.crashAndRestart(policy({ anonymous: undefined }));
  expect(await stranger.inTurn(3, "/public")).toEqual([200, 200, 200]);
  expect(await stranger.status("/")).toBe(401);
});
