import { expect, test } from "vitest";
import { PROTOCOLS } from "../../../../../src/core/protocols/index.ts";
import { UNPREFIXED } from "../../../../../src/core/protocols/protocol.ts";
import { readEvent } from "../../../../../src/core/streams/event.ts";
import { toBytes } from "../../../../../src/lib/util/bytes.ts";
import { describeCall } from "../../../support/llm.ts";

function scan(protocol, answer) {
  const scanner = PROTOCOLS[protocol].createBodyScanner();
  const bytes = toBytes(JSON.stringify(answer));
  for (let at = 0; at < bytes.length; at += 7) scanner.push(bytes.subarray(at, at + 7));
  return scanner;
}

/** All that a stream tells its sink, in order. */
function follow(protocol, events) {
  const told = [];
  const sink = { add: (ids) => told.push(...ids), save: () => told.push("saved") };
  const inspector = PROTOCOLS[protocol].createInspector([], UNPREFIXED, sink);
  for (const event of events)
    inspector.inspect(readEvent(toBytes(`data: ${JSON.stringify(event)}\n\n`), "sse"));
  return told;
}

const named = (name, body) =>
  describeCall(name, body).findings.flatMap(({ providerId }) => providerId ?? []);
const cites = (type, file_id) => ({ content: [{ annotations: [{ type, file_id }] }] });
const result = (type) => ({ type, content: { content: [{ file_id: "f" }] } });
const stopped = (stop_details) => ({ type: "message", stop_details });

// prettier-ignore
test.each([
  ["openai", ["response:r", "item:a", "item:b"], { id: "r", output: [{ id: "a" }, { id: "b", call_id: "c" }] }],
  ["openai", ["item:a", "container:c"], { output: [{ id: "a", container_id: "c" }] }],
  ["openai", ["item:a", "container:c"], { output: [{ id: "a", environment: { container_id: "c" } }] }],
  ["openai", ["item:a", "file:f"], { output: [{ id: "a", ...cites("container_file_citation", "f") }] }],
  ["openai", ["audio:a"], { id: "chat", choices: [{ message: { audio: { id: "a" } } }] }],
  ["anthropic", ["response:m", "container:c"], { type: "message", id: "m", container: { id: "c" } }],
  ["anthropic", ["file:f"], { type: "message", content: [result("bash_code_execution_tool_result")] }],
  ["anthropic", ["token:t"], stopped({ resumption: { token: "t" } })],
  ["anthropic", ["token:t"], stopped({ fallback_credit_token: "t" })],
  ["gemini", ["token:t"], { candidates: [{ continuationToken: "t" }] }],

  // What the caller, the model or a tool chose.
  ["openai", [], { output: [], previous_response_id: "x", conversation: { id: "x" }, metadata: { id: "x" } }],
  ["openai", [], { output: [], tools: [{ container: "x" }], instructions: [{ id: "x" }] }],
  ["openai", [], { output: [{ id: "x", role: "user" }, { id: "y", call_id: "y" }] }],
  ["openai", ["item:a"], { output: [{ id: "a", arguments: { id: "x" }, output: [{ id: "x" }] }] }],
  ["openai", ["item:a"], { output: [{ id: "a", results: [{ file_id: "x" }], ...cites("file_citation", "x") }] }],
  ["openai", ["item:a"], { object: "response.compaction", output: [{ id: "x" }, { id: "a" }] }],
  ["openai", [], { choices: [{ message: { content: '{"id":"x","output":[]}', tool_calls: [{ id: "x" }] } }] }],
  ["openai", [], { id: "x\nresponse:y", output: [{ id: 5 }, { id: "x".repeat(257) }] }],
  ["anthropic", [], { type: "message", content: [result("mcp_tool_result"), { id: "x", input: { container: { id: "x" } } }] }],
  ["anthropic", [], { type: "error", id: "x" }],
])("%s makes %j, in %j", (protocol, ids, answer) => {
  expect(scan(protocol, answer).madeIds()).toEqual(ids);
  expect(follow(protocol, [answer]).filter((it) => it !== "saved")).toEqual(ids);
});

test("a stream's ids are saved at its last event", () => {
  const events = [
    { type: "response.created", response: { id: "r", output: [] } },
    { type: "response.output_item.added", item: { id: "a" } },
    { type: "response.output_text.delta", item_id: "x", delta: "Hi" },
    { type: "response.completed", response: { output: [{ id: "b" }] } },
  ];
  expect(follow("openai", events)).toEqual(["response:r", "item:a", "item:b", "saved"]);
});

test("a large token is the same id in an answer and in a request, and does not crowd out the usage", () => {
  const token = `a${"t".repeat(300_000)}z`;
  const usage = { input_tokens: 5, output_tokens: 7 };
  const scanner = scan("anthropic", { ...stopped({ resumption: { token } }), usage });
  expect(scanner.observedUsage().usage).toMatchObject({ input: 5, output: 7 });
  expect(scanner.madeIds()).toHaveLength(1);
  expect(named("anthropic", { resumption: { token } })).toEqual(scanner.madeIds());
  expect(named("anthropic", { fallback_credit_token: { token } })).toEqual(scanner.madeIds());
  expect(named("anthropic", { resumption: { token: `${token}!` } })).not.toEqual(scanner.madeIds());
});

test("the ids that a request gives its own items are echoes", () => {
  const input = [{ id: "named" }, { id: "written", role: "assistant", content: "Hi" }];
  expect(named("responses", { input })).toEqual(["item:named"]);
  expect(describeCall("responses", { input }).generation.echoes).toEqual(["item:written"]);
});
