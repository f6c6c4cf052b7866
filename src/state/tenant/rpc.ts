import type { Descriptor, Subject } from "../../core/limits/descriptor.ts";
import type { Admitted, Refused } from "../../core/limits/limit-checker.ts";
import type { CountMeter } from "../../core/limits/limit.ts";
import type { Amounts } from "../../core/limits/settlement.ts";
import type { ProtocolName, StreamContext } from "../../core/protocols/protocol.ts";
import type { RefillSignal, Shed } from "../../core/scheduler/types.ts";
import type { StreamOptions } from "../../core/streams/options.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import type { StreamFormat } from "../../lib/http/head.ts";
import type { Remote } from "../../lib/util/remote.ts";
import type { PlanSource } from "../../policy/plan-catalog.ts";
import type { Plan } from "../../policy/plans.ts";
import type { JobCount } from "../jobs/job.ts";
import type { UsageBatch, UsageQuery, UsageReading } from "../usage/rpc.ts";
import type { Entered } from "./admin-rpc.ts";
import type { TenantAdmin } from "./admin.ts";
import type { BudgetUse } from "./budget-use.ts";
import type { CloseReason } from "./open-streams.ts";

export interface RelaySpec {
  readonly protocol: ProtocolName;
  readonly format: StreamFormat;
  readonly options: StreamOptions;
  readonly context: StreamContext;
}

/** What a request has learnt from its upstream that bears on the tenant's next ones. */
export interface UpstreamFeedback extends RefillSignal {
  readonly shed?: Shed;
}

export type CloseSocket = (reason: CloseReason) => void | Promise<void>;

/** A request's hold on its slots. The runtime disposes it when the request ends, however it ends. */
export interface PermitRpc {
  /** Gives one kind of slot back early. */
  release(meter: CountMeter): void;
  /** Takes the upstream's body and returns it conflated, in frames. */
  relay(body: ReadableStream<Uint8Array>, spec: RelaySpec): ReadableStream<Uint8Array>;
  /** Lists a WebSocket among the open streams. Its messages stay in the Worker. */
  watchSocket(close: CloseSocket): void;
  /** A call refills the object's CPU allowance, and stream bytes do not. Says what the relay has seen so far. */
  renew(feedback?: UpstreamFeedback): StreamReport | undefined;
  /** Ends the relay early, and says what it had seen. */
  stopRelay(): StreamReport | undefined;
  /** Ends the request, at what it used. A permit that is disposed unsettled keeps its reservation. */
  settle(used: Amounts, feedback?: UpstreamFeedback): BudgetUse[] | undefined;
}

type Decided = Pick<Admitted, "kind" | "readings" | "delayMs" | "shadowed">;

/** The answer to a request that the tenant's limits admit. */
export interface Granted<Permit> extends Decided {
  /** Absent when nothing is held, as an open permit keeps the object billed. */
  readonly permit?: Permit;
  /** For a submission: the `jobs` limits, which the Jobs object counts. */
  readonly jobCounts?: readonly JobCount[];
  /** The request holds only control messages that the allowance covers, so it skips the upstream's queue. */
  readonly isExempt?: boolean;
}

/** The caller may not ask at all. */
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

/** The Worker went by the wrong plan. Nothing was decided. */
export interface Reassigned {
  readonly kind: "reassigned";
  readonly assignedPlan: string | undefined;
}

export type Acquired<Permit> =
  | Granted<Permit>
  | (Refused & Pick<Plan, "varies">)
  | Shed
  | Denied
  | Reassigned;

/** What rides back on a decision, as a tenant's object never calls the Monitor. */
export interface DecisionMetadata {
  readonly budgets?: readonly BudgetUse[];
  /** The limits that had no room for the caller's partition, and went by their shared one. */
  readonly overflowed?: readonly string[];
  /** For how much longer all of the tenant's requests are to be logged. */
  readonly debugForMs?: number;
}

/** `manage` is a manager's change. */
export type Purpose = "read" | "write" | "manage";

export type { Entered };

/** Names the plans that the calling Worker goes by. Their source comes only when the object has asked for it. */
export interface PlansRef {
  readonly version: string;
  readonly source?: PlanSource;
}

/** The object does not have the plans of that version. Nothing was decided. */
export const PLANS_UNKNOWN = false;
export type ByPlans<Answer> = Answer | typeof PLANS_UNKNOWN;

/** Without `plans`, which a Worker of 0.1 does not send, the object goes by its own policy. */
export interface TenantRpc<Permit = PermitRpc, Admin = TenantAdmin> {
  /** Without calls, this only says whether the caller is still welcome. */
  acquire(descriptor: Descriptor, plans?: PlansRef): ByPlans<Acquired<Permit> & DecisionMetadata>;
  /** For a stream that turns up without a permit: takes stream slots only, and always gives a permit. */
  acquireStream(
    descriptor: Descriptor,
    plans?: PlansRef,
  ): ByPlans<Granted<Permit> | Refused | Denied>;
  assignedPlan(plans?: PlansRef): ByPlans<string | undefined>;
  /** For the gateway's own routes, whose limit it takes one request from. */
  enter(
    subject: Subject,
    actor: string,
    purpose: Purpose,
    plans?: PlansRef,
  ): ByPlans<Entered<Admin> | Refused | Denied>;
  enterAsOperator(tenant: string, plans?: PlansRef): ByPlans<Entered<Admin>>;

  // The part that keeps the usage history.
  recordUsage(batch: UsageBatch): Promise<void>;
  readUsage(query: UsageQuery): UsageReading;
}

export type PermitStub = Remote<PermitRpc> & Disposable;
export type TenantAdminStub = Remote<TenantAdmin> & Disposable;
export type TenantStub = Remote<TenantRpc<PermitStub, TenantAdminStub>>;
