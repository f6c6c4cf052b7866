import { DurableObject } from "cloudflare:workers";
import { JOBS } from "../src/core/metrics/catalog.ts";
import { BAD_POLICY_WAIT_MS, policyOf, type PolicyLoader } from "../src/policy/load.ts";
import type { Policy } from "../src/policy/policy.ts";
import type { Env } from "../src/runtime/env.ts";
import {
  causeOf,
  logNotRun,
  postBacklog,
  recordJobChange,
  recordJobDelivery,
} from "../src/runtime/job-metrics.ts";
import { OBJECT_DELAY_MS, reportSoon } from "../src/runtime/monitor.ts";
import { runnerObject } from "../src/runtime/objects.ts";
import { metrics } from "../src/runtime/reporter.ts";
import { cutsOffRunner } from "../src/state/jobs/attempt.ts";
import { Backlog } from "../src/state/jobs/backlog.ts";
import {
  isFinished,
  type Job,
  type JobCount,
  type JobOrigin,
  type JobProgress,
} from "../src/state/jobs/job.ts";
import { NOT_STARTED, type RunReport } from "../src/state/jobs/lifecycle.ts";
import { Notifier } from "../src/state/jobs/notifier.ts";
import {
  awaitsReceiver,
  originOf,
  routeNamed,
  settingsOf,
  type SubmittersPolicy,
} from "../src/state/jobs/origin.ts";
import type {
  Accepted,
  Claimed,
  Declined,
  JobsRpc,
  RunId,
  Submission,
} from "../src/state/jobs/rpc.ts";
import type { JobFilter } from "../src/state/jobs/store/job-table.ts";
import { CREATE_JOB_STORE, JobStore } from "../src/state/jobs/store/store.ts";
import { happenedAtMs, webhookEventOf } from "../src/state/jobs/webhook-events.ts";
import { ADD_WEBHOOK_WAITS, CREATE_WEBHOOK_EVENTS } from "../src/state/jobs/webhook-table.ts";
import { PLATFORM } from "./platform.ts";
import { Schema } from "./schema.ts";
import { Watchers } from "./watchers.ts";

const MIGRATIONS = [`${CREATE_JOB_STORE};${CREATE_WEBHOOK_EVENTS}`, ADD_WEBHOOK_WAITS];
const PAUSED_KEY = "paused";

interface Parts {
  readonly policy: Policy;
  readonly backlog: Backlog;
  readonly notifier: Notifier;
}

/** The Durable Object of one tenant's jobs, which starts their runners. Its rules are in `Backlog`. */
export abstract class Jobs extends DurableObject<Env> implements JobsRpc {
  protected abstract readonly loadPolicy: PolicyLoader;
  readonly #schema = new Schema(this.ctx.storage, MIGRATIONS);
  readonly #store = new JobStore(this.#schema);
  readonly #watchers = new Watchers();
  readonly #changes: [before: Job, after: Job][] = [];
  readonly #unclaimed: Job[] = [];
  #parts: Parts | undefined;
  #alarmAtMs = Infinity;

  submit(submission: Submission): Accepted | Declined {
    const { id, route } = submission.terms;
    const origin = this.#originOf(submission.policy, route);
    const reply = this.#act((backlog, nowMs) => backlog.submit(submission, nowMs, origin));
    // A repeated idempotency key is answered with the first job.
    if (reply.kind === "accepted" && reply.job.id === id) metrics.add(JOBS.accepted, [route]);
    return reply;
  }

  get(id: string): Job | undefined {
    return this.#store.jobs.byId(id);
  }

  async watch(id: string, revision: number): Promise<Job | undefined> {
    if (this.get(id)?.revision === revision) await this.#watchers.changeOf(id);
    return this.get(id);
  }

  list(filter: JobFilter): Job[] {
    return this.#store.jobs.list(filter);
  }

  cancel(id: string): Job | undefined {
    return this.#act((backlog, nowMs) => backlog.cancel(id, nowMs));
  }

