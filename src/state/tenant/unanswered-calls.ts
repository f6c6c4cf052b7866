import type { SlotHold } from "../../core/limits/slots.ts";

/**
 * The slots of MCP calls, by request id. A client sends its next message as soon as it has an
 * answer, before that answer's stream has closed, so the answer itself must free them.
 * A call whose stream was not announced has two holdings: that of its admission, and its stream's.
 */
export class UnansweredCalls {
  readonly #holdings = new Map<string, Set<SlotHold>>();

  /** Returns the way to forget the holding. */
  add(requestId: string, holding: SlotHold): () => void {
    const holdings = this.#holdings.get(requestId) ?? new Set();
    this.#holdings.set(requestId, holdings.add(holding));
    return () => {
      if (holdings.delete(holding) && holdings.size === 0) this.#holdings.delete(requestId);
    };
  }

  releaseSlots(requestId: string): void {
    for (const holding of this.#holdings.get(requestId) ?? []) holding.release();
  }
}
