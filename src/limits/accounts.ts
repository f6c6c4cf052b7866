import { Account, recoverCounter, type AccountRecord } from "./account.ts";
import { createCounter, restoreCounter, takeSnapshot } from "./algorithms/index.ts";
import { limitKey, WHOLE, type Demand, type RateLimit } from "./limit.ts";

export const PARTITIONS_PER_LIMIT_MAX = 10_000;
const CACHED_ACCOUNTS_MIN = 512;
const SWEEP_INTERVAL_MS = 1000;
/** The partition that newcomers share while a limit's table is full. */
const OVERFLOW = "*";

/** Synchronous, so that deciding and charging need no `await` between them. */
export interface AccountStore {
  get(limit: string, partition: string): AccountRecord | undefined;
  put(limit: string, partition: string, record: AccountRecord, fullAtMs: number): void;
  count(limit: string): number;
  deleteFull(nowMs: number): void;
  deleteLimit(limit: string): void;
}

export interface Claim {
  readonly limit: RateLimit;
  readonly account: Account;
  amount: number;
}

/** The table of partitions: bounded in storage, with those in use kept in memory. */
export class Accounts {
  readonly #store: AccountStore;
  readonly #partitionsMax: number;
  readonly #cached = new Map<string, Account>();
  readonly #leased = new Set<Account>();
  readonly #counts = new Map<string, number>();
  /** Accounts of a limit that was reset. A charge that is still open must not write them back. */
  readonly #forgotten = new WeakSet<Account>();
  #cachedMax = CACHED_ACCOUNTS_MIN;
  #sweptAtMs = -Infinity;

  constructor(store: AccountStore, partitionsMax: number = PARTITIONS_PER_LIMIT_MAX) {
    this.#store = store;
    this.#partitionsMax = partitionsMax;
  }

  get hasLeases(): boolean {
    return this.#leased.size > 0;
  }

  /** Finds the account for each demand. Demands that meet in one account are added up. */
  claim(demands: readonly Demand<RateLimit>[], nowMs: number): Claim[] {
    if (this.#cached.size > this.#cachedMax) this.#forgetIdle();
    const claims = new Map<string, Claim>();
    const newcomers = new Map<string, number>();

    for (const { limit, partition, amount } of demands) {
      const key = limitKey(limit);
      let place = partition;
      let account = this.#find(key, place, nowMs);
      if (!account && place !== WHOLE) {
        newcomers.set(key, (newcomers.get(key) ?? 0) + 1);
        if (this.#count(key) + (newcomers.get(key) ?? 0) > this.#partitionsMax) {
          if (nowMs - this.#sweptAtMs >= SWEEP_INTERVAL_MS) {
            // Starts again, as the sweep may take accounts that were already found.
            this.sweep(nowMs);
            return this.claim(demands, nowMs);
          }
          place = OVERFLOW;
          account = this.#find(key, place, nowMs);
        }
      }
      const id = `${key} ${place}`;
      const claim = claims.get(id);
      if (claim) claim.amount += amount;
      else claims.set(id, { limit, amount, account: account ?? this.#open(limit, place, nowMs) });
    }
    return [...claims.values()];
  }

  endPausedLeases(nowMs: number): void {
    for (const account of this.#leased) account.endLeaseIfPaused(nowMs);
  }

  /** Deletes the partitions that are full again: only those can go without resetting a limit. */
  sweep(nowMs: number): void {
    this.#store.deleteFull(nowMs);
    this.#sweptAtMs = nowMs;
    this.#counts.clear();
    this.#forgetIdle();
  }

  /** Forgets what a limit has spent. Without a key, it forgets all, and leaves the storage to its caller. */
  forget(key?: string): void {
    if (key !== undefined) this.#store.deleteLimit(key);
    this.#counts.clear();
    for (const [id, account] of this.#cached) {
      if (key !== undefined && !id.startsWith(`${key} `)) continue;
      this.#forgotten.add(account);
      this.#cached.delete(id);
      this.#leased.delete(account);
    }
  }

  #find(key: string, partition: string, nowMs: number): Account | undefined {
    const cached = this.#cached.get(`${key} ${partition}`);
    if (cached) return cached;
    const record = this.#store.get(key, partition);
    if (!record) return undefined;
    const account: Account = new Account(recoverCounter(record, nowMs), (next, fullAtMs) =>
      this.#save(account, key, partition, next, fullAtMs),
    );
    this.#cached.set(`${key} ${partition}`, account);
    return account;
  }

  /** A new account joins the table with its first charge, so a refusal leaves nothing behind. */
  #open(limit: RateLimit, partition: string, nowMs: number): Account {
    const key = limitKey(limit);
    // The newcomer may have spent from the shared partition, so it starts where that one stands.
    const shared = partition === WHOLE ? undefined : this.#find(key, OVERFLOW, nowMs);
    const counter = shared
      ? restoreCounter(takeSnapshot(shared.peekAt(limit.rate, nowMs)))
      : createCounter(limit.rate, nowMs);

    let isNew = true;
    const account: Account = new Account(counter, (record, fullAtMs) => {
      const count = this.#counts.get(key);
      if (isNew && count !== undefined) this.#counts.set(key, count + 1);
      isNew = false;
      this.#save(account, key, partition, record, fullAtMs);
    });
    return account;
  }

  #save(
    account: Account,
    key: string,
    partition: string,
    record: AccountRecord,
    fullAtMs: number,
  ): void {
    if (this.#forgotten.has(account)) return;
    this.#store.put(key, partition, record, fullAtMs);
    this.#cached.set(`${key} ${partition}`, account);
    if (record.lease) this.#leased.add(account);
    else this.#leased.delete(account);
  }

  #count(key: string): number {
    const count = this.#counts.get(key) ?? this.#store.count(key);
    this.#counts.set(key, count);
    return count;
  }

  #forgetIdle(): void {
    for (const [id, account] of this.#cached) if (account.isIdle) this.#cached.delete(id);
    this.#cachedMax = Math.max(CACHED_ACCOUNTS_MIN, 2 * this.#cached.size);
  }
}
