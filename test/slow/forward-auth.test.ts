import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { useGuide } from "../support/guide.ts";
import { FORWARD_AUTH_GUIDE, missingProxies, startProxy } from "../support/proxies.ts";
import { dial } from "../support/wire.ts";

const SERVICE_TOKEN = "the-service-token-of-the-tests-0123456789";

const missing = missingProxies().join(" or ");
if (missing) {
  if (process.env.REQUIRE_PROXIES) throw new Error(`There is no ${missing} on PATH.`);
  process.stderr.write(`\nSkipped the tests with real proxies: there is no ${missing} on PATH.\n`);
}

describe.skipIf(missing)("with the guide's configuration", () => {
  const echoHeaders = (request, response) => {
    request.resume();
    response.end(JSON.stringify(request.headers));
  };
  const guide = useGuide(FORWARD_AUTH_GUIDE, "The policy", echoHeaders, { SERVICE_TOKEN });

  describe.each(["nginx", "Caddy"])("%s", (name) => {
    let proxy;
    const start = (token) =>
      startProxy(name, {
        gatewayUrl: guide.gateway.directUrl,
        backendUrl: guide.upstream.url,
        token,
      });
    beforeAll(async () => void (proxy = await start(SERVICE_TOKEN)));
    afterAll(() => proxy?.stop());

    async function send(headers, { path = "/orders?page=2", through = proxy, ...init } = {}) {
      const answer = await dial(through.url, path, { headers, ...init }).finished();
      return { ...answer, body: JSON.parse(answer.text) };
    }

    test("answers 200, and then 429 with Retry-After", async () => {
      const { headers, tenant } = await guide.caller("free", { sub: "ann" });
      const before = guide.upstream.seen.length;
      const first = await send(headers, { method: "POST", body: "an order" });
      expect(first).toMatchObject({
        status: 200,
        headers: { ratelimit: expect.stringContaining('"rate";r=2') },
        body: { "sluice-tenant": tenant, "sluice-user": "ann", "content-length": "8" },
      });
      expect([(await send(headers)).status, (await send(headers)).status]).toEqual([200, 200]);

      const refused = await send(headers, { path: "/orders.html", method: "PUT", body: "more" });
      expect(refused).toMatchObject({
        status: 429,
        headers: {
          "content-type": "application/problem+json",
          ratelimit: expect.stringContaining('"rate";r=0'),
          "ratelimit-policy": expect.stringContaining("q=3"),
        },
        body: { code: "rate_limited", "violated-policies": ["rate"] },
      });
      expect(Number(refused.headers["retry-after"])).toBeGreaterThan(0);
      expect(guide.upstream.seen.length - before).toBe(3);
    });

    test("keeps the token from the backend, and a client's own headers from counting", async () => {
      const { headers, tenant } = await guide.caller("free");
      const { status, body } = await send({
        ...headers,
        "sluice-tenant": "forged",
        "sluice-user": "forged",
        "sluice-team": "forged",
        sluice_user: "forged",
        // Each of these would be refused, if the gateway got it.
        "sluice-service-token": "wrong",
        "x-forwarded-uri": "no path",
        "x-forwarded-method": "no method",
      });
      expect([status, body["sluice-tenant"]]).toEqual([200, tenant]);
      expect([body["sluice-user"] ?? "", body["sluice-team"] ?? ""]).toEqual(["", ""]);
      expect(JSON.stringify(body)).not.toMatch(new RegExp(`forged|${SERVICE_TOKEN}`));
    });

    test("names no tenant and no limit where nobody pays", async () => {
      const { status, headers, body } = await send({ "sluice-tenant": "x" }, { method: "OPTIONS" });
      expect([status, headers.ratelimit, body["sluice-tenant"] ?? ""]).toEqual([
        200,
        undefined,
        "",
      ]);
    });

    test("passes other refusals on, and tells whose credentials are wrong", async () => {
      const { headers } = await guide.caller("free");
      expect(await send({ authorization: "Bearer wrong" })).toMatchObject({
        status: 401,
        headers: { "www-authenticate": expect.stringContaining("invalid_token") },
        body: { code: "unauthorized" },
      });
      expect((await send(headers, { path: "/private/../orders" })).status).toBe(400);

      const through = await start("wrong");
      const refused = await send(headers, { through }).finally(through.stop);
      expect(refused).toMatchObject({ status: 403, body: { code: "bad_service_token" } });
    });
  });
});
