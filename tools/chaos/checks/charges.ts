// What a call may have been charged, going by what its client and the upstream saw.
import { OUTPUT_TOKENS_MAX } from "../policy.ts";
import { objectOf, spanOf, type Call, type RunRecord } from "../record.ts";
import { tokensOf } from "../upstream/script.ts";

export const METERS = ["requests", "tokens"] as const;
export type Meter = (typeof METERS)[number];

/** The output cap, and more than the gateway can estimate for the one short message. */
const RESERVED_TOKENS_MAX = OUTPUT_TOKENS_MAX + 20;

export function isAdmitted(call: Call): boolean {
  return call.route === "job" ? call.status === 202 : call.visits.length > 0;
}

/** By when the gateway had admitted it. */
export function admittedByMs(call: Call): number {
  return (call.route === "job" ? call.answeredAtMs : call.visits.at(-1)?.atMs) ?? Infinity;
}

/** Whether the gateway said no, and the upstream never heard of it. */
export function isRefused(call: Call): boolean {
  // A chunked body may prove too large, and a call may fail, before the upstream has seen its head.
  const mayBeUnderWay = [413, 502, 504].includes(call.status ?? 0) && call.route !== "job";
  return call.status !== undefined && !isAdmitted(call) && !mayBeUnderWay;
}

function hasUsage(call: Call): boolean {
  const isWhole = call.ending === "whole" && call.status === 200 && !call.stream?.errorCode;
  return isWhole && call.upstream === "well";
}

export function leastCharge(call: Call, meter: Meter): number {
  if (meter === "requests") return Number(isAdmitted(call));
  return call.route === "chat" && hasUsage(call) ? tokensOf(call) : 0;
}

/** What admission takes, before anything is refunded. */
export function reservation(call: Call, meter: Meter): number {
  if (meter === "requests") return call.route === "spared" ? 2 : 1;
  return call.route === "chat" ? RESERVED_TOKENS_MAX : 0;
}

export function mostCharge(record: RunRecord, call: Call, meter: Meter): number {
  const isUnsettled = record.faultsDuring(spanOf(call), objectOf(call.tenant)).length > 0;
  if (isRefused(call)) return isUnsettled && mayBeRefunded(call) ? reservation(call, meter) : 0;
  if (meter === "requests" || call.route !== "chat") return reservation(call, meter);
  // A call that is cut short is charged by the gateway's estimate, which the record cannot judge.
  return hasUsage(call) ? tokensOf(call) : Infinity;
}

/** A refusal that comes after the tenant's own limits, so that the charge has to be given back. */
export function mayBeRefunded({ status, route, code, apiKey, sentAtMs }: Call): boolean {
  const wasTurnedBack =
    status === 503 || (status === 401 && (apiKey?.revocation?.endMs ?? 0) >= sentAtMs);
  return wasTurnedBack || code === "too_many_jobs" || route === "spared" || route === "job";
}
