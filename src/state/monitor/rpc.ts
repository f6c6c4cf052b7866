import type { Remote } from "../../lib/util/remote.ts";
import type { Report, Snapshot } from "./report.ts";
import type { Traffic } from "./traffic.ts";

export const MONITOR_NAME = "monitor";
export const TENANT_ORDERS = ["id", "traffic"] as const;

/** What the operator has made of a tenant. */
export interface TenantNote {
  readonly tenant: string;
  readonly plan: string;
  readonly suspended: boolean;
}

/** Tenants are listed by falling `rank`, and then by id. In the order of ids, every rank is 0. */
export interface TenantPosition {
  readonly rank: number;
  readonly id: string;
}

export interface TenantQuery {
  /** A part of the id. */
  readonly search: string;
  readonly order: (typeof TENANT_ORDERS)[number];
  readonly after?: TenantPosition;
  readonly rowsMax: number;
}

export interface ListedTenant extends TenantPosition {
  readonly plan: string;
  readonly suspended: boolean;
  readonly lastSeenAtMs?: number;
  readonly recent: Traffic;
}

export interface MonitorRpc {
  /** Resolves when they are stored. */
  merge(reports: readonly Report[]): Promise<void>;
  readMetrics(): Snapshot;
  noteTenant(note: TenantNote): void;
  removeTenant(tenant: string): void;
  listTenants(query: TenantQuery): ListedTenant[];
}

export type MonitorStub = Remote<MonitorRpc>;
