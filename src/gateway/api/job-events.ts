import { formatEvent, UNPREFIXED } from "../../core/protocols/protocol.ts";
import { toBytes } from "../../lib/util/bytes.ts";
import { recordJobDelivery } from "../../runtime/job-metrics.ts";
import { isFinished, type Job } from "../../state/jobs/job.ts";
import type { JobsStub } from "../../state/jobs/rpc.ts";
import { viewJob } from "../../state/jobs/view.ts";
import { CostMeter, UNMETERED } from "../admission/cost-meter.ts";
import { notAdmitted } from "../admission/limit-refusal.ts";
import { deliverStream } from "../proxy/deliver-stream.ts";
import { refuse } from "../request/reply.ts";
import type { Scope } from "../request/scope.ts";
import { matchOf } from "../routing/routing.ts";
import type { Answer, TenantInput } from "./endpoint.ts";

const LISTEN_MS_MAX = 3_600_000;

function eventOf(job: Job): string {
  const { id: jobId, status, progress, revision } = job;
  if (!isFinished(job)) {
    const data = { jobId, status, percent: progress?.percent, stage: progress?.stage ?? status };
    return `id: ${revision}\n${formatEvent("sse", data, "job.progress")}`;
  }
  const name = status === "completed" || status === "canceled" ? status : "failed";
  return `id: ${revision}\n${formatEvent("sse", { jobId, ...viewJob(job, Date.now()) }, `job.${name}`)}`;
}

/** The job's state now, and again at each change. Asking anew each time leaves nothing in the object to clean up. */
function changesOf(
  first: Job,
  jobs: JobsStub,
  { cancellation }: Scope,
): ReadableStream<Uint8Array> {
  let sent: Job | undefined;
  return new ReadableStream({
    async pull(controller) {
      let job: Job | undefined = sent ?? first;
      while (job && job.revision === sent?.revision && !cancellation.isCanceled)
        job = await jobs.watch(job.id, job.revision);
      if (!job) throw new Error("The job was deleted");
      controller.enqueue(toBytes(eventOf(job)));
      // A listener who comes after the finish has not been kept waiting.
      if (sent && isFinished(job)) recordJobDelivery(job, "stream", Date.now());
      if (isFinished(job) || cancellation.isCanceled) controller.close();
      sent = job;
    },
  });
}

/** A job's events, as one more stream on the job's route. */
export async function followJob(
  job: Job,
  jobs: JobsStub,
  { gateway, inbound, scope, principal }: TenantInput,
): Promise<Answer> {
  scope.note({ jobId: job.id });
  // This is how an EventSource is told not to reconnect.
  const hasSeenAll =
    isFinished(job) && inbound.headers.get("last-event-id") === String(job.revision);
  if (hasSeenAll || inbound.method === "HEAD") return new Response(null, { status: 204 });

  const descriptor = {
    ...principal,
    requestId: scope.id,
    route: job.route,
    ...matchOf(inbound),
    calls: [{}],
    cost: 1,
    isStream: true,
    lifetimeMs: LISTEN_MS_MAX,
  };
  const { policy, limiter, telemetry } = gateway;
  const grant = await limiter.acquire(
    { kind: "stream", descriptor, hasTenant: true, admitsOnError: false },
    scope,
  );
  if (grant.kind === "stale-plan" || grant.kind === "unowned")
    throw new Error("A stream does not go by the plan");
  if (grant.kind !== "granted") {
    const { refusal, limits } = notAdmitted(grant, descriptor, job.lane);
    return (reply) => refuse({ ...reply, limits }, refusal);
  }

  scope.limitDuration(LISTEN_MS_MAX);
  const route = policy.routes.find(({ name }) => name === job.route) ?? policy.defaultRoute;
  const spec = {
    protocol: "http",
    format: "sse",
    options: { ...route.stream, rules: [] },
    context: UNPREFIXED,
  } as const;
  const headers = { "content-type": "text/event-stream", "cache-control": "no-store" };
  const events = new Response(changesOf(job, jobs, scope), { headers });
  return (reply) => {
    const channel = {
      reply: { ...reply, limits: grant.limits },
      telemetry,
      tenant: principal.tenant,
      permit: grant.relay,
    };
    return deliverStream(channel, events, spec, new CostMeter(UNMETERED));
  };
}
