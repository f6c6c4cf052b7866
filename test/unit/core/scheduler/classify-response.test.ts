import { expect, test } from "vitest";
import { canRepeat, classifyResponse } from "../../../../src/core/scheduler/classify-response.ts";
import { refusalOfEdgeError } from "../../../../src/core/scheduler/edge-errors.ts";

const NOW_MS = Date.UTC(2030, 0, 1);
const outcomeOf = (status, headers, body = "", isOperators = false) =>
  classifyResponse(new Response(null, { status, headers }), body, NOW_MS, isOperators);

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

const errorOf = (error) => JSON.stringify({ error }, null, 2);

test.each([
  [401, {}],
  [402, {}],
  [400, { message: "Your credit balance is too low to access the Anthropic API." }],
  [400, { message: "You have reached your specified workspace API usage limits." }],
  [400, { code: "billing_hard_limit_reached" }],
  [400, { code: 400, details: [{ reason: "API_KEY_INVALID" }] }],
  [403, { code: 403, details: [{ reason: "CONSUMER_SUSPENDED" }] }],
  [403, { message: "Your API key was reported as leaked. Please use another API key." }],
])("%i %j is unpaid on the operator's account, and on no other", (status, error) => {
  expect(outcomeOf(status, {}, errorOf(error), true).kind).toBe("unpaid");
  expect(outcomeOf(status, {}, errorOf(error)).kind).toBe("served");
});

test.each([
  [400, { message: "Unknown parameter", param: "invalid_api_key" }],
  [400, { message: 'Bad input: {"reason":"API_KEY_INVALID"}' }],
  [400, { message: "Unknown model: Your credit balance is too low" }],
  [403, { message: "Your input was flagged" }],
])("%i %j is the caller's own mistake", (status, error) => {
  expect(outcomeOf(status, {}, errorOf(error), true).kind).toBe("served");
});

test("Google's wait is read from the body, unless a header gives one", () => {
  const details = [{ "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: "43.25s" }];
  const body = errorOf({ message: "You exceeded your current quota", details });
  expect(outcomeOf(429, {}, body, true)).toMatchObject({ kind: "throttled", retryAfterMs: 43_250 });
  expect(outcomeOf(429, { "retry-after": "2" }, body).retryAfterMs).toBe(2000);
});

test.each([
  ["6m0s", 360_000],
  ["1h2m3.5s", 3_723_500],
  ["20ms", 20],
  ["1.5", 1500],
  ["2030-01-01T00:00:09Z", 9000],
  [String(NOW_MS / 1000 + 7), 7000],
  ["soon", undefined],
])("a quota's reset of %s is in %s ms", (reset, resetMs) => {
  const headers = {
    "x-ratelimit-limit-requests": "100",
    "x-ratelimit-remaining-requests": "50",
    "x-ratelimit-reset-requests": reset,
  };
  expect(outcomeOf(200, headers).quotas).toEqual([{ used: 0.5, resetMs }]);
});

test.each([
  [520, "upstream_unreachable", false],
  [521, "upstream_unreachable", true],
  [522, "upstream_unreachable", false],
  [523, "upstream_unreachable", true],
  [524, "upstream_timeout", false],
  [525, "upstream_unreachable", true],
  [526, "upstream_unreachable", true],
  [530, "upstream_unreachable", true],
])("Cloudflare's %i is %s, and a POST may be sent again: %s", (status, code, isSafe) => {
  const refusal = refusalOfEdgeError(status);
  expect(refusal.code).toBe(code);
  expect(canRepeat({ method: "POST", headers: new Headers() }, refusal)).toBe(isSafe);
});
