import { describe, expect, test } from "vitest";
import { filterList, isShown } from "../../../../../src/core/protocols/llm/model-list.ts";
import {
  errorCodeOf,
  redactError,
  redactErrorEvent,
  withholdAccountError,
} from "../../../../../src/core/protocols/llm/provider-error.ts";
import {
  mayLeaveProvider,
  mayReachProvider,
  searchForProvider,
} from "../../../../../src/core/protocols/llm/provider-headers.ts";
import { readEvent } from "../../../../../src/core/streams/event.ts";
import { toBytes, toText } from "../../../../../src/lib/util/bytes.ts";

const errorOf = (message, fields) => JSON.stringify({ error: { message, ...fields } });

describe("a provider's error", () => {
  test.for([
    ["Incorrect API key: sk-proj-********wxyz.", "Incorrect API key: [redacted]."],
    ["Your key: ****wxyz is invalid", "Your key: [redacted] is invalid"],
    ["Key:\nsk-ant-api03-AbCdEfGhIjKlMnOp", "Key:\n[redacted]"],
    ["Limit reached in organization org-acme on", "Limit reached in organization [redacted] on"],
    ["for your organization (0b5e-41c2) of", "for your organization ([redacted]) of"],
    ["Project `proj_Ab12` has no access", "Project `[redacted]` has no access"],
    [
      "`projects/acme/locations/eu` was not found",
      "`projects/[redacted]/locations/eu` was not found",
    ],
    ["User: arn:aws:iam::1:user/ops is not", "User: [redacted] is not"],
    ["Bad token hunter2hunter2", "Bad token [redacted]"],
  ])("loses the ids in %j", ([message, redacted]) => {
    expect(redactError(errorOf(message), ["hunter2hunter2"])).toBe(errorOf(redacted));
  });

  test("keeps its bytes if it names no account", () => {
    const text =
      '{ "error": { "message": "Your organization must verify user_id in ***bold***" } }';
    expect(redactError(text)).toBe(text);
    expect(withholdAccountError(429, errorOf("Slow down"))).toBe(errorOf("Slow down"));
  });

  test("about the account keeps its codes and its wait, and nothing else", () => {
    const details = [
      { "@type": "type.googleapis.com/google.rpc.ErrorInfo", reason: "RATE_LIMIT_EXCEEDED" },
      { "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: "4s" },
    ];
    const sent = errorOf("Project acme has used 28000. Please try again in 1m4.5s. Visit us.", {
      code: 429,
      details: [{ ...details[0], metadata: { containerInfo: "acme" } }, details[1]],
    });
    const told = withholdAccountError(429, sent);
    const message = "The gateway has reached a limit at the provider. Please try again in 1m4.5s.";
    expect(JSON.parse(told)).toEqual({ error: { message, code: 429, details } });
    expect(errorCodeOf(told)).toBe("RATE_LIMIT_EXCEEDED");
  });

  test.for([
    "No acme",
    '"No acme"',
    '{"error":"acme"}',
    '{"detail":[{"msg":"acme"}]}',
    '[{"error":{"message":"acme"}}]',
    '["acme"]',
  ])("of 401 is withheld in the shape %s", (text) => {
    expect(withholdAccountError(401, text)).not.toContain("acme");
  });

  test("in a stream loses its ids, and a model's words do not", () => {
    const event = (data) => `event: e\ndata: ${JSON.stringify(data)}\n\n`;
    const redact = (data) => redactErrorEvent(readEvent(toBytes(event(data)), "sse"));
    const failed = (id) => ({ response: { output: "org-chart", error: { message: `in ${id}` } } });
    expect(toText(redact(failed("org-acme")))).toBe(event(failed("[redacted]")));
    expect(redact({ delta: "org-acme", error: null })).toBeUndefined();
  });
});

describe("a header", () => {
  const crosses = (name) => [mayReachProvider, mayLeaveProvider].map((may) => may(name, new Set()));

  // prettier-ignore
  test.for([
    "openai-project", "openai_organization", "anthropic-user-profile-id", "x-goog-user-project",
    "x-vertex-ai-llm-request-type", "x-ms-oai-image-generation-deployment", "ocp-apim-subscription-key",
    "cf-aig-cache-key", "x-litellm-tags", "x-hf-bill-to", "x-acme-org-id", "x-acme-workspace", "api-key",
    "authorization", "cookie", "set-cookie", "x-http-method-override", "x-forwarded-host", "range",
  ])("named %s does not cross", (name) => {
    expect(crosses(name)).toEqual([false, false]);
  });

  // prettier-ignore
  test.for([
    "accept", "content-type", "user-agent", "origin", "traceparent", "baggage", "x-trace-id", "x-app",
    "x-stainless-timeout", "x-server-timeout", "http-referer", "retry-after-ms", "x-should-retry",
  ])("named %s crosses", (name) => {
    expect(crosses(name)).toEqual([true, true]);
  });
});

test("a query keeps only what is listed, and hides nothing behind a semicolon", () => {
  const search = "?alt=sse&%24userProject=p&quotaUser=q&region=eu&beta=true;key=k";
  expect(searchForProvider(search, new Set(["query:region"]))).toBe(
    "?alt=sse&region=eu&beta=true%3Bkey=k",
  );
});

describe("a model", () => {
  test.for([
    [undefined, { id: "gpt-4o" }, true],
    [undefined, { id: "ft:gpt-4o:acme::1" }, false],
    [undefined, { id: "curie:ft-acme-2023" }, false],
    [undefined, { name: "tunedModels/mine" }, false],
    [undefined, { name: "projects/1/locations/eu/models/7" }, false],
    [undefined, { id: "sql", parent: "llama" }, false],
    [undefined, { id: "mine", owned_by: "org-acme" }, false],
    [["*"], { id: "ft:gpt-4o:acme::1" }, false],
    [["gpt-4o*"], { id: "gpt-4o.ft-1" }, false],
    [["ft:gpt-4o:acme:*"], { id: "ft:gpt-4o:acme::1" }, true],
    [["sql"], { id: "sql", parent: "llama" }, true],
    [["gemini-*"], { name: "models/gemini-3" }, true],
    [["gemini-*"], { name: "publishers/google/models/gemini-3" }, true],
    [["gemini-*"], { name: "models/imagen-4" }, false],
  ])("under %j, as %j, is shown: %s", ([patterns, entry, expected]) => {
    expect(isShown(patterns, entry)).toBe(expected);
  });

  test("is filtered out of every list in an answer, and out of its cursors", () => {
    const [a, b] = [{ id: "a" }, { id: "b" }];
    expect(filterList(["a"], [a, b])).toEqual([a]);
    expect(filterList(["a"], { data: [a, b], models: [{ name: "b" }], last_id: "b" })).toEqual({
      data: [a],
      models: [],
      first_id: "a",
      last_id: "a",
    });
  });
});
