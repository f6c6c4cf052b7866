import type { Job, JobCount } from "./job.ts";
import type { Declined, Submission } from "./rpc.ts";
import type { JobStore } from "./store/store.ts";
import type { UpstreamQueue } from "./upstream-queue.ts";

const RETRY_MS_MIN = 1000;
const RETRY_MS_MAX = 60_000;

export function decline(code: Declined["code"], message: string): Declined {
  return { kind: "declined", code, message };
}

function tooMany(message: string, waitMs: number, violated?: string[]): Declined {
  const retryAfterMs = Math.ceil(Math.min(Math.max(waitMs, RETRY_MS_MIN), RETRY_MS_MAX));
  return { ...decline("too_many_jobs", message), retryAfterMs, violated };
}

/** The limits that have no room for one more job. `replaced` are about to make room. */
export function fullCounts(
  store: JobStore,
  counts: readonly JobCount[],
  replaced: readonly Job[],
): JobCount[] {
  const freed = (key: string): number =>
    replaced.filter(({ countKeys }) => countKeys.includes(key)).length;
  return counts.filter(({ key, max }) => store.counts.get("limit", key) - freed(key) >= max);
}

export function declineIfFull(
  full: readonly Pick<JobCount, "name" | "shadow">[],
): Declined | undefined {
  const enforced = full.filter(({ shadow }) => !shadow);
  const violated = [...new Set(enforced.map(({ name }) => name))];
  if (violated.length === 0) return undefined;
  const message = `Too many unfinished jobs for the limit "${violated[0]}".`;
  return tooMany(message, RETRY_MS_MIN, violated);
}

export function declineIfNoStorage(
  store: JobStore,
  bytes: number,
  storageBytesMax: number,
): Declined | undefined {
  if (bytes > storageBytesMax)
    return decline("cost_exceeds_limit", "The job is larger than the tenant's job storage.");
  if (store.counts.get("bytes") + bytes <= storageBytesMax) return undefined;
  return tooMany(
    "The tenant's job storage is full. It empties as finished jobs expire or are purged.",
    RETRY_MS_MAX,
  );
}

/** How long a new job would wait: by the measured drain, and no less than the upstream's rate allows. */
export function estimateStartMs(
  store: JobStore,
  upstreamQueue: UpstreamQueue,
  { terms: spec, pace }: Submission,
  nowMs: number,
): number | undefined {
  const onUpstream = store.counts.get("pending", spec.lane);
  const queue = store.queues.get(spec.queue);
  const inQueue = queue?.pending ?? 0;
  const queues = store.counts.get("queues", spec.lane) + Number(!queue);
  const ahead = { onUpstream, inQueue, queues, isOrdered: spec.isOrdered };
  const measuredMs = upstreamQueue.estimateWaitMs(ahead, nowMs);
  const pacedMs =
    pace && inQueue > pace.burst ? Math.ceil((inQueue - pace.burst) * pace.intervalMs) : undefined;
  const refusedMs = (store.jobs.headOf(spec.queue)?.refusedUntilMs ?? 0) - nowMs;
  const known = [measuredMs, pacedMs, refusedMs > 0 ? refusedMs : undefined].filter(
    (ms) => ms !== undefined,
  );
  return known.length > 0 ? Math.max(...known) : undefined;
}

export function declineIfLate(
  estimatedStartMs: number | undefined,
  lifetimeMs: number,
): Declined | undefined {
  if (estimatedStartMs === undefined || estimatedStartMs < lifetimeMs) return undefined;
  return tooMany(
    "The backlog would not drain before the job's deadline.",
    estimatedStartMs - lifetimeMs,
  );
}
