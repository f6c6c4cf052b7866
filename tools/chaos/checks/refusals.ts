import { HOT_RATE } from "../policy.ts";
import { objectOf, type Call, type Fault, type Round, type RunRecord } from "../record.ts";
import {
  admittedByMs,
  isRefused,
  mayBeRefunded,
  METERS,
  mostCharge,
  reservation,
} from "./charges.ts";
import { ceilingDuring } from "./excess.ts";
import { groupBy, sumOf, timeOf, type Findings } from "./findings.ts";

/** A precharge is the recent charges, each fading by this time constant, and is replaced within two of them. */
const PRECHARGE_MS = 1000;

/** The largest precharge that the fault can have found in storage. */
function prechargeAt(fault: Fault, calls: readonly Call[]): number {
  const charged = calls.filter(
    (call) => call.sentAtMs <= fault.endMs && (!isRefused(call) || mayBeRefunded(call)),
  );
  const weightOf = ({ endedAtMs }: Call): number =>
    Math.exp(-Math.max(0, fault.startMs - 2 * PRECHARGE_MS - endedAtMs) / PRECHARGE_MS);
  return Math.ceil(sumOf(charged, (call) => reservation(call, "requests") * weightOf(call)));
}

/** What a crash can cost of leases: under rationing, all that a hot tenant's rate had left. */
function leasesAt(fault: Fault, { tenant }: Round, { scales }: RunRecord): number {
  return tenant.role === "hot" ? HOT_RATE.amount * ceilingDuring(scales, fault) : 0;
}

/** A call that its client left may be charged after the round's reading. */
function stragglersOf({ calls, after }: Round): Call[] {
  return calls.filter((call) => call.ending !== "whole" && admittedByMs(call) >= after.startMs);
}

export function checkRefusals(record: RunRecord, findings: Findings): void {
  for (const [tenant, rounds] of groupBy(record.rounds, (round) => round.tenant)) {
    for (const [at, round] of rounds.entries()) {
      const { calls, before, after } = round;
      const earlier = rounds.slice(Math.max(0, at - 1), at);
      const chargeable = [...earlier.flatMap(stragglersOf), ...calls];
      const recent = rounds.slice(Math.max(0, at - 10), at + 1).flatMap((it) => it.calls);
      const faults = record.faultsDuring(
        { startMs: before.startMs, endMs: after.endMs },
        objectOf(tenant),
      );
      const refused = calls.filter(isRefused);
      const causes = new Set(
        refused.map(({ route, status, code }) => `${route} ${code ?? status}`),
      );
      for (const meter of METERS) {
        const most =
          sumOf(chargeable, (call) => mostCharge(record, call, meter)) +
          // Tokens have no precharge, but an earlier call's hold may end in this round.
          (meter === "tokens"
            ? before.heldTokens
            : sumOf(faults, (it) => prechargeAt(it, recent) + leasesAt(it, round, record)));
        if (most === Infinity) continue;
        const charged = after[meter] - before[meter];
        const check =
          faults.length > 0
            ? `Across a fault, ${meter} cost ${meter === "tokens" ? "no more" : "a precharge and the leases more at most"}`
            : calls.length > 0
              ? `Only admitted calls cost ${meter}`
              : "An idle tenant is charged nothing";
        findings.measure(
          check,
          charged,
          most,
          () =>
            `${tenant.name} was charged ${charged} ${meter}, not ${most} at most, from ${timeOf(before.startMs)} to ${timeOf(after.endMs)}, with ${refused.length} of ${calls.length} calls refused (${[...causes].join(", ")})`,
        );
      }
    }
  }
}
