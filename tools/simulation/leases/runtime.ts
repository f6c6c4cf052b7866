import { Clock } from "../clock.ts";
import type { Random } from "../random.ts";
import type { Host } from "./shipped.ts";

/** One life of an isolate or of the object. Its timers and calls end with it. */
export class Process {
  isAlive = true;
  /** How far its clock is from the object's. */
  readonly skewMs: number;
  /** The time as it last heard it. In a Worker, the clock stands still between two I/O events. */
  heardMs = 0;
  readonly #endings = new Set<() => void>();

  constructor(skewMs = 0) {
    this.skewMs = skewMs;
  }

  /** Returns a function that takes it back. */
  onDeath(ending: () => void): () => void {
    this.#endings.add(ending);
    return () => this.#endings.delete(ending);
  }

  kill(): void {
    this.isAlive = false;
    for (const ending of this.#endings) ending();
  }
}

/** Runs the shipped code's events one at a time, each in its process and to its last microtask. */
export class Runtime {
  readonly clock = new Clock();
  readonly random: Random;
  readonly host: Host;
  #current = new Process();
  #ids = 0;

  constructor(random: Random) {
    this.random = random;
    this.clock.nowMs = Date.UTC(2030, 0, 1) + Math.floor(random() * 60_000);
    this.host = {
      now: () => this.#current.heardMs + this.#current.skewMs,
      setTimeout: (action, delayMs = 0) => this.after(delayMs, this.#current, action),
      clearTimeout: (cancel) => (cancel as (() => void) | undefined)?.(),
      random,
      randomUUID: () => String(this.#ids++),
    };
  }

  between(min: number, max: number): number {
    return min + this.random() * (max - min);
  }

  /** Runs `action` in a process, if that is still alive. Its clock may then be `staleMs` behind. */
  after(delayMs: number, process: Process, action: () => void, staleMs = 0): () => void {
    return this.clock.at(this.clock.nowMs + delayMs, () => {
      if (!process.isAlive) return;
      const { nowMs } = this.clock;
      process.heardMs = Math.max(process.heardMs, nowMs - (staleMs && nowMs % staleMs));
      this.#current = process;
      action();
    });
  }

  sleep(durationMs: number): Promise<void> {
    return new Promise((resolve) => this.clock.at(this.clock.nowMs + durationMs, resolve));
  }

  /** Moves the clock until `script` has ended. */
  async play(script: Promise<void>): Promise<void> {
    let isOver = false;
    const ended = script.finally(() => (isOver = true));
    for (;;) {
      // Node runs the next tick only when no microtask is left.
      await new Promise((resolve) => process.nextTick(resolve));
      if (isOver) return ended;
      if (!this.clock.step()) throw new Error("A request was never answered");
    }
  }
}
