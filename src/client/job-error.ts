import type { Job } from "./job-events.ts";

interface RequestMatch extends ErrorOptions {
  readonly address?: string;
  readonly job?: Job;
  readonly response?: Response;
}

/** A job was not taken, could not be followed, or ended without an answer. */
export class JobError extends Error {
  override readonly name = "JobError";
  /** The job's address, once it has been accepted. `followJob` can resume from there. */
  readonly address: string | undefined;
  /** The job, if it has ended. Its `status` and `last_error` say how. */
  readonly job: Job | undefined;
  /** The answer that was not the expected one, still unread. */
  readonly response: Response | undefined;

  constructor(message: string, { address, job, response, ...options }: RequestMatch) {
    super(message, options);
    this.address = address;
    this.job = job;
    this.response = response;
  }
}
