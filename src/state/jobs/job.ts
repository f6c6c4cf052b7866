import { KIB, MIB } from "../../lib/util/units.ts";

export const JOB_STATUSES = [
  "pending",
  "running",
  "completed",
  "failed",
  "canceled",
  "expired",
  "dead",
] as const;
export type JobStatus = (typeof JOB_STATUSES)[number];

export const JOB_BODY_BYTES_MAX = 8 * MIB;
/** The size of the chunks in which bodies are stored and moved: a row holds 2 MB, and many attempts share an isolate. */
export const CHUNK_BYTES = 512 * KIB;
/** The longest attempt. It runs in an alarm, which the platform stops at 15 minutes. */
export const ATTEMPT_MS_MAX = 14 * 60_000;
export const QUEUE_WAIT_MS_MAX = 60_000;
export const HEARTBEAT_INTERVAL_MS = 5000;
/** The time without a heartbeat after which a runner is taken for dead. */
export const SILENCE_MS_MAX = 3 * HEARTBEAT_INTERVAL_MS;
/** The time that a runner has to claim its job. It begins in an alarm, which may ring a minute late. */
export const START_MS_MAX = 90_000;
/** How long a policy may take to reach every object. Cloudflare gives a busy one five minutes by default. */
export const DEPLOY_MS_MAX = 10 * 60_000;
/** How often an object that waits for a deploy wakes. It takes the new code after 10 idle seconds. */
export const DEPLOY_CHECK_MS = 15_000;

export interface JobError {
  readonly code: string;
  readonly message: string;
}

export interface JobProgress {
  readonly percent?: number;
  readonly stage?: string;
}

export interface JobResult {
  readonly status: number;
  readonly contentType: string | undefined;
  readonly bytes: number;
}

/** The request, without its body or any credential. */
export interface StoredHead {
  readonly method: string;
  readonly url: string;
  readonly headers: [string, string][];
}

/** A `jobs` limit and partition that a job counts under. */
export interface JobCount {
  readonly name: string;
  readonly key: string;
  readonly max: number;
  readonly shadow: boolean;
  readonly isPerUser?: boolean;
}

/** The part of the policy's `[jobs]` that a Jobs object goes by. */
export interface StorageSettings {
  readonly storageBytesMax: number;
  readonly retentionMs: number;
}

/** The policies under which a job was submitted, or last retried. */
export interface JobOrigin {
  /** The version of the Worker's policy. */
  readonly policyVersion: string;
  /** The version of the policy that the Jobs object had then. */
  readonly objectVersion: string;
  readonly atMs: number;
  /** A digest of the call that the Worker's policy would make. */
  readonly callDigest: string | undefined;
  /** The Worker's storage settings, if they were not the object's. */
  readonly settings: StorageSettings | undefined;
  /** Whether the Worker's policy sends the job's webhook event where the object's did not. */
  readonly hasOtherReceiver: boolean;
}

/** What is fixed when a job is accepted. */
export interface JobSpec {
  readonly id: string;
  readonly tenant: string;
  /** The job's plan, before any assignment by the operator, which counts as of each run. */
  readonly plan: string;
  /** The id of the API key that submitted the job. */
  readonly key: string | undefined;
  /** What the limits and the upstream take for the user. */
  readonly user: string | undefined;
  /** The submitter's team, as it was when the job was accepted. */
  readonly team?: string;
  /** What stands in for `team` in a log, if anything does. */
  readonly loggedTeam?: string;
  /** The verified user, who alone may read the job, apart from a manager. */
  readonly owner: string | undefined;
  readonly route: string;
  /** The name of the route's upstream. Each has its own runners. */
  readonly lane: string;
  /** The key of the job's queue. Jobs that ask the same of the limits share one, and queues take turns. */
  readonly queue: string;
  /** Whether its queue runs one job at a time, oldest first. */
  readonly isOrdered: boolean;
  readonly attemptsMax: number;
  readonly backoffMs: number;
  readonly lifetimeMs: number;
  /** The job's idempotency key, scoped to the tenant and the job's owner. */
  readonly idempotencyKey: string | undefined;
  readonly fingerprint: string;
  readonly supersedeKey: string | undefined;
}

/** Whether a caller owns a job. One with no verified user is its key's, or else any userless caller's. */
export function isOwnedBy(job: JobSpec, { user, key }: { user?: string; key?: string }): boolean {
  return job.owner === user && (user !== undefined || job.key === undefined || job.key === key);
}

export interface Job extends JobSpec {
  readonly sequence: number;
  readonly status: JobStatus;
  /** A number that grows with every change that a listener should see. */
  readonly revision: number;
  readonly countKeys: readonly string[];
  /** The size of the job's stored head and body. */
  readonly requestBytes: number;
  readonly bodyBytes: number;
  /** The number of the latest run. It counts every start, deferred ones too. What an earlier run says is ignored. */
  readonly run: number;
  readonly isClaimed: boolean;
  /** When a runner that has not claimed it is given up. */
  readonly claimByMs?: number;
  /** The policies that the job was submitted under. Absent if release 0.1 accepted it. */
  readonly origin?: JobOrigin;
  /** The versions of the policy that may end it in this run. Absent if any may. */
  readonly trustedPolicies?: readonly string[];
  readonly attempts: number;
  /** Attempts that count against `attemptsMax`. */
  readonly failures: number;
  /** Runs whose runner died, or never began. */
  readonly losses: number;
  readonly createdAtMs: number;
  readonly deadlineAtMs: number;
  /** When a pending job may next start. */
  readonly dueAtMs: number;
  /** When time alone changes it: its deadline, its runner's silence, or the end of its retention. */
  readonly checkAtMs: number;
  /** How long admission last said that it must wait. */
  readonly refusedUntilMs?: number;
  /** Whether a later job replaced this one while it ran, so that it does not go back to the queue. */
  readonly isSuperseded?: boolean;
  readonly startedAtMs?: number;
  readonly finishedAtMs?: number;
  readonly lastError?: JobError;
  readonly progress?: JobProgress;
  readonly result?: JobResult;
}

export function isFinished({ status }: Pick<Job, "status">): boolean {
  return status !== "pending" && status !== "running";
}

/** Counts a job's attempts with the one under way, which `attempts` leaves out. */
export function attemptsBegun({ attempts, status, isClaimed }: Job): number {
  return attempts + Number(status === "running" && isClaimed);
}
