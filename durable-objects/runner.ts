import { DurableObject } from "cloudflare:workers";
import type { Env } from "../src/runtime/env.ts";
import { causeOf, logNotRun } from "../src/runtime/job-metrics.ts";
import { jobsObject } from "../src/runtime/objects.ts";
import { attemptHeaders, attemptProps } from "../src/state/jobs/attempt.ts";
import { streamChunks } from "../src/state/jobs/chunks.ts";
import { ATTEMPT_MS_MAX, HEARTBEAT_INTERVAL_MS } from "../src/state/jobs/job.ts";
import { NOT_STARTED, RUNNER_FAILED, type RunReport } from "../src/state/jobs/lifecycle.ts";
import type { Claimed, JobProps, RunId, RunnerRpc } from "../src/state/jobs/rpc.ts";
import { Schema } from "./schema.ts";

const MIGRATIONS = [
  "CREATE TABLE run (tenant TEXT NOT NULL, id TEXT NOT NULL, run INTEGER NOT NULL)",
];

interface Loopback {
  default(options: { props: { job: JobProps } }): Fetcher;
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
    const failure = run && (await this.#claimAndRun(run));
    const reporting = failure && jobsObject(this.env, run.tenant).report(run, failure);
    // If the Jobs object cannot be reached, it finds out from the missing heartbeats.
    await reporting?.catch(() => {});
    await this.#schema.deleteAll();
  }

  /** Makes the attempt. Returns what to tell the Jobs object, unless the Worker has reported to it. */
  async #claimAndRun(run: RunId): Promise<RunReport | undefined> {
    let claimed: Claimed | undefined;
    try {
      claimed = await jobsObject(this.env, run.tenant).claim(run);
      if (!claimed) return undefined;
      const status = await this.#run(run, claimed);
      if (status === 204) return undefined;
      logNotRun(run, "The Worker answered without reporting an attempt", status);
    } catch (error) {
      if (this.#attempt.signal.aborted) return { kind: "lost" };
      logNotRun(run, causeOf(error));
    }
    return claimed ? RUNNER_FAILED : NOT_STARTED;
  }

  /** Sends the job's request to the Worker, with heartbeats meanwhile. Returns the answer's status. */
  async #run(run: RunId, claimed: Claimed): Promise<number> {
    const { job, head } = claimed;
    const headers = attemptHeaders(claimed);
    const readChunk = (position: number): Promise<Uint8Array | undefined> =>
      jobsObject(this.env, run.tenant).readChunk(job.id, "body", position);
    const body = job.bodyBytes > 0 ? streamChunks(job.bodyBytes, readChunk) : null;
    const sendHeartbeat = async (): Promise<void> => {
      const isWanted = jobsObject(this.env, run.tenant).beat(run);
      if (!(await isWanted.catch(() => true))) this.stop();
    };
    const heartbeats = setInterval(() => void sendHeartbeat(), HEARTBEAT_INTERVAL_MS);
    const limit = setTimeout(() => this.stop(), ATTEMPT_MS_MAX);
    try {
      // The call goes through the Worker's `fetch`, so its permits are disposed of when it ends.
      const props = { job: attemptProps(run, job) };
      const worker = (this.ctx.exports as Loopback).default({ props });
      const { signal } = this.#attempt;
      const response = await worker.fetch(head.url, { method: head.method, headers, body, signal });
      await response.body?.cancel();
      return response.status;
    } finally {
      clearInterval(heartbeats);
      clearTimeout(limit);
    }
  }
}
