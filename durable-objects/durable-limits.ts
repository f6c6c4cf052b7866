import { CounterCache, PARTITIONS_PER_LIMIT_MAX } from "../src/core/limits/counter-cache.ts";
import { LimitChecker } from "../src/core/limits/limit-checker.ts";
import { WHOLE } from "../src/core/limits/limit.ts";
import { storageBytesMax } from "../src/core/limits/room.ts";
import { PAUSE_MS } from "../src/core/limits/stored-counter.ts";
import { CounterTable } from "../src/state/storage/counter-table.ts";
import { COUNTED_ROWS_MAX } from "../src/state/storage/partition-counts.ts";
import type { Schema } from "./schema.ts";

/** The tenant that some limits belong to. An upstream's limits have none. */
export interface Owner {
  /** The tenant's name, on which its room for partitions depends. */
  readonly name: string;
  /** Says that the storage stays whatever the limits do, and that an alarm is set for its end. */
  readonly isKept: () => boolean;
}

const NO_TENANT: Owner = { name: "", isKept: () => false };

/** A `LimitChecker` on an object's storage, with the timer that ends precharges and the alarm that sweeps. */
export class DurableLimits {
  readonly limitChecker: LimitChecker;
  readonly #storage: DurableObjectStorage;
  readonly #table: CounterTable;
  readonly #counters: CounterCache;
  #isSweepScheduled = false;
  #isWatchingPrecharges = false;

  constructor(storage: DurableObjectStorage, schema: Schema, { name, isKept }: Owner = NO_TENANT) {
    this.#storage = storage;
    this.#table = new CounterTable(schema, (partition, fullAtMs) => {
      // An undivided limit has one row, which is cheaper to write over than to sweep.
      if (partition !== WHOLE || !isKept()) this.#scheduleSweep(fullAtMs);
      // The precharge that is being written is not yet known to the cache.
      queueMicrotask(() => this.#watchPrecharges());
    });
    this.#counters = new CounterCache(
      this.#table,
      PARTITIONS_PER_LIMIT_MAX,
      (limit, isNew) => this.#table.bytes < storageBytesMax(name, limit, isNew),
    );
    this.limitChecker = new LimitChecker(this.#counters);
  }

  /** Sweeps a batch of counters, in the alarm. Returns whether nothing is left in the table. */
  sweep(): boolean {
    this.#isSweepScheduled = false;
    this.#counters.endPausedPrecharges(Date.now());
    this.#counters.sweep(Date.now());
    const { nextSweepAtMs } = this.#table;
    if (nextSweepAtMs !== undefined) {
      this.#isSweepScheduled = true;
      void this.#storage.setAlarm(nextSweepAtMs);
    }
    const isEmpty = this.#table.isEmpty();
    if (isEmpty) this.#table.reload();
    return isEmpty;
  }

  /** Forgets what one limit has spent, or all of them before the storage is deleted with its alarm. */
  forget(limitKey?: string): void {
    const hasRowsToSweep = limitKey !== undefined && this.#table.count(limitKey) > COUNTED_ROWS_MAX;
    this.#counters.forget(limitKey);
    if (limitKey === undefined) this.#table.reload();
    if (limitKey === undefined || hasRowsToSweep) this.#isSweepScheduled = false;
    if (hasRowsToSweep) this.#scheduleSweep(Date.now());
  }

  /** Sets the alarm for a sweep. A sooner one stays, or a tenant that often wakes would never be swept. */
  #scheduleSweep(fullAtMs: number): void {
    if (this.#isSweepScheduled || fullAtMs === Infinity) return;
    this.#isSweepScheduled = true;
    const dueAtMs = this.#table.sweep.dueAtMs(fullAtMs, Date.now());
    void this.#storage
      .getAlarm()
      .then((atMs) => (dueAtMs < (atMs ?? Infinity) ? this.#storage.setAlarm(dueAtMs) : undefined));
  }

  /** Runs the timer that ends precharges, only while one is open: a timer keeps the object billed. */
  #watchPrecharges(): void {
    if (this.#isWatchingPrecharges || !this.#counters.hasPrecharges) return;
    this.#isWatchingPrecharges = true;
    setTimeout(() => {
      this.#isWatchingPrecharges = false;
      this.#counters.endPausedPrecharges(Date.now());
      this.#watchPrecharges();
    }, PAUSE_MS);
  }
}
