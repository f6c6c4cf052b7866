interface Timer {
  readonly dueMs: number;
  readonly action: () => void;
}

/** No timer of an ordinary request is shorter, so the runtime's is set once and not moved. */
const FIRST_WAKE_MS_MAX = 100;

/** A request's timers, on one of the runtime's. Most requests end before any is due. */
export class Timers {
  readonly #timers = new Set<Timer>();
  #handle: ReturnType<typeof setTimeout> | null = null;
  #armedForMs = Infinity;

  /** Runs `action` after a delay. Returns a function that cancels it. */
  after(delayMs: number, action: () => void): () => void {
    const nowMs = Date.now();
    const timer = { dueMs: nowMs + delayMs, action };
    this.#timers.add(timer);
    this.#arm(this.#handle === null ? nowMs + Math.min(delayMs, FIRST_WAKE_MS_MAX) : timer.dueMs);
    return () => this.#timers.delete(timer);
  }

  /** Cancels every timer, and any that is set later. */
  stop(): void {
    this.#timers.clear();
    this.#armedForMs = -Infinity;
    if (this.#handle !== null) clearTimeout(this.#handle);
  }

  #arm(dueMs: number): void {
    if (dueMs >= this.#armedForMs) return;
    if (this.#handle !== null) clearTimeout(this.#handle);
    this.#armedForMs = dueMs;
    this.#handle = setTimeout(() => this.#fire(Math.max(dueMs, Date.now())), dueMs - Date.now());
  }

  #fire(nowMs: number): void {
    this.#armedForMs = Infinity;
    for (const timer of this.#timers) {
      if (timer.dueMs > nowMs) this.#arm(timer.dueMs);
      else if (this.#timers.delete(timer)) timer.action();
    }
  }
}
