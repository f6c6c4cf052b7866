import type { Database } from "../../storage/database.ts";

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

export interface Queue {
  readonly key: string;
  readonly lane: string;
  readonly pending: number;
  readonly running: number;
  /** Its last turn, or the end of a deferral. */
  readonly notBeforeMs: number;
  /** When its head may start. Null if it has none, or must wait for a running job. */
  readonly dueAtMs: number | null;
}

const COLUMNS = "key, lane, pending, running, not_before_ms AS notBeforeMs, due_at_ms AS dueAtMs";

/** The queues that hold an unfinished job. */
export class QueueTable {
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  get(key: string): Queue | undefined {
    return this.#database.rows<Queue>(`SELECT ${COLUMNS} FROM queues WHERE key = ?`, key)[0];
  }

  /** The queue whose turn is next in a lane. */
  first(lane: string): Queue | undefined {
    const query = `SELECT ${COLUMNS} FROM queues WHERE lane = ? AND due_at_ms IS NOT NULL ORDER BY due_at_ms LIMIT 1`;
    return this.#database.rows<Queue>(query, lane)[0];
  }

  put({ key, lane, pending, running, notBeforeMs, dueAtMs }: Queue): void {
    this.#database.write(
      "INSERT OR REPLACE INTO queues VALUES (?, ?, ?, ?, ?, ?)",
      key,
      lane,
      pending,
      running,
      notBeforeMs,
      dueAtMs,
    );
  }

  remove(key: string): void {
    this.#database.erase("DELETE FROM queues WHERE key = ?", key);
  }
}
