import { GoogleGenAI } from "@google/genai";
import { expect, onTestFinished, test, vi } from "vitest";
import { createHeartbeat } from "../../../../../src/core/protocols/heartbeat.ts";

const BEAT = Symbol("beat");
const TEXT = 'data: {"candidates":[]}\r\n\r\n';
const LAST = 'data: {"candidates":[{"finishReason": "STOP"}]}\r\n\r\n';
const NO_TEXT = 'data: {"candidates":[{"content":{"role":"model","parts":[{"text":""}]}}]}\r\n\r\n';

function written(steps, lastWords = "") {
  const heartbeat = createHeartbeat("gemini", "sse");
  const parts = steps.map((step) =>
    step === BEAT ? heartbeat.beat() : Buffer.from(heartbeat.resume(Buffer.from(step))).toString(),
  );
  expect(parts.filter((_, at) => steps[at] === BEAT)).not.toContain("");
  return parts.join("") + heartbeat.end(lastWords);
}

const piece = (text, finishReason) =>
  `data: ${JSON.stringify({ candidates: [{ content: { parts: [{ text }] }, finishReason }] })}\r\n\r\n`;

test("Google's client reads all of a stream with heartbeats at every gap", async () => {
  const body = written([BEAT, BEAT, piece("a"), BEAT, piece("b", "STOP"), BEAT, BEAT]);
  const bytes = Array.from(Buffer.from(body), (byte) => Uint8Array.of(byte));
  const mock = vi
    .spyOn(globalThis, "fetch")
    .mockResolvedValue(new Response(ReadableStream.from(bytes)));
  onTestFinished(() => mock.mockRestore());
  const httpOptions = { baseUrl: "http://127.0.0.1" };
  const { models } = new GoogleGenAI({ apiKey: "k", vertexai: false, httpOptions });
  const texts = [];
  for await (const { text } of await models.generateContentStream({ model: "m", contents: "Hi" }))
    texts.push(text);
  expect(texts).toEqual(["a", "b"]);
});

test.for([
  ["nothing, if none falls", [": idle\n\n", TEXT, "\n", LAST], `: idle\n\n${TEXT}\n${LAST}`],
  ["nothing, if one falls before each event", [BEAT, TEXT, BEAT, LAST], TEXT + LAST],
  ["spaces before the JSON", [TEXT, BEAT, BEAT, BEAT, LAST], TEXT + LAST.replace(" ", "   ")],
  ["no comment to a data line", [BEAT, ": idle\n\n", "\r\n", LAST], LAST],
  ["blank lines behind the last event", [LAST, BEAT], `${LAST}\r\n\r\n`],
  ["an empty event if none follows", [TEXT, BEAT], TEXT + NO_TEXT],
  ["an empty event before a bare error", [TEXT, BEAT, "{\r\n}"], `${TEXT}${NO_TEXT}{\r\n}`],
])("Gemini's heartbeats add %s", ([, steps, expected]) => {
  expect(written(steps)).toBe(expected);
});

test.for([[[TEXT]], [[TEXT, BEAT]]])("an error takes the stream's line ends", ([steps]) => {
  expect(written(steps, 'data: {"error":{}}\n\n')).toBe(`${TEXT}data: {"error":{}}\r\n\r\n`);
});
