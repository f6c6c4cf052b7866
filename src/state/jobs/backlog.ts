import { toBytes, toText } from "../../lib/util/bytes.ts";
import { isAnonymous } from "../../lib/util/names.ts";
import { MIB } from "../../lib/util/units.ts";
import {
  decline,
  declineIfFull,
  declineIfLate,
  declineIfNoStorage,
  estimateStartMs,
  fullCounts,
} from "./intake.ts";
import {
  attemptsBegun,
  isFinished,
  SILENCE_MS_MAX,
  type Job,
  type JobCount,
  type JobOrigin,
  type JobProgress,
  type StorageSettings,
  type StoredHead,
} from "./job.ts";
import {
  accept,
  awaitDeploy,
  conclude,
  expire,
  finish,
  NOT_STARTED,
  revive,
  start,
  supersede,
  type Moment,
  type RunReport,
} from "./lifecycle.ts";
import { isTrusted, trustedPolicies } from "./origin.ts";
import type { Accepted, Claimed, Declined, RunId, Submission } from "./rpc.ts";
import { RECORD_BYTES, type JobStore } from "./store/store.ts";
import { UpstreamQueue } from "./upstream-queue.ts";

/** The most jobs that one turn expires, so that it stays short. */
const CHECKS_PER_TURN_MAX = 200;
/** The multiple of the storage cap beyond which no job starts. Results come late, and may pass the cap. */
const STORAGE_OVERDRAFT = 2;

/** The longest that a deferred queue waits to ask again, as a limit may be raised or topped up. */
const HOLD_MS_MAX = 30_000;
const ANONYMOUS_STORAGE_BYTES_MAX = 32 * MIB;
/** The pause between a queue's starts while it waits for a deploy, so that it spends few runners. */
const DEPLOY_HOLD_MS = 250;

export interface BacklogPorts {
  random(): number;
  /** Called when a job has changed in a way that others may need to act on. */
  onChange(before: Job, after: Job): void;
  /** Called when a job's runner has not begun. Its alarm may be late, or the call to start it lost. */
  onUnclaimed(job: Job): void;
}

/** One tenant's jobs, from acceptance to deletion. It has no clock and makes no calls. */
export class Backlog {
  /** Whether the tenant is suspended, so that no job starts. Deadlines still run. */
  isPaused = false;
  readonly #store: JobStore;
  readonly #settings: StorageSettings;
  readonly #ports: BacklogPorts;
  readonly #upstreamQueues = new Map<string, UpstreamQueue>();

  constructor(store: JobStore, settings: StorageSettings, ports: BacklogPorts) {
    this.#store = store;
    this.#settings = settings;
    this.#ports = ports;
  }

  submit(submission: Submission, nowMs: number, origin?: JobOrigin): Accepted | Declined {
    const { terms: spec, body, counts, keysIdempotencyKey } = submission;
    const store = this.#store;
    const first = this.#firstOf(submission);
    if (first?.fingerprint === spec.fingerprint) return { kind: "accepted", job: first };
    if (first)
      return decline(
        "idempotency_mismatch",
        "The idempotency key was used for a different request.",
      );

    const head = toBytes(JSON.stringify(submission.head));
    const requestBytes = head.length + body.length;
    const rivals =
      spec.supersedeKey === undefined
        ? []
        : store.jobs.unfinishedWithSupersedeKey(spec.supersedeKey);
    const replaced = rivals.filter(({ status }) => status === "pending");
    const storageBytesMax = Math.min(
      this.#settingsFor({ origin }).storageBytesMax,
      isAnonymous(spec.tenant) ? ANONYMOUS_STORAGE_BYTES_MAX : Infinity,
    );
    const full = fullCounts(store, counts, replaced);
    const queue = this.#upstreamQueue(spec.lane);
    const estimatedStartMs = estimateStartMs(store, queue, submission, nowMs);
    const declined =
      declineIfFull(full) ??
      declineIfNoStorage(store, RECORD_BYTES + requestBytes, storageBytesMax) ??
      declineIfLate(estimatedStartMs, spec.lifetimeMs);
    if (declined) return declined;

    for (const rival of rivals) {
      if (replaced.includes(rival))
        this.#change(rival, supersede(rival, this.#moment(rival, nowMs)));
      else store.replace(rival, { ...rival, isSuperseded: true });
    }
    const stored = {
      sequence: store.jobs.nextSequence(),
      countKeys: counts.map(({ key }) => key),
      requestBytes,
      bodyBytes: body.length,
      origin,
    };
    const idempotencyKey = keysIdempotencyKey ?? spec.idempotencyKey;
    const job = accept({ ...spec, idempotencyKey }, stored, nowMs);
    store.replace(undefined, job);
    store.chunks.put(job.sequence, "head", 0, head);
    store.chunks.putAll(job.sequence, "body", body);
    return { kind: "accepted", job, estimatedStartMs, shadowed: full.map(({ name }) => name) };
  }