  purge(id: string): void {
    this.#act((backlog) => backlog.purge(id));
    // Its alarm deletes an object that is empty.
    if (this.#store.jobs.nextCheckMs() === undefined) this.#wakeAt(Date.now());
  }

  retry(
    id: string,
    counts: readonly JobCount[],
    policy?: SubmittersPolicy,
  ): Accepted | Declined | undefined {
    const job = this.get(id);
    const origin = job && this.#originOf(policy, job.route);
    return this.#act((backlog, nowMs) => backlog.retry(id, counts, nowMs, origin));
  }

  readChunk(id: string, part: "body" | "result", position: number): Uint8Array | undefined {
    const job = this.get(id);
    return job && this.#store.chunks.get(job.sequence, part, position);
  }

  countsOf(keys: readonly string[]): number[] {
    return keys.map((key) => this.#store.counts.get("limit", key));
  }

  fullestCounts(limitKey: string, countsMax: number): [partition: string, count: number][] {
    return this.#store.counts.fullest(limitKey, countsMax);
  }

  setPaused(isPaused: boolean): void {
    // Without jobs there is nothing to hold back, and a suspended tenant can make none.
    if (!this.#schema.exists) return;
    this.#schema.put(PAUSED_KEY, isPaused);
    this.#act((backlog) => (backlog.isPaused = isPaused));
  }

  async erase(): Promise<void> {
    const running = this.#store.jobs.list({ status: "running", limit: Number.MAX_SAFE_INTEGER });
    await this.#deleteAll();
    this.#report(Date.now());
    this.#watchers.wakeAll();
    await Promise.allSettled(running.map((job) => runnerObject(this.env, job).stop()));
  }

  claim(run: RunId): Claimed | undefined {
    const version = this.#load().policy.version();
    return this.#act((backlog, nowMs) => backlog.claim(run, nowMs, version));
  }

  beat(run: RunId, progress?: JobProgress): boolean {
    return this.#act((backlog, nowMs) => backlog.heartbeat(run, progress, nowMs));
  }

  writeResultChunk(run: RunId, position: number, bytes: Uint8Array): boolean {
    const job = this.#load().backlog.current(run);
    if (job) this.#store.chunks.put(job.sequence, "result", position, bytes);
    return job !== undefined;
  }

  report(run: RunId, report: RunReport): void {
    this.#act((backlog, nowMs) => backlog.report(run, report, nowMs));
  }

  override async alarm(): Promise<void> {
    this.#alarmAtMs = Infinity;
    if ("errors" in this.loadPolicy(this.env)) return this.#wakeAt(Date.now() + BAD_POLICY_WAIT_MS);
    this.#act(() => {});
    if (this.#alarmAtMs === Infinity) await this.#deleteAll();
  }

  #deleteAll(): Promise<void> {
    this.#parts = undefined;
    this.#alarmAtMs = Infinity;
    return this.#schema.deleteAll();
  }

  #originOf(submitters: SubmittersPolicy | undefined, route: string): JobOrigin | undefined {
    return submitters && originOf(submitters, this.#load().policy, route, Date.now());
  }

  /** Makes a change and all that follows from it in one transaction, and only then tells the world. */
  #act<Result>(change: (backlog: Backlog, nowMs: number) => Result): Result {
    const { backlog, notifier } = this.#load();
    const nowMs = Date.now();
    this.#changes.length = this.#unclaimed.length = 0;
    const result = this.#schema.transact(() => {
      const outcome = change(backlog, nowMs);
      backlog.advance(nowMs);
      for (const [, after] of this.#changes) if (isFinished(after)) this.#notify(after, nowMs);
      return outcome;
    });
    for (const [before, after] of this.#changes.splice(0)) {
      this.#follow(before, after);
      recordJobChange(before, after, nowMs);
    }
    for (const job of this.#unclaimed.splice(0)) this.ctx.waitUntil(this.#start(job));
    for (const sending of notifier.sendDue())
      this.ctx.waitUntil(sending.then(() => this.#act(() => {})));
    this.#wakeAt(Math.min(backlog.nextWakeMs(nowMs) ?? Infinity, notifier.nextDueMs ?? Infinity));
    this.#report(nowMs);
    return result;
  }

  /** Adds the backlog's gauges to the isolate's one report, so more tenants add no calls to the Monitor. */
  #report(nowMs: number): void {
    postBacklog(this.ctx.id.toString(), this.#store, this.#alarmAtMs - nowMs, nowMs);
    reportSoon(this.env, (work) => this.ctx.waitUntil(work), OBJECT_DELAY_MS);
  }

  #notify(job: Job, nowMs: number): void {
    const { policy, notifier } = this.#load();
    const event = webhookEventOf(job, nowMs);
    if (awaitsReceiver(job.origin, policy.version())) notifier.addForNextPolicy(event);
    else notifier.add(event);
  }

  #follow(before: Job, after: Job): void {
    this.#watchers.wake(after.id);
    if (after.run > before.run) return this.ctx.waitUntil(this.#start(after));
    if (!cutsOffRunner(before, after)) return;
    // A runner that this call does not reach stops at its next heartbeat.
    const stopping = runnerObject(this.env, after).stop();
    this.ctx.waitUntil(stopping.catch(() => {}));
  }

  async #start({ tenant, id, run }: Job): Promise<void> {
    const runId = { tenant, id, run };
    try {
      await runnerObject(this.env, runId).start(runId);
    } catch (error) {
      // The call may have got through all the same.
      if (this.#load().backlog.current(runId)?.isClaimed !== false) return;
      logNotRun(runId, causeOf(error));
      this.report(runId, NOT_STARTED);
    }
  }

  /** Brings the alarm forward, never back. An early one only sets the next, which is cheaper than moving it. */
  #wakeAt(atMs: number): void {
    if (atMs >= this.#alarmAtMs) return;
    this.#alarmAtMs = atMs;
    void this.ctx.storage.setAlarm(atMs);
  }

  #load(): Parts {
    if (this.#parts) return this.#parts;
    const policy = policyOf(this.loadPolicy(this.env));
    const backlog = new Backlog(this.#store, settingsOf(policy), {
      random: Math.random,
      onChange: (before, after) => this.#changes.push([before, after]),
      onUnclaimed: (job) => this.#unclaimed.push(job),
    });
    backlog.isPaused = this.#schema.get<boolean>(PAUSED_KEY) ?? false;
    const notifier = new Notifier(this.#schema, {
      ...PLATFORM,
      urlOf: (route) => routeNamed(policy, route)?.jobs?.notifyUrl,
      keys: () => policy.webhookKeys,
      policyVersion: policy.version,
      onDelivered: (event) => {
        const job = { route: event.route, finishedAtMs: happenedAtMs(event) };
        recordJobDelivery(job, "notice", Date.now());
      },
    });
    return (this.#parts = { policy, backlog, notifier });
  }
}
