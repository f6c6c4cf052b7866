import { STREAMS } from "../../core/metrics/catalog.ts";
import type { MessageQueue } from "../../core/streams/message-queue.ts";
import { metrics } from "../../runtime/reporter.ts";
import type { Scope } from "../request/scope.ts";

/** Counts and logs what becomes of the messages that a WebSocket's client sends. */
export class MessageMetrics {
  readonly #scope: Scope;
  readonly #queue: MessageQueue;
  readonly #counted = { passed: 0, delayed: 0, unsent: 0 };

  constructor(scope: Scope, queue: MessageQueue) {
    this.#scope = scope;
    this.#queue = queue;
  }

  /** Counts the messages that have gone on since the last call. */
  update(): void {
    const { sent, delayed } = this.#queue;
    this.#count("passed", sent - delayed);
    this.#count("delayed", delayed);
  }

  /** Counts the rest, of which those that still wait will never be sent. */
  end(): void {
    const { sent, delayed, length: unsent, heldBy } = this.#queue;
    this.update();
    this.#count("unsent", unsent);
    this.#scope.addToLog({
      messages_sent: sent,
      messages_delayed: delayed || undefined,
      messages_unsent: unsent || undefined,
      limit: heldBy,
    });
  }

  #count(outcome: "passed" | "delayed" | "unsent", total: number): void {
    const added = total - this.#counted[outcome];
    this.#counted[outcome] = total;
    if (added > 0)
      metrics.add(STREAMS.messages, [this.#scope.notes.route?.name ?? "", outcome], added);
  }
}
