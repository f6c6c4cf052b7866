import type { Job } from "./job-events.ts";

interface JobErrorOptions extends ErrorOptions {
  readonly address?: string;
  readonly job?: Job;
  readonly response?: Response;
}

/**
 * The error for a job that was not accepted, could not be followed, or ended without an answer.
 *
 * @example
 * try {
 *   await runJob(url, { body });
 * } catch (error) {
 *   if (!(error instanceof JobError)) throw error;
 *   console.log(error.job?.last_error ?? error.address);
 * }
 */
export class JobError extends Error {
  override readonly name = "JobError";
  /** The job's address, once it has been accepted. `followJob` can resume from there. */
  readonly address: string | undefined;
  /** The job, if it has ended. Its `status` and `last_error` say how. */
  readonly job: Job | undefined;
  /** The answer that was not the expected one, still unread. */
  readonly response: Response | undefined;

  constructor(message: string, { address, job, response, ...options }: JobErrorOptions) {
    super(message, options);
    this.address = address;
    this.job = job;
    this.response = response;
  }
}
