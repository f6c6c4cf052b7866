/**
 * Says once that work is no longer wanted. An `AbortController` is a native object and costly to
 * collect, so one is made only for an API that takes nothing else.
 */
export class Cancellation {
  isCanceled = false;
  readonly #listeners: (() => void)[] = [];

  /** The result of `work`, or nothing if it is canceled first. */
  race<Result>(work: Promise<Result>): Promise<Result | undefined> {
    return Promise.race([
      work,
      new Promise<undefined>((resolve) => this.onCancel(() => resolve(undefined))),
    ]);
  }

  /** Calls `listener` on cancellation, or at once if that has happened. */
  onCancel(listener: () => void): void {
    if (this.isCanceled) listener();
    else this.#listeners.push(listener);
  }

  /** Delays the calls to the listeners that have been added so far. */
  delayListeners(delayMs: number): void {
    for (const listener of this.#listeners.splice(0))
      this.onCancel(() => void setTimeout(listener, delayMs));
  }

  cancel(): void {
    this.isCanceled = true;
    for (const listener of this.#listeners.splice(0)) listener();
  }
}
