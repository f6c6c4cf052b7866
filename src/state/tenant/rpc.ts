import type { ChargedCost } from "../../core/cost/charge.ts";
import type { Descriptor, Subject } from "../../core/limits/descriptor.ts";
import type { KeepTerms } from "../../core/limits/hold.ts";
import type { LeaseAsk, LeaseDeclined, LeaseEnd, LeaseGrant } from "../../core/limits/lease.ts";
import type { Admitted, Refused } from "../../core/limits/limit-checker.ts";
import type { CountMeter } from "../../core/limits/limit.ts";
import type { MessageDecision } from "../../core/limits/message-decision.ts";
import type { Amounts } from "../../core/limits/settlement.ts";
import type { ProtocolName, StreamContext } from "../../core/protocols/protocol.ts";
import type { RefillSignal, Shed } from "../../core/scheduler/types.ts";
import type { StreamOptions } from "../../core/streams/options.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import type { RelayFigures } from "../../core/streams/relay.ts";
import type { StreamFormat } from "../../lib/http/head.ts";
import type { Remote } from "../../lib/util/remote.ts";
import type { CustomRules } from "../../policy/lease-scope.ts";
import type { PlanSource } from "../../policy/plan-catalog.ts";
import type { Plan } from "../../policy/plans.ts";
import type { JobCount } from "../jobs/job.ts";
import type {
  ChargeQuery,
  ChargeReading,
  UsageBatch,
  UsageQuery,
  UsageReading,
} from "../usage/rpc.ts";
import type { Entered } from "./admin-rpc.ts";
import type { TenantAdmin } from "./admin.ts";
import type { BudgetUse } from "./budget-use.ts";
import type { CloseReason } from "./open-streams.ts";
import type { MadeIds } from "./provider-ids.ts";

/** How a relay reads and conflates one stream. */
export interface RelaySpec {
  readonly protocol: ProtocolName;
  readonly format: StreamFormat;
  readonly options: StreamOptions;
  readonly context: StreamContext;
}

/** What a request has learnt from its upstream that affects the tenant's next requests. */
export interface UpstreamFeedback extends RefillSignal {
  readonly shed?: Shed;
}

export type CloseSocket = (reason: CloseReason) => void | Promise<void>;

/** How a socket's Worker learns that the first `messages` limit has come to apply, or the last has gone. */
export interface LimitWatcher {
  /** What the Worker goes by so far. */
  readonly isLimited: boolean;
  readonly setLimited: (isLimited: boolean) => void | Promise<void>;
}

export interface MessagesDecided
  extends
    MessageDecision,
    Pick<Admitted, "shadowed">,
    Pick<DecisionMetadata, "budgets" | "overflowed"> {}

/** A model's stream, which its Worker relays. */
export interface WatchedStream {
  readonly format: StreamFormat;
  readonly openedAtMs: number;
  readonly close: CloseSocket;
  readonly figures: () => RelayFigures | Promise<RelayFigures>;
}

/** How a metered call ended. */
export interface HoldSettlement {
  readonly id: string;
  /** Absent for a call that the tenant does not pay for, which leaves no charge. */
  readonly cost?: ChargedCost;
  /** The ids that its plain answer made. A stream's come by `noteIds`. */
  readonly madeIds?: MadeIds;
}

