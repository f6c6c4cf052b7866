import type { RequestMatch } from "../../core/limits/descriptor.ts";
import { clientAddress } from "../../lib/http/address.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { canonicalPath } from "../../lib/util/pattern.ts";
import type { Route } from "../../policy/policy.ts";
import { jobsObject } from "../../runtime/objects.ts";
import { ATTEMPT_MS_MAX, QUEUE_WAIT_MS_MAX } from "../../state/jobs/job.ts";
import type { RunReport } from "../../state/jobs/lifecycle.ts";
import { basePlanOf, callDigestOf, isTrusted } from "../../state/jobs/origin.ts";
import type { JobProps, JobsStub } from "../../state/jobs/rpc.ts";
import type { Gateway } from "../admission/gateway.ts";
import { withCurrentPlan, type StalePlan } from "../admission/limiter.ts";
import type { Delivered } from "../proxy/deliver.ts";
import type { Inbound } from "../request/inbound.ts";
import { refuse, replyTo } from "../request/reply.ts";
import type { Scope } from "../request/scope.ts";
import { describe } from "../routing/describe.ts";
import type { Operation } from "../routing/operation.ts";
import { readQueueOptions } from "../routing/queue-options.ts";
import { collect } from "./collect.ts";
import {
  brokenOff,
  CALL_DIFFERS,
  reportOfAnswer,
  reportOfRefusal,
  RESULT_TOO_LARGE,
  ROUTE_GONE,
} from "./run-report.ts";

interface Run {
  readonly gateway: Gateway;
  readonly inbound: Inbound;
  readonly scope: Scope;
  readonly job: JobProps;
  /** Takes the job on the way of any other request. */
  readonly proxy: (operation: Operation) => Promise<Delivered | StalePlan>;
}

/** The route as an attempt needs it: within an alarm's time, and with no heartbeats in its result. */
function forAttempt(route: Route): Route {
  const durationMsMax = Math.min(route.durationMsMax, ATTEMPT_MS_MAX - QUEUE_WAIT_MS_MAX);
  return { ...route, durationMsMax, stream: { ...route.stream, heartbeatMs: ATTEMPT_MS_MAX } };
}

/** Builds the job's operation from what was stored of it, and has it answered. */
async function answer(
  { gateway, inbound, scope, job, proxy }: Run,
  route: Route,
  match: RequestMatch,
): Promise<Delivered> {
  const { tenant, user, key } = job;
  const refused = (refusal: Refusal): Delivered => {
    const response = refuse(replyTo(inbound, scope, route), refusal);
    return { response, refusal, attempts: 0, limits: [], outcome: undefined };
  };
  scope.note({ route, tenant });
  inbound.body.assign(tenant, route.bodyBytesMax);
  const description = await describe(inbound, route, user, scope);
  if (description instanceof Refusal) return refused(description);
  const queue = description.fault ?? readQueueOptions(inbound.headers, route.upstream);
  if (queue instanceof Refusal) return refused(queue);
  inbound.body.forgetJson();

  const basePlan = basePlanOf(gateway.policy, job);
  const ip = clientAddress(inbound.headers);
  return withCurrentPlan(() => {
    const caller = gateway.tenants.withAssignedPlan({
      tenant,
      plan: basePlan,
      basePlan,
      user,
      key,
    });
    scope.note({ caller, user, call: description.calls[0] });
    return proxy({
      mode: "job-run",
      route,
      caller,
      description,
      match,
      ip,
      queue,
      earlierJobAttempts: job.attempts,
    });
  });
}

async function attemptJob(run: Run): Promise<RunReport | undefined> {
  const {
    gateway: { policy, env },
    inbound,
    scope,
    job,
  } = run;
  const match = { path: canonicalPath(inbound.url.pathname), method: inbound.method };
  const named = policy.routes.find((route) => route.name === job.route && route.matchesHead(match));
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
  const { response, refusal, attempts, limits, outcome } = await answer(run, route, match);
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
export async function runJob(run: Run): Promise<Response> {
  const {
    gateway: { policy, env },
    scope,
    job,
  } = run;
  scope.note({ jobId: job.id });
  scope.addToLog({ job_run: job.run, attempt: job.attempts + 1 });
  try {
    const report = await attemptJob(run);
    if (report && scope.interruption !== "client_left") {
      const told = { ...report, policyVersion: policy.version() };
      // Reporting twice does no harm, and not reporting would have the work done again.
      const deliver = (): Promise<void> => jobsObject(env, job.tenant).report(job, told);
      await deliver().catch(deliver);
    }
  } finally {
    scope.abandon();
  }
  return new Response(null, { status: 204 });
}
