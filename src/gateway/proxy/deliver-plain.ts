import type { BodyWatcher } from "../../core/protocols/protocol.ts";
import { readInChunks } from "../../core/streams/chunk-reader.ts";
import { codingOf } from "../../lib/http/content-coding.ts";
import { BODILESS_STATUSES, declaredLength } from "../../lib/http/head.ts";
import { removeHopByHop } from "../../lib/http/hop-by-hop.ts";
import { bytesOf, PIECE_BYTES, piecesOf, type Chunk } from "../../lib/util/bytes.ts";
import { respond } from "../request/answer.ts";
import type { Exchange } from "../request/exchange.ts";

/** Reading a body this small costs far less than a pipe, and it has nearly always come with its headers. */
export const SMALL_BODY_BYTES_MAX = 16 * 1024;
/** If it has not, the headers go ahead. */
const SMALL_BODY_WAIT_MS = 100;

/** For the gateway's own replies, which have no route. */
const STALL_MS_DEFAULT = 30_000;

type Init = Parameters<typeof respond>[2];

function deliverWhole(exchange: Exchange, body: ArrayBuffer | null, init: Init): Response {
  const response = respond(exchange, body, init);
  exchange.finish("ok");
  return response;
}

async function readWhole(upstream: Response, watcher?: BodyWatcher): Promise<ArrayBuffer> {
  const bytes = await upstream.arrayBuffer();
  watcher?.push(new Uint8Array(bytes));
  return bytes;
}

/** Nothing if it is late or broken. */
function ifPrompt(exchange: Exchange, whole: Promise<ArrayBuffer>): Promise<ArrayBuffer | void> {
  return new Promise((resolve) => {
    exchange.timers.after(SMALL_BODY_WAIT_MS, resolve);
    exchange.cancellation.onCancel(resolve);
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

type BodyReader = Pick<ReadableStreamDefaultReader<Chunk>, "read" | "cancel">;

interface Pumping {
  readonly length: number | undefined;
  /** How long a write to the client may block. */
  readonly stallMs: number;
  readonly watcher?: BodyWatcher;
}

/**
 * Copies a body to the client, and ends the request with it. Returned as it is, the body would free
 * the slots at the headers, and the runtime's own pipe would not show a client that has stopped reading.
 */
function pump(
  exchange: Exchange,
  reader: BodyReader,
  { length, stallMs, watcher }: Pumping,
): ReadableStream {
  const { readable, writable } =
    length === undefined ? new IdentityTransformStream() : new FixedLengthStream(length);
  const writer = writable.getWriter();
  let bytesRead = 0;

  async function untilTaken(write: Promise<void>): Promise<void> {
    const stopTimer = exchange.timers.after(stallMs, () => exchange.interrupt("stalled"));
    await write.catch(() => exchange.interrupt("client_left"));
    stopTimer();
  }

  /** False at the end. A function of its own, as a loop that waits would keep its last chunk. */
  async function copyChunk(): Promise<boolean> {
    const next = await reader.read();
    if (next.done) return false;
    const bytes = bytesOf(next.value);
    bytesRead += bytes.length;
    if (bytesRead > (length ?? Infinity)) throw new Error("The body is longer than it declared");
    watcher?.push(bytes);
    for (const piece of piecesOf(bytes, PIECE_BYTES)) await untilTaken(writer.write(piece));
    return exchange.outcome === undefined;
  }

  async function copyAll(): Promise<void> {
    while (await copyChunk());
    if (bytesRead < (length ?? 0)) throw new Error("The body is shorter than it declared");
    await untilTaken(writer.close());
    exchange.finish("ok");
  }

  /** An abort cuts the client's connection, so that a part of the body never looks like all of it. */
  function breakOff(): void {
    writer.abort(new Error("The reply broke off")).catch(() => {});
    reader.cancel().catch(() => {});
    exchange.finish(exchange.interruption ?? "upstream_broken");
  }

  exchange.cancellation.onCancel(breakOff);
  exchange.inBackground(copyAll().catch(breakOff));
  return readable;
}

/** Passes on a response that is neither a stream nor a socket. */
export async function deliverPlain(
  exchange: Exchange,
  upstream: Response,
  watcher?: BodyWatcher,
): Promise<Response> {
  const headers = removeHopByHop(new Headers(upstream.headers));
  const init: Init = { status: upstream.status, statusText: upstream.statusText, headers };
  if (exchange.method === "HEAD" || BODILESS_STATUSES.includes(init.status))
    return deliverWhole(exchange, null, init);

  // A body that the runtime decodes and encodes again no longer has the upstream's length.
  const isDecoded = codingOf(headers, exchange) === "decoded";
  if (!isDecoded) init.encodeBody = "manual";
  const length = isDecoded ? undefined : declaredLength(upstream.headers);
  const stallMs = exchange.route?.stream.stallMs ?? STALL_MS_DEFAULT;
  if (length === undefined) headers.delete("content-length");
  else if (length <= SMALL_BODY_BYTES_MAX) {
    const whole = readWhole(upstream, watcher);
    const bytes = await ifPrompt(exchange, whole);
    return bytes
      ? deliverWhole(exchange, bytes, init)
      : respond(exchange, pump(exchange, streamOf(whole).getReader(), { length, stallMs }), init);
  }

  const body = upstream.body as ReadableStream<Uint8Array> | null;
  if (!body) return deliverWhole(exchange, null, init);
  // Only a fetched response has an address, and only its body is sure to be the runtime's own.
  const reader = upstream.url === "" ? body.getReader() : readInChunks(body);
  return respond(exchange, pump(exchange, reader, { length, stallMs, watcher }), init);
}