/** A request's claim on its slots. The runtime disposes it when the request ends, however it ends. */
export interface PermitRpc {
  /** Keeps a permit that `mustConfirm`. Returns false if it has lapsed. */
  confirm(): boolean;
  /** Gives one kind of slot back early. */
  release(meter: CountMeter): void;
  /** Moves its slots to a stored hold, which the permit's disposal leaves alone. */
  keep(terms: KeepTerms): void;
  /** Takes the upstream's body and returns it conflated, in frames. */
  relay(body: ReadableStream<Uint8Array>, spec: RelaySpec): ReadableStream<Uint8Array>;
  /** Lists a WebSocket among the open streams. Its messages stay in the Worker. */
  watchSocket(close: CloseSocket, watcher?: LimitWatcher): void;
  /** Decides on that socket's next `count` messages. */
  admitMessages(count: number): Parkable<MessagesDecided | Denied>;
  /** Opens or renews a lease of its messages. */
  leaseMessages(ask: LeaseAsk): Leased;
  endLease(end: LeaseEnd): void;
  /** Lists a stream whose events stay in the Worker. Returns why it may not go on, if so. */
  watchStream(stream: WatchedStream): CloseReason | undefined;
  /** Takes that stream's new ids. They count at once, and are stored when it is complete or ends. */
  noteIds(made: MadeIds, isComplete: boolean): void;
  /** Returns the relay's report so far. The call also refills the object's CPU allowance; stream bytes do not. */
  renew(feedback?: UpstreamFeedback): StreamReport | undefined;
  /** Ends the relay early, or a watched stream's listing, and returns the relay's report. */
  stopRelay(): StreamReport | undefined;
  /** Ends the request, and its hold if it has one. A hold outlives a permit that is disposed unsettled. */
  settle(
    used: Amounts,
    feedback?: UpstreamFeedback,
    hold?: HoldSettlement,
  ): BudgetUse[] | undefined;
  /** Stores the usage of a request that has ended. Unlike the object's own method, the call is not billed. */
  recordUsage(batch: UsageBatch): Promise<void>;
}

type Decided = Pick<Admitted, "kind" | "readings" | "delayMs" | "shadowed">;

/** The answer to a request that the tenant's limits admit. */
export interface Granted<Permit> extends Decided {
  /** The request's permit. Absent when nothing is held, as an open permit keeps the object billed. */
  readonly permit?: Permit;
  /** Whether the call was parked, so that its permit lapses unless the Worker confirms it. */
  readonly mustConfirm?: boolean;
  /** The id of the call's hold. An object of 0.1 gives none, and keeps the reservation in the permit. */
  readonly holdId?: string;
  /** The output cap to send, if the call's own had to be lowered. */
  readonly outputCap?: number;
  /** Whether the descriptor's `namedIds` were checked. An object of 0.1 ignores them. */
  readonly ownsIds?: boolean;
  /** Whether it is for a WebSocket that a `messages` limit applies to. */
  readonly limitsMessages?: boolean;
  /** The `jobs` limits of a job's submission, which the Jobs object counts. */
  readonly jobCounts?: readonly JobCount[];
  /** Whether the request has only exempt control messages, and so skips the upstream's queue. */
  readonly isExempt?: boolean;
}

/** The answer to a caller whose key is no longer valid, or whose tenant is suspended. */
export interface Denied {
  readonly kind: "denied";
  readonly code: "unauthorized" | "suspended";
  readonly message: string;
}

export const KEY_INVALID: Denied = {
  kind: "denied",
  code: "unauthorized",
  message: "The key has expired or been revoked.",
};
export const SUSPENDED: Denied = {
  kind: "denied",
  code: "suspended",
  message: "The operator has suspended this tenant.",
};

export function closeReasonOf({ code }: Denied): Exclude<CloseReason, "closed"> {
  return code === "suspended" ? "suspended" : "revoked";
}

/** The answer to a Worker that used a stale plan, or a key's stale team. Nothing was decided or charged. */
export interface Reassigned {
  readonly kind: "reassigned";
  /** The team that the caller's key has moved to, or "" for none. */
  readonly keyTeam?: string;
  readonly assignedPlan: string | undefined;
}

/** The answer to a request that names an id which is not its tenant's. Nothing was charged. */
export interface Unowned {
  readonly kind: "unowned";
  /** The id's place in `namedIds`. */
  readonly place: number;
}

export type Acquired<Permit> =
  | Granted<Permit>
  | (Refused & Pick<Plan, "varies">)
  | Shed
  | Denied
  | Reassigned
  | Unowned;

/** What the Worker reports on the object's behalf, as a tenant's object sends the Monitor no reports. */
export interface DecisionMetadata {
  readonly budgets?: readonly BudgetUse[];
  /** The limits that had no room for the caller's partition, and used their shared one. */
  readonly overflowed?: readonly string[];
  /** For how much longer all of the tenant's requests are to be logged. */
  readonly debugForMs?: number;
}

/** An ask for a lease, with the rules by which the isolate has told its scope from others. */
export interface ScopedAsk extends LeaseAsk {
  readonly customRules: CustomRules;
}

