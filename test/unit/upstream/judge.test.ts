import { expect, test } from "vitest";
import { judge } from "../../../src/upstream/judge.ts";

const NOW_MS = Date.UTC(2030, 0, 1);
const outcomeOf = (status, headers, body = "") =>
  judge(new Response(null, { status, headers }), body, NOW_MS);

test.each([
  [404, "", "served"],
  [429, '{"error":{"code":"slow_down"}}', "throttled"],
  [429, '{"error":{"code":"insufficient_quota"}}', "unpaid"],
  [429, '{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}', "unpaid"],
  [500, "", "failed"],
  [529, "", "overloaded"],
])("%i %s is %s", (status, body, kind) => {
  expect(outcomeOf(status, {}, body).kind).toBe(kind);
});

test.each([
  [{ "retry-after": "17" }, 17_000],
  [{ "retry-after": "17", "retry-after-ms": "250" }, 250],
  [{ "retry-after": "Tue, 01 Jan 2030 00:00:09 GMT" }, 9000],
  [{ "retry-after": "soon" }, undefined],
])("%j asks for a wait of %s ms", (headers, waitMs) => {
  expect(outcomeOf(429, headers).retryAfterMs).toBe(waitMs);
});

test("the fullest quota counts, and one that is half described does not", () => {
  const headers = {
    "x-ratelimit-limit-requests": "100",
    "x-ratelimit-remaining-requests": "50",
    "anthropic-ratelimit-output-tokens-limit": "8000",
    "anthropic-ratelimit-output-tokens-remaining": "1000",
    "x-ratelimit-limit-tokens": "10",
  };
  expect(outcomeOf(200, headers).quotaUsed).toBe(0.875);
  expect(outcomeOf(200, {}).quotaUsed).toBeUndefined();
});
