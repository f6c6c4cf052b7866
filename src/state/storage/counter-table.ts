import type { CounterStore } from "../../core/limits/counter-cache.ts";
import type { PartitionRow } from "../../core/limits/fullest-partitions.ts";
import { WHOLE } from "../../core/limits/limit.ts";
import type { CounterRecord } from "../../core/limits/stored-counter.ts";
import { setBounded } from "../../lib/util/bounded-map.ts";
import { CounterSweep, type Batch, type Cursor } from "./counter-sweep.ts";
import { Table, type Database } from "./database.ts";
import { COUNTED_ROWS_MAX, limitOf, PartitionCounts } from "./partition-counts.ts";

// No index on full_at_ms: it would double the rows that each charge writes. Sweeps walk the key.
export const CREATE_COUNTERS = `
  CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID`;

export const SWEPT_ROWS_MAX = 1000;
const PUTS_PER_WEIGHING = 64;
const CURSORS_MAX = 64;

interface Row {
  readonly limit_key: string;
  readonly partition_key: string;
  readonly full_at_ms: number | null;
}

/** What each limit has spent, in an object's SQLite. `full_at_ms` is null for spend that never returns. */
export class CounterTable extends Table implements CounterStore {
  readonly sweep = new CounterSweep(this.database);
  /** When the sweep is to go on, as of its last batch. */
  nextSweepAtMs: number | undefined;
  readonly #counts = new PartitionCounts(this.database);
  readonly #onPut: (partition: string, fullAtMs: number) => void;
  /** How far the search for room has come in each full limit. */
  readonly #cursors = new Map<string, Cursor>();
  #bytes: number | undefined;
  #puts = 0;

  constructor(database: Database, onPut: (partition: string, fullAtMs: number) => void) {
    super(database);
    this.#onPut = onPut;
  }

  /** The size of all of the object's storage, as of a few writes ago. */
  get bytes(): number {
    return (this.#bytes ??= this.database.bytes);
  }

  get(limit: string, partition: string): CounterRecord | undefined {
    const query = "SELECT record FROM accounts WHERE limit_key = ? AND partition_key = ?";
    return this.records<CounterRecord>(query, this.#counts.rowKey(limit), partition)[0];
  }

  list(limit: string, after: string, rowsMax: number): PartitionRow[] {
    const rows = this.database.rows<{ partition_key: string; record: string }>(
      `SELECT partition_key, record FROM accounts
       WHERE limit_key = ? AND partition_key > ? ORDER BY partition_key LIMIT ?`,
      this.#counts.rowKey(limit),
      after,
      rowsMax,
    );
    return rows.map((row) => [row.partition_key, JSON.parse(row.record) as CounterRecord]);
  }

  put(limit: string, partition: string, record: CounterRecord, fullAtMs: number): void {
    const rowKey = this.#counts.rowKey(limit);
    if (partition !== WHOLE && !this.#has(rowKey, partition)) this.#counts.add(limit, 1);
    this.database.write(
      `INSERT INTO accounts VALUES (?, ?, ?, ?)
       ON CONFLICT DO UPDATE SET record = excluded.record, full_at_ms = excluded.full_at_ms`,
      rowKey,
      partition,
      JSON.stringify(record),
      Number.isFinite(fullAtMs) ? fullAtMs : null,
    );
    if (++this.#puts % PUTS_PER_WEIGHING === 0) this.#bytes = undefined;
    this.sweep.noteWritten(fullAtMs);
    this.#onPut(partition, fullAtMs);
  }

  count(limit: string): number {
    return this.#counts.count(limit);
  }

  deleteFull(nowMs: number, limit?: string): void {
    if (limit === undefined) {
      this.nextSweepAtMs = this.sweep.step((cursor) => this.#sweepAfter(cursor, nowMs), nowMs);
      return;
    }
    const rowKey = this.#counts.rowKey(limit);
    const { next } = this.#sweepAfter(this.#cursors.get(rowKey) ?? [rowKey, WHOLE], nowMs);
    if (next?.[0] === rowKey) setBounded(this.#cursors, rowKey, next, CURSORS_MAX);
    else this.#cursors.delete(rowKey);
  }

  deleteLimit(limit: string): void {
    const count = this.count(limit);
    if (count > COUNTED_ROWS_MAX) {
      this.#counts.startGeneration(limit);
      this.sweep.noteWritten(0);
    } else {
      this.#counts.add(limit, -count);
      this.database.erase("DELETE FROM accounts WHERE limit_key = ?", this.#counts.rowKey(limit));
    }
  }

  isEmpty(): boolean {
    return this.database.value("SELECT 1 FROM accounts LIMIT 1") === undefined;
  }

  /** Drops what is cached, for when the storage may be deleted. */
  reload(): void {
    this.#counts.reload();
    this.#bytes = undefined;
  }

  #has(rowKey: string, partition: string): boolean {
    const query = "SELECT 1 FROM accounts WHERE limit_key = ? AND partition_key = ?";
    return this.database.value(query, rowKey, partition) !== undefined;
  }

  #sweepAfter(cursor: Cursor, nowMs: number): Batch {
    const rows = this.database.rows<Row>(
      `SELECT limit_key, partition_key, full_at_ms FROM accounts
       WHERE (limit_key, partition_key) > (?, ?) ORDER BY limit_key, partition_key LIMIT ?`,
      ...cursor,
      SWEPT_ROWS_MAX,
    );
    const keptFullAtMs = [...new Set(rows.map((row) => row.limit_key))]
      .flatMap((rowKey) => this.#sweepRun(rowKey, rows, nowMs))
      .flatMap((row) => row.full_at_ms ?? []);
    this.#bytes = undefined;
    const last = rows[SWEPT_ROWS_MAX - 1];
    return {
      rows: rows.length,
      fullAtMs: keptFullAtMs.length > 0 ? Math.max(...keptFullAtMs) : null,
      next: last && [last.limit_key, last.partition_key],
    };
  }

  /** Deletes one limit's rows in a batch if they are full or were reset. Returns its other rows. */
  #sweepRun(rowKey: string, batch: readonly Row[], nowMs: number): Row[] {
    const run = batch.filter((row) => row.limit_key === rowKey);
    const erase = "DELETE FROM accounts WHERE limit_key = ? AND partition_key BETWEEN ? AND ?";
    const range = [rowKey, run[0]?.partition_key, run.at(-1)?.partition_key];
    const limit = limitOf(rowKey);
    if (rowKey !== this.#counts.rowKey(limit)) {
      this.database.erase(erase, ...range);
      return [];
    }
    const isFull = (row: Row): boolean => (row.full_at_ms ?? Infinity) <= nowMs;
    const full = run.filter(isFull);
    const partitions = full.filter((row) => row.partition_key !== WHOLE).length;
    if (partitions > 0) this.#counts.add(limit, -partitions);
    if (full.length > 0) this.database.erase(`${erase} AND full_at_ms <= ?`, ...range, nowMs);
    return run.filter((row) => !isFull(row));
  }
}