export type Leased = (LeaseGrant | LeaseDeclined) &
  Pick<DecisionMetadata, "budgets"> & {
    /** The tenant's rules, if the ask was declined for having others. The isolate's scopes are then void. */
    readonly customRules?: CustomRules;
  };

/** The methods by which an isolate leases. An object of 0.1 lacks them, so each call to it fails. */
export interface LeaseRpc<Permit = PermitRpc> {
  /** Opens or renews a lease for the scope of `descriptor`, which is any one request of that scope. */
  lease(descriptor: Descriptor, ask: ScopedAsk, plans?: PlansRef): ByPlans<Leased>;
  /** Returns a lease. It is safe to repeat. */
  endLease(end: LeaseEnd): BudgetUse[] | undefined;
  /** Gives back one use, made `ageMs` ago, that a lease has reported. It is not safe to repeat. */
  refundUse(descriptor: Descriptor, ageMs: number, plans?: PlansRef): ByPlans<void>;
  /**
   * Moves a running request from its lease's pool to a permit. It charges nothing. A refusal means
   * that the pool has lapsed and no slot is free, so the request must end.
   */
  adopt(
    descriptor: Descriptor,
    leaseId: string,
    plans?: PlansRef,
  ): ByPlans<Granted<Permit> | Refused>;
}

/** An answer that may first wait for leases to come back. */
export type Parkable<Answer> = Answer | Promise<Answer>;

/** What a call to the management API does. `manage` is a change by a manager. */
export type Purpose = "read" | "write" | "manage";

export type { Entered };

/** The version of the calling Worker's plans. Their source is sent only when the object has asked for it. */
export interface PlansRef {
  readonly version: string;
  readonly source?: PlanSource;
}

/** The answer of an object that lacks the plans of the caller's version. Nothing was decided. */
export const PLANS_UNKNOWN = false;
export type ByPlans<Answer> = Answer | typeof PLANS_UNKNOWN;

/**
 * The methods of a tenant's object. Without `plans`, which a Worker of 0.1 does not send, the object
 * uses its own policy.
 */
export interface TenantRpc<Permit = PermitRpc, Admin = TenantAdmin> extends LeaseRpc<Permit> {
  /** Decides on a request. For one without calls, it only checks the key and the tenant's suspension. */
  acquire(
    descriptor: Descriptor,
    plans?: PlansRef,
  ): ByPlans<Parkable<Acquired<Permit> & DecisionMetadata>>;
  /** Takes slots only, for a stream that its request did not announce or that `isResumed`. A grant always has a permit. */
  acquireStream(
    descriptor: Descriptor,
    plans?: PlansRef,
  ): ByPlans<Granted<Permit> | Refused | Denied>;
  /** Extends a hold. `soFar` is what it costs if it then expires. */
  renewHold(id: string, soFar: ChargedCost): void;
  /** Ends a hold whose permit is gone. It is safe to repeat. */
  settleHold(settlement: HoldSettlement): void;
  /** Extends a hold that a permit has kept. Returns false if it has ended or expired. */
  renewKept(terms: KeepTerms): boolean | Denied;
  /** Ends such a hold. Returns nothing if it had ended already. */
  settleKept(settlement: HoldSettlement): Pick<DecisionMetadata, "budgets"> | undefined;
  assignedPlan(plans?: PlansRef): ByPlans<string | undefined>;
  /** Opens the management API for a caller, and counts one request against that API's limit. */
  enter(
    subject: Subject,
    actor: string,
    purpose: Purpose,
    plans?: PlansRef,
  ): ByPlans<Entered<Admin> | Refused | Denied>;
  /** Opens it for the operator, or for `actor`, who has some of the operator's rights. */
  enterAsOperator(tenant: string, plans?: PlansRef, actor?: string): ByPlans<Entered<Admin>>;

  // The part that keeps the usage history.
  recordUsage(batch: UsageBatch): Promise<void>;
  readUsage(query: UsageQuery): UsageReading;
  readCharges(query: ChargeQuery): ChargeReading;
}

export type PermitStub = Remote<PermitRpc> & Disposable;
export type TenantAdminStub = Remote<TenantAdmin> & Disposable;
export type TenantStub = Remote<TenantRpc<PermitStub, TenantAdminStub>>;
