import { HOLD_MS } from "../policy.ts";
import { objectOf, type Call, type RunRecord } from "../record.ts";
import { describeCall, groupBy, type Findings } from "./findings.ts";

/** For a settlement that is sent as its answer ends. */
const SETTLING_MS = 1000;

/** Whether a kill may have left the hold of one of `calls` until `atMs`. A hold does not refill. */
function mayStillHold(record: RunRecord, calls: readonly Call[], atMs: number): boolean {
  return calls.some(
    ({ route, code, sentAtMs, endedAtMs }) =>
      route === "chat" &&
      code !== "rate_limited" &&
      sentAtMs < atMs &&
      atMs < endedAtMs + HOLD_MS &&
      record.faultsDuring({ startMs: sentAtMs, endMs: endedAtMs + SETTLING_MS }).length > 0,
  );
}

export function checkWaits(record: RunRecord, findings: Findings): void {
  for (const call of record.calls.filter(({ code }) => code === "rate_limited")) {
    const { retryAfterMs = NaN, retryAfterSeconds } = call;
    findings.expect(
      "`Retry-After` is the wait, rounded up",
      retryAfterSeconds === Math.ceil(retryAfterMs / 1000),
      () => `${describeCall(call)} was told ${retryAfterSeconds} s and ${retryAfterMs} ms`,
    );
  }

  const lone = record.calls.filter(({ tenant }) => tenant.role === "lone");
  for (const [tenant, calls] of groupBy(lone, (call) => call.tenant)) {
    for (const [at, next] of calls.entries()) {
      const refused = calls[at - 1];
      if (refused?.code !== "rate_limited" || refused.route !== next.route) continue;
      const { sentAtMs, answeredAtMs = NaN, retryAfterMs = NaN } = refused;
      const faults = record.faultsDuring(
        { startMs: sentAtMs, endMs: next.endedAtMs },
        objectOf(tenant),
      );
      if (faults.length > 0 || next.sentAtMs < answeredAtMs + retryAfterMs) continue;
      if (next.route === "chat" && mayStillHold(record, calls, sentAtMs)) continue;
      findings.expect(
        "A lone caller who waits is admitted",
        next.code !== "rate_limited",
        () =>
          `${describeCall(next)} had waited the ${retryAfterMs} ms, and was told ${next.retryAfterMs} more`,
      );
    }
  }
}