  cancel(id: string, nowMs: number): Job | undefined {
    const job = this.#store.jobs.byId(id);
    if (!job || isFinished(job)) return job;
    const attempts = attemptsBegun(job);
    return this.#change(job, finish({ ...job, attempts }, "canceled", this.#moment(job, nowMs)));
  }

  /** Deletes a finished job before its retention ends. */
  purge(id: string): void {
    const job = this.#store.jobs.byId(id);
    if (job && isFinished(job)) this.#store.replace(job, undefined);
  }

  /** Revives a dead job, if it fits `counts`, the plan's limits on unfinished jobs. */
  retry(
    id: string,
    counts: readonly JobCount[],
    nowMs: number,
    origin?: JobOrigin,
  ): Accepted | Declined | undefined {
    const job = this.#store.jobs.byId(id);
    if (!job) return undefined;
    if (job.status !== "dead")
      return decline(
        "job_conflict",
        `Only a dead job can be retried, and this one is ${job.status}.`,
      );
    const declined = declineIfFull(fullCounts(this.#store, counts, []));
    if (declined) return declined;
    const revived = revive({ ...job, origin: job.origin && (origin ?? job.origin) }, nowMs);
    return { kind: "accepted", job: this.#change(job, revived) };
  }

  /** Gives a job to its runner, if it may still run. A second claim of one run means that its runner was restarted. */
  claim(run: RunId, nowMs: number, policyVersion: string): Claimed | undefined {
    const job = this.current(run);
    if (!job) return undefined;
    if (job.isClaimed || nowMs >= job.deadlineAtMs) {
      if (job.isClaimed) this.report(run, { kind: "lost" }, nowMs);
      else this.#change(job, expire(job, this.#moment(job, nowMs)));
      return undefined;
    }

    const claimed = {
      ...job,
      isClaimed: true,
      trustedPolicies: trustedPolicies(job.origin, policyVersion, nowMs),
      startedAtMs: nowMs,
      checkAtMs: nowMs + SILENCE_MS_MAX,
    };
    this.#store.replace(job, claimed);
    const headBytes = this.#store.chunks.get(job.sequence, "head", 0) ?? new Uint8Array();
    const head = JSON.parse(toText(headBytes)) as StoredHead;
    return { job: claimed, head, deadlineInMs: job.deadlineAtMs - nowMs };
  }

  heartbeat(run: RunId, progress: JobProgress | undefined, nowMs: number): boolean {
    const job = this.current(run);
    if (!job) return false;
    const alive = { ...job, checkAtMs: nowMs + SILENCE_MS_MAX };
    if (progress) this.#change(job, { ...alive, progress });
    else this.#store.replace(job, alive);
    return true;
  }

  report(run: Pick<RunId, "id" | "run">, report: RunReport, nowMs: number): void {
    const job = this.current(run);
    if (!job) return;
    if (report.kind === "rejected" && !isTrusted(job.trustedPolicies, report.policyVersion)) {
      const waiting = awaitDeploy(job, report.error, this.#moment(job, nowMs));
      this.#change(job, waiting, nowMs + DEPLOY_HOLD_MS);
      return;
    }
    const { counts } = this.#store;
    const queue = this.#upstreamQueue(job.lane);
    // The end of a running job wakes the upstream's queues sooner than any guess.
    const others = counts.get("running", job.lane) - 1;
    const told =
      report.kind === "deferred" && report.isForSlot && others > 0
        ? { ...report, waitMs: 0 }
        : report;
    const next = conclude(job, told, this.#moment(job, nowMs), this.#ports.random());
    if (told.kind === "deferred") {
      queue.noteDeferral(others, told.waitMs, nowMs);
      this.#change(job, next, nowMs + Math.min(told.waitMs, HOLD_MS_MAX));
      return;
    }
    queue.noteRoom();
    const hasBacklog = counts.get("pending", job.lane) > 0;
    if (isFinished(next)) queue.noteEnding(nowMs - (job.startedAtMs ?? nowMs), hasBacklog, nowMs);
    this.#change(job, next);
  }

  /** The job, if this is the run that it is waiting for. */
  current({ id, run }: Pick<RunId, "id" | "run">): Job | undefined {
    const job = this.#store.jobs.byId(id);
    return job?.status === "running" && job.run === run ? job : undefined;
  }

  /** Does what time has made due: expires, deletes, notices dead runners, and starts jobs. */
  advance(nowMs: number): void {
    const { jobs, counts } = this.#store;
    for (const job of jobs.toCheck(nowMs, CHECKS_PER_TURN_MAX)) {
      if (job.status === "running") this.#checkRunner(job, nowMs);
      else if (job.status === "pending") this.#change(job, expire(job, this.#moment(job, nowMs)));
      else this.#store.replace(job, undefined);
    }
    for (const upstream of counts.keys("pending")) {
      while (this.#nextStartMs(upstream) <= nowMs) {
        const job = this.#nextInTurn(upstream);
        if (!job) throw new Error("A queue is due but has no job");
        // Holding its queue until now puts it behind the others that are due.
        this.#change(job, start(job, nowMs), nowMs);
      }
    }
  }

  /** When `advance` next has something to do. Absent once there is no job. */
  nextWakeMs(nowMs: number): number | undefined {
    const checkMs = this.#store.jobs.nextCheckMs();
    // A deploy may raise the storage, and wakes no object.
    const startsMs = this.#store.counts
      .keys("pending")
      .map((upstream) =>
        this.#isOverdrawn(upstream) ? nowMs + HOLD_MS_MAX : this.#nextStartMs(upstream),
      );
    return checkMs === undefined ? undefined : Math.min(checkMs, ...startsMs);
  }

  /** Finds the earlier job that a submission repeats, by its idempotency key. */
  #firstOf({ terms: spec, keysIdempotencyKey }: Submission): Job | undefined {
    if (spec.idempotencyKey === undefined) return undefined;
    const { jobs } = this.#store;
    const first = jobs.byIdempotencyKey(spec.idempotencyKey);
    if (keysIdempotencyKey === undefined || first?.key === spec.key) return first;
    return jobs.byIdempotencyKey(keysIdempotencyKey);
  }

  #checkRunner(job: Job, nowMs: number): void {
    const { isClaimed, claimByMs = nowMs } = job;
    if (isClaimed) return this.report(job, { kind: "lost" }, nowMs);
    if (nowMs >= claimByMs) return this.report(job, NOT_STARTED, nowMs);
    this.#store.replace(job, { ...job, checkAtMs: Math.min(nowMs + SILENCE_MS_MAX, claimByMs) });
    this.#ports.onUnclaimed(job);
  }

  #isOverdrawn(upstream: string): boolean {
    const exceeds = ({ storageBytesMax }: StorageSettings): boolean =>
      this.#store.counts.get("bytes") > STORAGE_OVERDRAFT * storageBytesMax;
    return exceeds(this.#settings) && exceeds(this.#settingsFor(this.#nextInTurn(upstream) ?? {}));
  }

  /** The first job of the queue whose turn is next on an upstream. */
  #nextInTurn(upstream: string): Job | undefined {
    return this.#store.jobs.headOf(this.#store.queues.first(upstream)?.key ?? "");
  }

  #nextStartMs(upstream: string): number {
    const { counts, queues } = this.#store;
    if (this.isPaused || this.#isOverdrawn(upstream)) return Infinity;
    const opensAtMs = this.#upstreamQueue(upstream).opensAtMs(counts.get("running", upstream));
    return Math.max(opensAtMs, queues.first(upstream)?.dueAtMs ?? Infinity);
  }

  #change(before: Job, changed: Job, holdQueueUntilMs = 0): Job {
    const after = { ...changed, revision: before.revision + 1 };
    this.#store.replace(before, after, holdQueueUntilMs);
    this.#ports.onChange(before, after);
    return after;
  }

  #upstreamQueue(name: string): UpstreamQueue {
    const queue = this.#upstreamQueues.get(name) ?? new UpstreamQueue();
    this.#upstreamQueues.set(name, queue);
    return queue;
  }

  #settingsFor({ origin }: Pick<Job, "origin">): StorageSettings {
    return origin?.settings ?? this.#settings;
  }

  #moment(job: Job, nowMs: number): Moment {
    return { nowMs, retentionMs: this.#settingsFor(job).retentionMs };
  }
}
