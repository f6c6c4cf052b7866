/** The codes that only a job's `last_error` has. It may also hold a refusal's or a stream's. */
export const JOB_ERROR_CODES = [
  "upstream_status",
  "result_too_large",
  "route_gone",
  "deploy_pending",
  "deadline_passed",
  "superseded",
  "runner_lost",
  "runner_not_started",
  "runner_failed",
] as const;

export type JobErrorCode = (typeof JOB_ERROR_CODES)[number];
