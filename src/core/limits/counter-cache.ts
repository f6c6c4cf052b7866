import { setBounded } from "../../lib/util/bounded-map.ts";
import { createCounter, takeSnapshot } from "./algorithms/index.ts";
import { FullestPartitions, type PartitionLister } from "./fullest-partitions.ts";
import { limitKey, WHOLE, type LimitCost, type RateLimit } from "./limit.ts";
import { MultiRateCounter } from "./multi-rate-counter.ts";
import { recoverCounter, StoredCounter, type CounterRecord } from "./stored-counter.ts";

export const PARTITIONS_PER_LIMIT_MAX = 1_000_000;
const CACHED_COUNTERS_MIN = 512;
/** How long newcomers do not sweep again, after a full table's sweep has freed nothing. */
const SWEEP_INTERVAL_MS = 1000;
const SWEEPS_PER_DECISION_MAX = 4;
/**
 * The partition that newcomers share while a limit's table is full. It is not "*", which storage may
 * hold from a table of 10,000: every later newcomer would start with that one's spend.
 */
export const OVERFLOW = "+";

/**
 * The storage of counters. It is synchronous, so that deciding and charging need no `await` between
 * them. No call's time grows with the table.
 */
export interface CounterStore extends PartitionLister {
  get(limit: string, partition: string): CounterRecord | undefined;
  put(limit: string, partition: string, record: CounterRecord, fullAtMs: number): void;
  count(limit: string): number;
  /** Looks at the next batch of rows, of one limit or of all, and deletes those that are full again. */
  deleteFull(nowMs: number, limit?: string): void;
  deleteLimit(limit: string): void;
}

/** Whether the storage has room for a new partition of a limit, or for a stored one to grow. */
export type HasRoom = (limit: RateLimit, isNew: boolean) => boolean;

export interface Claim {
  readonly limit: RateLimit;
  /** The partition that is counted in, which may be the overflow partition. */
  readonly partition: string;
  /** The `partitionKey` of the two. */
  readonly id: string;
  readonly stored: StoredCounter;
  amount: number;
  /** Whether, for want of room, the count is that of the overflow partition, or starts from it. */
  readonly isShared: boolean;
}

function unspentCounter({ rate }: RateLimit, nowMs: number): MultiRateCounter {
  return new MultiRateCounter(takeSnapshot(createCounter(rate, nowMs)));
}

/** The table of partitions: bounded in storage, with those in use kept in memory. */
export class CounterCache {
  readonly fullest: FullestPartitions;
  readonly #store: CounterStore;
  readonly #partitionsMax: number;
  readonly #hasRoom: HasRoom;
  readonly #cached = new Map<string, StoredCounter>();
  readonly #precharged = new Set<StoredCounter>();
  /** The counters that are ahead of their rows, and what waits for them to be written. */
  readonly #unwritten = new Set<StoredCounter>();
  readonly #onWritten: (() => void)[] = [];
  /** The counters of a limit that was reset. A charge that is still open must not write them back. */
  readonly #forgotten = new WeakSet<StoredCounter>();
  readonly #sweptInVainAtMs = new Map<string, number>();
  #cachedMax = CACHED_COUNTERS_MIN;

  constructor(
    store: CounterStore,
    partitionsMax: number = PARTITIONS_PER_LIMIT_MAX,
    hasRoom: HasRoom = () => true,
  ) {
    this.fullest = new FullestPartitions(store);
    this.#store = store;
    this.#partitionsMax = partitionsMax;
    this.#hasRoom = hasRoom;
  }

  get hasPrecharges(): boolean {
    return this.#precharged.size > 0;
  }

