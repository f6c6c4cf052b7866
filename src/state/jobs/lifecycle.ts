import type { JobErrorCode } from "../../lib/http/job-errors.ts";
import { backoffMs } from "../../lib/util/backoff.ts";
import {
  isFinished,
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
  /** The runner died or never began. Without an `error`, a restart cut it off. */
  | { readonly kind: "lost"; readonly error?: JobError }
  | {
      /** The upstream was called. */
      readonly kind: "completed" | "failed" | "retry" | "dead";
      readonly error?: JobError;
      readonly result?: JobResult;
      readonly retryAfterMs?: number;
    };

export interface Moment {
  readonly nowMs: number;
  readonly retentionMs: number;
}

const DEADLINE_PASSED = {
  code: "deadline_passed" satisfies JobErrorCode,
  message: "The job could not start before its deadline.",
};
const RUNNER_LOST = {
  code: "runner_lost" satisfies JobErrorCode,
  message: "The attempt was cut off by a restart.",
};
/** The report of a run that never began. The cause is only logged, as it may describe the operator's systems. */
export const NOT_STARTED: RunReport = {
  kind: "lost",
  error: {
    code: "runner_not_started" satisfies JobErrorCode,
    message: "The gateway could not begin the attempt.",
  },
};
export const RUNNER_FAILED: RunReport = {
  kind: "lost",
  error: {
    code: "runner_failed" satisfies JobErrorCode,
    message: "The gateway failed while it made the attempt.",
  },
};

export function accept(
  terms: JobSpec,
  stored: Pick<Job, "sequence" | "countKeys" | "requestBytes" | "bodyBytes" | "origin">,
  nowMs: number,
): Job {
  const deadlineAtMs = nowMs + terms.lifetimeMs;
  return {
    ...terms,
    ...stored,
    status: "pending",
    revision: 1,
    isClaimed: false,
    run: 0,
    attempts: 0,
    failures: 0,
    losses: 0,
    createdAtMs: nowMs,
    dueAtMs: nowMs,
    deadlineAtMs,
    checkAtMs: deadlineAtMs,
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
  return finish(job, "expired", moment, {
    ...DEADLINE_PASSED,
    message: DEADLINE_PASSED.message + cause,
  });
}

export function supersede(job: Job, moment: Moment): Job {
  return finish(job, "canceled", moment, {
    code: "superseded" satisfies JobErrorCode,
    message: "A later job with the same key replaced it.",
  });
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

/** Requeues a job that a policy rejected which may be older than its own. It asks less often as it ages. */
export function awaitDeploy(job: Job, rejection: JobError, moment: Moment): Job {
  const ageMs = moment.nowMs - (job.origin?.atMs ?? job.createdAtMs);
  const waitMs = Math.min(Math.max(ageMs / 2, DEPLOY_WAIT_MS_MIN), DEPLOY_WAIT_MS_MAX);
  const lastError = {
    code: "deploy_pending" satisfies JobErrorCode,
    message: `The job waits for a deploy to finish. Under another policy: ${rejection.message}`,
  };
  const startedAtMs = job.attempts > 0 ? job.startedAtMs : undefined;
  return requeue({ ...job, startedAtMs, lastError }, moment.nowMs + Math.ceil(waitMs), moment);
}

/** Gives a dead job its attempts and its time again. */
export function revive(job: Job, nowMs: number): Job {
  const deadlineAtMs = nowMs + job.lifetimeMs;
  return {
    ...job,
    status: "pending",
    failures: 0,
    losses: 0,
    finishedAtMs: undefined,
    dueAtMs: nowMs,
    deadlineAtMs,
    checkAtMs: deadlineAtMs,
  };
}

/** What becomes of a running job whose run has ended. */
export function conclude(job: Job, report: RunReport, moment: Moment, random: number): Job {
  if (isFinished(job)) return job;
  if (report.kind === "rejected") return finish(job, "failed", moment, report.error);
  if (report.kind === "deferred") {
    const startedAtMs = job.attempts > 0 ? job.startedAtMs : undefined;
    return requeue(
      {
        ...job,
        startedAtMs,
        refusedUntilMs: moment.nowMs + report.waitMs,
        lastError: report.error,
      },
      job.dueAtMs,
      moment,
    );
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
    const dueAtMs =
      job.losses === 0
        ? job.dueAtMs
        : moment.nowMs + backoffMs(job.losses, LOSS_BACKOFF_MS, BACKOFF_MS_MAX, random);
    return requeue(lost, dueAtMs, moment);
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
