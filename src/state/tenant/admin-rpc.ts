import type { Descriptor } from "../../core/limits/descriptor.ts";
import type { LimitStatus, Violation } from "../../core/limits/limit.ts";
import type { JsonRecord } from "../../lib/util/json.ts";
import type { LimitSource } from "../../policy/plans.ts";
import type { JobCount } from "../jobs/job.ts";
import type { AuditEntry, Change } from "../storage/audit-log.ts";
import type { KeyRecord } from "./key-table.ts";
import type { StreamState } from "./open-streams.ts";
import type { Rejected, TenantPatch } from "./patch.ts";

export interface LimitState extends LimitStatus {
  readonly source: LimitSource;
  /** The key to ask the Jobs object by, for a `jobs` limit, whose `remaining` only that object knows. */
  readonly jobCountKey?: string;
  readonly algorithm?: string;
  readonly burst?: number;
  readonly per: readonly string[];
  readonly when: Readonly<Record<string, readonly string[] | undefined>>;
  readonly definition?: JsonRecord;
  readonly expiresAtMs?: number;
}

export interface TenantOverview {
  readonly plan: string;
  readonly assignedPlan: string | undefined;
  readonly isSuspended: boolean;
  readonly debugUntilMs: number | undefined;
  readonly limits: LimitState[];
}

/** A decision that was not carried out. */
export interface Preview {
  readonly limits: (LimitState & { readonly cost: number; readonly refuses: boolean })[];
  readonly violations: Violation[];
}

export type KeyRequest = Omit<KeyRecord, "createdAtMs" | "createdBy">;

/**
 * What the management API does to a tenant, on behalf of the caller that it was opened for.
 * The Worker has checked that caller's rights. Each call is one step, so edits cannot lose each other.
 */
export interface TenantAdminRpc {
  overview(): TenantOverview;
  preview(descriptor: Descriptor): Preview;
  /** Finds the limits that now stand behind a job's count keys. */
  jobCounts(keys: readonly string[]): JobCount[];
  putOwnLimit(name: string, definition: JsonRecord): Rejected | undefined;
  deleteOwnLimit(name: string): Rejected | undefined;

  addKey(key: KeyRequest, hash: string): KeyRecord | Rejected;
  listKeys(limit: number, afterId: string | undefined): KeyRecord[];
  expireKey(id: string, expiresAtMs: number): KeyRecord | Rejected;
  revokeKey(id: string): Rejected | undefined;
  revokeKeyWithDescendants(id: string): Rejected | undefined;

  listStreams(limit: number, afterSequence: number): StreamState[];
  closeStream(id: string): Rejected | undefined;
  listAudit(limit: number, beforeId: number | undefined): AuditEntry[];
  /** Adds to the audit log a change that another object has made. */
  audit(change: Change): void;

  patch(patch: TenantPatch): Rejected | undefined;
  resetLimit(name: string): Rejected | undefined;
  erase(): Promise<void>;
}
