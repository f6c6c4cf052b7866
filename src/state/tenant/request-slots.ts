import type { SlotHold } from "../../core/limits/slots.ts";

/**
 * Each request's slots, by its id, for what must free them without their permit: an MCP call's answer,
 * and an admission that replaces another. A request has a second permit if its stream was not announced.
 */
export class RequestSlots {
  readonly #holds = new Map<string, Set<SlotHold>>();

  add(requestId: string, hold: SlotHold): void {
    this.#holds.set(requestId, (this.#holds.get(requestId) ?? new Set<SlotHold>()).add(hold));
  }

  remove(requestId: string, hold: SlotHold): void {
    const holds = this.#holds.get(requestId);
    if (holds?.delete(hold) && holds.size === 0) this.#holds.delete(requestId);
  }

  release(requestId: string): void {
    for (const hold of this.#holds.get(requestId) ?? []) hold.release();
  }
}
