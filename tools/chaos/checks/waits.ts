import { objectOf, type RunRecord } from "../record.ts";
import { describeCall, groupBy, type Findings } from "./findings.ts";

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
      findings.expect(
        "A lone caller who waits is admitted",
        next.code !== "rate_limited",
        () =>
          `${describeCall(next)} had waited the ${retryAfterMs} ms, and was told ${next.retryAfterMs} more`,
      );
    }
  }
}
