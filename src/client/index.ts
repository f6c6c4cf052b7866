export { RefusalError, type RefusalCode } from "../lib/http/refusal.ts";
export { createFetch, type Fetch, type RetryOptions } from "./fetch.ts";
export { JobError } from "./job-error.ts";
export type { Job, JobProgress } from "./job-events.ts";
export { followJob, runJob, submitJob, type JobOptions } from "./jobs.ts";
export { createLimiter, type Limiter, type LimiterOptions, type Work } from "./limiter.ts";
export type { Permit } from "./permit.ts";
