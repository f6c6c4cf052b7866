const SIGNAL_LIFETIME_MS = 10_000;

export type LoadSignal = "arrival" | "throttled" | "rateSpent" | "crowded";

/** What has happened at an upstream lately. */
export class LoadSignals {
  readonly #lastMs = new Map<LoadSignal, number>();

  note(signal: LoadSignal, atMs: number): void {
    this.#lastMs.set(signal, atMs);
  }

  recent(nowMs: number): Set<LoadSignal> {
    const recent = [...this.#lastMs].filter(([, atMs]) => nowMs - atMs < SIGNAL_LIFETIME_MS);
    return new Set(recent.map(([signal]) => signal));
  }
}
