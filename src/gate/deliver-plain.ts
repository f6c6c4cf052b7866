import { codingOf } from "../http/content-coding.ts";
import { removeHopByHop } from "../http/hop-by-hop.ts";
import type { BodyWatcher } from "../protocols/protocol.ts";
import { respond } from "./answer.ts";
import type { Exchange } from "./exchange.ts";

function watched(body: ReadableStream<Uint8Array>, watcher: BodyWatcher): ReadableStream {
  return body.pipeThrough(
    new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        watcher.push(chunk);
        controller.enqueue(chunk);
      },
    }),
  );
}

/**
 * Passes a response on. The body is piped rather than returned as it is, which would end the
 * request, and free its slots, at the headers.
 */
export function deliverPlain(
  exchange: Exchange,
  upstream: Response,
  watcher?: BodyWatcher,
): Response {
  const { status, statusText, body } = upstream;
  const init = { status, statusText, headers: removeHopByHop(new Headers(upstream.headers)) };
  if (!body || exchange.method === "HEAD") {
    const response = respond(exchange, null, init);
    exchange.finish("ok");
    return response;
  }

  // A body that the runtime decodes and encodes again no longer has the upstream's length.
  const isDecoded = codingOf(init.headers, exchange) === "decoded";
  if (isDecoded) init.headers.delete("content-length");
  const length = init.headers.get("content-length");
  const { readable, writable } =
    length === null ? new IdentityTransformStream() : new FixedLengthStream(Number(length));
  const source = watcher ? watched(body as ReadableStream<Uint8Array>, watcher) : body;
  exchange.inBackground(
    source.pipeTo(writable, { signal: exchange.signal }).then(
      () => exchange.finish("ok"),
      () => exchange.finish(exchange.interruption ?? "upstream_broken"),
    ),
  );
  return respond(exchange, readable, { ...init, encodeBody: isDecoded ? "automatic" : "manual" });
}
