import { createExecutionContext } from "cloudflare:test";
import { SignJWT } from "jose";
import { afterEach, describe, expect, test, vi } from "vitest";
import app, { SECRET } from "./worker.ts";

const sign = (secret) =>
  new SignJWT({ tenant_id: "acme" })
    .setProtectedHeader({ alg: "HS256" })
    .setExpirationTime("1h")
    .sign(new TextEncoder().encode(secret));

const LOST = new Error("Network connection lost.");
const OVERLOADED = Object.assign(new Error("Durable Object is overloaded."), { overloaded: true });

afterEach(() => vi.restoreAllMocks());

/** One request through the gate, whose every object call fails with `error`. */
async function call(path, error, { secret = SECRET, answer = () => new Response("served") } = {}) {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  const fail = () => Promise.reject(error);
  const get = () => ({ acquire: fail, acquireStream: fail, enter: fail, recordUsage: fail });
  const TENANT = { idFromName: () => ({}), get, getByName: get };
  const ANSWER = vi.fn(answer);
  const headers = secret ? { authorization: `Bearer ${await sign(secret)}` } : {};

  const response = await app.request(
    path,
    { headers },
    { TENANT, ANSWER },
    createExecutionContext(),
  );
  const body = new TextDecoder().decode(await response.arrayBuffer());
  await vi.waitFor(() => expect(log.mock.calls.join()).toContain('"event":"request"'));
  return {
    status: response.status,
    retryAfter: response.headers.get("retry-after"),
    body,
    upstreamCalls: ANSWER.mock.calls.length,
    logged: log.mock.calls
      .map(([line]) => JSON.parse(line))
      .filter(({ event }) => event === "request"),
  };
}

describe("when the tenant's object fails", () => {
  test.each([
    ["a route refuses by default", "/strict", LOST, "limiter_unavailable"],
    ["from overload, a route refuses", "/strict", OVERLOADED, "overloaded"],
    ['from overload, on_error = "admit" refuses too', "/lenient", OVERLOADED, "overloaded"],
    ["the limits cannot be read", "/_sluice/v1/limits", LOST, "limiter_unavailable"],
  ])("%s", async (_, path, error, code) => {
    const result = await call(path, error);
    expect(result).toMatchObject({ status: 503, retryAfter: "1", upstreamCalls: 0 });
    expect(JSON.parse(result.body).code).toBe(code);
    expect(result.body).not.toContain(error.message);
  });

  test('on_error = "admit" lets the request through, and logs that it went unlimited', async () => {
    expect(await call("/lenient", LOST)).toMatchObject({
      status: 200,
      body: "served",
      logged: [{ outcome: "ok", unlimited: true, cause: expect.stringContaining(LOST.message) }],
    });
  });

  test('on_error = "admit" still conflates a stream', async () => {
    const progress = (percent) => `event: job.progress\ndata: {"jobId":1,"percent":${percent}}\n\n`;
    const headers = { "content-type": "text/event-stream" };
    const answer = () => new Response([1, 2, 3].map(progress).join(""), { headers });
    const { body } = await call("/lenient", LOST, { answer });
    expect(body.replaceAll(": ping\n", "")).toBe(progress(1) + progress(3));
  });

  test.each([
    ["no token", ""],
    ["a token with another signature", `not-${SECRET}`],
  ])('on_error = "admit" still refuses %s', async (_, secret) => {
    expect(await call("/lenient", LOST, { secret })).toMatchObject({
      status: 401,
      upstreamCalls: 0,
    });
  });
});
