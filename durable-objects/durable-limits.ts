import { CounterCache, PARTITIONS_PER_LIMIT_MAX } from "../src/core/limits/counter-cache.ts";
import { LimitChecker } from "../src/core/limits/limit-checker.ts";
import { WHOLE } from "../src/core/limits/limit.ts";
import { storageBytesMax } from "../src/core/limits/room.ts";
import { PAUSE_MS } from "../src/core/limits/stored-counter.ts";
import { CounterTable } from "./counter-table.ts";
import { COUNTED_ROWS_MAX } from "./partition-counts.ts";
import type { Schema } from "./schema.ts";

export interface Owner {
  /** The tenant whose limits these are. */
  readonly name: string;
  /** Says that the storage stays whatever the limits do, and that an alarm is set for its end. */
  readonly isKept: () => boolean;
}

const NO_TENANT: Owner = { name: "", isKept: () => false };

/** A ledger on an object's storage, with the timer that ends leases and the alarm that sweeps. */
export class DurableLimits {
  readonly limitChecker: LimitChecker;
  readonly #storage: DurableObjectStorage;
  readonly #table: CounterTable;
  readonly #accounts: CounterCache;
  #isSweepScheduled = false;
  #isWatchingPrecharges = false;

  constructor(storage: DurableObjectStorage, schema: Schema, { name, isKept }: Owner = NO_TENANT) {
    this.#storage = storage;
    this.#table = new CounterTable(storage, schema, (partition, fullAtMs) => {
      // An undivided limit has one row, which is cheaper to write over than to sweep.
      if (partition !== WHOLE || !isKept()) this.#scheduleSweep(fullAtMs);
      // The lease that is being written is not yet known to the accounts.
      queueMicrotask(() => this.#watchPrecharges());
    });
    this.#accounts = new CounterCache(
      this.#table,
      PARTITIONS_PER_LIMIT_MAX,
      (limit, isNew) => this.#table.bytes < storageBytesMax(name, limit, isNew),
    );
    this.limitChecker = new LimitChecker(this.#accounts);
  }

  /** For the alarm. Returns whether every limit is full again, and nothing is left in the table. */
  sweep(): boolean {
    this.#isSweepScheduled = false;
    this.#accounts.endPausedPrecharges(Date.now());
    this.#accounts.sweep(Date.now());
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
    this.#accounts.forget(limitKey);
    if (limitKey === undefined) this.#table.reload();
    if (limitKey === undefined || hasRowsToSweep) this.#isSweepScheduled = false;
    if (hasRowsToSweep) this.#scheduleSweep(Date.now());
  }

  /** An alarm that is due sooner stays, or a tenant that often wakes would never be swept. */
  #scheduleSweep(fullAtMs: number): void {
    if (this.#isSweepScheduled || fullAtMs === Infinity) return;
    this.#isSweepScheduled = true;
    const dueAtMs = this.#table.sweep.dueAtMs(fullAtMs, Date.now());
    void this.#storage
      .getAlarm()
      .then((atMs) => (dueAtMs < (atMs ?? Infinity) ? this.#storage.setAlarm(dueAtMs) : undefined));
  }

  /** The timer runs only while a lease is open, as a pending timer keeps the object billed. */
  #watchPrecharges(): void {
    if (this.#isWatchingPrecharges || !this.#accounts.hasPrecharges) return;
    this.#isWatchingPrecharges = true;
    setTimeout(() => {
      this.#isWatchingPrecharges = false;
      this.#accounts.endPausedPrecharges(Date.now());
      this.#watchPrecharges();
    }, PAUSE_MS);
  }
}
