import { errors, exportJWK, generateKeyPair } from "jose";
import { expect, test, vi } from "vitest";
import {
  Jwks,
  KEYS_FRESH_MS,
  KeysUnavailable,
  REFETCH_INTERVAL_MS,
} from "../../../src/auth/jwks.ts";

const jwk = await exportJWK((await generateKeyPair("ES256")).publicKey);
const serving =
  (...kids) =>
  () =>
    Response.json({ keys: kids.map((kid) => ({ ...jwk, kid })) });
const FOUND = { type: "public" };

function openIssuer(answer) {
  const ports = { fetch: vi.fn(async () => answer()), nowMs: vi.fn(), onFailure: vi.fn() };
  const jwks = new Jwks("https://id.example.com/jwks.json", ports);
  const keyAt = (nowMs, kid) => {
    ports.nowMs.mockReturnValue(nowMs);
    return jwks.keyFor({ alg: "ES256", kid });
  };
  return { ...ports, keyAt };
}

test("keys are kept for ten minutes, and then a withdrawn one stops working", async () => {
  const { fetch, keyAt } = openIssuer(serving("old"));
  await keyAt(0, "old");
  fetch.mockImplementation(serving("new"));
  expect(await keyAt(KEYS_FRESH_MS, "old")).toMatchObject(FOUND);
  expect(fetch).toHaveBeenCalledTimes(1);
  await expect(keyAt(KEYS_FRESH_MS + 1, "old")).rejects.toThrow(errors.JWKSNoMatchingKey);
});

test("an unknown kid fetches the keys again, at most once in five seconds", async () => {
  const { fetch, keyAt } = openIssuer(serving("old"));
  await keyAt(0, "old");
  fetch.mockImplementation(serving("old", "new"));
  await expect(keyAt(REFETCH_INTERVAL_MS - 1, "new")).rejects.toThrow(errors.JWKSNoMatchingKey);
  expect(await keyAt(REFETCH_INTERVAL_MS, "new")).toMatchObject(FOUND);
  expect(fetch).toHaveBeenCalledTimes(2);
});

test("callers that arrive together share one fetch", async () => {
  const { fetch, keyAt } = openIssuer(serving("a"));
  const keys = await Promise.all(Array.from({ length: 20 }, () => keyAt(0, "a")));
  expect(keys).toMatchObject(keys.map(() => FOUND));
  expect(fetch).toHaveBeenCalledTimes(1);
});

test("a refresh that hangs holds up nobody else whose key is known", async () => {
  const { fetch, keyAt } = openIssuer(serving("a"));
  await keyAt(0, "a");
  fetch.mockReturnValue(new Promise(() => {}));
  void keyAt(2 * KEYS_FRESH_MS, "a");
  expect(await keyAt(2 * KEYS_FRESH_MS, "a")).toMatchObject(FOUND);
});

test.each([
  ["an error status", () => new Response(null, { status: 500 })],
  ["a web page", () => new Response("<html>")],
  ["JSON that is no key set", () => Response.json({ error: "down" })],
  ["a lost connection", () => Promise.reject(new Error("reset"))],
])("the last good keys outlive %s, which is reported and not hammered", async (_, outage) => {
  const { fetch, onFailure, keyAt } = openIssuer(serving("a"));
  await keyAt(0, "a");
  fetch.mockImplementation(outage);
  expect(await keyAt(9 * KEYS_FRESH_MS, "a")).toMatchObject(FOUND);
  expect(await keyAt(9 * KEYS_FRESH_MS + REFETCH_INTERVAL_MS - 1, "a")).toMatchObject(FOUND);
  expect(onFailure).toHaveBeenCalledTimes(1);
});

test("with no keys ever fetched it says so, and recovers", async () => {
  const { fetch, keyAt } = openIssuer(() => new Response(null, { status: 500 }));
  await expect(keyAt(0, "a")).rejects.toThrow(KeysUnavailable);
  fetch.mockImplementation(serving("a"));
  expect(await keyAt(REFETCH_INTERVAL_MS, "a")).toMatchObject(FOUND);
});

test("a fetch that was cancelled with its request does not stop later ones", async () => {
  const { fetch, keyAt } = openIssuer(serving("old"));
  await keyAt(0, "old");
  fetch.mockImplementation(() => new Promise(() => {}));
  void keyAt(KEYS_FRESH_MS + 1, "old");
  fetch.mockImplementation(serving("new"));
  await expect(keyAt(2 * KEYS_FRESH_MS, "old")).rejects.toThrow(errors.JWKSNoMatchingKey);
});
