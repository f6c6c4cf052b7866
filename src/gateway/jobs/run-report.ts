import type { LimitStatus } from "../../core/limits/limit.ts";
import { readRetryAfterMs } from "../../core/scheduler/classify-response.ts";
import type { Outcome } from "../../core/scheduler/types.ts";
import { STREAM_FAILURES } from "../../core/streams/failure.ts";
import type { Refusal } from "../../lib/http/refusal.ts";
import { JOB_BODY_BYTES_MAX, type JobResult } from "../../state/jobs/job.ts";
import type { RunReport } from "../../state/jobs/lifecycle.ts";

/** The pace of asking again where no wait is known, as for a balance that may be topped up. */
const UNKNOWN_WAIT_MS = 30_000;
/** The Jobs object is paused too, so this is for a run that was already on its way. */
const SUSPENDED_WAIT_MS = 1000;
/** 409 is how a server says that an earlier attempt with the same key is still running. */
const PASSING_STATUSES = new Set([408, 409, 425, 429]);
const SLOT_CODES = new Set([
  "too_many_concurrent",
  "too_many_streams",
  "budget_held",
  "overloaded",
  "queue_timeout",
]);

export const RESULT_TOO_LARGE: RunReport = {
  kind: "failed",
  error: {
    code: "result_too_large",
    message: `The result is larger than ${JOB_BODY_BYTES_MAX} bytes.`,
  },
};

export const ROUTE_GONE: RunReport = {
  kind: "rejected",
  error: { code: "route_gone", message: "The job's route is no longer in the policy." },
};

/** Only a policy that may be out of date says this, so it never ends a job. */
export const CALL_DIFFERS: RunReport = {
  kind: "rejected",
  error: { code: "deploy_pending", message: "The job's route, upstream or plan is different." },
};

/** What an answer that ended early means for a job. `code` says who or what ended it. */
export function brokenOff(code: string): RunReport {
  if (code === "event_too_large") return RESULT_TOO_LARGE;
  const causes: Partial<Record<string, string>> = STREAM_FAILURES;
  const error = { code, message: causes[code] ?? "The upstream's answer broke off." };
  if (code === "closed") return { kind: "canceled", error };
  // The job waits for its tenant to be resumed, and has not failed.
  return { kind: code === "suspended" ? "lost" : "retry", error };
}

/** What the gateway's own refusal means for a job. */
export function reportOfRefusal(
  refusal: Refusal,
  wasAttempted: boolean,
  limits: readonly LimitStatus[],
): RunReport {
  const { code, message, details } = refusal;
  const error = { code, message };
  if (wasAttempted || code === "body_timeout") return { kind: "retry", error };
  if (code === "suspended")
    return { kind: "deferred", error, waitMs: SUSPENDED_WAIT_MS, isForSlot: false };
  if (!refusal.isShed || code === "cost_exceeds_limit") return { kind: "rejected", error };
  // What running jobs have reserved comes back as their slots do.
  const isReserved = limits.some(
    ({ name, meter }) =>
      name === details.violated?.[0] && (meter === "tokens" || meter === "spend"),
  );
  return {
    kind: "deferred",
    error,
    waitMs: details.retryAfterMs ?? UNKNOWN_WAIT_MS,
    isForSlot: SLOT_CODES.has(code) || isReserved,
  };
}

/** What the upstream's whole answer means for a job. */
export function reportOfAnswer(
  response: Response,
  result: JobResult,
  outcome: Outcome | undefined,
  nowMs: number,
): RunReport {
  const { status } = result;
  if (status < 300) return { kind: "completed", result };
  const error = { code: "upstream_status", message: `The upstream answered ${status}.` };
  // No wait pays a bill or mends a key, but the job can be retried once somebody has.
  if (outcome?.kind === "unpaid") return { kind: "dead", error, result };
  if (status < 500 && !PASSING_STATUSES.has(status)) return { kind: "failed", error, result };
  const retryAfterMs = outcome?.retryAfterMs ?? readRetryAfterMs(response.headers, nowMs);
  return { kind: "retry", error, result, retryAfterMs };
}
