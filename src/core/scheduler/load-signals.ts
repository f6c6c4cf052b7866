const SIGN_LIFETIME_MS = 10_000;

export type Sign = "arrival" | "throttled" | "rateSpent" | "crowded";

/** What has happened at an upstream lately. */
export class LoadSignals {
  readonly #lastMs = new Map<Sign, number>();

  note(sign: Sign, atMs: number): void {
    this.#lastMs.set(sign, atMs);
  }

  recent(nowMs: number): Set<Sign> {
    const recent = [...this.#lastMs].filter(([, atMs]) => nowMs - atMs < SIGN_LIFETIME_MS);
    return new Set(recent.map(([sign]) => sign));
  }
}
