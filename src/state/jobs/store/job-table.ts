import { Table, type SqlValue } from "../../storage/database.ts";
import type { Job, JobStatus } from "../job.ts";

export const CREATE_JOBS = `
  CREATE TABLE jobs (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    route TEXT NOT NULL,
    queue TEXT NOT NULL,
    idempotency_key TEXT,
    supersede_key TEXT,
    status TEXT NOT NULL,
    rank INTEGER NOT NULL,
    check_at_ms INTEGER NOT NULL,
    record TEXT NOT NULL
  );
  CREATE INDEX jobs_by_owner ON jobs (owner);
  CREATE INDEX jobs_by_status ON jobs (status);
  CREATE INDEX jobs_by_check ON jobs (check_at_ms);
  CREATE INDEX jobs_in_queue ON jobs (queue, rank) WHERE status = 'pending';
  CREATE UNIQUE INDEX jobs_by_key ON jobs (idempotency_key) WHERE idempotency_key IS NOT NULL;
  CREATE INDEX jobs_to_supersede ON jobs (supersede_key) WHERE supersede_key IS NOT NULL AND status IN ('pending', 'running')`;

export interface JobFilter {
  /** The user whose jobs to list. Empty for those that no verified user made. Absent for everyone's. */
  readonly owner?: string;
  /** The id of an API key. Jobs that any other key made are left out. */
  readonly key?: string;
  readonly status?: JobStatus;
  readonly route?: string;
  /** The sequence number below which to list. */
  readonly before?: number;
  readonly limit: number;
}

/** A job's rank in its queue. An ordered queue goes by age alone, so it waits for one that backs off. */
const rankOf = (job: Job): number => (job.isOrdered ? 0 : job.dueAtMs);

/** The values of the columns that change in a job's life: `status`, `rank`, `check_at_ms` and `record`. */
function changingColumns(job: Job): SqlValue[] {
  return [job.status, rankOf(job), job.checkAtMs, JSON.stringify(job)];
}

/** The job records. All that dispatch asks goes by an index, so its cost does not grow with the backlog. */
export class JobTable extends Table {
  nextSequence(): number {
    const query = "SELECT seq FROM sqlite_sequence WHERE name = 'jobs'";
    return (this.database.value<number>(query) ?? 0) + 1;
  }

  insert(job: Job): void {
    const { sequence, id, owner = "", route, queue, idempotencyKey, supersedeKey } = job;
    this.database.write(
      "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      sequence,
      id,
      owner,
      route,
      queue,
      idempotencyKey,
      supersedeKey,
      ...changingColumns(job),
    );
  }

  update(job: Job): void {
    const update =
      "UPDATE jobs SET status = ?, rank = ?, check_at_ms = ?, record = ? WHERE sequence = ?";
    this.database.write(update, ...changingColumns(job), job.sequence);
  }

  remove({ sequence }: Job): void {
    this.database.erase("DELETE FROM jobs WHERE sequence = ?", sequence);
  }

  byId(id: string): Job | undefined {
    return this.#select("id = ?", id)[0];
  }

  byIdempotencyKey(key: string): Job | undefined {
    return this.#select("idempotency_key = ?", key)[0];
  }

  unfinishedWithSupersedeKey(key: string): Job[] {
    return this.#select("supersede_key = ? AND status IN ('pending', 'running')", key);
  }

  headOf(queue: string): Job | undefined {
    const query = `SELECT record FROM jobs INDEXED BY jobs_in_queue
      WHERE queue = ? AND status = 'pending' ORDER BY rank, sequence LIMIT 1`;
    return this.records<Job>(query, queue)[0];
  }

  oldestPending(): Job | undefined {
    return this.#select("status = 'pending' ORDER BY sequence LIMIT 1")[0];
  }

  toCheck(nowMs: number, limit: number): Job[] {
    return this.#select("check_at_ms <= ? ORDER BY check_at_ms LIMIT ?", nowMs, limit);
  }

  /** When time next changes a job. Absent if there is no job at all. */
  nextCheckMs(): number | undefined {
    return this.database.value("SELECT min(check_at_ms) FROM jobs");
  }

  /** Lists the jobs that match, newest first. */
  list({ owner, key, status, route, before = Number.MAX_SAFE_INTEGER, limit }: JobFilter): Job[] {
    const given = Object.entries({
      "owner = ?": owner,
      "ifnull(json_extract(record, '$.key'), '') IN ('', ?)": key,
      "status = ?": status,
      "route = ?": route,
      "sequence < ?": before,
    }).filter(([, value]) => value !== undefined);
    const conditions = given.map(([condition]) => condition).join(" AND ");
    const values = given.map(([, value]) => value);
    return this.#select(`${conditions} ORDER BY sequence DESC LIMIT ?`, ...values, limit);
  }

  #select(condition: string, ...values: SqlValue[]): Job[] {
    return this.records<Job>(`SELECT record FROM jobs WHERE ${condition}`, ...values);
  }
}
