import { setBounded } from "../src/lib/util/bounded-map.ts";
import type { Schema } from "./schema.ts";

/** Up to here, counting the rows at each wake costs less than a row written for each newcomer. */
export const COUNTED_ROWS_MAX = 256;
const CACHED_LIMITS_MAX = 256;

interface Entry {
  /** How often the limit was reset while it had too many rows to delete at once. */
  readonly generation: number;
  /** In storage, only a count above `COUNTED_ROWS_MAX` is kept. */
  count?: number;
}

const storageKey = (limit: string): string => `partitions ${limit}`;

/** The limit that a row's `limit_key` belongs to, in whichever generation. */
export const limitOf = (rowKey: string): string => rowKey.replace(/ \d+$/, "");

/** How many partitions each limit has stored, and under which `limit_key`. */
export class PartitionCounts {
  readonly #kv: SyncKvStorage;
  readonly #schema: Schema;
  readonly #cached = new Map<string, Entry>();

  constructor(kv: SyncKvStorage, schema: Schema) {
    this.#kv = kv;
    this.#schema = schema;
  }

  rowKey(limit: string): string {
    const { generation } = this.#entry(limit);
    return generation === 0 ? limit : `${limit} ${generation}`;
  }

  count(limit: string): number {
    const query = "SELECT count(*) FROM accounts WHERE limit_key = ? AND partition_key > ''";
    return (this.#entry(limit).count ??=
      this.#schema.value<number>(query, this.rowKey(limit)) ?? 0);
  }

  /** Call it before the rows change. */
  add(limit: string, change: number): void {
    const before = this.count(limit);
    const entry = this.#entry(limit);
    entry.count = before + change;
    const { generation, count } = entry;
    if (count > COUNTED_ROWS_MAX) this.#schema.put(storageKey(limit), entry);
    else if (before <= COUNTED_ROWS_MAX) return;
    else if (generation > 0) this.#schema.put(storageKey(limit), { generation });
    else this.#kv.delete(storageKey(limit));
  }

  /** Leaves the limit's rows to the sweep, and starts it with none. */
  startGeneration(limit: string): void {
    this.#schema.put(storageKey(limit), { generation: this.#entry(limit).generation + 1 });
    this.#cached.delete(limit);
  }

  /** For when the storage may be deleted. */
  reload(): void {
    this.#cached.clear();
  }

  #entry(limit: string): Entry {
    let entry = this.#cached.get(limit);
    if (!entry) {
      entry = this.#kv.get<Entry>(storageKey(limit)) ?? { generation: 0 };
      setBounded(this.#cached, limit, entry, CACHED_LIMITS_MAX);
    }
    return entry;
  }
}
