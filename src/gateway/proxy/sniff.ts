import { mediaType, streamFormatOf, type StreamFormat } from "../../lib/http/head.ts";
import type { Admission } from "../admission/admission.ts";

/** Enough for any of SSE's field names. */
const OPENING_CHARS = 6;
/** Some servers keep a reply's connection alive with white space. */
const PEEK_BYTES_MAX = 1024;
const SSE_OPENING = /^(?:data|event|id|retry)?:/;
/** JSON that is laid out on several lines breaks the first one here. */
const NDJSON_OPENING = /^\{[^\r\n]/;

export interface Sniffed {
  readonly response: Response;
  /** The format of the stream, or nothing for a plain reply. */
  readonly format: StreamFormat | undefined;
}

/** The first characters that are not white space, as far as they came in time, and the whole body. */
async function peek(
  body: ReadableStream<Uint8Array>,
  timeUp: Promise<void>,
): Promise<[opening: string, body: ReadableStream]> {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  const reads: ReturnType<typeof reader.read>[] = [];
  let text = "";
  while (text.trimStart().length < OPENING_CHARS && text.length < PEEK_BYTES_MAX) {
    const read = reader.read();
    reads.push(read);
    // A failure is for the delivery to meet.
    const next = await Promise.race([read.catch(() => {}), timeUp]);
    if (!next || next.done) break;
    // A handler in the same Worker may enqueue text.
    const start = await new Blob([next.value]).slice(0, PEEK_BYTES_MAX).arrayBuffer();
    text += decoder.decode(start, { stream: true });
  }
  const whole = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const next = await (reads.shift() ?? reader.read());
        if (next.done) controller.close();
        else controller.enqueue(next.value);
      },
      cancel: (reason) => reader.cancel(reason),
    },
    { highWaterMark: 0 },
  );
  return [text.trimStart(), whole];
}

/**
 * Tells whether a model's answer is a stream. The SDKs go by what they asked for, so servers get
 * away with any `Content-Type`. Where that is not the expected one, the first bytes decide.
 * If none have come when a heartbeat is due, the request does.
 */
export async function sniff(response: Response, { priced, scope }: Admission): Promise<Sniffed> {
  const { route, description } = priced.operation;
  const type = response.headers.get("content-type");
  const declared = streamFormatOf(type);
  const expectsStream = description.stream !== "none" && response.ok;
  const isExpected = expectsStream ? declared === "sse" : mediaType(type) === "application/json";
  if (isExpected || !response.body) return { response, format: declared };

  const timeUp = new Promise<void>((resolve) => {
    scope.timers.after(route.stream.heartbeatMs, resolve);
    scope.cancellation.onCancel(resolve);
  });
  const [opening, body] = await peek(response.body as ReadableStream<Uint8Array>, timeUp);
  const sniffed = (format?: StreamFormat): Sniffed => ({
    response: new Response(body, response),
    format,
  });
  if (opening === "") return sniffed(expectsStream ? (declared ?? "sse") : undefined);
  if (SSE_OPENING.test(opening)) return sniffed("sse");
  const isNdjson = declared === "ndjson" && response.ok && NDJSON_OPENING.test(opening);
  return sniffed(isNdjson ? "ndjson" : undefined);
}
