import { Heap } from "../../src/lib/util/heap.ts";

interface Timer {
  readonly atMs: number;
  readonly serial: number;
  readonly action: () => void;
}

/** Time that jumps from one event to the next, in whole milliseconds as in a Worker. */
export class Clock {
  nowMs = 0;
  readonly #timers = new Heap<Timer>((a, b) => a.atMs - b.atMs || a.serial - b.serial);
  #serial = 0;

  /** Returns a function that cancels it. */
  at(atMs: number, action: () => void): () => void {
    const timer = { atMs: Math.max(this.nowMs, Math.round(atMs)), serial: this.#serial++, action };
    this.#timers.set(timer);
    return () => this.#timers.delete(timer);
  }

  /** Runs the next event. Returns false if none is due by `endMs`. */
  step(endMs = Infinity): boolean {
    const timer = this.#timers.first;
    if (!timer || timer.atMs > endMs) return false;
    this.#timers.delete(timer);
    this.nowMs = timer.atMs;
    timer.action();
    return true;
  }

  runUntil(endMs: number): void {
    while (this.step(endMs));
    this.nowMs = endMs;
  }
}
