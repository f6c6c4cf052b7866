import { AuditLog, CREATE_AUDIT } from "../src/state/storage/audit-log.ts";
import { CREATE_KEYS, KeyTable } from "../src/state/tenant/key-table.ts";
import { OpenStreams } from "../src/state/tenant/open-streams.ts";
import { CREATE_SETTINGS, SettingsStore } from "../src/state/tenant/settings-store.ts";
import { CREATE_USAGE, UsageHistory } from "../src/state/usage/history.ts";
import type { UsageBatch } from "../src/state/usage/rpc.ts";
import { CREATE_ACCOUNTS } from "./counter-table.ts";
import { DurableLimits } from "./durable-limits.ts";
import { Schema } from "./schema.ts";

const MIGRATIONS = [
  [CREATE_ACCOUNTS, CREATE_SETTINGS, CREATE_KEYS, CREATE_AUDIT, CREATE_USAGE].join(";"),
];

/** All that a tenant's object holds, for its admissions and its office alike. */
export class TenantState {
  readonly schema: Schema;
  readonly durableLimits: DurableLimits;
  readonly settingsStore: SettingsStore;
  readonly keys: KeyTable;
  readonly auditLog: AuditLog;
  readonly usage: UsageHistory;
  readonly streams = new OpenStreams();
  readonly #storage: DurableObjectStorage;

  constructor(ctx: DurableObjectState) {
    const { storage } = ctx;
    this.schema = new Schema(storage, MIGRATIONS, (reason) => ctx.abort(reason));
    this.durableLimits = new DurableLimits(storage, this.schema, {
      name: ctx.id.name ?? "",
      isKept: () => !this.usage.isEmpty,
    });
    this.settingsStore = new SettingsStore(this.schema);
    this.keys = new KeyTable(this.schema);
    this.auditLog = new AuditLog(this.schema);
    this.usage = new UsageHistory(this.schema);
    this.#storage = storage;
  }

  async recordUsage(batch: UsageBatch): Promise<void> {
    const isFirst = this.usage.isEmpty;
    this.schema.transact(() => this.usage.record(batch, Date.now()));
    if (isFirst) await this.#wakeWhenUsageExpires();
  }

  /** Deletes what has run out, and all storage if nothing is left. Any setting or key has an audit entry. */
  async sweep(): Promise<void> {
    const areLimitsFull = this.durableLimits.sweep();
    this.usage.sweep(Date.now());
    if (!this.usage.isEmpty) await this.#wakeWhenUsageExpires();
    else if (areLimitsFull && this.auditLog.list(1).length === 0) await this.#deleteAll();
  }

  async erase(): Promise<void> {
    this.streams.close("closed");
    this.durableLimits.forget();
    await this.#deleteAll();
  }

  /** An alarm that the books have set is sooner, and its sweep comes back here. */
  async #wakeWhenUsageExpires(): Promise<void> {
    if ((await this.#storage.getAlarm()) !== null) return;
    const atMs = this.usage.keptUntilMs();
    if (atMs !== undefined) await this.#storage.setAlarm(atMs);
  }

  #deleteAll(): Promise<void> {
    this.settingsStore.reload();
    return this.schema.deleteAll();
  }
}
