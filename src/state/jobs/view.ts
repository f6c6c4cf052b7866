import * as z from "zod/mini";
import { time, toTime } from "../../lib/util/time.ts";
import { attemptsBegun, isFinished, JOB_STATUSES, type Job } from "./job.ts";

const POLL_MS_MIN = 1000;
const POLL_MS_MAX = 30_000;

export const jobViewSchema = z.lazy(() =>
  z.object({
    id: z.string(),
    status: z.enum(JOB_STATUSES),
    route: z.string(),
    user: z.optional(z.string()),
    attempts: z.int(),
    created_at: time,
    deadline: time,
    started_at: z.optional(time),
    finished_at: z.optional(time),
    next_attempt_at: z.optional(time),
    expires_at: z.optional(time),
    last_error: z.optional(z.object({ code: z.string(), message: z.string() })),
    progress: z.optional(
      z.object({ percent: z.optional(z.number()), stage: z.optional(z.string()) }),
    ),
    result: z.optional(
      z.object({ status: z.int(), content_type: z.optional(z.string()), bytes: z.int() }),
    ),
    poll_after_ms: z.optional(z.int()),
  }),
);

export type JobView = z.infer<typeof jobViewSchema>;

/** When to ask about a job again: the longer it has taken, the later. */
function pollAfterMs(job: Job, nowMs: number): number {
  const waitMs = Math.max(
    (nowMs - job.createdAtMs) / 10,
    job.status === "pending" ? job.dueAtMs - nowMs : 0,
  );
  return Math.ceil(Math.min(Math.max(waitMs, POLL_MS_MIN), POLL_MS_MAX));
}

/** A job as its owner sees it. */
export function viewJob(job: Job, nowMs: number): JobView {
  const { result } = job;
  const isOver = isFinished(job);
  return {
    id: job.id,
    status: job.status,
    route: job.route,
    user: job.user,
    attempts: attemptsBegun(job),
    created_at: toTime(job.createdAtMs),
    deadline: toTime(job.deadlineAtMs),
    started_at: toTime(job.startedAtMs),
    finished_at: toTime(job.finishedAtMs),
    next_attempt_at:
      job.status === "pending" && job.dueAtMs > nowMs ? toTime(job.dueAtMs) : undefined,
    expires_at: isOver ? toTime(job.checkAtMs) : undefined,
    last_error: job.lastError,
    progress: job.progress,
    result:
      result && isOver
        ? { status: result.status, content_type: result.contentType, bytes: result.bytes }
        : undefined,
    poll_after_ms: isOver ? undefined : pollAfterMs(job, nowMs),
  };
}
