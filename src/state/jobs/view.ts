import * as z from "zod";
import { time, toTime } from "../../lib/util/time.ts";
import { attemptsBegun, isFinished, JOB_STATUSES, type Job } from "./job.ts";

const POLL_MS_MIN = 1000;
const POLL_MS_MAX = 30_000;

export const jobViewSchema = z.lazy(() =>
  z.object({
    id: z.string(),
    status: z.enum(JOB_STATUSES),
    route: z.string(),
    user: z.string().optional(),
    attempts: z.int(),
    created_at: time,
    deadline: time,
    started_at: time.optional(),
    finished_at: time.optional(),
    next_attempt_at: time.optional(),
    expires_at: time.optional(),
    last_error: z.object({ code: z.string(), message: z.string() }).optional(),
    progress: z.object({ percent: z.number().optional(), stage: z.string().optional() }).optional(),
    result: z
      .object({ status: z.int(), content_type: z.string().optional(), bytes: z.int() })
      .optional(),
    poll_after_ms: z.int().optional(),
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
