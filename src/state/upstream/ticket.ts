import type { KeepTerms } from "../../core/limits/hold.ts";
import type { Ticket } from "../../core/scheduler/scheduler.ts";
import type { Closing, Outcome } from "../../core/scheduler/types.ts";
import { VANISHED, type KeptTickets } from "./kept-tickets.ts";

/** What a ticket needs of the upstream that issued it. */
export interface TicketHost {
  readonly kept: KeptTickets;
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
  #keptId: string | undefined;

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

  /** Stores the ticket, which its disposal then leaves open. */
  keep(terms: KeepTerms): void {
    this.#host.kept.add(this.#ticket, terms, this.#host.now());
    this.#keptId = terms.id;
    this.#host.onChange();
  }

  close(closing: Closing): void {
    if (this.#keptId === undefined) this.#ticket.close(closing, this.#host.now());
    else this.#host.kept.settle(this.#keptId, closing, undefined, this.#host.now());
    this.#host.onClose();
    this.#host.onChange();
  }

  [Symbol.dispose](): void {
    if (this.#keptId === undefined) this.close(VANISHED);
  }
}
