import { LEASE_MARGIN_MS, LEASE_TERM_MS } from "../../core/limits/lease.ts";
import { sleep } from "../../lib/util/sleep.ts";
import type { LeaseCalls } from "./lease-calls.ts";

/** Requests share no promise, so one learns by looking that another's call has ended. */
const POLL_MS = 10;

/** Wraps a lease's calls so that a refund never overtakes the report of its use, and finds nothing to take back. */
export function withRefundsInOrder(calls: LeaseCalls): LeaseCalls {
  const reports = new Set<{ readonly sentAtMs: number }>();

  /** A report that is older than a term is given up on, as its request may have died. */
  function forgetOverdue(): void {
    for (const it of reports)
      if (Math.abs(Date.now() - it.sentAtMs) >= LEASE_TERM_MS) reports.delete(it);
  }

  function noted<Answer>(call: Promise<Answer>): Promise<Answer> {
    const report = { sentAtMs: Date.now() };
    forgetOverdue();
    reports.add(report);
    return call.finally(() => reports.delete(report));
  }

  return {
    ...calls,
    lease: (...ask) => noted(calls.lease(...ask)),
    end: (...end) => noted(calls.end(...end)),
    async refund(descriptor, ageMs) {
      const usedAtMs = Date.now() - ageMs;
      const earlier = [...reports];
      while (earlier.some((it) => reports.has(it))) await sleep(POLL_MS).then(forgetOverdue);
      // The margin covers this call's way, so that the object does not date the use after its report.
      return calls.refund(descriptor, Date.now() - usedAtMs + LEASE_MARGIN_MS);
    },
  };
}
