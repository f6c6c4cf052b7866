import assert from "node:assert/strict";
import { readEvent } from "../../../src/core/streams/event.ts";
import { eventsFrame, FrameReader, reportFrame } from "../../../src/core/streams/frames.ts";
import { Framer } from "../../../src/core/streams/framing.ts";
import type { StreamFormat } from "../../../src/lib/http/head.ts";
import { eventsOf, sseLines, withoutBom, type ReferenceEvent } from "../references/events.ts";
import { relayed, type Relayed, type Stream } from "../relayed.ts";
import { cut, select, type Target } from "../target.ts";

const STREAMS: readonly Stream[] = [
  { protocol: "http", format: "sse" },
  { protocol: "mcp", format: "sse" },
  { protocol: "http", format: "ndjson" },
  { protocol: "mcp", format: "ndjson" },
];
const TIGHT = { eventBytesMax: 96, bufferBytes: 128, progressBytesMax: 80 };

const mayBeProgress = ({ name, data }: ReferenceEvent): boolean =>
  /progress|updated|\\u/.test(`${name} ${data}`);

/** The blocks add up to the input, and hold the events that a client would find. */
function checkFramer(bytes: Buffer, format: StreamFormat): void {
  const framer = new Framer(format);
  const blocks = cut(bytes).flatMap((chunk) => framer.push(chunk));
  const input = withoutBom(bytes);
  const finished = input.subarray(0, input.length - framer.pendingBytes);
  assert.deepEqual(Buffer.concat(blocks.map((block) => block.bytes)), finished);
  const events = blocks
    .filter(({ kind }) => kind === "event")
    .map((it) => readEvent(it.bytes, format));
  assert.deepEqual(
    events.map(({ name, data, id }) => ({ name, data, id })),
    eventsOf(input, format),
  );
}

/** Only progress is left out, nothing is made up, and the rest keeps its order. */
function checkEvents(
  bytes: Buffer,
  { format }: Stream,
  { output }: Relayed,
  keepsAll: boolean,
): void {
  const comparable = (stream: Buffer): ReferenceEvent[] =>
    eventsOf(stream, format).map((event) =>
      event.name === "endpoint" ? { ...event, data: "" } : event,
    );
  const [sent, received] = [comparable(withoutBom(bytes)), comparable(output)];
  const lossless = (events: ReferenceEvent[]): ReferenceEvent[] =>
    events.filter((event) => keepsAll || !mayBeProgress(event));
  assert.deepEqual(lossless(received), lossless(sent));
  const written = new Set(sent.map(({ data }) => data));
  assert.ok(
    received.every(({ data }) => written.has(data)),
    "An event was made up.",
  );
  const lines = format === "sse" ? sseLines(output) : [];
  assert.ok(
    !lines.some((line) => /^: ?sluice-usage(?: |$)/.test(line)),
    "A usage comment went out.",
  );
}

function checkPipeline(bytes: Buffer, stream: Stream): Relayed {
  const chunks = cut(bytes);
  const whole = relayed(stream, [new Uint8Array(bytes)]);
  const gist = ({ output, report }: Relayed): unknown => [
    eventsOf(output, stream.format),
    { ...report, measures: report.measures?.lastEventId },
    // A dropped line may leave the LF of a CRLF that was cut.
    bytes.includes("\r") || output.toString(),
  ];
  assert.deepEqual(gist(relayed(stream, chunks)), gist(whole));
  checkEvents(bytes, stream, relayed(stream, chunks, 20), false);
  checkEvents(bytes, stream, relayed({ ...stream, options: { intervalMs: 0 } }, chunks), true);

  const { bufferedBytesMax } = relayed({ ...stream, options: TIGHT }, chunks);
  // Held progress is counted before the LF of its last CRLF has come.
  assert.ok(bufferedBytesMax <= TIGHT.eventBytesMax + TIGHT.bufferBytes + 1, "A bound was passed.");
  return whole;
}

/** What the relay puts in frames, the Worker takes out, wherever the wire is cut. */
function checkFrames({ output, report }: Relayed): void {
  const reader = new FrameReader();
  const wire = Buffer.concat([...cut(output).map((it) => eventsFrame([it])), reportFrame(report)]);
  const frames = cut(wire).flatMap((chunk) => reader.push(chunk));
  assert.deepEqual(
    Buffer.concat(frames.flatMap((it) => (it.kind === "events" ? it.bytes : []))),
    output,
  );
  assert.equal(JSON.stringify(frames.at(-1)), JSON.stringify({ kind: "report", report }));
  assert.equal(reader.pendingBytes, 0);
}

const job = (percent: number): string =>
  `{"type":"job.progress","jobId":"a","percent":${percent},"stage":"x"}`;
const tool = (progress: number): string =>
  `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":${progress},"total":90}}`;
const RESULT = '{"jsonrpc":"2.0","id":1,"result":{}}';

export const target: Target = {
  seeds: [
    "0\ufeff: hello\r\nevent: note\r\nid: 1\r\ndata: é\r\ndata\r\nretry: 5\r\n\r\ndata:b\r\r",
    `0id: 1\ndata: ${job(1)}\n\nid: 2\r\ndata: ${job(2)}\r\n\r\ndata: x\n\nevent: job.completed\ndata: {"jobId":"a"}\n\n`,
    '0event: build.progress\ndata: {"build":7,"done":1,"of":900,"at":"2026-01-01"}\n\nevent: passed\n\n',
    '0: sluice-usage tokens=1\n\ndata: {"type":"resource.updated","uri":"u"}\n: sluice-usage spend=2\n\n',
    `1data: ${tool(1)}\n\nid: 7\ndata: ${tool(2)}\n\ndata: [${RESULT}]\n\n`,
    `0${"id: 1\ndata: {}\n\n: idle\ndata: b\r\n\r\n".repeat(5)}`,
    `1${'data: {"jsonrpc":"2.0","method":"log"}\n\n'.repeat(9)}`,
    `2${'{"type":"note"}\n'.repeat(9)}`,
    "1event: endpoint\ndata: http://127.0.0.1/up/messages?sessionId=1\n\n",
    `2${job(1)}\n${job(2)}\r\n\n{"type":"job.failed"}`,
    `3${tool(1)}\n${tool(2)}\n${RESULT}\n`,
  ],
  words: [
    "event/progress",
    "event/completed",
    "resourceId",
    "notifications/resources/updated",
    "error",
    "_meta",
    "[DONE]",
  ],
  check(input) {
    const [stream, bytes] = select(input, STREAMS);
    checkFramer(bytes, stream.format);
    // The reference does not know that a last NDJSON line may do without its line feed.
    if (stream.format === "ndjson") relayed(stream, cut(bytes));
    checkFrames(
      checkPipeline(
        stream.format === "sse" ? bytes : Buffer.concat([bytes, Buffer.from("\n")]),
        stream,
      ),
    );
  },
};
