import type { KeepTerms } from "../../core/limits/hold.ts";
import type { Scale } from "../../core/scheduler/scale.ts";
import type { Quotas, SchedulerStatus } from "../../core/scheduler/scheduler.ts";
import type {
  Capacity,
  Closing,
  Outcome,
  SlotRequest,
  Verdict,
} from "../../core/scheduler/types.ts";
import type { Remote } from "../../lib/util/remote.ts";
import type { AuditEntry } from "../storage/audit-log.ts";
import type { OverridesChange, WrittenCapacity } from "./overrides.ts";
import type { UpstreamTicket } from "./ticket.ts";

/** A request's place in the queue, and then its slots. Disposing of it gives the place up. */
export type TicketRpc = Omit<UpstreamTicket, typeof Symbol.dispose>;

/** The answer to a request for a slot: a verdict at once, or a way to wait for one. */
export type Arrival<Ticket> =
  | { readonly ticket?: Ticket; readonly verdict: Verdict }
  /**
   * The wait is a function of its own, and not a method of the ticket: a pending call hides its
   * caller's departure, and pins the object that it was made on.
   */
  | { readonly ticket: Ticket; readonly decided: () => Promise<Verdict> };

/** How the work on a kept ticket ended. */
export interface KeptEnding {
  readonly closing: Closing;
  readonly outcome?: Outcome;
}

/** An upstream as the management API shows it. */
export interface UpstreamState extends SchedulerStatus {
  readonly isPaused: boolean;
  /** The capacity in force: the policy's, with the operator's overrides. */
  readonly capacity: WrittenCapacity;
  readonly isOverridden: boolean;
  readonly scale: Scale;
  /** An object of 0.1.0 gives none. */
  readonly quotas?: Quotas;
}

/**
 * The methods of an upstream's object.
 *
 * `inPolicy` is the capacity in the calling Worker's policy, which during a deploy is not the
 * object's own. A call without it goes by the capacity that is in force.
 */
export interface UpstreamRpc<Answer = Arrival<TicketRpc>> {
  acquire(upstream: string, request: SlotRequest, inPolicy?: Capacity): Answer;
  /** Ends a hold on the upstream's budgets, in place of a ticket that a restart has broken. */
  settleHold(upstream: string, id: string, closing: Closing, inPolicy?: Capacity): void;
  /** Extends a ticket that was kept. Returns false if it has ended or expired. */
  renewKept(upstream: string, terms: KeepTerms, inPolicy?: Capacity): boolean;
  /** Ends such a ticket. Returns false if it had ended already. */
  settleKept(upstream: string, id: string, ending: KeptEnding, inPolicy?: Capacity): boolean;
  inspect(upstream: string, inPolicy?: Capacity): UpstreamState;
  /** Changes the operator's overrides. It has no `await`, so simultaneous changes are all kept. */
  steer(upstream: string, change: OverridesChange, inPolicy?: Capacity): UpstreamState;
  listAudit(limit: number, beforeId?: number): AuditEntry[];
}

export type TicketStub = Remote<TicketRpc>;
export type UpstreamStub = Remote<UpstreamRpc<Arrival<TicketStub> & Disposable>>;
