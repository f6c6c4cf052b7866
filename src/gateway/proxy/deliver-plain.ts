import type { UsageScanner } from "../../core/protocols/protocol.ts";
import { readInChunks } from "../../core/streams/chunk-reader.ts";
import { codingOf } from "../../lib/http/content-coding.ts";
import { BODILESS_STATUSES, declaredLength } from "../../lib/http/head.ts";
import { removeHopByHop } from "../../lib/http/hop-by-hop.ts";
import { bytesOf, PIECE_BYTES, piecesOf } from "../../lib/util/bytes.ts";
import type { BodyReader, UsageWait } from "../admission/usage-wait.ts";
import { respond, respondWhole, type Reply } from "../request/reply.ts";
import type { Scope } from "../request/scope.ts";

/** Reading a body this small costs far less than a pipe, and it has nearly always come with its headers. */
export const SMALL_BODY_BYTES_MAX = 16 * 1024;
/** If it has not, the headers go ahead. */
const SMALL_BODY_WAIT_MS = 100;

async function readScanned(upstream: Response, scanner: UsageScanner): Promise<ArrayBuffer> {
  const bytes = await upstream.arrayBuffer();
  scanner.push(new Uint8Array(bytes));
  return bytes;
}

/** Resolves with the body, or with nothing if it is late or broken. */
function ifPrompt(scope: Scope, whole: Promise<ArrayBuffer>): Promise<ArrayBuffer | void> {
  return new Promise((resolve) => {
    scope.timers.after(SMALL_BODY_WAIT_MS, resolve);
    scope.cancellation.onCancel(resolve);
    whole.then(resolve, () => resolve());
  });
}

function streamOf(whole: Promise<ArrayBuffer>): ReadableStream {
  return new ReadableStream({
    async start(controller) {
      controller.enqueue(new Uint8Array(await whole));
      controller.close();
    },
  });
}

/** Takes a copy of a body as it passes. */
export interface BodyRecorder {
  add(chunk: Uint8Array): void;
  /** Called only if all of the body has come. */
  end(): void;
}

export interface PlainDelivery {
  /** How long a write to the client may block. */
  readonly stallMs: number;
  readonly scanner?: UsageScanner;
  readonly usageWait?: UsageWait;
  readonly recorder?: BodyRecorder;
  /** Called once all of the body has been scanned. Its end waits for the result. */
  readonly beforeLastByte?: () => Promise<unknown> | undefined;
}

interface Pumping extends Pick<PlainDelivery, "stallMs" | "beforeLastByte" | "recorder"> {
  readonly length: number | undefined;
}

/**
 * Copies a body to the client, and ends the request with it. Returned as it is, the body would free
 * the slots at the headers, and the runtime's own pipe would not show a client that has stopped reading.
 */
function pump(
  scope: Scope,
  reader: BodyReader,
  { length, stallMs, beforeLastByte, recorder }: Pumping,
): ReadableStream {
  const { readable, writable } =
    length === undefined ? new IdentityTransformStream() : new FixedLengthStream(length);
  const writer = writable.getWriter();
  let bytesRead = 0;

  async function untilTaken(write: Promise<void>): Promise<void> {
    const stopTimer = scope.timers.after(stallMs, () => scope.interrupt("stalled"));
    await write.catch(() => scope.interrupt("client_left"));
    stopTimer();
  }

  /** False at the end. A function of its own, as a loop that waits would keep its last chunk. */
  async function copyChunk(): Promise<boolean> {
    const next = await reader.read();
    if (next.done) return false;
    const bytes = bytesOf(next.value);
    bytesRead += bytes.length;
    if (bytesRead > (length ?? Infinity)) throw new Error("The body is longer than it declared");
    recorder?.add(bytes);
    if (bytesRead === length) await beforeLastByte?.();
    for (const piece of piecesOf(bytes, PIECE_BYTES)) await untilTaken(writer.write(piece));
    return !scope.cancellation.isCanceled;
  }

  async function copyAll(): Promise<void> {
    while (await copyChunk());
    if (length === undefined && !scope.cancellation.isCanceled) await beforeLastByte?.();
    if (scope.cancellation.isCanceled) return;
    if (bytesRead < (length ?? 0)) throw new Error("The body is shorter than it declared");
    recorder?.end();
    await untilTaken(writer.close());
    scope.finish("ok");
  }

  /** An abort cuts the client's connection, so that a part of the body never looks like all of it. */
  function breakOff(): void {
    writer.abort(new Error("The reply broke off")).catch(() => {});
    reader.cancel().catch(() => {});
    scope.finish(scope.interruption ?? "upstream_broken");
  }

  scope.cancellation.onCancel(breakOff);
  scope.waitUntil(copyAll().catch(breakOff));
  return readable;
}

/** Passes on a response that is neither a stream nor a socket. */
export async function deliverPlain(
  reply: Reply,
  upstream: Response,
  { stallMs, scanner, usageWait, beforeLastByte, recorder }: PlainDelivery,
): Promise<Response> {
  const { scope, head } = reply;
  const { status, statusText, headers } = upstream;
  const init: ResponseInit = { status, statusText, headers };
  const withBody = (body: ArrayBuffer | ReadableStream | null): Response => {
    const response = new Response(body, init);
    removeHopByHop(response.headers);
    return response;
  };
  const whole = (body: ArrayBuffer | null): Response => {
    if (body) recorder?.add(new Uint8Array(body));
    if (recorder && (body?.byteLength ?? 0) === (declaredLength(headers) ?? 0)) recorder.end();
    return respondWhole(reply, withBody(body));
  };
  if (head.method === "HEAD" || BODILESS_STATUSES.includes(status)) return whole(null);

  // A body that the runtime decodes and encodes again no longer has the upstream's length.
  const isDecoded = codingOf(headers, head) === "decoded";
  if (!isDecoded) init.encodeBody = "manual";
  const length = isDecoded ? undefined : declaredLength(headers);
  const pumped = (reader: BodyReader, scanning?: UsageScanner): Response => {
    const watched = usageWait?.watch(reader, scanning) ?? reader;
    const response = withBody(pump(scope, watched, { length, stallMs, beforeLastByte, recorder }));
    if (length === undefined) response.headers.delete("content-length");
    return respond(reply, response);
  };
  if (length !== undefined && length <= SMALL_BODY_BYTES_MAX) {
    const reading = scanner ? readScanned(upstream, scanner) : upstream.arrayBuffer();
    const bytes = await ifPrompt(scope, reading);
    if (!bytes) return pumped(streamOf(reading).getReader());
    if (beforeLastByte) await beforeLastByte();
    return whole(bytes);
  }

  const body = upstream.body as ReadableStream<Uint8Array> | null;
  if (!body) return whole(null);
  // Only a fetched response has an address, and only its body is sure to be the runtime's own.
  return pumped(upstream.url === "" ? body.getReader() : readInChunks(body), scanner);
}
