import type { Caller } from "../../auth/caller.ts";
import { isControl } from "../../core/limits/control.ts";
import { isWebSocketUpgrade } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { DAY_MS } from "../../lib/util/units.ts";
import type { JobSettings } from "../../policy/policy.ts";
import { confirmPlan } from "../../runtime/tenant-cache.ts";
import { JOB_BODY_BYTES_MAX } from "../../state/jobs/job.ts";
import { describePolicy } from "../../state/jobs/origin.ts";
import type { Accepted, Declined } from "../../state/jobs/rpc.ts";
import { viewJob } from "../../state/jobs/view.ts";
import { Admission } from "../admission/admission.ts";
import { limiterUnavailable, shedRefusal } from "../admission/limit-refusal.ts";
import { baseFactsOf, sizeOf, type Passage, type Unsent } from "../admission/order.ts";
import { quote, type Quote } from "../admission/quote.ts";
import { answerOwn, answerRefusal } from "../request/answer.ts";
import { readQueueOptions, type QueueOptions } from "../routing/queue-options.ts";
import { recordShadowed } from "../telemetry/request.ts";
import { jobSpecOf, paceOf, prefersAsync, storedHead } from "./submission.ts";

const JOBS_PATH = "/_sluice/v1/jobs";
export const DEADLINE_MS_MAX = 7 * DAY_MS;

/** Control messages belong to a live session, and are never put off. */
export function isJob({ exchange, route, described }: Unsent): boolean {
  if (!route.jobs || described.calls.every(isControl)) return false;
  return route.jobs.isAlways || prefersAsync(exchange.headers);
}

function checkRequest({ exchange, route }: Unsent): QueueOptions | Refusal {
  if (isWebSocketUpgrade(exchange))
    return new Refusal("bad_request", "A WebSocket cannot be a job.");
  const queueOptions = readQueueOptions(exchange.headers, route.upstream);
  if (queueOptions instanceof Refusal || queueOptions.deadlineMs === undefined) return queueOptions;
  if (queueOptions.deadlineMs > 0 && queueOptions.deadlineMs <= DEADLINE_MS_MAX)
    return queueOptions;
  return new Refusal(
    "bad_request",
    "Sluice-Deadline must be above zero and at most 7 days for a job.",
  );
}

function refuseIfUpstreamTooSmall({ route }: Unsent, quoted: Quote): Refusal | undefined {
  const { capacity } = route.upstream;
  if (!capacity || route.choices.length > 1) return undefined;
  const { requests, slots, reserve } = sizeOf(route, route.upstream, quoted);
  const amounts = { requests, tokens: 0, spend: 0, ...reserve };
  const isTooLarge =
    slots > (capacity.slots ?? Infinity) ||
    capacity.rates.some(({ meter, rate }) => amounts[meter] > rate.capacity);
  return isTooLarge
    ? new Refusal(
        "cost_exceeds_limit",
        "The job needs more than its upstream's capacity, or its model has no price there.",
      )
    : undefined;
}

/** What can be held against a job before any object is asked. */
export function checkSubmission(passage: Unsent, quoted: Quote): QueueOptions | Refusal {
  return (
    passage.body.check(JOB_BODY_BYTES_MAX) ??
    refuseIfUpstreamTooSmall(passage, quoted) ??
    checkRequest(passage)
  );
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
  passage: Passage,
  caller: Caller,
  settings: JobSettings,
  queueOptions: QueueOptions,
  admission: Admission,
): Promise<Accepted | Refusal> {
  const body = await passage.body.bytes(Math.min(JOB_BODY_BYTES_MAX, passage.route.bodyBytesMax));
  if (body instanceof Refusal) return body;
  const denial = await admission.confirm(admission.delayMs > 0);
  if (denial) return denial;
  const request = { head: storedHead(passage), body };
  const { terms, keysIdempotencyKey } = await jobSpecOf(
    passage,
    caller,
    settings,
    queueOptions,
    request,
  );
  const policy = await describePolicy(passage.policy, terms);
  const submission = {
    ...request,
    terms,
    keysIdempotencyKey,
    policy,
    counts: admission.jobCounts,
    pace: paceOf(passage),
  };
  // The reply leaves the object only when its write is durable.
  const reply = await passage.env.JOBS.getByName(caller.tenant)
    .submit(submission)
    .catch(limiterUnavailable);
  // It may have been stored all the same.
  if (reply instanceof Refusal && !terms.idempotencyKey)
    passage.exchange.addedHeaders.set("x-should-retry", "false");
  return reply instanceof Refusal || reply.kind === "accepted" ? reply : declinedRefusal(reply);
}

/** Takes a request as a job: it pays its `requests` limits now, and everything else when it runs. */
export async function submitJob(passage: Passage): Promise<Response> {
  const { exchange, route, described, caller, policy, env } = passage;
  if (!caller || !route.jobs) throw new Error("The policy allowed a job that nobody could own");
  passage.body.forgetJson();
  const plan = policy.plan(caller.plan);
  const quoted = quote(described, route, plan);
  if (quoted instanceof Refusal)
    return confirmPlan(env, policy, caller).then(() => answerRefusal(exchange, quoted));
  const queueOptions = checkSubmission(passage, quoted);
  if (queueOptions instanceof Refusal) return answerRefusal(exchange, queueOptions);

  const facts = { ...baseFactsOf(passage, caller, quoted), isSubmission: true };
  const admission = new Admission(exchange, policy, facts, route.upstream.name);
  const refused = await admission.acquire();
  exchange.decidedAtMs = Date.now();
  if (admission.delayMs > 0) await exchange.pause(admission.delayMs);
  const outcome = refused ?? (await store(passage, caller, route.jobs, queueOptions, admission));
  if (!("job" in outcome)) {
    await admission.settle({ requests: 0 }).catch(() => {});
    const refusal = outcome instanceof Refusal ? outcome : shedRefusal(outcome);
    return answerRefusal(exchange, refusal, admission.isUsersOwn(refusal));
  }

  exchange.note({ job_id: outcome.job.id });
  recordShadowed(exchange, plan, outcome.shadowed ?? []);
  if (prefersAsync(exchange.headers))
    exchange.addedHeaders.set("preference-applied", "respond-async");
  return answerOwn(exchange, acceptedResponse(outcome));
}
