import type { Env } from "../src/runtime/env.ts";
import { monitorObject } from "../src/runtime/objects.ts";
import { AuditLog, CREATE_AUDIT } from "../src/state/storage/audit-log.ts";
import { CREATE_COUNTERS } from "../src/state/storage/counter-table.ts";
import { CREATE_HOLDS, HoldTable } from "../src/state/tenant/hold-table.ts";
import { Holds } from "../src/state/tenant/holds.ts";
import { CREATE_KEYS, KeyTable } from "../src/state/tenant/key-table.ts";
import { Leases } from "../src/state/tenant/leases.ts";
import { OpenStreams } from "../src/state/tenant/open-streams.ts";
import { CREATE_PROVIDER_IDS, ProviderIds } from "../src/state/tenant/provider-ids.ts";
import { CREATE_RECEIPTS, Receipts } from "../src/state/tenant/receipts.ts";
import { CREATE_SETTINGS, SettingsStore } from "../src/state/tenant/settings-store.ts";
import type { TenantStores } from "../src/state/tenant/stores.ts";
import { CREATE_TARGETED_LIMITS } from "../src/state/tenant/targeted-limits.ts";
import { ADD_SUMS_BY_TEAM, CREATE_CHARGE_SUMS } from "../src/state/usage/charge-sums.ts";
import { DirectoryEntry } from "../src/state/usage/directory-entry.ts";
import {
  ADD_USAGE_BY_ALL,
  CREATE_USAGE,
  MOVE_USAGE_TO_PAGES,
} from "../src/state/usage/history-schema.ts";
import { UsageHistory } from "../src/state/usage/history.ts";
import { ChargeLedger, CREATE_CHARGES } from "../src/state/usage/ledger.ts";
import { storeBatch } from "../src/state/usage/report.ts";
import type { UsageBatch } from "../src/state/usage/rpc.ts";
import { DurableLimits } from "./durable-limits.ts";
import { PLATFORM } from "./platform.ts";
import { Schema } from "./schema.ts";

const MIGRATIONS = [
  [CREATE_COUNTERS, CREATE_SETTINGS, CREATE_KEYS, CREATE_AUDIT, CREATE_USAGE].join(";"),
  [CREATE_CHARGES, CREATE_CHARGE_SUMS, ADD_USAGE_BY_ALL].join(""),
  CREATE_PROVIDER_IDS,
  CREATE_RECEIPTS,
  CREATE_HOLDS,
  MOVE_USAGE_TO_PAGES,
  [CREATE_TARGETED_LIMITS, ADD_SUMS_BY_TEAM].join(""),
];
/** How soon the alarm tries again to enter the tenant in the directory: at first, and after that. */
const ENROL_RETRY_MS = { first: 2000, later: 30_000 };
/** How soon the alarm looks again at storage that leases are using. */
const LEASES_SWEEP_MS = 60_000;

/** All that a tenant's object stores, and the alarm that deletes it when it has run out. */
export class TenantState implements TenantStores {
  readonly limitChecker: TenantStores["limitChecker"];
  readonly holds: Holds;
  readonly leases: Leases;
  readonly settingsStore: SettingsStore;
  readonly keys: KeyTable;
  readonly auditLog: AuditLog;
  readonly receipts: Receipts;
  readonly usage: UsageHistory;
  readonly ledger: ChargeLedger;
  readonly providerIds: ProviderIds;
  readonly streams = new OpenStreams();
  readonly #name: string | undefined;
  readonly #hasMonitor: boolean;
  readonly #directoryEntry: DirectoryEntry;
  readonly #schema: Schema;
  readonly #durableLimits: DurableLimits;
  readonly #storage: DurableObjectStorage;

