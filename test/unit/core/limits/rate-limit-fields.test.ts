import { expect, test } from "vitest";
import { appendRateLimitFields } from "../../../../src/core/limits/rate-limit-fields.ts";

function policyOf(fields) {
  const headers = new Headers();
  const status = { name: "rate", meter: "requests", limit: 10, periodMs: 1000, remaining: 1 };
  appendRateLimitFields(headers, [{ ...status, ...fields }]);
  return headers.get("ratelimit-policy");
}

test("limits that share a name each get their own RateLimit-Policy, every time", () => {
  const forms = [{}, { limit: 20 }, { periodMs: 60_000 }, { meter: "tokens" }];
  const items = ["q=10;w=1", "q=20;w=1", "q=10;w=60", 'q=10;qu="tokens";w=1'];
  expect([...forms, ...forms].map(policyOf)).toEqual(
    [...items, ...items].map((it) => `"rate";${it}`),
  );
});
