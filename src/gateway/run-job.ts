import { clientAddress } from "../lib/http/address.ts";
import { Refusal } from "../lib/http/refusal.ts";
import type { Route } from "../policy/policy.ts";
import { jobsObject } from "../runtime/objects.ts";
import { ATTEMPT_MS_MAX, QUEUE_WAIT_MS_MAX } from "../state/jobs/job.ts";
import type { RunReport } from "../state/jobs/lifecycle.ts";
import { basePlanOf, callDigestOf, isTrusted } from "../state/jobs/origin.ts";
import type { JobProps, JobsStub } from "../state/jobs/rpc.ts";
import { withCurrentPlan } from "./admission/limiter.ts";
import { collect } from "./jobs/collect.ts";
import {
  brokenOff,
  CALL_DIFFERS,
  reportOfAnswer,
  reportOfRefusal,
  RESULT_TOO_LARGE,
  ROUTE_GONE,
} from "./jobs/run-report.ts";
import type { RequestContext } from "./proxy/context.ts";
import type { Delivered } from "./proxy/deliver.ts";
import { refuse, replyTo } from "./request/reply.ts";
import { describe } from "./routing/describe.ts";
import { readQueueOptions } from "./routing/queue-options.ts";
import { matchOf } from "./routing/routing.ts";
import { proxyRequest } from "./serve.ts";

/** The route as an attempt needs it: within an alarm's time, and with no heartbeats in its result. */
function forAttempt(route: Route): Route {
  const durationMsMax = Math.min(route.durationMsMax, ATTEMPT_MS_MAX - QUEUE_WAIT_MS_MAX);
  return { ...route, durationMsMax, stream: { ...route.stream, heartbeatMs: ATTEMPT_MS_MAX } };
}

/** Builds the job's operation from what was stored of it, and has it answered. */
async function answer(context: RequestContext, job: JobProps, route: Route): Promise<Delivered> {
  const { gateway, inbound, scope } = context;
  const { tenant, user, team, key } = job;
  const refused = (refusal: Refusal): Delivered => {
    const response = refuse(replyTo(inbound, scope, route), refusal);
    return { response, refusal, attempts: 0, limits: [], outcome: undefined };
  };
  scope.note({ route, tenant });
  inbound.body.assign(tenant, route.bodyBytesMax);
  const description = await describe(inbound, route, job, scope);
  if (description instanceof Refusal) return refused(description);
  const queue = description.fault ?? readQueueOptions(inbound.headers, route.upstream);
  if (queue instanceof Refusal) return refused(queue);
  inbound.body.forgetJson();

  const basePlan = basePlanOf(gateway.policy, job);
  const submitter = { tenant, plan: basePlan, basePlan, user, team, key };
  const match = matchOf(inbound);
  const ip = clientAddress(inbound.headers);
  const operation = { mode: "job-run", route, description, match, ip, queue } as const;
  return withCurrentPlan(() => {
    const caller = gateway.tenants.withAssignedPlan(submitter);
    scope.note({ caller, user, team, call: description.calls[0] });
    return proxyRequest(context, { ...operation, caller, earlierJobAttempts: job.attempts });
  });
}

async function attemptJob(context: RequestContext, job: JobProps): Promise<RunReport | undefined> {
  const { inbound, scope } = context;
  const { policy, env } = context.gateway;
  const match = matchOf(inbound);
  const named = policy.routes.find((it) => it.name === job.route && it.matchesHead(match));
  // An outdated policy might call the wrong upstream, whose answer would be final.
  const mayCall =
    isTrusted(job.trustedPolicies, policy.version()) ||
    (named && job.callDigest === (await callDigestOf(policy, named, job)));
  if (!mayCall) {
    scope.finish("deploy_pending");
    return CALL_DIFFERS;
  }
  if (!named) {
    scope.finish("route_gone");
    return ROUTE_GONE;
  }
  const route = forAttempt(named);
  const ended = new Promise<void>((resolve) => scope.defer(resolve));
  const { response, refusal, attempts, limits, outcome } = await answer(context, job, route);
  if (refusal) return reportOfRefusal(refusal, attempts > 0, limits);

  // A stub that has failed once stays broken.
  const jobs = (): JobsStub => jobsObject(env, job.tenant);
  const collected = await collect(response, route, {
    writeChunk: (position, bytes) => jobs().writeResultChunk(job, position, bytes),
    noteProgress: (progress) =>
      jobs()
        .beat(job, progress)
        .catch(() => true),
  });
  if (collected.kind === "too-large") return RESULT_TOO_LARGE;
  if (collected.kind === "unwanted") return undefined;
  // A stream that broke ends like a whole one, on an error event. Only the scope knows.
  await ended;
  if (collected.kind !== "whole" || scope.outcome !== "ok")
    return brokenOff(scope.outcome ?? "upstream_broken");
  return reportOfAnswer(response, collected.result, outcome, Date.now());
}

/** Makes one attempt at a job for its runner, and reports to the Jobs object how it went. */
export async function runJob(context: RequestContext, job: JobProps): Promise<Response> {
  const { gateway, scope } = context;
  scope.note({ jobId: job.id });
  scope.addToLog({ job_run: job.run, attempt: job.attempts + 1 });
  try {
    const report = await attemptJob(context, job);
    if (report && scope.interruption !== "client_left") {
      const told = { ...report, policyVersion: gateway.policy.version() };
      // Reporting twice does no harm, and not reporting would have the work done again.
      const deliver = (): Promise<void> => jobsObject(gateway.env, job.tenant).report(job, told);
      await deliver().catch(deliver);
    }
  } finally {
    scope.abandon();
  }
  return new Response(null, { status: 204 });
}
