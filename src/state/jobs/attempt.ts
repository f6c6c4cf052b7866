import { QUEUE_WAIT_MS_MAX, type Job } from "./job.ts";
import type { Claimed, JobProps, RunId } from "./rpc.ts";

/** The headers of one attempt: the stored ones, with the job's idempotency key and deadline. */
export function attemptHeaders({ job, head, deadlineInMs }: Claimed): Headers {
  const headers = new Headers(head.headers);
  const { id, idempotencyKey = id, origin, bodyBytes } = job;
  // Release 0.1 sent the key unquoted, and a job's key must never change between attempts.
  headers.set("idempotency-key", origin ? `"${idempotencyKey}"` : idempotencyKey);
  headers.set("sluice-deadline", `${Math.min(deadlineInMs, QUEUE_WAIT_MS_MAX)}ms`);
  if (bodyBytes > 0) headers.set("content-length", String(bodyBytes));
  return headers;
}

/** What the Worker must know of a job to make one attempt on its owner's behalf. */
export function attemptProps(run: RunId, job: Job): JobProps {
  const { plan, key, user, team, route, attempts, trustedPolicies, origin } = job;
  const callDigest = origin?.callDigest;
  return { ...run, plan, key, user, team, route, attempts, trustedPolicies, callDigest };
}

/** Whether a change must stop the job's runner. One that is taken for lost may only be slow. */
export function cutsOffRunner(before: Job, after: Job): boolean {
  if (before.status !== "running") return false;
  return after.status === "canceled" || after.losses > before.losses;
}
