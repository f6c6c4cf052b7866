import { PROTOCOLS } from "../../core/protocols/index.ts";
import { codingOf } from "../../lib/http/content-coding.ts";
import { streamFormatOf } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { splitPrefix } from "../../lib/util/pattern.ts";
import { isDiscovery } from "../routing/discovery.ts";
import { NO_ROUTE } from "../routing/routing.ts";
import { deliverPlain } from "./deliver-plain.ts";
import { deliverSocket } from "./deliver-socket.ts";
import { deliverStream } from "./deliver-stream.ts";
import type { Leg } from "./leg.ts";
import { sniff } from "./sniff.ts";

function hasBody(response: Response): response is Response & { body: ReadableStream } {
  return response.body !== null;
}

/** Sends the upstream's answer on, in the way that suits it, holding only the slots that it needs. */
export async function deliver(leg: Leg, answer: Response): Promise<Response | Refusal> {
  const { costMeter, order } = leg;
  const { exchange, route, described } = order;
  if (answer.webSocket) {
    const permit = await leg.streamPermit();
    if (permit instanceof Refusal) return permit;
    leg.release("concurrent");
    return deliverSocket(exchange, answer, answer.webSocket, permit);
  }
  const { response, format } =
    costMeter.readsUsage && codingOf(answer.headers, exchange) !== "opaque"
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
    const scanner = costMeter.readsUsage
      ? PROTOCOLS[route.protocol].createBodyScanner?.()
      : undefined;
    if (scanner) exchange.defer(() => costMeter.observe(scanner.evidence()));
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
  if (described.stream === "subscription") leg.release("concurrent");

  const [strippedPrefix, path] = splitPrefix(exchange.url.pathname, route.strippedSegments);
  const addedPrefix = order.choice.upstream.basePath;
  const context = {
    upstreamPath: addedPrefix + path,
    addedPrefix,
    strippedPrefix,
    hidesUsage: described.generation?.hidesUsage,
  };
  const spec = { protocol: route.protocol, format, options: route.stream, context };
  return deliverStream(exchange, response, spec, permit, costMeter);
}
