import { Table } from "../../storage/database.ts";

export const CREATE_QUEUES = `
  CREATE TABLE queues (
    key TEXT PRIMARY KEY,
    lane TEXT NOT NULL,
    pending INTEGER NOT NULL,
    running INTEGER NOT NULL,
    not_before_ms INTEGER NOT NULL,
    due_at_ms INTEGER
  ) WITHOUT ROWID;
  CREATE INDEX queues_by_turn ON queues (lane, due_at_ms) WHERE due_at_ms IS NOT NULL`;

export interface JobQueue {
  readonly key: string;
  readonly lane: string;
  readonly pending: number;
  readonly running: number;
  /** The time of the queue's last turn, or of the end of a deferral. */
  readonly notBeforeMs: number;
  /** When the queue's first job may start. Null if it has none, or must wait for a running job. */
  readonly dueAtMs: number | null;
}

const COLUMNS = "key, lane, pending, running, not_before_ms AS notBeforeMs, due_at_ms AS dueAtMs";

/** The queues that hold an unfinished job. */
export class QueueTable extends Table {
  get(key: string): JobQueue | undefined {
    return this.database.rows<JobQueue>(`SELECT ${COLUMNS} FROM queues WHERE key = ?`, key)[0];
  }

  /** The queue whose turn is next on an upstream. */
  first(upstream: string): JobQueue | undefined {
    const query = `SELECT ${COLUMNS} FROM queues WHERE lane = ? AND due_at_ms IS NOT NULL ORDER BY due_at_ms LIMIT 1`;
    return this.database.rows<JobQueue>(query, upstream)[0];
  }

  put({ key, lane, pending, running, notBeforeMs, dueAtMs }: JobQueue): void {
    const insert = "INSERT OR REPLACE INTO queues VALUES (?, ?, ?, ?, ?, ?)";
    this.database.write(insert, key, lane, pending, running, notBeforeMs, dueAtMs);
  }

  remove(key: string): void {
    this.database.erase("DELETE FROM queues WHERE key = ?", key);
  }
}
