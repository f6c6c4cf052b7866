import { setBounded } from "../../lib/util/bounded-map.ts";
import { FadingSum } from "./fading-sum.ts";
import { QUORUM } from "./quorum.ts";

const RECENT_MS = 10_000;
const RETRY_SHARE = 0.1;
/**
 * The retries that are always allowed. It is a floor under the share, not an addition to it, so it
 * counts only where traffic is light.
 */
const QUIET_RETRIES = 3;
const RETRY_TENANTS_MAX = 256;

class Traffic {
  readonly firstAttempts = new FadingSum(RECENT_MS);
  readonly retries = new FadingSum(RECENT_MS);
}

function hasRoom(firstAttempts: number, retries: number): boolean {
  return retries + 1 <= Math.max(QUIET_RETRIES, RETRY_SHARE * firstAttempts);
}

/**
 * Limits retries. They are earned by first attempts, so a failing upstream meets about a tenth more
 * load at most. That holds for each tenant, and for all together. The sum leaves out the two other
 * tenants that retry most, so that their failures alone use up nobody else's retries.
 */
export class RetryBudget {
  readonly #all = new Traffic();
  readonly #byTenant = new Map<string, Traffic>();

  noteFirstAttempt(nowMs: number, tenant: string): void {
    this.#all.firstAttempts.add(1, nowMs);
    this.#trafficOf(tenant).firstAttempts.add(1, nowMs);
  }

  takeRetry(nowMs: number, tenant: string): boolean {
    const own = this.#trafficOf(tenant);
    if (!hasRoom(own.firstAttempts.read(nowMs), own.retries.read(nowMs))) return false;

    const leftOut = [...this.#byTenant.values()]
      .map((traffic) => ({ traffic, retries: traffic.retries.read(nowMs) }))
      .filter(({ traffic, retries }) => traffic !== own && retries > 0)
      .toSorted((a, b) => b.retries - a.retries)
      .slice(0, QUORUM - 1);
    const sumOf = (part: keyof Traffic): number =>
      leftOut.reduce(
        (sum, { traffic }) => sum - traffic[part].read(nowMs),
        this.#all[part].read(nowMs),
      );
    if (!hasRoom(sumOf("firstAttempts"), sumOf("retries"))) return false;
    this.#all.retries.add(1, nowMs);
    own.retries.add(1, nowMs);
    return true;
  }

  #trafficOf(tenant: string): Traffic {
    const traffic = this.#byTenant.get(tenant) ?? new Traffic();
    setBounded(this.#byTenant, tenant, traffic, RETRY_TENANTS_MAX);
    return traffic;
  }
}