  constructor(ctx: DurableObjectState, env: Env) {
    const { storage } = ctx;
    this.#schema = new Schema(storage, MIGRATIONS, (reason) => ctx.abort(reason));
    this.#durableLimits = new DurableLimits(storage, this.#schema, {
      name: ctx.id.name ?? "",
      isKept: () => this.#isKept,
    });
    this.limitChecker = this.#durableLimits.limitChecker;
    this.settingsStore = new SettingsStore(this.#schema);
    this.keys = new KeyTable(this.#schema);
    this.auditLog = new AuditLog(this.#schema);
    this.receipts = new Receipts(this.#schema);
    this.usage = new UsageHistory(this.#schema);
    this.ledger = new ChargeLedger(this.#schema, (tenant, atMs) => this.#noteCharge(tenant, atMs));
    this.#directoryEntry = new DirectoryEntry(this.#schema, () => monitorObject(env));
    this.#hasMonitor = Boolean(env.MONITOR);
    this.#name = ctx.id.name;
    this.providerIds = new ProviderIds(this.#schema, PLATFORM);
    this.#storage = storage;
    const wakeBy = (atMs: number): void => void this.#wakeBy(atMs);
    this.holds = new Holds(new HoldTable(this.#schema), this.limitChecker, this.ledger, wakeBy);
    this.leases = new Leases(this.#schema, this.limitChecker, PLATFORM, () => {
      if (!this.#isKept) wakeBy(Date.now() + LEASES_SWEEP_MS);
    });
  }

  async recordUsage(batch: UsageBatch): Promise<void> {
    const { tenant = this.#name } = batch;
    const wasEmpty = this.usage.isEmpty;
    const hasCharges = this.#schema.transact(() => storeBatch(this, batch, Date.now()));
    if (hasCharges && tenant !== undefined) this.#noteCharge(tenant, Date.now());
    if (wasEmpty && !this.usage.isEmpty) await this.#wakeBy(this.#usageSweepAtMs);
  }

  /** Deletes what has run out, and all storage if nothing is left. Any setting or key has an audit entry. */
  async sweep(): Promise<void> {
    const holdsSweepAtMs = this.holds.sweep(Date.now()) ?? Infinity;
    this.leases.expire(Date.now());
    const leasesSweepAtMs = this.leases.isEmpty ? Infinity : Date.now() + LEASES_SWEEP_MS;
    const areLimitsFull = this.#durableLimits.sweep();
    this.usage.sweep(Date.now());
    this.ledger.sweep(Date.now());
    const idsSweepAtMs = this.providerIds.sweep() ?? Infinity;
    const sweepAtMs = Math.min(holdsSweepAtMs, leasesSweepAtMs, idsSweepAtMs, this.#usageSweepAtMs);
    if (sweepAtMs < Infinity)
      await this.#wakeBy(sweepAtMs).then(() => this.#enrol(ENROL_RETRY_MS.later));
    else if (areLimitsFull && this.auditLog.list(1).length === 0) await this.#deleteAll();
  }

  resetCounters(limitKey: string): void {
    this.holds.noteReset(limitKey, Date.now());
    this.#durableLimits.forget(limitKey);
  }

  async erase(): Promise<void> {
    this.providerIds.forget();
    this.streams.close("closed");
    this.holds.forget();
    this.leases.forget();
    this.#durableLimits.forget();
    await this.#deleteAll();
  }

  /** Whether the storage stays whatever the limits do, with an alarm set for its end. */
  get #isKept(): boolean {
    return this.#directoryEntry.exists || !this.usage.isEmpty;
  }

  get #usageSweepAtMs(): number {
    return Math.min(this.usage.keptUntilMs() ?? Infinity, this.ledger.sweepAtMs);
  }

  /** Acts on a month's first charge. The alarm that it sets goes on to schedule the ledger's sweeps. */
  #noteCharge(tenant: string, atMs: number): void {
    if (!this.#directoryEntry.note(tenant, atMs)) return;
    void (this.#hasMonitor
      ? this.#enrol(ENROL_RETRY_MS.first)
      : this.#wakeBy(this.#usageSweepAtMs));
  }

  /** Sends the directory's entry if it is owed. The alarm is set first, in case that fails or the object dies. */
  async #enrol(retryMs: number): Promise<void> {
    if (!this.#directoryEntry.isOwed || !this.#hasMonitor) return;
    await this.#wakeBy(Date.now() + retryMs);
    await this.#directoryEntry.send();
  }

  /** Sets the alarm, unless a sooner one is set. */
  async #wakeBy(atMs: number): Promise<void> {
    if (atMs < ((await this.#storage.getAlarm()) ?? Infinity)) await this.#storage.setAlarm(atMs);
  }

  #deleteAll(): Promise<void> {
    this.settingsStore.reload();
    void this.#directoryEntry.withdraw();
    return this.#schema.deleteAll();
  }
}
