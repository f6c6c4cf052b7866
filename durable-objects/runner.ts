import { DurableObject } from "cloudflare:workers";
import type { Env } from "../src/runtime/env.ts";
import { causeOf, logNotRun } from "../src/runtime/job-metrics.ts";
import { streamChunks } from "../src/state/jobs/chunks.ts";
import {
  ATTEMPT_MS_MAX,
  HEARTBEAT_INTERVAL_MS,
  QUEUE_WAIT_MS_MAX,
  type Job,
} from "../src/state/jobs/job.ts";
import { NOT_STARTED, RUNNER_FAILED, type RunReport } from "../src/state/jobs/lifecycle.ts";
import type { Claimed, JobProps, JobsStub, RunId, RunnerRpc } from "../src/state/jobs/rpc.ts";
import { Schema } from "./schema.ts";

const MIGRATIONS = [
  "CREATE TABLE run (tenant TEXT NOT NULL, id TEXT NOT NULL, run INTEGER NOT NULL)",
];

interface Loopback {
  default(options: { props: { job: JobProps } }): Fetcher;
}

/** A quoted string. Release 0.1 sent it bare, and a job's key must never change between attempts. */
function idempotencyKeyOf({ id, idempotencyKey = id, origin }: Job): string {
  return origin ? `"${idempotencyKey}"` : idempotencyKey;
}

/**
 * Makes one attempt at one job, in its own alarm: an invocation has six connections and 15 minutes,
 * which attempts must not have to share.
 */
export class Runner extends DurableObject<Env> implements RunnerRpc {
  readonly #schema = new Schema(this.ctx.storage, MIGRATIONS);
  readonly #attempt = new AbortController();

  async start({ tenant, id, run }: RunId): Promise<void> {
    if (this.#schema.exists) return;
    this.#schema.write("INSERT INTO run VALUES (?, ?, ?)", tenant, id, run);
    await this.ctx.storage.setAlarm(Date.now());
  }

  stop(): void {
    this.#attempt.abort();
  }

  override async alarm(): Promise<void> {
    const [run] = this.#schema.rows<RunId>("SELECT tenant, id, run FROM run");
    if (run) {
      const jobs = (): JobsStub => this.env.JOBS.getByName(run.tenant);
      const failure = await this.#claimAndRun(run, jobs);
      // If the Jobs object cannot be reached, it will notice the silence.
      if (failure)
        await jobs()
          .report(run, failure)
          .catch(() => {});
    }
    await this.#schema.deleteAll();
  }

  /** Returns what the Jobs object must be told, unless the Worker has reported to it. */
  async #claimAndRun(run: RunId, jobs: () => JobsStub): Promise<RunReport | undefined> {
    let claimed: Claimed | undefined;
    try {
      claimed = await jobs().claim(run);
      if (!claimed) return undefined;
      const status = await this.#run(run, claimed, jobs);
      if (status === 204) return undefined;
      logNotRun(run, "The Worker answered without reporting an attempt", status);
    } catch (error) {
      if (this.#attempt.signal.aborted) return { kind: "lost" };
      logNotRun(run, causeOf(error));
    }
    return claimed ? RUNNER_FAILED : NOT_STARTED;
  }

  /** Returns the status of the Worker's answer. */
  async #run(
    run: RunId,
    { job, head, deadlineInMs }: Claimed,
    jobs: () => JobsStub,
  ): Promise<number> {
    const headers = new Headers(head.headers);
    headers.set("idempotency-key", idempotencyKeyOf(job));
    headers.set("sluice-deadline", `${Math.min(deadlineInMs, QUEUE_WAIT_MS_MAX)}ms`);
    const hasBody = job.bodyBytes > 0;
    if (hasBody) headers.set("content-length", String(job.bodyBytes));
    const body = hasBody
      ? streamChunks(job.bodyBytes, (position) => jobs().readChunk(job.id, "body", position))
      : null;

    const beat = async (): Promise<void> => {
      if (
        !(await jobs()
          .beat(run)
          .catch(() => true))
      )
        this.stop();
    };
    const beats = setInterval(() => void beat(), HEARTBEAT_INTERVAL_MS);
    const limit = setTimeout(() => this.stop(), ATTEMPT_MS_MAX);
    try {
      // Through the Worker's own door: its permits are then disposed of when this call ends.
      const props = {
        job: {
          ...run,
          plan: job.plan,
          key: job.key,
          user: job.user,
          route: job.route,
          attempts: job.attempts,
          trustedPolicies: job.trustedPolicies,
          callDigest: job.origin?.callDigest,
        },
      };
      const worker = (this.ctx.exports as Loopback).default({ props });
      const response = await worker.fetch(head.url, {
        method: head.method,
        headers,
        body,
        signal: this.#attempt.signal,
      });
      await response.body?.cancel();
      return response.status;
    } finally {
      clearInterval(beats);
      clearTimeout(limit);
    }
  }
}
