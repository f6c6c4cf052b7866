import type { RequestMatch } from "../../core/limits/descriptor.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { canonicalPath } from "../../lib/util/pattern.ts";
import type { Policy, Route } from "../../policy/policy.ts";
import type { Env } from "../../runtime/env.ts";
import { underRightPlan, withAssignedPlan } from "../../runtime/tenant-cache.ts";
import { ATTEMPT_MS_MAX, QUEUE_WAIT_MS_MAX } from "../../state/jobs/job.ts";
import type { RunReport } from "../../state/jobs/lifecycle.ts";
import { basePlanOf, callDigestOf, isTrusted } from "../../state/jobs/origin.ts";
import type { JobProps, JobsStub } from "../../state/jobs/rpc.ts";
import { lastOutcomeOf } from "../proxy/attempt.ts";
import type { Send } from "../proxy/outbound.ts";
import { pass } from "../proxy/passage.ts";
import { answerRefusal } from "../request/answer.ts";
import { RequestBody } from "../request/body.ts";
import type { Exchange } from "../request/exchange.ts";
import { describe } from "../routing/describe.ts";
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
  readonly exchange: Exchange;
  readonly job: JobProps;
  readonly policy: Policy;
  readonly env: Env;
  readonly send: Send;
}

/** The route as an attempt needs it: within an alarm's time, and with no heartbeats in its result. */
function forAttempt(route: Route): Route {
  const durationMsMax = Math.min(route.durationMsMax, ATTEMPT_MS_MAX - QUEUE_WAIT_MS_MAX);
  return { ...route, durationMsMax, stream: { ...route.stream, heartbeatMs: ATTEMPT_MS_MAX } };
}

/** The job's way through the gate, which is any caller's from here on. */
async function answer(
  { exchange, job, policy, env, send }: Run,
  route: Route,
  request: RequestMatch,
): Promise<Response> {
  const { tenant, user, key } = job;
  const basePlan = basePlanOf(policy, job);
  exchange.route = route;
  exchange.tenant = tenant;
  const body = new RequestBody(exchange, route.bodyBytesMax);
  const described = await describe(exchange, route, body, user);
  if (described instanceof Refusal) return answerRefusal(exchange, described);
  exchange.user = user;
  return underRightPlan(() => {
    const caller = (exchange.caller = withAssignedPlan({
      tenant,
      plan: basePlan,
      basePlan,
      user,
      key,
    }));
    return pass({
      exchange,
      request,
      route,
      caller,
      described,
      body,
      policy,
      env,
      send,
      isJobRun: true,
      earlierJobAttempts: job.attempts,
    });
  });
}

async function attemptJob(run: Run): Promise<RunReport | undefined> {
  const { exchange, job, policy, env } = run;
  const request = { path: canonicalPath(exchange.url.pathname), method: exchange.method };
  const named = policy.routes.find(
    (route) => route.name === job.route && route.matchesHead(request),
  );
  // An outdated policy might call the wrong upstream, whose answer would be final.
  const mayCall =
    isTrusted(job.trustedPolicies, policy.version()) ||
    (named && job.callDigest === (await callDigestOf(policy, named, job)));
  if (!mayCall) {
    exchange.finish("deploy_pending");
    return CALL_DIFFERS;
  }
  if (!named) {
    exchange.finish("route_gone");
    return ROUTE_GONE;
  }
  const route = forAttempt(named);
  const ended = new Promise<void>((resolve) => exchange.defer(resolve));
  const response = await answer(run, route, request);
  if (exchange.refusal)
    return reportOfRefusal(exchange.refusal, exchange.attempts > 0, exchange.readings);

  // A stub that has failed once stays broken.
  const jobs = (): JobsStub => env.JOBS.getByName(job.tenant);
  const collected = await collect(response, route, {
    writeChunk: (position, bytes) => jobs().writeResultChunk(job, position, bytes),
    noteProgress: (progress) =>
      jobs()
        .beat(job, progress)
        .catch(() => true),
  });
  if (collected.kind === "too-large") return RESULT_TOO_LARGE;
  if (collected.kind === "unwanted") return undefined;
  // A stream that broke ends like a whole one, on an error event. Only the exchange knows.
  await ended;
  if (collected.kind !== "whole" || exchange.outcome !== "ok")
    return brokenOff(exchange.outcome ?? "upstream_broken");
  return reportOfAnswer(response, collected.result, lastOutcomeOf(exchange), Date.now());
}

/** Makes one attempt at a job for its runner, and reports to the Jobs object how it went. */
export async function runJob(run: Run): Promise<Response> {
  const { exchange, job, policy, env } = run;
  exchange.note({ job_id: job.id, job_run: job.run, attempt: (job.attempts ?? 0) + 1 });
  try {
    const report = await attemptJob(run);
    if (report && exchange.interruption !== "client_left") {
      const told = { ...report, policyVersion: policy.version() };
      // Reporting twice does no harm, and not reporting would have the work done again.
      const deliver = (): Promise<void> => env.JOBS.getByName(job.tenant).report(job, told);
      await deliver().catch(deliver);
    }
  } finally {
    exchange.abandon();
  }
  return new Response(null, { status: 204 });
}
