import { JOBS } from "../core/metrics/catalog.ts";
import { describeError } from "../lib/http/refusal.ts";
import { log } from "../lib/util/log.ts";
import { isFinished, type Job } from "../state/jobs/job.ts";
import type { RunId } from "../state/jobs/rpc.ts";
import type { JobStore } from "../state/jobs/store/store.ts";
import { deadJobAlert } from "../state/monitor/alert.ts";
import { metrics, reporter } from "./reporter.ts";

/** How long a backlog's gauges stay valid after its object is due to wake. */
const GRACE_MS = 60_000;
/** The longest sleep of an object that its gauges stay valid for. */
const SLEEP_MS_MAX = 3_600_000;

/** An error's message for the log, without any address, which may hold a secret. */
export function causeOf(error: unknown): string {
  return describeError(error).replace(/https?:\S*/g, "the address");
}

export function logNotRun({ id, tenant }: RunId, cause: string, status?: number): void {
  log("job_not_run", { job_id: id, tenant, status, cause });
}

/** Logs and counts the end of an attempt, and the end of a job. */
export function recordJobChange(before: Job, after: Job, nowMs: number): void {
  const { id, tenant, route, status, attempts } = after;
  const wasAttempted = attempts > before.attempts;
  const isFinal = isFinished(after) && !isFinished(before);
  if (!wasAttempted && !isFinal) return;
  if (wasAttempted)
    metrics.observe(JOBS.runSeconds, [route], (nowMs - (before.startedAtMs ?? nowMs)) / 1000);
  if (isFinal) metrics.add(JOBS.finished, [route, status]);
  else metrics.add(JOBS.retries, [route]);
  if (status === "dead") reporter.raise(deadJobAlert(after));
  log("job", {
    request_id: id,
    job_id: id,
    tenant,
    // Only the verified user is logged, as `user` may have come from a cookie.
    user: after.owner,
    team: after.loggedTeam ?? after.team,
    route,
    outcome: isFinal ? status : "retry",
    attempt: attempts,
    cause: status === "completed" ? undefined : after.lastError?.code,
  });
}

/** Puts the gauges of one tenant's backlog in the next report. */
export function postBacklog(key: string, store: JobStore, sleepMs: number, nowMs: number): void {
  const oldest = store.jobs.oldestPending();
  reporter.postBacklog({
    key,
    counts: store.counts.unfinished(),
    oldestPendingMs: oldest && nowMs - oldest.createdAtMs,
    validForMs: Math.min(sleepMs, SLEEP_MS_MAX) + GRACE_MS,
  });
}

export function recordJobDelivery(
  { route, finishedAtMs }: Pick<Job, "route" | "finishedAtMs">,
  channel: "notice" | "stream" | "result",
  nowMs: number,
): void {
  if (finishedAtMs !== undefined)
    metrics.observe(JOBS.deliverySeconds, [route, channel], (nowMs - finishedAtMs) / 1000);
}
