import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import type { AuditLog } from "../storage/audit-log.ts";
import type { ChargeLedger } from "../usage/ledger.ts";
import type { UsageBatch } from "../usage/rpc.ts";
import type { Holds } from "./holds.ts";
import type { KeyTable } from "./key-table.ts";
import type { Leases } from "./leases.ts";
import type { OpenStreams } from "./open-streams.ts";
import type { ProviderIds } from "./provider-ids.ts";
import type { Receipts } from "./receipts.ts";
import type { SettingsStore } from "./settings-store.ts";

/** The state that a tenant's admission rules and management rules share. */
export interface TenantStores {
  readonly limitChecker: LimitChecker;
  readonly holds: Holds;
  readonly leases: Leases;
  readonly settingsStore: SettingsStore;
  readonly keys: KeyTable;
  readonly auditLog: AuditLog;
  readonly receipts: Receipts;
  readonly ledger: ChargeLedger;
  readonly providerIds: ProviderIds;
  readonly streams: OpenStreams;
  recordUsage(batch: UsageBatch): Promise<void>;
  /** Deletes what one limit has counted, in all of its partitions. */
  resetCounters(limitKey: string): void;
  /** Closes the tenant's streams and deletes all that is stored. */
  erase(): Promise<void>;
}
