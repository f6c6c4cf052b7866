import type { Ticket } from "../../core/scheduler/scheduler.ts";
import type { Closing, Outcome } from "../../core/scheduler/types.ts";

/** What a ticket needs of the upstream that issued it. */
export interface TicketHost {
  now(): number;
  refillFactor(): number;
  /** Called after each change to the ticket, which may have moved the scheduler's next wake-up. */
  onChange(): void;
  onClose(): void;
}

/** One request's place in an upstream's queue, and then its slots, as the Worker holds it by RPC. */
export class UpstreamTicket {
  readonly #ticket: Ticket;
  readonly #host: TicketHost;

  constructor(ticket: Ticket, host: TicketHost) {
    this.#ticket = ticket;
    this.#host = host;
  }

  /** Returns the tenant's refill factor, in the light of this outcome. */
  report(outcome: Outcome): number {
    this.#ticket.report(outcome, this.#host.now());
    this.#host.onChange();
    return this.#host.refillFactor();
  }

  releaseSlots(): void {
    this.#ticket.releaseSlots(this.#host.now());
    this.#host.onChange();
  }

  close(closing: Closing): void {
    this.#ticket.close(closing, this.#host.now());
    this.#host.onClose();
    this.#host.onChange();
  }

  /** Closes the ticket of a holder that vanished. It may have called the upstream, so the charge stays. */
  [Symbol.dispose](): void {
    this.close({ wasSent: true, used: {}, brokeOff: false });
  }
}
