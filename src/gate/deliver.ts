import { codingOf } from "../http/content-coding.ts";
import { streamFormatOf } from "../http/head.ts";
import { Refusal } from "../http/refusal.ts";
import { splitPrefix } from "../policy/pattern.ts";
import { PROTOCOLS } from "../protocols/index.ts";
import { deliverPlain } from "./deliver-plain.ts";
import { deliverSocket } from "./deliver-socket.ts";
import { deliverStream } from "./deliver-stream.ts";
import { isDiscovery } from "./discovery.ts";
import type { Leg } from "./leg.ts";
import { NO_ROUTE } from "./routing.ts";
import { sniff } from "./sniff.ts";

function hasBody(response: Response): response is Response & { body: ReadableStream } {
  return response.body !== null;
}

/** Sends the upstream's answer on, in the way that suits it, holding only the slots that it needs. */
export async function deliver(leg: Leg, answer: Response): Promise<Response | Refusal> {
  const { bill, order } = leg;
  const { exchange, route, described } = order;
  if (answer.webSocket) {
    const permit = await leg.streamPermit();
    if (permit instanceof Refusal) return permit;
    leg.release("concurrent");
    return deliverSocket(exchange, answer, answer.webSocket, permit);
  }
  const { response, format } =
    bill.readsUsage && codingOf(answer.headers, exchange) !== "opaque"
      ? await sniff(answer, order)
      : { response: answer, format: streamFormatOf(answer.headers.get("content-type")) };
  // A range may begin and end inside an event.
  if (
    format === undefined ||
    response.status === 206 ||
    !hasBody(response) ||
    exchange.method === "HEAD"
  ) {
    leg.release("streams");
    const scanner = bill.readsUsage ? PROTOCOLS[route.protocol].createBodyScanner?.() : undefined;
    if (scanner) exchange.defer(() => bill.observe(scanner.evidence()));
    return deliverPlain(exchange, response, scanner);
  }

  // A server that ignores the end of the path must not open its stream without credentials.
  if (isDiscovery(exchange, route)) return NO_ROUTE;
  if (codingOf(response.headers, exchange) === "opaque") {
    const message = "The upstream compressed its stream in a way that was not asked for.";
    return new Refusal("upstream_unreachable", message);
  }
  const permit = await leg.streamPermit();
  if (permit instanceof Refusal) return permit;
  if (described.stream === "standing") leg.release("concurrent");

  const [strippedPrefix, path] = splitPrefix(exchange.url.pathname, route.strippedSegments);
  const addedPrefix = order.choice.upstream.basePath;
  const context = {
    upstreamPath: addedPrefix + path,
    addedPrefix,
    strippedPrefix,
    hidesUsage: described.generation?.hidesUsage,
  };
  const spec = { protocol: route.protocol, format, options: route.stream, context };
  return deliverStream(exchange, response, spec, permit, bill);
}
