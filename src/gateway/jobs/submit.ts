import type { Caller } from "../../auth/caller.ts";
import { isWebSocketUpgrade } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { DAY_MS } from "../../lib/util/units.ts";
import { jobsObject } from "../../runtime/objects.ts";
import { JOB_BODY_BYTES_MAX } from "../../state/jobs/job.ts";
import type { Accepted, Declined } from "../../state/jobs/rpc.ts";
import { viewJob } from "../../state/jobs/view.ts";
import type { Admission } from "../admission/admission.ts";
import { admit } from "../admission/admit.ts";
import { isUsersOwn } from "../admission/limit-refusal.ts";
import type { StalePlan } from "../admission/limiter.ts";
import { limiterUnavailable } from "../admission/on-error.ts";
import type { RequestContext } from "../proxy/context.ts";
import type { Inbound } from "../request/inbound.ts";
import { refuse, respondWhole, type Reply } from "../request/reply.ts";
import type { Operation } from "../routing/operation.ts";
import { prefersAsync } from "../routing/queue-options.ts";
import { recordShadowed } from "../telemetry/request.ts";
import { submissionOf } from "./submission.ts";

const JOBS_PATH = "/_sluice/v1/jobs";
export const DEADLINE_MS_MAX = 7 * DAY_MS;

/** Refuses a request that cannot be a job, before any object is asked. */
export function checkSubmission({ queue }: Operation, inbound: Inbound): Refusal | undefined {
  const { deadlineMs = DEADLINE_MS_MAX } = queue;
  if (isWebSocketUpgrade(inbound))
    return new Refusal("bad_request", "A WebSocket cannot be a job.");
  if (deadlineMs <= 0 || deadlineMs > DEADLINE_MS_MAX)
    return new Refusal(
      "bad_request",
      "Sluice-Deadline must be above zero and at most 7 days for a job.",
    );
  return inbound.body.check(JOB_BODY_BYTES_MAX);
}

export function declinedRefusal({ code, message, retryAfterMs, violated }: Declined): Refusal {
  return new Refusal(code, message, { retryAfterMs, violated });
}

export function acceptedResponse({ job, estimatedStartMs }: Accepted): Response {
  const view = { ...viewJob(job, Date.now()), estimated_start_ms: estimatedStartMs };
  const headers = { location: `${JOBS_PATH}/${job.id}`, "cache-control": "no-store" };
  return Response.json(view, { status: 202, headers });
}

async function store(
  admission: Admission,
  caller: Caller,
  inbound: Inbound,
): Promise<Accepted | Refusal> {
  const { route } = admission.priced.operation;
  const body = await inbound.body.bytes(Math.min(JOB_BODY_BYTES_MAX, route.bodyBytesMax));
  if (body instanceof Refusal) return body;
  const denial = await admission.recheck();
  if (denial) return denial;
  const submission = await submissionOf(admission, caller, inbound, body);
  try {
    // The reply leaves the object only when its write is durable.
    const reply = await jobsObject(admission.gateway.env, caller.tenant).submit(submission);
    return reply.kind === "accepted" ? reply : declinedRefusal(reply);
  } catch (error) {
    const { code, message, details } = limiterUnavailable(error);
    // The job may have been stored all the same, so only a key makes a retry safe.
    const headers = submission.terms.idempotencyKey ? undefined : { "x-should-retry": "false" };
    return new Refusal(code, message, { ...details, headers });
  }
}

/** Takes a request as a job: it pays its `requests` limits now, and everything else when it runs. */
export async function submitJob(
  { gateway, inbound, scope }: RequestContext,
  operation: Operation,
  reply: Reply,
): Promise<Response | StalePlan> {
  const { route, caller, description } = operation;
  if (!caller) throw new Error("The policy allowed a job that nobody could own");
  const unfit = checkSubmission(operation, inbound);
  if (unfit) return refuse(reply, unfit);
  const admission = await admit(gateway, operation, route.targets[0], scope);
  if (admission.kind === "stale-plan") return admission;
  if (admission.kind !== "admitted")
    return refuse({ ...reply, limits: admission.limits }, admission.refusal, admission.isUsersOwn);

  const { limits, jobCounts = [] } = admission.grant;
  const stored = await store(admission, caller, inbound);
  if (stored instanceof Refusal) {
    await admission.finish();
    return refuse({ ...reply, limits }, stored, isUsersOwn(stored, jobCounts, description.user));
  }
  scope.note({ jobId: stored.job.id });
  recordShadowed(scope, gateway.policy.plan(caller.plan), stored.shadowed ?? []);
  const headers = {
    "preference-applied": prefersAsync(inbound.headers) ? "respond-async" : undefined,
  };
  return respondWhole({ ...reply, limits, headers }, acceptedResponse(stored));
}
