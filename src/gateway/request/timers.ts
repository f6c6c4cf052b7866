interface Timer {
  readonly dueMs: number;
  readonly action: () => void;
}

/** No timer of an ordinary request is shorter, so the runtime's is set once and not moved. */
const FIRST_WAKE_MS_MAX = 100;

/** A request's timers, on one of the runtime's. Most requests end before any is due. */
export class Timers {
  /** A request has only a few at a time. */
  readonly #timers: Timer[] = [];
  #handle: ReturnType<typeof setTimeout> | null = null;
  #armedForMs = Infinity;

  /** Runs `action` after a delay. Returns a function that cancels it. */
  after(delayMs: number, action: () => void): () => void {
    const nowMs = Date.now();
    const timer = { dueMs: nowMs + delayMs, action };
    this.#timers.push(timer);
    this.#arm(this.#handle === null ? nowMs + Math.min(delayMs, FIRST_WAKE_MS_MAX) : timer.dueMs);
    return () => this.#remove(timer);
  }

  /** Cancels every timer, and any that is set later. */
  stop(): void {
    this.#timers.length = 0;
    this.#armedForMs = -Infinity;
    if (this.#handle !== null) clearTimeout(this.#handle);
  }

  #remove(timer: Timer): boolean {
    const at = this.#timers.indexOf(timer);
    if (at >= 0) this.#timers.splice(at, 1);
    return at >= 0;
  }

  #arm(dueMs: number): void {
    if (dueMs >= this.#armedForMs) return;
    if (this.#handle !== null) clearTimeout(this.#handle);
    this.#armedForMs = dueMs;
    this.#handle = setTimeout(() => this.#fire(Math.max(dueMs, Date.now())), dueMs - Date.now());
  }

  #fire(nowMs: number): void {
    this.#armedForMs = Infinity;
    for (const timer of this.#timers.slice()) {
      if (timer.dueMs > nowMs) this.#arm(timer.dueMs);
      else if (this.#remove(timer)) timer.action();
    }
  }
}
