/** After this long without a refusal, the next one is believed whoever meets it. */
const SUSPICION_MS = 60_000;

interface Suspect {
  readonly tenant: string;
  refusedAtMs: number;
  othersSucceed: boolean;
  succeedsToo: boolean;
}

/**
 * Whether a 429, 503 or time-out speaks of the upstream's load. While one tenant alone keeps meeting
 * them and others succeed, they speak of that tenant's calls, and must not slow everyone.
 */
export class Distress {
  #suspect: Suspect | undefined;

  noteSuccess(tenant: string): void {
    if (this.#suspect?.tenant === tenant) this.#suspect.succeedsToo = true;
    else if (this.#suspect) this.#suspect.othersSucceed = true;
  }

  /** Returns whether to believe it. */
  noteRefusal(tenant: string, isLoaded: boolean, nowMs: number): boolean {
    const suspect = this.#suspect;
    if (suspect?.tenant !== tenant || nowMs - suspect.refusedAtMs >= SUSPICION_MS) {
      this.#suspect = { tenant, refusedAtMs: nowMs, othersSucceed: false, succeedsToo: false };
      return true;
    }
    // A tenant that sends most of a real overload meets most of its refusals, between successes.
    const isBelieved = !suspect.othersSucceed || (isLoaded && suspect.succeedsToo);
    suspect.refusedAtMs = nowMs;
    suspect.succeedsToo = false;
    return isBelieved;
  }
}
