import * as z from "zod/mini";
import { BODILESS_STATUSES } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { memoryBudget } from "../../lib/util/byte-budget.ts";
import { recordJobDelivery } from "../../runtime/job-metrics.ts";
import { jobsObjectIfBound } from "../../runtime/objects.ts";
import { streamChunks } from "../../state/jobs/chunks.ts";
import {
  CHUNK_BYTES,
  isFinished,
  isOwnedBy,
  JOB_STATUSES,
  type Job,
} from "../../state/jobs/job.ts";
import { describePolicy } from "../../state/jobs/origin.ts";
import type { JobsStub } from "../../state/jobs/rpc.ts";
import { jobViewSchema, viewJob } from "../../state/jobs/view.ts";
import type { AuditAction } from "../../state/storage/audit-log.ts";
import { acceptedResponse, declinedRefusal } from "../jobs/submit.ts";
import { deliverPlain } from "../proxy/deliver-plain.ts";
import { NO_MEMORY } from "../request/body.ts";
import {
  json,
  tenantEndpoint,
  type Answer,
  type Contract,
  type Endpoint,
  type Principal,
  type TenantInput,
} from "./endpoint.ts";
import { followJob } from "./job-events.ts";
import { numericCursor, page, pageSize } from "./paging.ts";

/** How long a write of a result to its reader may block. */
const RESULT_STALL_MS = 30_000;
const NOT_FOUND = new Refusal("not_found", "There is no such job.");

/** The upstream's page must never run with the gateway's origin. */
const INERT = {
  "content-security-policy": "sandbox; default-src 'none'",
  "content-disposition": "attachment",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store",
};

function pollHeaders(job: Job): Record<string, string> {
  const waitMs = viewJob(job, Date.now()).poll_after_ms;
  return waitMs === undefined ? {} : { "retry-after": String(Math.ceil(waitMs / 1000)) };
}

function show(job: Job | undefined): Answer {
  return job ? json(viewJob(job, Date.now()), { headers: pollHeaders(job) }) : NOT_FOUND;
}

function serveResult(job: Job, jobs: JobsStub, { scope }: TenantInput): Answer {
  const { result } = job;
  if (!result || !isFinished(job)) {
    return new Refusal("job_conflict", `The job is ${job.status}, and has no result.`, {
      headers: pollHeaders(job),
    });
  }
  const { status, contentType = "application/octet-stream", bytes } = result;
  // A reader that pauses keeps one chunk in memory.
  const share = memoryBudget.share(job.tenant);
  if (!share.resize(Math.min(bytes, CHUNK_BYTES), Date.now())) return NO_MEMORY;
  scope.defer(() => share.release());
  scope.keepRenewing(() => share.renew(Date.now()));

  recordJobDelivery(job, "result", Date.now());
  const headers = new Headers({ ...INERT, "content-type": contentType });
  if (BODILESS_STATUSES.includes(status)) return new Response(null, { status, headers });
  headers.set("content-length", String(bytes));
  const body = streamChunks(bytes, (position) => jobs.readChunk(job.id, "result", position));
  return (reply) =>
    deliverPlain(reply, new Response(body, { status, headers }), { stallMs: RESULT_STALL_MS });
}

type JobAction = (
  job: Job,
  jobs: JobsStub,
  input: TenantInput<Readonly<Record<string, unknown>>>,
) => Answer | Promise<Answer>;

/** Callers' changes to their own jobs would only crowd the managers' out of the log. */
async function auditIfManaged(
  { principal, admin }: TenantInput,
  action: Extract<AuditAction, `job.${string}`>,
  before: Job,
  after: Job,
): Promise<void> {
  if (!principal.isManager || (action !== "job.purge" && before.status === after.status)) return;
  await admin.audit({ action, target: before.id, before: before.status, after: after.status });
}

const cancel: JobAction = async (job, jobs, input) => {
  const canceled = await jobs.cancel(job.id);
  const isPurge = input.query.purge === "true";
  if (isPurge) await jobs.purge(job.id);
  if (canceled) await auditIfManaged(input, isPurge ? "job.purge" : "job.cancel", job, canceled);
  return show(canceled);
};

const retry: JobAction = async (job, jobs, input) => {
  const counts = await input.admin.jobCounts(job.countKeys);
  const reply = await jobs.retry(job.id, counts, await describePolicy(input.gateway.policy, job));
  if (!reply) return NOT_FOUND;
  if (reply.kind === "declined") return declinedRefusal(reply);
  await auditIfManaged(input, "job.retry", job, reply.job);
  return acceptedResponse(reply);
};

function mayRead(principal: Principal, job: Job): boolean {
  return principal.isManager || isOwnedBy(job, principal);
}

/** Somebody else's job is as absent as one that never was. */
function onJob(contract: Contract, act: JobAction): Endpoint {
  return tenantEndpoint({
    ...contract,
    path: `/v1/jobs/{id}${contract.path}`,
    access: "owner",
    async handle(input) {
      const { principal } = input;
      const jobs = jobsObjectIfBound(input.gateway.env, principal.tenant);
      const job = await jobs?.get(input.params.id ?? "");
      return jobs && job && mayRead(principal, job) ? act(job, jobs, input) : NOT_FOUND;
    },
  });
}

export const jobEndpoints = (): Endpoint[] => [
  tenantEndpoint({
    method: "GET",
    path: "/v1/jobs",
    // Strangers can share an anonymous tenant, so there a job's id is the only way to it.
    access: "caller",
    summary: "The caller's jobs, or for a manager all of them, newest first",
    query: z.object({
      status: z.optional(z.enum(JOB_STATUSES)),
      route: z.optional(z.string()),
      limit: pageSize,
      cursor: numericCursor,
    }),
    replies: {
      200: z.object({ jobs: z.array(jobViewSchema), next_cursor: z.optional(z.string()) }),
    },
    async handle({ gateway: { env }, principal, query: { cursor, limit, ...filter } }) {
      const { tenant, user = "", key = "", isManager } = principal;
      const owner = isManager ? undefined : user;
      const found = await jobsObjectIfBound(env, tenant)?.list({
        ...filter,
        owner,
        key: owner === "" ? key : undefined,
        before: cursor,
        limit: limit + 1,
      });
      const { items, next_cursor } = page(found ?? [], limit, ({ sequence }) => sequence);
      // During a deploy, the object may not filter by key yet.
      const own = items.filter((job) => mayRead(principal, job));
      return json({ jobs: own.map((job) => viewJob(job, Date.now())), next_cursor });
    },
  }),
  onJob({ method: "GET", path: "", summary: "One job", replies: { 200: jobViewSchema } }, show),
  onJob(
    {
      method: "DELETE",
      path: "",
      summary: "Cancel a job, and with purge delete it",
      query: z.object({ purge: z.optional(z.enum(["true", "false"])) }),
      replies: { 200: jobViewSchema },
    },
    cancel,
  ),
  onJob(
    {
      method: "GET",
      path: "/result",
      summary: "The upstream's answer, under its own status",
      replies: { 200: ["*/*"] },
    },
    serveResult,
  ),
  onJob(
    {
      method: "GET",
      path: "/events",
      summary: "A job's progress and its end",
      replies: { 200: ["text/event-stream"], 204: [] },
    },
    followJob,
  ),
  onJob(
    {
      method: "POST",
      path: "/retry",
      summary: "Give a dead job its attempts again",
      replies: { 202: jobViewSchema },
    },
    retry,
  ),
];
