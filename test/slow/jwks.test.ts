import { decodeJwt, exportJWK, exportSPKI, generateKeyPair, SignJWT } from "jose";
import { afterAll, beforeAll, expect, it } from "vitest";
import { callerWith, tally } from "../support/caller.ts";
import { JWT, startGateway, token } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";

const REFETCH_GAP_MS = 5000;
const PAST_THE_GAP = { interval: 200, timeout: 4 * REFETCH_GAP_MS };

async function keyPair(alg, kid) {
  const { publicKey, privateKey } = await generateKeyPair(alg, { extractable: true });
  return { alg, kid, publicKey, privateKey, jwk: { ...(await exportJWK(publicKey)), kid, alg } };
}

const rsa = await keyPair("RS256", "rsa");
const curve = await keyPair("ES256", "curve");
const next = await keyPair("ES256", "next");
const unpublished = await keyPair("ES256", "unpublished");

let gateway;
let upstream;
let issuer;
/** What the issuer serves; nothing during an outage. */
let published;

beforeAll(async () => {
  upstream = await startUpstream();
  issuer = await startUpstream((_request, response) => {
    if (!published) return response.writeHead(500).end("down");
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ keys: published.map(({ jwk }) => jwk) }));
  });
  gateway = await startGateway({
    auth: {
      default_plan: "free",
      jwt: { jwks: `${issuer.url}/jwks.json`, issuer: JWT.issuer, audience: JWT.audience },
    },
    plans: { free: { limits: { rate: { requests: "1000/s" } } } },
    upstreams: { app: { url: upstream.url } },
    routes: [{ name: "all", path: "/*", upstream: "app" }],
  });
});

afterAll(async () => {
  await gateway?.stop();
  upstream.stop();
  issuer.stop();
});

async function restartWith(keys) {
  published = keys;
  await gateway.crashAndRestart();
  issuer.seen.length = 0;
}

async function holderOf({ alg, kid, privateKey }, { header, claims } = {}) {
  const jwt = await new SignJWT(decodeJwt(await token("acme", claims)))
    .setProtectedHeader({ alg, kid, ...header })
    .sign(privateKey);
  return callerWith(gateway, { authorization: `Bearer ${jwt}` });
}

const statusWith = async (key, options) => (await holderOf(key, options)).status("/");

it("admits a crowd that arrives before any key is known, on one fetch", async () => {
  await restartWith([rsa, curve]);
  expect(tally(await (await holderOf(rsa)).atOnce(30, "/"))).toEqual({ 200: 30 });
  expect(await statusWith(curve)).toBe(200);
  expect(issuer.seen).toHaveLength(1);
});

it("takes a published key's word only with the right algorithm and claims", async () => {
  await restartWith([rsa, curve]);
  const publicKeyAsSecret = new TextEncoder().encode(await exportSPKI(rsa.publicKey));

  expect({
    genuine: await statusWith(rsa),
    publicKeyAsSecret: await statusWith({
      alg: "HS256",
      kid: "rsa",
      privateKey: publicKeyAsSecret,
    }),
    borrowedKid: await statusWith({ ...unpublished, kid: "curve" }),
    kidOfAnotherType: await statusWith({ ...curve, kid: "rsa" }),
    ownKeyInHeader: await statusWith(unpublished, { header: { jwk: unpublished.jwk } }),
    ownKeyAddress: await statusWith(unpublished, { header: { jku: `${issuer.url}/own.json` } }),
    otherIssuer: await statusWith(rsa, { claims: { iss: "https://other.example.com/" } }),
    otherAudience: await statusWith(rsa, { claims: { aud: "other" } }),
    expired: await statusWith(rsa, { claims: { exp: 1 } }),
  }).toEqual({
    genuine: 200,
    publicKeyAsSecret: 401,
    borrowedKid: 401,
    kidOfAnotherType: 401,
    ownKeyInHeader: 401,
    ownKeyAddress: 401,
    otherIssuer: 401,
    otherAudience: 401,
    expired: 401,
  });
  expect(issuer.seen.map(({ url }) => url)).not.toContain("/own.json");
});

it("does not let unknown key ids drive requests to the issuer", async () => {
  await restartWith([curve]);
  const startMs = Date.now();
  for (let index = 0; index < 40; index++) {
    expect(await statusWith({ ...unpublished, kid: `guess-${index}` })).toBe(401);
  }
  expect(issuer.seen.length).toBeLessThanOrEqual(1 + (Date.now() - startMs) / REFETCH_GAP_MS);
});

it("learns a new key, and forgets the one that was withdrawn", async () => {
  await restartWith([curve]);
  const old = await holderOf(curve);
  expect(await old.status("/")).toBe(200);

  published = [next];
  await expect.poll(() => statusWith(next), PAST_THE_GAP).toBe(200);
  expect(await old.status("/")).toBe(401);
});

it("keeps the last good keys through an outage", async () => {
  await restartWith([curve]);
  expect(await statusWith(curve)).toBe(200);

  published = undefined;
  const fetchesAfterUnknownKey = async () => {
    await statusWith(next);
    return issuer.seen.length;
  };
  await expect.poll(fetchesAfterUnknownKey, PAST_THE_GAP).toBe(2);
  expect(await statusWith(curve, { claims: { sub: "not seen before" } })).toBe(200);
});

it("answers 503 until it has had keys, without hammering the issuer", async () => {
  await restartWith(undefined);
  const caller = await holderOf(curve);
  const startMs = Date.now();

  expect(tally(await caller.inTurn(10, "/"))).toEqual({ 503: 10 });
  expect((await caller.send("/")).headers["retry-after"]).toMatch(/^\d+$/);
  expect(issuer.seen.length).toBeLessThanOrEqual(1 + (Date.now() - startMs) / REFETCH_GAP_MS);

  published = [curve];
  await expect.poll(() => caller.status("/"), PAST_THE_GAP).toBe(200);
});
