import { KIB } from "../../../lib/util/units.ts";
import { Table } from "../../storage/database.ts";
import { isFinished, type Job } from "../job.ts";
import { ChunkTable, CREATE_CHUNKS } from "./chunk-table.ts";
import { CountTable, CREATE_COUNTS } from "./count-table.ts";
import { CREATE_JOBS, JobTable } from "./job-table.ts";
import { CREATE_QUEUES, QueueTable } from "./queue-table.ts";

export const CREATE_JOB_STORE = [CREATE_JOBS, CREATE_CHUNKS, CREATE_COUNTS, CREATE_QUEUES].join(
  ";",
);

/** What a record and its indexes count as, so that empty jobs fill the storage too. */
export const RECORD_BYTES = 2 * KIB;

/** Whether a job's request stays stored. A dead job's does, as it may be retried. */
const keepsRequest = (job: Job): boolean => !isFinished(job) || job.status === "dead";

function bytesOf(job: Job | undefined): number {
  if (!job) return 0;
  return RECORD_BYTES + (keepsRequest(job) ? job.requestBytes : 0) + (job.result?.bytes ?? 0);
}

/** One tenant's jobs. Every change goes through `replace`, which keeps the counts and queues in step. */
export class JobStore extends Table {
  readonly jobs = new JobTable(this.database);
  readonly chunks = new ChunkTable(this.database);
  readonly counts = new CountTable(this.database);
  readonly queues = new QueueTable(this.database);

  /** Stores a change: a new job without `before`, a deletion without `after`. `notBeforeMs` holds its queue. */
  replace(before: Job | undefined, after: Job | undefined, notBeforeMs = 0): void {
    const job = after ?? before;
    if (!job) return;
    if (!after) this.jobs.remove(job);
    else if (before) this.jobs.update(after);
    else this.jobs.insert(after);
    if (before?.status === after?.status) return;

    if (before && keepsRequest(before) && !(after && keepsRequest(after)))
      this.chunks.remove(job.sequence, "head", "body");
    // A run that ends without a result may have stored part of one.
    if (before && !after?.result) this.chunks.remove(job.sequence, "result");
    this.counts.add("bytes", "", bytesOf(after) - bytesOf(before));

    const change = (status: string): number =>
      Number(after?.status === status) - Number(before?.status === status);
    const [pending, running] = [change("pending"), change("running")];
    if (pending === 0 && running === 0) return;
    this.counts.add("pending", job.lane, pending);
    this.counts.add("running", job.lane, running);
    for (const key of job.countKeys) this.counts.add("limit", key, pending + running);
    this.#updateQueue(job, pending, running, notBeforeMs);
  }

  #updateQueue(job: Job, pendingChange: number, runningChange: number, holdUntilMs: number): void {
    const { queue: key, lane } = job;
    const known = this.queues.get(key);
    const pending = (known?.pending ?? 0) + pendingChange;
    const running = (known?.running ?? 0) + runningChange;
    const isEmpty = pending + running === 0;
    this.counts.add("queues", lane, Number(!isEmpty) - Number(known !== undefined));
    if (isEmpty) return this.queues.remove(key);

    const head = this.jobs.headOf(key);
    const notBeforeMs = Math.max(known?.notBeforeMs ?? 0, holdUntilMs);
    const isBlocked = !head || (head.isOrdered && running > 0);
    const dueAtMs = isBlocked ? null : Math.max(head.dueAtMs, notBeforeMs);
    this.queues.put({ key, lane, pending, running, notBeforeMs, dueAtMs });
  }
}
