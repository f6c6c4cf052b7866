import { TIMEOUT_MS } from "../policy.ts";
import { objectOf, spanOf, type Call, type RunRecord, type Span } from "../record.ts";
import { isAdmitted } from "./charges.ts";
import { describeCall, timeOf, type Findings } from "./findings.ts";
import { GATEWAY_CLOSES } from "./sockets.ts";

/** An isolate repeats a refusal for this long without asking, and so without hearing of a revocation. */
const REFUSAL_MEMORY_MS = 1000;

function checkRevoked(record: RunRecord, call: Call, revocation: Span, findings: Findings): void {
  const describe = (): string =>
    `${describeCall(call)}, whose key's revocation was answered at ${timeOf(revocation.endMs)}`;
  const isUndisturbed = record.faultsDuring(spanOf(call), objectOf(call.tenant)).length === 0;

  if (call.sentAtMs > revocation.endMs) {
    findings.expect("A revoked key is admitted by no isolate", !isAdmitted(call), describe);
    if (
      isUndisturbed &&
      call.client === "well" &&
      call.sentAtMs > revocation.endMs + REFUSAL_MEMORY_MS
    )
      findings.expect("A revoked key gets 401", call.status === 401, describe);
  } else if (call.route === "held") {
    findings.expect("A queued call is not sent after it", call.visits.length === 0, describe);
  } else if (call.upstream === "endless" && isUndisturbed) {
    const isTold =
      call.stream?.errorCode === "revoked" || call.socket?.closeCode === GATEWAY_CLOSES.revoked;
    const isPrompt = call.endedAtMs < revocation.endMs + TIMEOUT_MS;
    findings.expect("A revocation ends streams and sockets", isTold && isPrompt, describe);
  } else if (call.route !== "job") {
    // One that the gateway had already sent may still arrive, until its time-out.
    const isInTime = call.visits.every(({ atMs }) => atMs < revocation.endMs + TIMEOUT_MS);
    findings.expect("A call under way is not sent later", isInTime, describe);
  }
}

export function checkKeys(record: RunRecord, findings: Findings): void {
  for (const { id, tenant, revocation } of record.keys) {
    if (!revocation) continue;
    findings.expect(
      "A key that was made can be revoked",
      revocation.endMs < Infinity,
      () => `${id} of ${tenant.name}, from ${timeOf(revocation.startMs)}`,
    );
  }
  for (const call of record.calls) {
    if (!call.apiKey) continue;
    const { revocation } = call.apiKey;
    if (!revocation || call.endedAtMs < revocation.startMs) {
      const isTaken = call.status !== 401 && call.stream?.errorCode !== "revoked";
      findings.expect("A key works until it is revoked", isTaken, () => describeCall(call));
    } else if (revocation.endMs < Infinity) {
      checkRevoked(record, call, revocation, findings);
    }
  }
}
