import type { Order } from "./order.ts";
import { buildOutbound, type Outbound } from "./outbound.ts";

/** The order as the upstream sees it: the caller's request, with the changes that metering or a fallback needs. */
export function outboundOf(order: Order): Omit<Outbound, "signal"> {
  const {
    route,
    body,
    described,
    choice,
    quoted: { terms },
  } = order;
  const outbound = buildOutbound(
    order,
    choice.upstream,
    body.forward(route.bodyBytesMax, choice.upstream.capacity !== undefined),
  );
  if (terms?.kind !== "model" || !described.generation) return outbound;
  const rewritten = described.generation.rewrite(body.jsonText, {
    model: choice.model,
    outputCap: terms.outputCapToWrite,
    capField: choice.upstream.capField,
  });
  return {
    ...outbound,
    path: rewritten.path,
    body: rewritten.body === undefined ? outbound.body : body.restore(rewritten.body),
  };
}
