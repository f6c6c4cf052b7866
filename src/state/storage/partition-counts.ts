import { setBounded } from "../../lib/util/bounded-map.ts";
import { Table } from "./database.ts";

/** The most rows that are counted at each wake. Beyond it, storing the count costs less. */
export const COUNTED_ROWS_MAX = 256;
const CACHED_LIMITS_MAX = 256;

interface Entry {
  /** How often the limit was reset while it had too many rows to delete at once. */
  readonly generation: number;
  /** The limit's stored partitions. Only a count above `COUNTED_ROWS_MAX` is kept in storage. */
  count?: number;
}

const storageKey = (limit: string): string => `partitions ${limit}`;

/** The limit that a row's `limit_key` belongs to, in whichever generation. */
export const limitOf = (rowKey: string): string => rowKey.replace(/ \d+$/, "");

/** How many partitions each limit has stored, and under which `limit_key`. */
export class PartitionCounts extends Table {
  readonly #cached = new Map<string, Entry>();

  rowKey(limit: string): string {
    const { generation } = this.#entry(limit);
    return generation === 0 ? limit : `${limit} ${generation}`;
  }

  count(limit: string): number {
    const query = "SELECT count(*) FROM accounts WHERE limit_key = ? AND partition_key > ''";
    const entry = this.#entry(limit);
    return (entry.count ??= this.database.value<number>(query, this.rowKey(limit)) ?? 0);
  }

  /** Changes a limit's count of partitions. Call it before the rows change. */
  add(limit: string, change: number): void {
    const before = this.count(limit);
    const entry = this.#entry(limit);
    entry.count = before + change;
    const { generation, count } = entry;
    if (count > COUNTED_ROWS_MAX) this.database.put(storageKey(limit), entry);
    else if (before <= COUNTED_ROWS_MAX) return;
    else if (generation > 0) this.database.put(storageKey(limit), { generation });
    else this.database.delete(storageKey(limit));
  }

  /** Leaves the limit's rows to the sweep, and starts it with none. */
  startGeneration(limit: string): void {
    this.database.put(storageKey(limit), { generation: this.#entry(limit).generation + 1 });
    this.#cached.delete(limit);
  }

  /** Drops the cached counts, for when the storage may be deleted. */
  reload(): void {
    this.#cached.clear();
  }

  #entry(limit: string): Entry {
    let entry = this.#cached.get(limit);
    if (!entry) {
      entry = this.database.get<Entry>(storageKey(limit)) ?? { generation: 0 };
      setBounded(this.#cached, limit, entry, CACHED_LIMITS_MAX);
    }
    return entry;
  }
}
