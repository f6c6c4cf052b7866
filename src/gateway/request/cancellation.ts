/**
 * Says once that work is no longer wanted. An `AbortController` is a native object and costly to
 * collect, so one is made only for an API that takes nothing else.
 */
export class Cancellation {
  isCanceled = false;
  readonly #listeners: (() => void)[] = [];

  get signal(): AbortSignal {
    const controller = new AbortController();
    this.onCancel(() => controller.abort());
    return controller.signal;
  }

  /** Calls it at once if it is too late. */
  onCancel(listener: () => void): void {
    if (this.isCanceled) listener();
    else this.#listeners.push(listener);
  }

  /** Those who listen so far will hear of it that much later. */
  delayListeners(delayMs: number): void {
    for (const listener of this.#listeners.splice(0))
      this.onCancel(() => void setTimeout(listener, delayMs));
  }

  cancel(): void {
    this.isCanceled = true;
    for (const listener of this.#listeners.splice(0)) listener();
  }
}
