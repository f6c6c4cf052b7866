import { FadingSum } from "./fading-sum.ts";
import { setBounded } from "../limits/bounded-map.ts";

const RECENT_MS = 10_000;
const RETRY_SHARE = 0.1;
/** A floor under the share, not an addition to it, so it counts only on a quiet upstream. */
const QUIET_RETRIES = 3;
/** The most of the budget that one tenant may take while another wants retries too. */
const CONTESTED_SHARE = 0.5;
const TENANTS_MAX = 64;

/** Retries are earned by first attempts, so a failing upstream meets a tenth more load at most. */
export class RetryBudget {
  readonly #firstAttempts = new FadingSum(RECENT_MS);
  readonly #retries = new FadingSum(RECENT_MS);
  readonly #retriesByTenant = new Map<string, FadingSum>();
  #lastAsker: { readonly tenant: string; readonly atMs: number } | undefined;
  /** When a tenant other than the last asker last asked. */
  #rivalAskedAtMs = -Infinity;

  noteFirstAttempt(nowMs: number): void {
    this.#firstAttempts.add(1, nowMs);
  }

  takeRetry(nowMs: number, tenant: string = ""): boolean {
    if (this.#lastAsker && this.#lastAsker.tenant !== tenant)
      this.#rivalAskedAtMs = this.#lastAsker.atMs;
    this.#lastAsker = { tenant, atMs: nowMs };
    const ownShare = nowMs - this.#rivalAskedAtMs < RECENT_MS ? CONTESTED_SHARE : 1;
    const earned = RETRY_SHARE * this.#firstAttempts.read(nowMs);
    const hasRoom = (taken: FadingSum, share: number): boolean =>
      taken.read(nowMs) + 1 <= Math.max(QUIET_RETRIES, share * earned);

    const own = this.#retriesByTenant.get(tenant) ?? new FadingSum(RECENT_MS);
    if (!hasRoom(this.#retries, 1) || !hasRoom(own, ownShare)) return false;
    this.#retries.add(1, nowMs);
    own.add(1, nowMs);
    setBounded(this.#retriesByTenant, tenant, own, TENANTS_MAX);
    return true;
  }
}
