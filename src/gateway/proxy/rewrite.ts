import type { Order } from "../admission/order.ts";
import { buildOutbound, type Outbound } from "./outbound.ts";

/** Whether a retry or a fallback could follow a call to the order's choice. */
function mayBeResent({ route, choice, isJobRun }: Order): boolean {
  return (choice.upstream.retries > 0 && !isJobRun) || choice !== route.choices.at(-1);
}

/** The order as the upstream sees it: the caller's request, with the changes that metering or a fallback needs. */
export function outboundOf(order: Order): Omit<Outbound, "signal"> {
  const { route, body, described, choice, quoted } = order;
  const { terms } = quoted;
  const rewritten =
    terms?.kind === "model"
      ? described.generation?.rewrite(body.jsonText, {
          model: choice.model,
          outputCap: terms.outputCapToWrite,
          capField: choice.upstream.capField,
        })
      : undefined;
  const sent = body.forward({
    bytesMax: route.bodyBytesMax,
    json: rewritten?.body,
    mayBeResent: mayBeResent(order),
    // Only an upstream with a capacity has slots that other tenants wait for.
    stallMs: choice.upstream.capacity && route.stream.stallMs,
  });
  const outbound = buildOutbound(order, choice.upstream, sent);
  return rewritten ? { ...outbound, path: rewritten.path } : outbound;
}
