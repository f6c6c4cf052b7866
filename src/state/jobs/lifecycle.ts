import type { JobErrorCode } from "../../lib/http/job-errors.ts";
import { backoffMs } from "../../lib/util/backoff.ts";
import {
  SILENCE_MS_MAX,
  START_MS_MAX,
  type Job,
  type JobError,
  type JobResult,
  type JobSpec,
  type JobStatus,
} from "./job.ts";

const BACKOFF_MS_MAX = 5 * 60_000;
/** The most runs that a job may lose. A crash is no fault of the job's, unless it keeps happening. */
export const LOSSES_MAX = 20;
const LOSS_BACKOFF_MS = 250;
const DEPLOY_WAIT_MS_MIN = 1000;
const DEPLOY_WAIT_MS_MAX = 30_000;

/** How a run ended. */
export type RunReport =
  /** Admission said not now. `isForSlot` means that another job's end may make room. */
  | {
      readonly kind: "deferred";
      readonly error: JobError;
      readonly waitMs: number;
      readonly isForSlot: boolean;
    }
  /** Admission said never, under the policy of that version. */
  | { readonly kind: "rejected"; readonly error: JobError; readonly policyVersion?: string }
  /** The runner died, never began or was suspended. Without an `error`, a restart cut it off. */
  | { readonly kind: "lost"; readonly error?: JobError }
  | {
      /** The upstream was called. */
      readonly kind: "completed" | "failed" | "retry" | "dead" | "canceled";
      readonly error?: JobError;
      readonly result?: JobResult;
      readonly retryAfterMs?: number;
    };

export interface Moment {
  readonly nowMs: number;
  readonly retentionMs: number;
}

const jobError = (code: JobErrorCode, message: string): JobError => ({ code, message });

const RUNNER_LOST = jobError("runner_lost", "The attempt was cut off by a restart.");
/** The report of a run that never began. The cause is only logged, as it may describe the operator's systems. */
export const NOT_STARTED: RunReport = {
  kind: "lost",
  error: jobError("runner_not_started", "The gateway could not begin the attempt."),
};
export const RUNNER_FAILED: RunReport = {
  kind: "lost",
  error: jobError("runner_failed", "The gateway failed while it made the attempt."),
};

type Allowance = Pick<Job, "failures" | "losses" | "dueAtMs" | "deadlineAtMs" | "checkAtMs">;

/** The attempts and the time that a job begins with. */
function fullAllowance({ lifetimeMs }: JobSpec, nowMs: number): Allowance {
  const deadlineAtMs = nowMs + lifetimeMs;
  return { failures: 0, losses: 0, dueAtMs: nowMs, deadlineAtMs, checkAtMs: deadlineAtMs };
}

export function accept(
  spec: JobSpec,
  stored: Pick<Job, "sequence" | "countKeys" | "requestBytes" | "bodyBytes" | "origin">,
  nowMs: number,
): Job {
  return {
    ...spec,
    ...stored,
    ...fullAllowance(spec, nowMs),
    status: "pending",
    revision: 1,
    isClaimed: false,
    run: 0,
    attempts: 0,
    createdAtMs: nowMs,
  };
}

export function finish(
  job: Job,
  status: JobStatus,
  { nowMs, retentionMs }: Moment,
  error?: JobError,
): Job {
  return {
    ...job,
    status,
    lastError: error ?? job.lastError,
    finishedAtMs: nowMs,
    checkAtMs: nowMs + retentionMs,
  };
}

export function expire(job: Job, moment: Moment): Job {
  const cause = job.lastError ? ` Last: ${job.lastError.message}` : "";
  const message = `The job could not start before its deadline.${cause}`;
  return finish(job, "expired", moment, jobError("deadline_passed", message));
}

export function supersede(job: Job, moment: Moment): Job {
  const error = jobError("superseded", "A later job with the same key replaced it.");
  return finish(job, "canceled", moment, error);
}

export function start(job: Job, nowMs: number): Job {
  const run = job.run + 1;
  return {
    ...job,
    status: "running",
    run,
    isClaimed: false,
    claimByMs: nowMs + START_MS_MAX,
    refusedUntilMs: undefined,
    progress: undefined,
    result: undefined,
    checkAtMs: nowMs + SILENCE_MS_MAX,
  };
}

function requeue(job: Job, dueAtMs: number, moment: Moment): Job {
  if (job.isSuperseded) return supersede(job, moment);
  if (Math.max(dueAtMs, moment.nowMs) >= job.deadlineAtMs) return expire(job, moment);
  return { ...job, status: "pending", dueAtMs, checkAtMs: job.deadlineAtMs };
}

/** A job whose run was turned away before any attempt, and so does not count as its start. */
function turnedAway(job: Job, lastError: JobError): Job {
  return { ...job, startedAtMs: job.attempts > 0 ? job.startedAtMs : undefined, lastError };
}

/** Requeues a job that a policy rejected which may be older than its own. It asks less often as it ages. */
export function awaitDeploy(job: Job, rejection: JobError, moment: Moment): Job {
  const ageMs = moment.nowMs - (job.origin?.atMs ?? job.createdAtMs);
  const waitMs = Math.min(Math.max(ageMs / 2, DEPLOY_WAIT_MS_MIN), DEPLOY_WAIT_MS_MAX);
  const message = `The job waits for a deploy to finish. Under another policy: ${rejection.message}`;
  const waiting = turnedAway(job, jobError("deploy_pending", message));
  return requeue(waiting, moment.nowMs + Math.ceil(waitMs), moment);
}

/** Gives a dead job its attempts and its time again. */
export function revive(job: Job, nowMs: number): Job {
  return { ...job, ...fullAllowance(job, nowMs), status: "pending", finishedAtMs: undefined };
}

/** What becomes of a running job whose run has ended. */
export function conclude(job: Job, report: RunReport, moment: Moment, random: number): Job {
  if (report.kind === "rejected") return finish(job, "failed", moment, report.error);
  if (report.kind === "deferred") {
    const refusedUntilMs = moment.nowMs + report.waitMs;
    return requeue({ ...turnedAway(job, report.error), refusedUntilMs }, job.dueAtMs, moment);
  }
  if (report.kind === "lost") {
    const lost = {
      ...job,
      losses: job.losses + 1,
      attempts: job.attempts + Number(job.isClaimed),
      lastError: report.error ?? RUNNER_LOST,
    };
    if (lost.losses >= LOSSES_MAX) return finish(lost, "dead", moment);
    // A first loss is most likely a restart, after which there is nothing to wait for.
    if (job.losses === 0) return requeue(lost, job.dueAtMs, moment);
    const pauseMs = backoffMs(job.losses, LOSS_BACKOFF_MS, BACKOFF_MS_MAX, random);
    return requeue(lost, moment.nowMs + pauseMs, moment);
  }

  const { kind, error, result, retryAfterMs = 0 } = report;
  const attempted = {
    ...job,
    attempts: job.attempts + 1,
    result,
    lastError: error ?? job.lastError,
  };
  if (kind !== "retry") return finish(attempted, kind, moment);
  const failed = { ...attempted, failures: job.failures + 1 };
  if (failed.failures >= job.attemptsMax) return finish(failed, "dead", moment);
  const pauseMs = retryAfterMs + backoffMs(failed.failures, job.backoffMs, BACKOFF_MS_MAX, random);
  return requeue(failed, moment.nowMs + Math.ceil(pauseMs), moment);
}
