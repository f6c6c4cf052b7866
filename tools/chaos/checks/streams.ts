import { spanOf, type Call, type RunRecord } from "../record.ts";
import { describeCall, type Findings } from "./findings.ts";
import { checkSocket } from "./sockets.ts";

function checkStream(record: RunRecord, call: Call, findings: Findings): void {
  const { stream, ending } = call;
  if (!stream) return;
  findings.expect(
    "Events come unchanged and in order",
    !stream.flaw,
    () => `${describeCall(call)}: ${stream.flaw}`,
  );

  // Nobody is left to tell a client that has gone, or one whose gateway has.
  const wasKilled = ending === "broken" && record.faultsDuring(spanOf(call)).length > 0;
  if (ending === "left" || wasKilled || stream.flaw) return;
  const isExplained = stream.isComplete || stream.errorCode !== undefined;
  const check = stream.isComplete
    ? "A whole stream ends cleanly"
    : "A stream that lacks events ends with an error";
  findings.expect(
    check,
    ending === "whole" && isExplained,
    () => `${describeCall(call)} ended after ${stream.losslessEvents} events`,
  );
}

function checkReply(call: Call, findings: Findings): void {
  const { reply, ending } = call;
  if (!reply) return;
  const describe = (): string => describeCall(call);
  findings.expect("A plain reply comes unchanged", reply.isUnchanged, describe);
  if (!reply.isComplete && ending !== "left")
    findings.expect("A plain reply that is cut does not look whole", ending !== "whole", describe);
}

export function checkStreams(record: RunRecord, findings: Findings): void {
  for (const call of record.calls) {
    checkStream(record, call, findings);
    checkReply(call, findings);
    checkSocket(record, call, findings);
  }
}
