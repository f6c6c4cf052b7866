import { PROTOCOLS } from "../../../src/core/protocols/index.ts";
import { Pipeline } from "../../../src/core/streams/pipeline.ts";

export const encode = (text) => new TextEncoder().encode(text);
export const decode = (...parts) => Buffer.concat(parts).toString();

/** The bytes whole, in two at every place, and one by one. */
export function* everyCut(bytes) {
  for (let at = 0; at <= bytes.length; at++) yield [bytes.slice(0, at), bytes.slice(at)];
  yield Array.from(bytes, (byte) => Uint8Array.of(byte));
}

/** A whole text's SSE blocks, by the grammar alone, with the fields of each. */
export function naiveSse(text) {
  const end = String.raw`(?:\r\n|\r(?!\n)|\n)`;
  const block = new RegExp(`((?::[^\r\n]*)?${end})|(?:[^\r\n]+${end})+${end}`, "gy");
  return Array.from(text.matchAll(block), ([whole, filler]) => {
    const values = (field) =>
      Array.from(whole.matchAll(new RegExp(`^${field}(?:: ?(.*))?$`, "gm")), ([, it]) => it ?? "");
    return {
      kind: filler === undefined ? "event" : "filler",
      text: whole,
      name: values("event").at(-1),
      id: values("id").at(-1),
      data: values("data").length > 0 ? values("data").join("\n") : undefined,
    };
  });
}

export const INTERVAL_MS = 500;

/** The real pipeline with a protocol's own rules, and all that it has sent. */
export function openPipeline({ protocol = "http", format = "sse", ...overrides } = {}) {
  const options = {
    intervalMs: INTERVAL_MS,
    stepPercent: 5,
    bufferBytes: 256 * 1024,
    eventBytesMax: 64 * 1024,
    progressBytesMax: 1024,
    rules: [],
    degrade: { eventsPerSecond: 2000, lagMs: 2000, afterMs: 1000 },
    ...overrides,
  };
  const context = { upstreamPath: "/", addedPrefix: "", strippedPrefix: "" };
  const inspector = PROTOCOLS[protocol].createInspector(options.rules, context);
  const output = [];
  const pipeline = new Pipeline(format, options, inspector, (bytes) => output.push(bytes.slice()));
  const sent = () => decode(...output);
  return {
    pipeline,
    sent,
    push: (text, nowMs = 0) => pipeline.push(encode(text), nowMs),
    events: () => naiveSse(sent()).filter(({ data }) => data !== undefined),
  };
}
