const GRANTS_MIN = 3;
const GRANTS_REMEMBERED_MIN = 32;
/**
 * The idle time after which the rate is forgotten. A figure so poor that nobody is let into the
 * queue would otherwise never be corrected.
 */
const FORGET_AFTER_IDLE_MS = 10_000;

/**
 * How fast a queue moves. Only time with a backlog counts, since the rest measures demand. The past
 * fades by grants, not by time, so the estimate suits calls of milliseconds and of minutes alike.
 */
export class DrainRate {
  readonly #fade: number;
  #work = 0;
  #busyMs = 0;
  #grants = 0;
  #isBusy = false;
  #sinceMs = -Infinity;

  /** Averages over two rounds of `slots`, as calls that start together end together. */
  constructor(slots: number) {
    this.#fade = 1 - 1 / Math.max(GRANTS_REMEMBERED_MIN, 2 * slots);
  }

  setBusy(isBusy: boolean, nowMs: number): void {
    if (isBusy === this.#isBusy) return;
    if (this.#isStale(nowMs)) this.#work = this.#busyMs = this.#grants = 0;
    this.#busyMs = this.#busyMsAt(nowMs);
    this.#isBusy = isBusy;
    this.#sinceMs = nowMs;
  }

  noteGrant(work: number, nowMs: number): void {
    if (!this.#isBusy) return;
    this.#busyMs = this.#busyMsAt(nowMs) * this.#fade;
    this.#work = (this.#work + work) * this.#fade;
    this.#sinceMs = nowMs;
    this.#grants++;
  }

  /** How long `work` would take to drain. Undefined until there is a measurement. */
  drainMs(work: number, nowMs: number): number | undefined {
    if (this.#grants < GRANTS_MIN || this.#isStale(nowMs)) return undefined;
    return (work / this.#work) * this.#busyMsAt(nowMs);
  }

  #busyMsAt(nowMs: number): number {
    return this.#busyMs + (this.#isBusy ? Math.max(0, nowMs - this.#sinceMs) : 0);
  }

  #isStale(nowMs: number): boolean {
    return !this.#isBusy && nowMs - this.#sinceMs >= FORGET_AFTER_IDLE_MS;
  }
}
