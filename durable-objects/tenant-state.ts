import { AuditLog, CREATE_AUDIT } from "../src/state/storage/audit-log.ts";
import { CREATE_COUNTERS } from "../src/state/storage/counter-table.ts";
import { CREATE_KEYS, KeyTable } from "../src/state/tenant/key-table.ts";
import { OpenStreams } from "../src/state/tenant/open-streams.ts";
import { CREATE_PROVIDER_IDS, ProviderIds } from "../src/state/tenant/provider-ids.ts";
import { CREATE_RECEIPTS, Receipts } from "../src/state/tenant/receipts.ts";
import { CREATE_SETTINGS, SettingsStore } from "../src/state/tenant/settings-store.ts";
import type { TenantStores } from "../src/state/tenant/stores.ts";
import { CREATE_USAGE, UsageHistory } from "../src/state/usage/history.ts";
import { ChargeLedger, CREATE_CHARGES } from "../src/state/usage/ledger.ts";
import type { UsageBatch } from "../src/state/usage/rpc.ts";
import { DurableLimits } from "./durable-limits.ts";
import { PLATFORM } from "./platform.ts";
import { Schema } from "./schema.ts";

const MIGRATIONS = [
  [CREATE_COUNTERS, CREATE_SETTINGS, CREATE_KEYS, CREATE_AUDIT, CREATE_USAGE].join(";"),
  CREATE_CHARGES,
  CREATE_PROVIDER_IDS,
  CREATE_RECEIPTS,
];

/** All that a tenant's object stores, and the alarm that deletes it when it has run out. */
export class TenantState implements TenantStores {
  readonly limitChecker: TenantStores["limitChecker"];
  readonly settingsStore: SettingsStore;
  readonly keys: KeyTable;
  readonly auditLog: AuditLog;
  readonly receipts: Receipts;
  readonly usage: UsageHistory;
  readonly ledger: ChargeLedger;
  readonly providerIds: ProviderIds;
  readonly streams = new OpenStreams();
  readonly #schema: Schema;
  readonly #durableLimits: DurableLimits;
  readonly #storage: DurableObjectStorage;

  constructor(ctx: DurableObjectState) {
    const { storage } = ctx;
    this.#schema = new Schema(storage, MIGRATIONS, (reason) => ctx.abort(reason));
    this.#durableLimits = new DurableLimits(storage, this.#schema, {
      name: ctx.id.name ?? "",
      isKept: () => !this.usage.isEmpty,
    });
    this.limitChecker = this.#durableLimits.limitChecker;
    this.settingsStore = new SettingsStore(this.#schema);
    this.keys = new KeyTable(this.#schema);
    this.auditLog = new AuditLog(this.#schema);
    this.receipts = new Receipts(this.#schema);
    this.usage = new UsageHistory(this.#schema);
    this.ledger = new ChargeLedger(this.#schema);
    this.providerIds = new ProviderIds(this.#schema, PLATFORM);
    this.#storage = storage;
  }

  async recordUsage(batch: UsageBatch): Promise<void> {
    const isFirst = this.usage.isEmpty;
    this.#schema.transact(() => this.usage.record(batch, Date.now()));
    if (isFirst) await this.#wakeWhenUsageExpires();
  }

  /** Deletes what has run out, and all storage if nothing is left. Any setting or key has an audit entry. */
  async sweep(): Promise<void> {
    const areLimitsFull = this.#durableLimits.sweep();
    this.usage.sweep(Date.now());
    if (!this.usage.isEmpty) await this.#wakeWhenUsageExpires();
    else if (areLimitsFull && this.auditLog.list(1).length === 0) await this.#deleteAll();
  }

  resetCounters(limitKey: string): void {
    this.#durableLimits.forget(limitKey);
  }

  async erase(): Promise<void> {
    this.providerIds.forget();
    this.streams.close("closed");
    this.#durableLimits.forget();
    await this.#deleteAll();
  }

  /** Sets the alarm for the usage history's end, unless the limits have set one, which is sooner. */
  async #wakeWhenUsageExpires(): Promise<void> {
    if ((await this.#storage.getAlarm()) !== null) return;
    const atMs = this.usage.keptUntilMs();
    if (atMs !== undefined) await this.#storage.setAlarm(atMs);
  }

  #deleteAll(): Promise<void> {
    this.settingsStore.reload();
    return this.#schema.deleteAll();
  }
}
