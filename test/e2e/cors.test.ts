import { expect, test } from "vitest";
import { SSE } from "../support/events.ts";
import { useRig } from "../support/rig.ts";
import { dial } from "../support/wire.ts";

const APP = "https://app.example";
const headers = { origin: APP };
const cors = { origins: [APP], credentials: true };

const rig = useRig(() => ({
  plans: { test: { limits: { rate: { requests: "1/h" } } } },
  routes: [
    { name: "app", path: "/app", upstream: "mock", cors },
    { name: "posts", path: "/posts", upstream: "mock", cors, when: { method: "POST" } },
    { name: "anyone", path: "/anyone", upstream: "mock", cors: { origins: ["*"] } },
    { name: "plain", path: "/plain", upstream: "mock" },
  ],
}));

function preflight(path, { origin = APP, method = "POST", names = "authorization" } = {}) {
  const asked = {
    origin,
    "access-control-request-method": method,
    "access-control-request-headers": names,
  };
  return dial(rig.gateway.directUrl, path, { method: "OPTIONS", headers: asked }).finished();
}

const listed = (field = "") => field.toLowerCase().split(/\s*,\s*/);
const ALLOWED = { "access-control-allow-origin": APP, "access-control-allow-credentials": "true" };

test("preflights need no credentials, cost nothing and never reach the upstream", async () => {
  const caller = await rig.caller();
  const post = () => caller.send("/app", { method: "POST", headers });
  const ask = () => preflight("/app");
  const answers = [];
  for (const step of [ask, ask, ask, post, post, ask]) answers.push(await step());
  expect(answers.map(({ status }) => status)).toEqual([204, 204, 204, 200, 429, 204]);
  for (const answer of answers) expect(answer.headers).toMatchObject(ALLOWED);
  expect(rig.upstream.seen.filter(({ method }) => method === "OPTIONS")).toEqual([]);
});

test("a page can read the limit on an admitted response, and the wait on a refusal", async () => {
  const caller = await rig.caller();
  const exposed = async () =>
    listed((await caller.send("/app", { headers })).headers["access-control-expose-headers"]);
  expect(await exposed()).toEqual(
    expect.arrayContaining(["ratelimit", "ratelimit-policy", "x-request-id"]),
  );
  expect(await exposed()).toEqual(expect.arrayContaining(["retry-after", "retry-after-ms"]));
});

test("a preflight allows the method and headers that it asks for", async () => {
  const names = "authorization, content-type, last-event-id";
  const answer = await preflight("/app", { method: "DELETE", names });
  expect(listed(answer.headers["access-control-allow-methods"])).toContain("delete");
  expect(listed(answer.headers["access-control-allow-headers"])).toEqual(
    expect.arrayContaining(listed(names)),
  );
  expect(answer.headers).toHaveProperty("x-request-id");
});

test("a preflight finds the route of the method that it asks about", async () => {
  expect(await preflight("/posts")).toMatchObject({ status: 204, headers: ALLOWED });
});

test.each([
  "https://other.example",
  "https://app.example.other.example",
  "http://app.example",
  "null",
])("the origin %s is not allowed, even if the upstream allows it", async (origin) => {
  const caller = await rig.caller();
  const { client, response } = await caller.call("/app", { headers: { origin } });
  response.writeHead(200, { "access-control-allow-origin": "*" }).end();
  for (const answer of [await client.finished(), await preflight("/app", { origin })]) {
    expect(answer.headers).not.toHaveProperty("access-control-allow-origin");
  }
});

test("a page can read a 401 and a 502", async () => {
  const unauthorized = await dial(rig.gateway.directUrl, "/app", { headers }).finished();
  expect(unauthorized).toMatchObject({ status: 401, headers: ALLOWED });

  const caller = await rig.caller();
  const { client, response } = await caller.call("/app", { method: "POST", headers });
  response.socket.resetAndDestroy();
  expect(await client.finished()).toMatchObject({ status: 502, headers: ALLOWED });
});

test("a stream allows the origin", async () => {
  const caller = await rig.caller();
  const { client } = await caller.stream("/app", { headers });
  expect((await client.head).headers).toMatchObject({ ...ALLOWED, "content-type": SSE });
});

test("the upstream's Vary and exposed headers are kept, and the origin is allowed once", async () => {
  const caller = await rig.caller();
  const { client, response } = await caller.call("/app", { headers });
  response.setHeader("vary", "Accept-Language");
  response.setHeader("access-control-allow-origin", "*");
  response.setHeader("access-control-expose-headers", "X-Total");
  response.setHeader("x-total", "3");
  response.end();
  const answer = await client.finished();
  expect(answer.headers).toMatchObject(ALLOWED);
  expect(listed(answer.headers.vary)).toEqual(
    expect.arrayContaining(["accept-language", "origin"]),
  );
  expect(listed(answer.headers["access-control-expose-headers"])).toContain("x-total");
});

test("a wildcard allows any origin, without credentials", async () => {
  const answer = await preflight("/anyone");
  expect(["*", APP]).toContain(answer.headers["access-control-allow-origin"]);
  expect(answer.headers).not.toHaveProperty("access-control-allow-credentials");
});

test("an OPTIONS request that is no preflight is gated like any other", async () => {
  const anonymous = await dial(rig.gateway.directUrl, "/app", {
    method: "OPTIONS",
    headers,
  }).finished();
  expect(anonymous.status).toBe(401);
});

test("a route without cors leaves those headers to the upstream", async () => {
  const caller = await rig.caller();
  const { client, response } = await caller.call("/plain", { headers });
  response.writeHead(200, { "access-control-allow-origin": "*" }).end();
  const names = Object.entries((await client.finished()).headers);
  expect(names.filter(([name]) => name.startsWith("access-control-"))).toEqual([
    ["access-control-allow-origin", "*"],
  ]);
});
