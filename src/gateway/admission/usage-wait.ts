import { READ_ON_MS } from "../../core/cost/cut-short.ts";
import type { UsageScanner } from "../../core/protocols/protocol.ts";
import { bytesOf, type Chunk } from "../../lib/util/bytes.ts";
import type { Scope } from "../request/scope.ts";

export type BodyReader = Pick<ReadableStreamDefaultReader<Chunk>, "read" | "cancel">;
type Read = ReturnType<BodyReader["read"]>;

/**
 * One call's wait for its model's usage. The provider bills a call whether or not anybody listens,
 * so a request that ends early stays open, with its slots, while the answer is read on.
 */
export class UsageWait {
  readonly #scope: Scope;
  readonly #onCut: () => void;
  readonly #releaseScope: () => void;
  #isOver = false;
  #cancelBody: (() => void) | undefined;

  /** `onCut` is called at the end of a wait whose request ended early. It must stop the call. */
  constructor(scope: Scope, onCut: () => void) {
    this.#scope = scope;
    this.#onCut = onCut;
    this.#releaseScope = scope.holdOpen();
    scope.cancellation.onCancel(() => {
      if (scope.interruption === "max_duration") this.end();
      else if (!this.#isOver) scope.timers.after(READ_ON_MS, () => this.end());
    });
  }

  get isOver(): boolean {
    return this.#isOver;
  }

  /** Ends the wait, as the usage has come or no longer can. */
  end(): void {
    if (this.#isOver) return;
    this.#isOver = true;
    if (this.#scope.cancellation.isCanceled) {
      this.#onCut();
      this.#cancelBody?.();
    }
    this.#releaseScope();
  }

  /**
   * Shows `scanner` all that is read of a plain answer's body. Once the request is canceled, the reader
   * that is returned fails, and the rest is read here.
   */
  watch(body: BodyReader, scanner?: Pick<UsageScanner, "push">): BodyReader {
    const { cancellation, waitUntil } = this.#scope;
    let reading: Read | undefined;
    const scanNext = async (): Read => {
      try {
        const next = await body.read();
        if (next.done) this.end();
        else scanner?.push(bytesOf(next.value));
        return next;
      } catch (error) {
        this.end();
        throw error;
      } finally {
        // A settled read would keep its chunk.
        reading = undefined;
      }
    };
    const readOn = async (): Promise<void> => {
      while (!this.#isOver) await (reading ?? scanNext());
    };
    const cancel = (): Promise<void> => (this.#isOver ? body.cancel() : Promise.resolve());
    this.#cancelBody = () => void cancel().catch(() => {});
    cancellation.onCancel(() => waitUntil(this.#isOver ? cancel() : readOn()));
    return {
      read: () =>
        cancellation.isCanceled
          ? Promise.reject(new Error("The request was canceled"))
          : (reading = scanNext()),
      cancel,
    };
  }
}
