import { PROTOCOLS } from "../../core/protocols/index.ts";
import { UNPREFIXED, type UsageScanner } from "../../core/protocols/protocol.ts";
import { readResponse } from "../../core/streams/chunk-reader.ts";
import { streamFormatOf } from "../../lib/http/head.ts";
import type { Admission } from "../admission/admission.ts";
import { chargedCost } from "../admission/hold-calls.ts";
import { allLimitsOf } from "../admission/limiter.ts";
import { WorkerRelay } from "./worker-relay.ts";

/** Gives the meter a scanner for a model's plain answer. */
export function scanBody({ priced, costMeter }: Admission): UsageScanner | undefined {
  if (!costMeter.readsUsage) return undefined;
  const scanner = PROTOCOLS[priced.operation.route.protocol].createBodyScanner?.();
  costMeter.follow(scanner);
  return scanner;
}

/**
 * Settles a stream's hold ahead of its final event. A client may go on from that event at once, and a
 * call on stored state often needs all that a budget has left.
 */
export function settleAtFinalEvent({ grant, costMeter }: Admission): Promise<void> | undefined {
  const isLimited = allLimitsOf(grant).some(({ meter }) => meter === "tokens" || meter === "spend");
  return isLimited ? grant.hold?.settle(chargedCost(costMeter.read())) : undefined;
}

/** Has an answer that nobody will get read for its usage, as soon as its request has been canceled. */
export function scanUndelivered(admission: Admission, response: Response): void {
  const { costMeter, priced, scope } = admission;
  const { usageWait } = costMeter;
  if (!usageWait || usageWait.isOver) return;
  if (!response.body) return usageWait.end();
  const format = streamFormatOf(response.headers.get("content-type"));
  if (!format) return void usageWait.watch(readResponse(response), scanBody(admission));

  const { route, caller } = priced.operation;
  const spec = { protocol: route.protocol, format, options: route.stream, context: UNPREFIXED };
  const relay = new WorkerRelay({ response, spec, costMeter, scope, tenant: caller?.tenant ?? "" });
  scope.cancellation.onCancel(() => {
    void relay.stop();
    scope.waitUntil(relay.run());
  });
}