  /** Finds the counter for each cost. Costs that meet in one counter are added up. */
  claim(limitCosts: readonly LimitCost<RateLimit>[], nowMs: number): Claim[] {
    if (this.#cached.size > this.#cachedMax) this.#forgetIdle();
    return this.#claim(limitCosts, nowMs, SWEEPS_PER_DECISION_MAX);
  }

  /** Charges in memory. `onWritten` runs in the step that stores any of it, which then stores all. */
  chargeUnwritten(
    limitCosts: readonly LimitCost<RateLimit>[],
    nowMs: number,
    onWritten: () => void,
  ): void {
    for (const { limit, id, stored, amount } of this.claim(limitCosts, nowMs)) {
      stored.chargeUnwritten(limit.rate, amount, nowMs);
      this.#cached.set(id, stored);
      this.#unwritten.add(stored);
    }
    if (limitCosts.length === 0) onWritten();
    else this.#onWritten.push(onWritten);
  }

  /** Stores every counter that is ahead of its row. */
  write(): void {
    const unwritten = [...this.#unwritten];
    this.#unwritten.clear();
    for (const stored of unwritten) stored.write();
    for (const onWritten of this.#onWritten.splice(0)) onWritten();
  }

  endPausedPrecharges(nowMs: number): void {
    for (const stored of this.#precharged) stored.endPrechargeIfPaused(nowMs);
  }

  /** Deletes a batch of the partitions that are full again: only those can go without resetting a limit. */
  sweep(nowMs: number): void {
    this.#store.deleteFull(nowMs);
    this.#forgetIdle();
  }

  /** Forgets what a limit has spent. Without a key, it forgets all, and leaves the storage to its caller. */
  forget(key?: string): void {
    if (key === undefined) {
      this.#unwritten.clear();
      this.#onWritten.length = 0;
    } else {
      this.write();
      this.#store.deleteLimit(key);
    }
    this.fullest.forget(key);
    for (const [id, stored] of this.#cached) {
      if (key !== undefined && !id.startsWith(`${key} `)) continue;
      this.#forgotten.add(stored);
      this.#cached.delete(id);
      this.#precharged.delete(stored);
    }
  }

  /** Forgets what one partition has spent. It gets an empty row, or it would start where the shared partition stands. */
  reset(limit: RateLimit, partition: string, nowMs: number): void {
    const key = limitKey(limit);
    this.write();
    const stored = this.#find(key, partition, nowMs);
    if (stored) {
      this.#forgotten.add(stored);
      this.#precharged.delete(stored);
    }
    if (stored ?? this.#find(key, OVERFLOW, nowMs))
      this.#wrap(key, partition, unspentCounter(limit, nowMs)).write();
  }

  #claim(limitCosts: readonly LimitCost<RateLimit>[], nowMs: number, sweepsLeft: number): Claim[] {
    const claims = new Map<string, Claim>();
    const newcomers = new Map<string, number>();

    for (const { limit, partition, amount } of limitCosts) {
      const key = limitKey(limit);
      let place = partition;
      let stored = this.#find(key, place, nowMs);
      if (!stored) newcomers.set(key, (newcomers.get(key) ?? 0) + 1);
      if (place !== WHOLE && !this.#fits(limit, stored ? 0 : (newcomers.get(key) ?? 0))) {
        // Starts again, as the sweep may take counters that were already found.
        if (sweepsLeft > 0 && this.#makeRoom(key, nowMs))
          return this.#claim(limitCosts, nowMs, sweepsLeft - 1);
        place = OVERFLOW;
        stored = this.#find(key, place, nowMs);
      }
      const id = `${key} ${place}`;
      const claim = claims.get(id);
      if (claim) claim.amount += amount;
      else {
        const opened = stored ?? this.#open(limit, place, nowMs);
        const isInherited = !stored && opened.peekAt(limit.rate, nowMs).spent() > 0;
        const isShared = place === OVERFLOW || isInherited;
        claims.set(id, { limit, partition: place, id, amount, stored: opened, isShared });
      }
    }
    return [...claims.values()];
  }

  #fits(limit: RateLimit, newcomers: number): boolean {
    if (newcomers === 0) return this.#hasRoom(limit, false);
    const partitions = this.#store.count(limitKey(limit)) + newcomers;
    return partitions <= this.#partitionsMax && this.#hasRoom(limit, true);
  }

  /** Sweeps a full table, and returns whether any partition went. */
  #makeRoom(key: string, nowMs: number): boolean {
    if (nowMs - (this.#sweptInVainAtMs.get(key) ?? -Infinity) < SWEEP_INTERVAL_MS) return false;
    const before = this.#store.count(key);
    this.#store.deleteFull(nowMs, key);
    const hasFreed = this.#store.count(key) < before;
    if (hasFreed) this.#forgetIdle();
    else setBounded(this.#sweptInVainAtMs, key, nowMs, CACHED_COUNTERS_MIN);
    return hasFreed;
  }

  #find(key: string, partition: string, nowMs: number): StoredCounter | undefined {
    const cached = this.#cached.get(`${key} ${partition}`);
    if (cached) return cached;
    const record = this.#store.get(key, partition);
    if (!record) return undefined;
    const stored = this.#wrap(key, partition, recoverCounter(record, nowMs));
    this.#cached.set(`${key} ${partition}`, stored);
    return stored;
  }

  /**
   * Makes a partition's counter. It joins the table with its first charge, so a refusal leaves
   * nothing behind.
   */
  #open(limit: RateLimit, partition: string, nowMs: number): StoredCounter {
    const key = limitKey(limit);
    // The newcomer may have spent from the shared partition, so it starts where that one stands.
    const shared = partition === WHOLE ? undefined : this.#find(key, OVERFLOW, nowMs);
    const counter = shared?.copyAt(limit.rate, nowMs) ?? unspentCounter(limit, nowMs);
    return this.#wrap(key, partition, counter);
  }

  #wrap(key: string, partition: string, counter: MultiRateCounter): StoredCounter {
    const stored: StoredCounter = new StoredCounter(counter, (record, fullAtMs) => {
      if (this.#forgotten.has(stored)) return;
      this.#store.put(key, partition, record, fullAtMs);
      this.fullest.noteWritten(key, partition, record);
      this.#cached.set(`${key} ${partition}`, stored);
      if (record.lease) this.#precharged.add(stored);
      else this.#precharged.delete(stored);
      if (this.#unwritten.delete(stored)) this.write();
    });
    return stored;
  }

  #forgetIdle(): void {
    for (const [id, stored] of this.#cached)
      if (stored.isIdle && !this.#unwritten.has(stored)) this.#cached.delete(id);
    this.#cachedMax = Math.max(CACHED_COUNTERS_MIN, 2 * this.#cached.size);
  }
}
