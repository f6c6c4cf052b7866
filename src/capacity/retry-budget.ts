import { FadingSum } from "./fading-sum.ts";

const RECENT_MS = 10_000;
const RETRY_SHARE = 0.1;
/** A floor under the share, not an addition to it, so it counts only on a quiet upstream. */
const QUIET_RETRIES = 3;

/** Retries are earned by first attempts, so a failing upstream meets a tenth more load at most. */
export class RetryBudget {
  readonly #firstAttempts = new FadingSum(RECENT_MS);
  readonly #retries = new FadingSum(RECENT_MS);

  noteFirstAttempt(nowMs: number): void {
    this.#firstAttempts.add(1, nowMs);
  }

  takeRetry(nowMs: number): boolean {
    const allowed = Math.max(QUIET_RETRIES, RETRY_SHARE * this.#firstAttempts.read(nowMs));
    if (this.#retries.read(nowMs) + 1 > allowed) return false;
    this.#retries.add(1, nowMs);
    return true;
  }
}
