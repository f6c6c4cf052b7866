/** The longest wait for a change. A listener then asks again, so one that has gone is forgotten. */
const WATCH_MS_MAX = 15_000;

/** Calls that wait for a job to change. */
export class Watchers {
  readonly #wakers = new Map<string, Set<() => void>>();

  changeOf(id: string): Promise<void> {
    const wakers = this.#wakers.get(id) ?? new Set();
    this.#wakers.set(id, wakers);
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        wakers.delete(wake);
        if (wakers.size === 0) this.#wakers.delete(id);
        resolve();
      };
      const timer = setTimeout(wake, WATCH_MS_MAX);
      wakers.add(wake);
    });
  }

  wakeAll(): void {
    for (const id of this.#wakers.keys()) this.wake(id);
  }

  wake(id: string): void {
    for (const wake of this.#wakers.get(id) ?? []) wake();
  }
}
