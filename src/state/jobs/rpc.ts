import type { Remote } from "../../lib/util/remote.ts";
import type { Job, JobCount, JobProgress, JobSpec, StoredHead } from "./job.ts";
import type { RunReport } from "./lifecycle.ts";
import type { SubmittersPolicy } from "./origin.ts";
import type { JobFilter } from "./store/job-table.ts";

export interface Submission {
  readonly terms: JobSpec;
  /**
   * The idempotency key of a job that an API key owns, scoped to that key too. It is stored in
   * place of the one in `terms`, under which release 0.1 stored such a job.
   */
  readonly keysIdempotencyKey?: string;
  readonly head: StoredHead;
  readonly body: Uint8Array;
  readonly counts: readonly JobCount[];
  /** The upstream's `requests` capacity, which bounds the drain before any has been measured. */
  readonly pace?: { readonly burst: number; readonly intervalMs: number };
  /** The submitting Worker's policy. A Worker of 0.1 does not send it. */
  readonly policy?: SubmittersPolicy;
}

export interface Accepted {
  readonly kind: "accepted";
  readonly job: Job;
  readonly estimatedStartMs?: number;
  /** Shadow limits that would have refused. */
  readonly shadowed?: readonly string[];
}

export interface Declined {
  readonly kind: "declined";
  readonly code: "too_many_jobs" | "cost_exceeds_limit" | "idempotency_mismatch" | "job_conflict";
  readonly message: string;
  readonly retryAfterMs?: number;
  readonly violated?: readonly string[];
}

/** One start of one job. */
export interface RunId {
  readonly tenant: string;
  readonly id: string;
  readonly run: number;
}

export interface Claimed {
  readonly job: Job;
  readonly head: StoredHead;
  /** The time left until the job's deadline, by the Jobs object's clock. */
  readonly deadlineInMs: number;
}

export interface JobsRpc {
  submit(submission: Submission): Accepted | Declined;

  // For a job's owner.
  get(id: string): Job | undefined;
  /** Resolves with the job once it is past `revision`, or as it is after a while. */
  watch(id: string, revision: number): Promise<Job | undefined>;
  list(filter: JobFilter): Job[];
  cancel(id: string): Job | undefined;
  purge(id: string): void;
  retry(
    id: string,
    counts: readonly JobCount[],
    policy?: SubmittersPolicy,
  ): Accepted | Declined | undefined;
  readChunk(id: string, part: "body" | "result", position: number): Uint8Array | undefined;
  /** Counts the unfinished jobs under each limit's partition. */
  countsOf(keys: readonly string[]): number[];
  /** Lists the partitions of one limit that have the most unfinished jobs. */
  fullestCounts(limitKey: string, countsMax: number): [partition: string, count: number][];

  // For the operator.
  setPaused(isPaused: boolean): void;
  erase(): Promise<void>;

  // For a run. Those that return a boolean say whether it is still wanted.
  claim(run: RunId): Claimed | undefined;
  /** Takes a runner's heartbeat, and any progress. Returns whether the run is still wanted. */
  beat(run: RunId, progress?: JobProgress): boolean;
  writeResultChunk(run: RunId, position: number, bytes: Uint8Array): boolean;
  report(run: RunId, report: RunReport): void;
}

export interface RunnerRpc {
  /** Begins a run, in the runner's alarm. A second call for the same run does nothing. */
  start(run: RunId): Promise<void>;
  stop(): void;
}

export type JobsStub = Remote<JobsRpc>;
export type RunnerStub = Remote<RunnerRpc>;

/** What a runner tells the Worker, in `props`, which no header can imitate. */
export interface JobProps
  extends
    RunId,
    Pick<Job, "plan" | "key" | "user" | "team" | "route" | "attempts" | "trustedPolicies"> {
  readonly callDigest?: string;
}
