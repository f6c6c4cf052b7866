const DOUBLING_MS = 1000;
/** How long a ramp lasts where it has no ceiling to reach. */
const UNBOUNDED_RAMP_MS = 2000;

/**
 * The limit on slots just after a breaker has closed. Each success makes room for one more call like
 * it, which doubles the load every round trip. It doubles by the clock too, so it cannot get stuck.
 */
export class Ramp {
  #climb: { readonly fromMs: number; readonly baseSlots: number; earnedSlots: number } | undefined;

  /** Starts the ramp. `baseSlots` are in use already, and may be held by calls that hang. */
  start(baseSlots: number, nowMs: number): void {
    this.#climb = { fromMs: nowMs, baseSlots, earnedSlots: 0 };
  }

  noteSuccess(slots: number): void {
    if (this.#climb) this.#climb.earnedSlots += slots;
  }

  limit(ceiling: number, nowMs: number): number {
    if (!this.#climb) return ceiling;
    const { fromMs, baseSlots, earnedSlots } = this.#climb;
    const elapsedMs = Math.max(0, nowMs - fromMs);
    const limit = baseSlots + Math.max(1, earnedSlots) * 2 ** Math.floor(elapsedMs / DOUBLING_MS);
    const isOver = ceiling === Infinity ? elapsedMs >= UNBOUNDED_RAMP_MS : limit >= ceiling;
    if (isOver) this.#climb = undefined;
    return isOver ? ceiling : limit;
  }

  nextStepMs(nowMs: number): number {
    if (!this.#climb) return Infinity;
    return nowMs + DOUBLING_MS - (Math.max(0, nowMs - this.#climb.fromMs) % DOUBLING_MS);
  }
}
