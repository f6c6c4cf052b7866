import { RpcTarget } from "cloudflare:workers";
import type { Ticket } from "../src/core/scheduler/scheduler.ts";
import type { Closing, Outcome } from "../src/core/scheduler/types.ts";
import type { TicketRpc } from "../src/state/upstream/rpc.ts";

export interface TicketHost {
  refillFactor(): number;
  /** Something has changed, so the next wake-up may have too. */
  onChange(): void;
  onClose(): void;
}

export class RemoteTicket extends RpcTarget implements TicketRpc {
  readonly #ticket: Ticket;
  readonly #host: TicketHost;

  constructor(ticket: Ticket, host: TicketHost) {
    super();
    this.#ticket = ticket;
    this.#host = host;
  }

  report(outcome: Outcome): number {
    this.#ticket.report(outcome, Date.now());
    this.#host.onChange();
    return this.#host.refillFactor();
  }

  releaseSlots(): void {
    this.#ticket.releaseSlots(Date.now());
    this.#host.onChange();
  }

  close(closing: Closing): void {
    this.#ticket.close(closing, Date.now());
    this.#host.onClose();
    this.#host.onChange();
  }

  /** A holder that vanished may have called the upstream, so a granted ticket keeps its charge. */
  [Symbol.dispose](): void {
    this.close({ wasSent: true, used: {}, brokeOff: false });
  }
}
