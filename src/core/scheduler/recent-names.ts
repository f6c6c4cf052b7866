const RECENT_MS = 60_000;

/** Whether any name but a given one has turned up lately. The last two are enough to tell. */
export class RecentNames {
  latest: string | undefined;
  #latestAtMs = -Infinity;
  #otherAtMs = -Infinity;

  note(name: string, nowMs: number): void {
    if (name !== this.latest) this.#otherAtMs = this.#latestAtMs;
    this.latest = name;
    this.#latestAtMs = nowMs;
  }

  hasOtherThan(name: string, nowMs: number): boolean {
    return nowMs - (name === this.latest ? this.#otherAtMs : this.#latestAtMs) < RECENT_MS;
  }
}
