import { runInNewContext } from "node:vm";
import { describe, expect, test } from "vitest";
import { readUsageReport } from "../../src/core/cost/usage-report.ts";
import { PROTOCOLS } from "../../src/core/protocols/index.ts";
import { readJsonBody } from "../../src/lib/http/json-body.ts";
import { encode, openPipeline } from "./support/streams.ts";

/** `String` and `Number` throw on it. */
const UNCONVERTIBLE = '{"toString":0}';
const DEEP = "[".repeat(50_000) + "]".repeat(50_000);

test("a report of a million digits is refused, in less than the minutes that backtracking takes", () => {
  const read = () => readUsageReport(`tokens=${"1".repeat(1e6)}x`);
  // A test's own timeout cannot interrupt a pattern.
  expect(runInNewContext("read()", { read }, { timeout: 30_000 }).hadBadFigure).toBe(true);
});

test.each([
  ["a comment", ": ping\n"],
  ["events without one", "data: b\n\ndata: c\n\n"],
])("the last event id is known after a burst that ends on %s", (_, end) => {
  const { pipeline, push } = openPipeline();
  push(`${"id: 1\ndata: a\n\n".repeat(8)}id: 9\ndata: a\n\n${end}`);
  expect(pipeline.measures.lastEventId).toBe("9");
});

describe.each([
  ["an object without a text", UNCONVERTIBLE],
  ["arrays 50,000 deep", DEEP],
])("an event passes unchanged with %s", (_, value) => {
  test.each(
    [
      ["as a choice's output", "openai", `{"choices":[{"delta":${value}}]}`],
      ["as a choice's index", "gemini", `{"candidates":[{"index":${value}}]}`],
      ["as the key of progress", "http", `{"type":"job.progress","jobId":${value}}`],
      ["as the key of an ending", "http", `{"type":"job.failed","jobId":${value}}`],
    ].map(([place, protocol, json]) => ({ place, protocol, json })),
  )("$place", ({ protocol, json }) => {
    const { push, sent } = openPipeline({ protocol, eventBytesMax: 1e6 });
    push(`data: ${json}\n\n`);
    expect(sent() === `data: ${json}\n\n`).toBe(true);
  });
});

describe("a request is described with an object without a text", () => {
  function describeBody(protocol, path, json) {
    const head = { method: "POST", url: new URL(path, "http://gateway"), headers: new Headers() };
    const body = readJsonBody(encode(json.replace("?", UNCONVERTIBLE)), head.headers);
    return PROTOCOLS[protocol].describe(head, body, path);
  }

  test("as a tool's name, which is refused", () => {
    const json = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":?}}';
    expect(describeBody("mcp", "/", json).fault.status).toBe(400);
  });

  test.each([
    [
      "a thinking budget",
      "anthropic",
      "/v1/messages",
      '{"model":"m","thinking":{"budget_tokens":?}}',
    ],
    [
      "a source's type",
      "anthropic",
      "/v1/messages",
      '{"model":"m","messages":[{"source":{"type":?}}]}',
    ],
    [
      "a media type",
      "gemini",
      "/v1/models/m:generateContent",
      '{"contents":[{"inlineData":{"mimeType":?}}]}',
    ],
  ])("as %s", (_, protocol, path, json) => {
    expect(describeBody(protocol, path, json).generation).toMatchObject({
      model: "m",
      thinkingTokens: 0,
    });
  });
});
