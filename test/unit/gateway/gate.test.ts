import { Hono } from "hono";
import { expect, test, vi } from "vitest";
import { acquire } from "../../../src/gateway/acquire.ts";
import { createGate } from "../../../src/gateway/gate.ts";
import { proxy } from "../../../src/gateway/proxy/proxy.ts";
import { answer, openGateway, SHED, untilDone } from "../support/gateway.ts";

const ORIGIN = "https://app.example.com";

/** Sends one request through the gate as a Hono middleware, with `handlers` behind it. */
function send({ gateway }, request, env = {}, handlers = []) {
  vi.spyOn(console, "log").mockImplementation(() => {});
  const app = new Hono().use(createGate(() => gateway, {})).all("*", ...handlers, proxy);
  return untilDone(Promise.resolve(app.fetch(request, env, { waitUntil() {} })));
}

test("a preflight for a job allows the method and the headers that it asks about", async () => {
  const rig = openGateway({ route: `jobs = true\ncors = { origins = ["${ORIGIN}"] }` });
  const headers = {
    origin: ORIGIN,
    "access-control-request-method": "DELETE",
    "access-control-request-headers": "authorization",
  };
  const request = new Request("http://gateway/_sluice/v1/jobs/1", { method: "OPTIONS", headers });
  const response = await send(rig, request);
  expect(Object.fromEntries(response.headers)).toMatchObject({
    "access-control-allow-origin": ORIGIN,
    "access-control-allow-methods": "DELETE",
    "access-control-allow-headers": "authorization",
    "access-control-max-age": "7200",
  });
});

test("no retry goes around middleware that answers with a network error", async () => {
  const rig = openGateway({ route: "public = true", main: "retries = 1" });
  const MAIN = { fetch: vi.fn(async () => answer(200)) };
  const response = await send(rig, new Request("http://gateway/"), { MAIN }, [
    () => Response.error(),
  ]);
  expect([response.status, MAIN.fetch.mock.calls.length]).toEqual([502, 0]);
});

test("the gate's own time leaves out a wait in the queue before a fallback", async () => {
  const route = 'fallback = [{ upstream = "spare" }]';
  const tickets = [];
  const rig = openGateway({ route }, { tickets });
  tickets.push(new Promise((resolve) => setTimeout(resolve, 3000, SHED)));
  await rig.proxy();
  expect(rig.calls.send).toMatchObject([{ atMs: rig.scope.startedAtMs + 3000 }]);
  expect(rig.scope.notes.decidedAtMs).toBe(rig.scope.startedAtMs);
});

test("work whose user is its session gives the tenant's object a pseudonym to log", async () => {
  const rig = openGateway();
  vi.spyOn(console, "log").mockImplementation(() => {});
  const work = { tenant: "acme", user: "secret", session: "secret" };
  const permit = await acquire(rig.gateway, { waitUntil() {} }, work);
  await permit[Symbol.asyncDispose]();
  expect(rig.calls.acquire).toMatchObject([{ loggedUser: expect.stringMatching(/^#/) }]);
});
