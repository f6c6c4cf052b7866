import { Table } from "../../storage/database.ts";

export const CREATE_COUNTS = `
  CREATE TABLE counts (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (kind, key)
  ) WITHOUT ROWID`;

/** What is counted: jobs by `limit` partition; `pending`, `running` and `queues` by upstream; `bytes`. */
export type CountKind = "limit" | "pending" | "running" | "queues" | "bytes";

/** Running totals, as counting the rows each time would cost more with every job. */
export class CountTable extends Table {
  get(kind: CountKind, key = ""): number {
    const query = "SELECT count FROM counts WHERE kind = ? AND key = ?";
    return this.database.value(query, kind, key) ?? 0;
  }

  keys(kind: CountKind): string[] {
    const query = "SELECT key FROM counts WHERE kind = ?";
    return this.database.rows<{ key: string }>(query, kind).map(({ key }) => key);
  }

  /** The partitions of one limit that have the most jobs. A key is the limit's, a space and the partition. */
  fullest(limitKey: string, rowsMax: number): [partition: string, count: number][] {
    const rows = this.database.rows<{ key: string; count: number }>(
      `SELECT key, count FROM counts WHERE kind = 'limit' AND key > ? AND key < ?
       ORDER BY count DESC LIMIT ?`,
      `${limitKey} `,
      `${limitKey}!`,
      rowsMax,
    );
    return rows.map(({ key, count }) => [key.slice(limitKey.length + 1), count]);
  }

  unfinished(): [upstream: string, status: string, count: number][] {
    const query = "SELECT * FROM counts WHERE kind IN ('pending', 'running')";
    const rows = this.database.rows<{ kind: string; key: string; count: number }>(query);
    return rows.map(({ kind, key, count }) => [key, kind, count]);
  }

  add(kind: CountKind, key: string, change: number): void {
    if (change === 0) return;
    const count = this.get(kind, key) + change;
    if (count < 0) throw new Error(`The count of ${kind} jobs fell below zero`);
    if (count === 0)
      this.database.erase("DELETE FROM counts WHERE kind = ? AND key = ?", kind, key);
    else this.database.write("INSERT OR REPLACE INTO counts VALUES (?, ?, ?)", kind, key, count);
  }
}
