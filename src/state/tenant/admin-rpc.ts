import type { LimitStatus, Violation } from "../../core/limits/limit.ts";
import type { JsonRecord } from "../../lib/util/json.ts";
import type { LimitSource } from "../../policy/plans.ts";
import type { KeyRecord } from "./key-table.ts";
import type { Settings } from "./settings.ts";

export interface LimitState extends LimitStatus {
  readonly source: LimitSource;
  /** The key to ask the Jobs object by, for a `jobs` limit, whose `remaining` only that object knows. */
  readonly jobCountKey?: string;
  readonly algorithm?: string;
  readonly burst?: number;
  readonly per: readonly string[];
  readonly when: Readonly<Record<string, readonly string[] | undefined>>;
  readonly definition?: JsonRecord;
  /** The limit as the policy would write it, if it has no `definition`. */
  readonly planDefinition?: JsonRecord;
  readonly version?: string;
  readonly expiresAtMs?: number;
  readonly topUp?: number;
  readonly overflow?: string;
}

/** The value of each fact that a limit is divided by. `null` stands for requests without that fact. */
export type CountFacts = Readonly<Record<string, string | null>>;

/** One count of a divided limit. */
export interface CountState extends LimitStatus {
  readonly partition: string;
  readonly facts: CountFacts;
  /** The most that can remain. */
  readonly size: number;
  readonly keyName?: string;
  /** Whether the caller who reads it may reset it. */
  readonly mayReset: boolean;
}

export interface Fullest {
  readonly counts: CountState[];
  /** Whether some counts have yet to be looked at. */
  readonly isPartial: boolean;
}

/** One of the two limits that can have a name: the tenant's own, or the one that its plan or the operator gave it. */
export interface LimitName {
  readonly name: string;
  readonly isOwn: boolean;
}

export interface TenantOverview {
  readonly plan: string;
  readonly assignedPlan: string | undefined;
  readonly isSuspended: boolean;
  readonly debugUntilMs: number | undefined;
  readonly limits: LimitState[];
  /** The names of the limits that the operator has dropped. */
  readonly dropped?: string[];
  /** How many own limits are each for one key, user or team. `limits` has only the caller's. */
  readonly targetedCount?: number;
  /** All of the tenant's top-ups, also those for a plan that it has yet to call with. */
  readonly topUps?: Settings["topUps"];
}

/** A decision that was not carried out. */
export interface Preview {
  /** The output cap that would be sent, if the call's own had to be lowered. */
  readonly outputCap?: number;
  readonly limits: (LimitState & { readonly cost: number; readonly refuses: boolean })[];
  readonly violations: Violation[];
}

export type KeyRequest = Omit<KeyRecord, "createdAtMs" | "createdBy">;

/** A change to a key. What is absent stays, and `null` takes the key out of its team. */
export interface KeyPatch {
  readonly expiresAtMs?: number;
  readonly team?: string | null;
}

/** A tenant's plan, and its management rules as they were opened for one caller. */
export interface Entered<TenantAdmin> {
  readonly kind: "entered";
  readonly plan: string;
  readonly basePlan: string;
  readonly assignedPlan: string | undefined;
  /** The team that the caller's key is in now, or "" for none. Absent without a key. */
  readonly keyTeam?: string;
  readonly office: TenantAdmin;
}
