import { expect, test } from "vitest";
import { describeAt, describeCall } from "../../../support/llm.ts";

const tokensOf = (name, body) => describeCall(name, body).generation.inputTokens;

const LONG = "word ".repeat(5000);
const SEALED = "Zm9v+9Ab".repeat(1500);
const user = (content = "Hi") => ({ role: "user", content });
const assistant = (...content) => ({ role: "assistant", content });
const reasoning = { type: "reasoning", id: "rs_1", encrypted_content: SEALED };
const thought = { role: "model", parts: [{ functionCall: {}, thought_signature: SEALED }] };
const parts = (part) => ({ role: "user", parts: [part] });
const deferred = { name: "f", description: LONG, defer_loading: true };
const loads = { type: "tool_result", content: [{ type: "tool_reference", tool_name: "f" }] };

// prettier-ignore
test.each([
  ["Claude's instructions for tools", 450, 600, "anthropic", { model: "claude-1", tools: [{ name: "f" }] }],
  ["the same behind a router", 450, 600, "chat", { model: "anthropic/claude-1", tools: [{ name: "f" }] }],
  ["a tool that the provider runs", 2000, 2050, "responses", { tools: [{ type: "web_search" }] }],
  ["a signature", 0, 50, "anthropic", { messages: [assistant({ type: "thinking", thinking: "So.", signature: SEALED })] }],
  ["sealed reasoning of this turn", 1500, 2500, "responses", { input: [user(), reasoning] }],
  ["sealed reasoning of an earlier turn", 0, 50, "responses", { input: [user(), reasoning, user()] }],
  ["a thought before a tool's result", 1500, 2500, "gemini", { contents: [thought, parts({ functionResponse: {} })] }],
  ["a thought before the user's words", 0, 50, "gemini", { contents: [thought, parts({ text: "Hi" })] }],
  ["history before a summary", 0, 50, "anthropic", { messages: [user(LONG), assistant({ type: "compaction", content: "Words." }), user()] }],
  ["history before a failed summary", 5000, 7000, "anthropic", { messages: [user(LONG), assistant({ type: "compaction", content: null })] }],
  ["compacted items", 1500, 2500, "responses", { input: [assistant(LONG), { type: "compaction", encrypted_content: SEALED }, user()] }],
  ["a deferred tool", 0, 50, "anthropic", { tools: [deferred], messages: [user()] }],
  ["a deferred tool that was loaded", 5000, 7000, "anthropic", { tools: [deferred], messages: [user([loads])] }],
  ["a document", 4000, 4050, "chat", { messages: [user([{ type: "document_url", document_url: SEALED }])] }],
  ["an image in a part of an unknown type", 1600, 1650, "responses", { input: [{ type: "image", url: `data:image/png;base64,${SEALED}` }] }],
  ["text that looks like an attachment", 5000, 7000, "chat", { messages: [user(`data:image/png;base64,${LONG}`)] }],
  ["a signature among a tool's arguments", 5000, 7000, "anthropic", { messages: [assistant({ type: "tool_use", input: { signature: LONG } })] }],
  ["a template's documents", 5000, 7000, "chat", { documents: [{ type: LONG }] }],
])("%s: %i to %i tokens", (_, least, most, name, body) => {
  expect(tokensOf(name, body)).toBeGreaterThanOrEqual(least);
  expect(tokensOf(name, body)).toBeLessThanOrEqual(most);
});

test("sealed text counts by its whole length in a body that is abridged", () => {
  const input = [{ ...reasoning, encrypted_content: SEALED.repeat(100) }];
  expect(tokensOf("responses", { input })).toBeGreaterThan(150_000);
});

test("Vertex AI does not count a thought's signature", () => {
  const path = "/v1/publishers/google/models/m:generateContent";
  const { generation } = describeAt("gemini", path, { contents: [thought] });
  expect(generation.inputTokens).toBeLessThan(50);
});
