import type { RunRecord } from "../record.ts";
import { describeCall, timeOf, type Findings } from "./findings.ts";

export function checkSlots(record: RunRecord, findings: Findings): void {
  const { calls, rounds, rests, hasTimersLeft } = record;
  for (const call of calls) {
    const { stall, stream, socket } = call;
    if (!stall) continue;
    findings.expect(
      `A ${socket ? "socket" : stream ? "stream" : "plain reply"} that is left unread is let go`,
      stall.slotsHeld === 0 && stall.isUpstreamClosed,
      () =>
        `${describeCall(call)} left ${stall.slotsHeld} slots held, and its upstream ${stall.isUpstreamClosed ? "closed" : "open"}`,
    );
  }
  for (const { tenant, after } of rounds) {
    findings.expect(
      "A tenant's slots are free between its rounds",
      after.slotsHeld === 0,
      () => `${tenant.name} still held ${after.slotsHeld} at ${timeOf(after.endMs)}`,
    );
  }
  for (const { name, inUse } of rests)
    findings.expect(
      "Nothing is in use when all traffic rests",
      inUse === 0,
      () => `${name}: ${inUse}`,
    );
  if (hasTimersLeft !== undefined)
    findings.expect(
      "No timer is left",
      !hasTimersLeft,
      () => "A timer was pending in the idle gateway",
    );
}
