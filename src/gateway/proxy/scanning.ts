import { PROTOCOLS } from "../../core/protocols/index.ts";
import { mayHoldFinalEvent } from "../../core/protocols/llm/made-ids.ts";
import { UNPREFIXED, type UsageScanner } from "../../core/protocols/protocol.ts";
import { StreamScanner } from "../../core/streams/stream-scanner.ts";
import { streamFormatOf, type StreamFormat } from "../../lib/http/head.ts";
import { memoryBudget } from "../../lib/util/byte-budget.ts";
import type { Chunk } from "../../lib/util/bytes.ts";
import type { Admission } from "../admission/admission.ts";
import { chargedCost } from "../admission/hold-calls.ts";

/** Gives the meter a scanner for a model's plain answer. */
export function scanBody({ priced, costMeter }: Admission): UsageScanner | undefined {
  if (!costMeter.readsUsage) return undefined;
  const scanner = PROTOCOLS[priced.operation.route.protocol].createBodyScanner?.();
  costMeter.follow(scanner);
  return scanner;
}

/** Gives the meter a scanner for a model's stream. */
export function scanStream(
  { priced, costMeter, scope }: Admission,
  format: StreamFormat,
): StreamScanner | undefined {
  if (!costMeter.readsUsage) return undefined;
  const { route, caller } = priced.operation;
  const share = memoryBudget.share(caller?.tenant ?? "");
  scope.defer(() => share.release());
  const scanner = new StreamScanner({
    format,
    inspector: PROTOCOLS[route.protocol].createInspector([], UNPREFIXED),
    eventBytesMax: route.stream.eventBytesMax,
    // The meter is read once more after the share has been released.
    mayKeep: (bytes) => scope.outcome !== undefined || share.resize(bytes, Date.now()),
  });
  costMeter.follow(scanner);
  return scanner;
}

/**
 * Makes a stream's `beforeWrite`, which settles its hold ahead of its final event. A client may go on
 * from that event at once, and a call on stored state often needs all that a budget has left.
 */
export function settleAtFinalEvent(
  { grant: { hold, limits }, costMeter }: Admission,
  scanner: StreamScanner,
): ((events: Uint8Array) => Promise<void> | undefined) | undefined {
  if (!hold || !limits.some(({ meter }) => meter === "tokens" || meter === "spend"))
    return undefined;
  return (events) =>
    mayHoldFinalEvent(events) && scanner.hasFinalUsage()
      ? hold.settle(chargedCost(costMeter.read()))
      : undefined;
}

/** Has an answer that nobody will get read for its usage, as soon as its request has been canceled. */
export function scanUndelivered(admission: Admission, { headers, body }: Response): void {
  const { usageWait } = admission.costMeter;
  if (!usageWait || usageWait.isOver) return;
  if (!body) return usageWait.end();
  const format = streamFormatOf(headers.get("content-type"));
  const scanner = format ? scanStream(admission, format) : scanBody(admission);
  usageWait.watch((body as ReadableStream<Chunk>).getReader(), scanner);
}
