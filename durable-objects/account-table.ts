import type { AccountRecord } from "../src/limits/account.ts";
import type { AccountStore } from "../src/limits/accounts.ts";
import type { Schema } from "./schema.ts";

// No index on full_at_ms: each would double the rows written, and the table is bounded.
export const CREATE_ACCOUNTS = `
  CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID`;

/** What each limit has spent, in an object's SQLite. `full_at_ms` is null for spend that never returns. */
export class AccountTable implements AccountStore {
  readonly #sql: SqlStorage;
  readonly #schema: Schema;
  readonly #onPut: (fullAtMs: number) => void;

  constructor(sql: SqlStorage, schema: Schema, onPut: (fullAtMs: number) => void) {
    this.#sql = sql;
    this.#schema = schema;
    this.#onPut = onPut;
  }

  get(limit: string, partition: string): AccountRecord | undefined {
    const query = "SELECT record FROM accounts WHERE limit_key = ? AND partition_key = ?";
    const record = this.#run<string>(query, limit, partition);
    return record === undefined ? undefined : (JSON.parse(record) as AccountRecord);
  }

  put(limit: string, partition: string, record: AccountRecord, fullAtMs: number): void {
    this.#schema.ensure();
    this.#run(
      `INSERT INTO accounts VALUES (?, ?, ?, ?)
       ON CONFLICT DO UPDATE SET record = excluded.record, full_at_ms = excluded.full_at_ms`,
      limit,
      partition,
      JSON.stringify(record),
      Number.isFinite(fullAtMs) ? fullAtMs : null,
    );
    this.#onPut(fullAtMs);
  }

  count(limit: string): number {
    return this.#run<number>("SELECT count(*) FROM accounts WHERE limit_key = ?", limit) ?? 0;
  }

  deleteFull(nowMs: number): void {
    this.#run("DELETE FROM accounts WHERE full_at_ms <= ?", nowMs);
  }

  isEmpty(): boolean {
    return this.#run("SELECT 1 FROM accounts LIMIT 1") === undefined;
  }

  /** When the last of the spend that ever returns will have returned. */
  allFullAtMs(): number | undefined {
    return this.#run<number>("SELECT max(full_at_ms) FROM accounts");
  }

  /** Returns the first value of the result. */
  #run<Value extends SqlStorageValue>(
    query: string,
    ...values: SqlStorageValue[]
  ): Value | undefined {
    if (!this.#schema.exists) return undefined;
    const [row] = this.#sql.exec(query, ...values).raw<Value[]>();
    return row?.[0] ?? undefined;
  }
}
