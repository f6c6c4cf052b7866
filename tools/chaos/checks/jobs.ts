import { isFinal, markOf, type Job, type RunRecord } from "../record.ts";
import { describeCall, type Findings } from "./findings.ts";

/** Whether what happened to the job can have led to its state. */
function isDeserved({ call, status, canceledAtMs, resultMark }: Job): boolean {
  const { visits } = call;
  if (status === "canceled") return canceledAtMs !== undefined;
  if (status === "dead") return call.upstream !== "well";
  const isOwnResult = resultMark === markOf(call) || call.upstream === "rubbish";
  return status === "completed" && isOwnResult && visits.some(({ doneAtMs }) => doneAtMs);
}

export function checkJobs(record: RunRecord, findings: Findings): void {
  for (const job of record.jobs.values()) {
    const { id, call, status, listedStatus } = job;
    const describe = (): string =>
      `job ${id} of ${describeCall(call)} is ${status} (${job.errorCode}), and listed as ${listedStatus}, after ${call.visits.length} visits`;
    findings.expect("An accepted job reaches a final state", isFinal(status), describe);
    if (!isFinal(status)) continue;
    findings.expect("The state and result are what the upstream gave", isDeserved(job), describe);
    findings.expect("The state outlasts later faults", listedStatus === status, describe);
    const keys = new Set(call.visits.map(({ idempotencyKey }) => idempotencyKey));
    findings.expect("All attempts have one key", keys.size <= 1 && !keys.has(undefined), describe);
  }
  for (const call of record.calls) {
    const firstId = call.original?.jobId;
    if (firstId === undefined || call.jobId === undefined) continue;
    findings.expect("A repeated key gives the first job", call.jobId === firstId, () =>
      describeCall(call),
    );
  }
}
