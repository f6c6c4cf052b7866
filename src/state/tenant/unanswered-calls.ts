import type { SlotHold } from "../../core/limits/slots.ts";

/**
 * The slots of MCP calls, by request id. A client sends its next message as soon as it has an
 * answer, before that answer's stream has closed, so the answer itself must free them.
 * A call whose stream was not announced has two holds: that of its admission, and its stream's.
 */
export class UnansweredCalls {
  readonly #holds = new Map<string, Set<SlotHold>>();

  add(requestId: string, hold: SlotHold): void {
    this.#holds.set(requestId, (this.#holds.get(requestId) ?? new Set<SlotHold>()).add(hold));
  }

  remove(requestId: string, hold: SlotHold): void {
    const holds = this.#holds.get(requestId);
    if (holds?.delete(hold) && holds.size === 0) this.#holds.delete(requestId);
  }

  releaseSlots(requestId: string): void {
    for (const hold of this.#holds.get(requestId) ?? []) hold.release();
  }
}
