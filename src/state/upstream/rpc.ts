import type { Scale } from "../../core/scheduler/scale.ts";
import type { SchedulerStatus } from "../../core/scheduler/scheduler.ts";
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

/** A place in the queue, and then at the upstream. Disposing of it gives the place up. */
export interface TicketRpc {
  /** Returns the tenant's refill factor, in the light of this outcome. */
  report(outcome: Outcome): number;
  releaseSlots(): void;
  close(closing: Closing): void;
}

export type Arrival<Ticket> =
  | { readonly ticket?: Ticket; readonly verdict: Verdict }
  /**
   * The wait is a function of its own, and not a method of the ticket: a pending call hides its
   * caller's departure, and pins the object that it was made on.
   */
  | { readonly ticket: Ticket; readonly decided: () => Promise<Verdict> };

export interface UpstreamState extends SchedulerStatus {
  readonly isPaused: boolean;
  /** What is in force, be it the policy's or the operator's. */
  readonly capacity: WrittenCapacity;
  readonly isOverridden: boolean;
  readonly scale: Scale;
}

/**
 * `inPolicy` is the capacity in the calling Worker's policy, which during a deploy is not the
 * object's own. A call without it goes by the capacity that is in force.
 */
export interface OverridesRpc {
  inspect(upstream: string, inPolicy?: Capacity): UpstreamState;
  /** Reads, merges and stores with no `await` between, so that simultaneous changes are all kept. */
  steer(upstream: string, change: OverridesChange, inPolicy?: Capacity): UpstreamState;
  listAudit(limit: number, beforeId?: number): AuditEntry[];
}

export interface UpstreamRpc<Ticket = TicketRpc> extends OverridesRpc {
  acquire(upstream: string, ask: SlotRequest, inPolicy?: Capacity): Arrival<Ticket>;
}

export type TicketStub = Remote<TicketRpc>;
export interface UpstreamStub extends Remote<OverridesRpc> {
  acquire(
    upstream: string,
    ask: SlotRequest,
    inPolicy?: Capacity,
  ): Promise<Arrival<TicketStub> & Disposable>;
}
