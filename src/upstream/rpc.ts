import type { Ask, Closing, Outcome, Verdict } from "../capacity/terms.ts";
import type { Remote } from "../tenant/rpc.ts";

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

export interface UpstreamRpc<Ticket = TicketRpc> {
  acquire(upstream: string, ask: Ask): Arrival<Ticket>;
}

export type TicketStub = Remote<TicketRpc>;
export interface UpstreamStub {
  acquire(upstream: string, ask: Ask): Promise<Arrival<TicketStub> & Disposable>;
}
