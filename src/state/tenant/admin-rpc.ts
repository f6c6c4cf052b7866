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
  /** For the `jobs` meter, whose `remaining` only the Jobs object knows. */
  readonly jobCountKey?: string;
  readonly algorithm?: string;
  readonly burst?: number;
  readonly per: readonly string[];
  readonly when: Readonly<Record<string, readonly string[] | undefined>>;
  readonly definition?: JsonRecord;
  readonly expiresAtMs?: number;
}

export interface Overview {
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

export type NewKey = Omit<KeyRecord, "createdAtMs" | "createdBy">;

/**
 * What the gateway's own routes do to a tenant, on behalf of the caller that it was opened for.
 * The Worker has checked that caller's rights. Each call is one step, so edits cannot lose each other.
 */
export interface TenantAdminRpc {
  overview(): Overview;
  preview(descriptor: Descriptor): Preview;
  /** The limits that now stand behind a job's count keys. */
  jobCounts(keys: readonly string[]): JobCount[];
  putOwnLimit(name: string, definition: JsonRecord): Rejected | undefined;
  deleteOwnLimit(name: string): Rejected | undefined;

  addKey(key: NewKey, hash: string): KeyRecord | Rejected;
  listKeys(limit: number, afterId: string | undefined): KeyRecord[];
  expireKey(id: string, expiresAtMs: number): KeyRecord | Rejected;
  revokeKey(id: string): Rejected | undefined;
  revokeKeyWithDescendants(id: string): Rejected | undefined;

  listStreams(limit: number, afterSequence: number): StreamState[];
  closeStream(id: string): Rejected | undefined;
  listAudit(limit: number, beforeId: number | undefined): AuditEntry[];
  /** For a change that another object has made. */
  audit(change: Change): void;

  patch(patch: TenantPatch): Rejected | undefined;
  resetLimit(name: string): Rejected | undefined;
  erase(): Promise<void>;
}
