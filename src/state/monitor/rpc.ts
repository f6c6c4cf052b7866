import type { Remote } from "../../lib/util/remote.ts";
import type { EnrolmentRpc } from "../usage/rpc.ts";
import type { ShedCount } from "./recent-sheds.ts";
import type { Report, Snapshot } from "./report.ts";
import type { Traffic } from "./traffic.ts";

export const TENANT_ORDERS = ["id", "traffic"] as const;

/** The plan and suspension that the operator has set for a tenant. */
export interface TenantNote {
  readonly tenant: string;
  readonly plan: string;
  readonly suspended: boolean;
}

/** A place in the list of tenants, which goes by falling `rank`, then id. In id order, every rank is 0. */
export interface TenantPosition {
  readonly rank: number;
  readonly id: string;
}

export interface TenantQuery {
  /** Text that a tenant's id must contain. */
  readonly search: string;
  /** The whole id of the only tenant to list. */
  readonly id?: string;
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

export interface DirectoryQuery {
  /** The id to begin at. */
  readonly firstId: string;
  /** Tenants whose usage ended before this time may be left out. */
  readonly sinceMs: number;
  readonly rowsMax: number;
}

export interface MonitorRpc extends EnrolmentRpc {
  /** Adds isolates' reports to the totals, and resolves when they are stored. */
  merge(reports: readonly Report[]): Promise<void>;
  readMetrics(): Snapshot;
  readSheds(): ShedCount[];
  noteTenant(note: TenantNote): void;
  /** Lists a tenant, unless it is listed already. */
  addTenant(tenant: string, plan: string): void;
  removeTenant(tenant: string): void;
  listTenants(query: TenantQuery): ListedTenant[];
  listDirectory(query: DirectoryQuery): string[];
}

export type MonitorStub = Remote<MonitorRpc>;
