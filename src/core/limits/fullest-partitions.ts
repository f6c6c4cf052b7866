import { setBounded } from "../../lib/util/bounded-map.ts";
import { limitKey, type Limit, type RateLimit } from "./limit.ts";
import { recoverCounter, type CounterRecord } from "./stored-counter.ts";

/** The most rows that one call reads, over all of its limits. The next call goes on from there. */
export const SURVEYED_ROWS_MAX = 20_000;
const ROWS_PER_BATCH = 1000;
/** How many partitions a ranking keeps. It has some to spare for those that are reset. */
export const RANKED_PARTITIONS = 40;
const RANKINGS_MAX = 256;
/** How long a ranking that nobody reads goes on following writes. */
const UNREAD_MS_MAX = 60_000;
/** Refunds and sliding windows change the order, so a survey is repeated: the longer it is, the more seldom. */
const RESURVEY_MS_MIN = 10_000;
const RESURVEY_MS_PER_ROW = 5;

export type PartitionRow = readonly [partition: string, record: CounterRecord];

export interface PartitionLister {
  /** Lists a limit's partitions in order, from the one behind `after`. */
  list(limit: string, after: string, rowsMax: number): PartitionRow[];
}

/** A divided limit, and which of the partitions stored under its name it still counts in. */
export interface Divided<L extends Limit = RateLimit> {
  readonly limit: L;
  readonly has: (partition: string) => boolean;
}

export interface Ranked {
  /** The partitions that have spent the most, the fullest first. */
  readonly partitions: string[];
  /** Whether some partitions have yet to be looked at. */
  readonly isPartial: boolean;
}

/** The fullest partitions of one limit. */
class Ranking {
  divided: Divided;
  readAtMs = 0;
  isPartial = true;
  #records = new Map<string, CounterRecord>();
  #after = "";
  #surveyedRows = 0;
  #surveyAtMs = -Infinity;

  constructor(divided: Divided) {
    this.divided = divided;
  }

  note(partition: string, record: CounterRecord, nowMs: number): void {
    this.#records.set(partition, record);
    if (this.#records.size >= ROWS_PER_BATCH) this.rank(nowMs);
  }

  /** Goes on with a survey that is due, and returns how many rows it has read. */
  survey(store: PartitionLister, rowsMax: number, nowMs: number): number {
    let read = 0;
    while (read < rowsMax && nowMs >= this.#surveyAtMs) {
      const size = Math.min(ROWS_PER_BATCH, rowsMax - read);
      const rows = store.list(limitKey(this.divided.limit), this.#after, size);
      for (const [partition, record] of rows) this.note(partition, record, nowMs);
      read += rows.length;
      this.#surveyedRows += rows.length;
      this.#after = rows[size - 1]?.[0] ?? "";
      if (rows.length === size) continue;
      this.isPartial = false;
      this.#surveyAtMs = nowMs + RESURVEY_MS_MIN + this.#surveyedRows * RESURVEY_MS_PER_ROW;
      this.#surveyedRows = 0;
    }
    return read;
  }

  /** Keeps the fullest partitions, and returns them in order. */
  rank(nowMs: number): string[] {
    const { limit, has } = this.divided;
    const fullest = [...this.#records]
      .filter(([partition]) => has(partition))
      .map(([partition, record]) => {
        const counter = recoverCounter(record, nowMs);
        counter.advance(nowMs);
        return { partition, record, spent: counter.peek(limit.rate).spent() };
      })
      .filter(({ spent }) => spent > 0)
      .toSorted((a, b) => b.spent - a.spent)
      .slice(0, RANKED_PARTITIONS);
    this.#records = new Map(fullest.map(({ partition, record }) => [partition, record]));
    return [...this.#records.keys()];
  }
}

/**
 * Finds each limit's fullest partitions with no index, which would double the writes of every charge.
 * The first reading surveys the rows. While readings go on, the ranking follows what is written.
 */
export class FullestPartitions {
  readonly #store: PartitionLister;
  readonly #rankings = new Map<string, Ranking>();

  constructor(store: PartitionLister) {
    this.#store = store;
  }

  read(limits: readonly Divided[], nowMs: number): Ranked[] {
    let rowsLeft = SURVEYED_ROWS_MAX;
    return limits.map((divided) => {
      const key = limitKey(divided.limit);
      const ranking = this.#rankings.get(key) ?? new Ranking(divided);
      setBounded(this.#rankings, key, ranking, RANKINGS_MAX);
      ranking.divided = divided;
      ranking.readAtMs = nowMs;
      rowsLeft -= ranking.survey(this.#store, rowsLeft, nowMs);
      return { partitions: ranking.rank(nowMs), isPartial: ranking.isPartial };
    });
  }

  noteWritten(key: string, partition: string, record: CounterRecord): void {
    const ranking = this.#rankings.get(key);
    if (!ranking) return;
    if (record.atMs - ranking.readAtMs > UNREAD_MS_MAX) this.forget(key);
    else ranking.note(partition, record, record.atMs);
  }

  /** Drops one limit's ranking, or all. */
  forget(key?: string): void {
    if (key === undefined) this.#rankings.clear();
    else this.#rankings.delete(key);
  }
}
