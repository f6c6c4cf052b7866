import { ISOLATES } from "../policy.ts";
import type { RunRecord } from "../record.ts";

/** A lease that admitted a call this recently is still live. */
const LIVE_MS = 250;

/** What the run has not yet put leases through. Until this is empty, its checks say little of them. */
export function leaseGaps({ calls, faults }: RunRecord): string[] {
  const leased = calls.filter(({ isLeased }) => isLeased);
  const isAbortedUnderLease = faults.some(
    ({ kind, target, startMs }) =>
      kind === "abort" &&
      leased.some(
        ({ tenant, sentAtMs }) =>
          tenant.name === target?.name && sentAtMs <= startMs && sentAtMs > startMs - LIVE_MS,
      ),
  );
  return [
    ...ISOLATES.filter((isolate) => !leased.some((call) => call.isolate === isolate)).map(
      (isolate) => `No call to ${isolate} was leased`,
    ),
    ...(isAbortedUnderLease ? [] : ["No object was aborted under a live lease"]),
  ];
}
