import * as z from "zod";
import { Refusal } from "../http/refusal.ts";
import { streamChunks } from "../jobs/chunks.ts";
import { isFinished, JOB_STATUSES, type Job } from "../jobs/job.ts";
import type { JobsStub } from "../jobs/rpc.ts";
import { acceptedResponse, declinedRefusal } from "../jobs/submit.ts";
import { viewJob } from "../jobs/view.ts";
import { endpoint, json, type Answer, type ApiCall, type Endpoint } from "./endpoint.ts";
import { followJob } from "./job-events.ts";
import { numericCursor, page, pageSize } from "./paging.ts";

const NOT_FOUND = new Refusal("not_found", "There is no such job.");
const BODILESS_STATUSES = [204, 205, 304];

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

function serveResult(job: Job, jobs: JobsStub): Answer {
  const { result } = job;
  if (!result || !isFinished(job)) {
    return new Refusal("job_conflict", `The job is ${job.status}, and has no result.`, {
      headers: pollHeaders(job),
    });
  }
  const { status, contentType = "application/octet-stream", bytes } = result;
  const body = BODILESS_STATUSES.includes(status)
    ? null
    : streamChunks(bytes, (position) => jobs.readChunk(job.id, "result", position));
  return new Response(body, { status, headers: { ...INERT, "content-type": contentType } });
}

async function retry(
  job: Job,
  jobs: JobsStub,
  { env, principal }: ApiCall<unknown>,
): Promise<Answer> {
  const counts = await env.TENANT.getByName(principal.tenant).jobCounts(
    { ...principal, plan: job.plan },
    job.countKeys,
  );
  const reply = await jobs.retry(job.id, counts);
  if (!reply) return NOT_FOUND;
  return reply.kind === "accepted" ? acceptedResponse(reply) : declinedRefusal(reply);
}

/** Somebody else's job is as absent as one that never was. */
function onJob(
  method: Endpoint["method"],
  action: string,
  handle: (job: Job, jobs: JobsStub, call: ApiCall<unknown>) => Answer | Promise<Answer>,
): Endpoint {
  return endpoint({
    method,
    path: `/v1/jobs/{id}${action}`,
    access: "owner",
    async handle(call) {
      const { tenant, user, isManager } = call.principal;
      const jobs = call.env.JOBS.getByName(tenant);
      const job = await jobs.get(call.params.id ?? "");
      return job && (isManager || job.owner === user) ? handle(job, jobs, call) : NOT_FOUND;
    },
  });
}

export const JOB_ENDPOINTS = [
  endpoint({
    method: "GET",
    path: "/v1/jobs",
    // Strangers can share an anonymous tenant, so there a job's id is the only way to it.
    access: "caller",
    query: z.object({
      status: z.enum(JOB_STATUSES).optional(),
      route: z.string().optional(),
      limit: pageSize,
      cursor: numericCursor,
    }),
    async handle({
      env,
      principal: { tenant, user = "", isManager },
      query: { cursor, limit, ...filter },
    }) {
      const owner = isManager ? undefined : user;
      const found = await env.JOBS.getByName(tenant).list({
        ...filter,
        owner,
        before: cursor,
        limit: limit + 1,
      });
      const { items, next_cursor } = page(found, limit, ({ sequence }) => sequence);
      return json({ jobs: items.map((job) => viewJob(job, Date.now())), next_cursor });
    },
  }),
  onJob("GET", "", show),
  onJob("DELETE", "", async ({ id }, jobs, { exchange }) => {
    const job = await jobs.cancel(id);
    if (exchange.url.searchParams.get("purge") === "true") await jobs.purge(id);
    return show(job);
  }),
  onJob("GET", "/result", serveResult),
  onJob("GET", "/events", followJob),
  onJob("POST", "/retry", retry),
];
