import { FadingSum } from "./fading-sum.ts";
import { setBounded } from "../limits/bounded-map.ts";

/** Below this use of a quota, no refill is slowed. */
export const PRESSURE_FROM = 0.8;
const REFILL_FACTOR_MIN = 0.1;
const SIGNAL_LIFETIME_MS = 10_000;
const RECENT_USE_MS = 30_000;
/** How much of the pressure a tenant that uses next to nothing is spared. */
const LIGHT_USER_RELIEF = 0.9;
/** Beyond this, the tenant seen longest ago is forgotten and counts as a light user. */
export const QUOTA_TENANTS_MAX = 1024;

type QuotaSource = "provider" | "capacity";

/** Turns how full a provider's quota is into how much each tenant's refill is slowed. */
export class QuotaPressure {
  readonly #uses = new Map<string, FadingSum>();
  // All sums fade alike, so the largest can be kept without looking at the others.
  readonly #heaviestUse = new FadingSum(RECENT_USE_MS);
  readonly #signals = new Map<QuotaSource, { fraction: number; atMs: number }>();

  /** `amount` may be in any unit, as long as it is always the same. */
  noteUse(tenant: string, amount: number, nowMs: number): void {
    const use = this.#uses.get(tenant) ?? new FadingSum(RECENT_USE_MS);
    use.add(amount, nowMs);
    setBounded(this.#uses, tenant, use, QUOTA_TENANTS_MAX);
    this.#heaviestUse.add(Math.max(0, use.read(nowMs) - this.#heaviestUse.read(nowMs)), nowMs);
  }

  /** Replaces the source's earlier figure. */
  noteQuotaUsed(fraction: number, nowMs: number, source: QuotaSource = "provider"): void {
    if (Number.isNaN(fraction)) return;
    this.#signals.set(source, { fraction: Math.min(1, fraction), atMs: nowMs });
  }

  /** The fullest quota of which there is recent word, from 0 to 1. */
  quotaUsed(nowMs: number): number {
    let fullest = 0;
    for (const { fraction, atMs } of this.#signals.values()) {
      if (nowMs - atMs < SIGNAL_LIFETIME_MS) fullest = Math.max(fullest, fraction);
    }
    return fullest;
  }

  refillFactor(tenant: string, nowMs: number): number {
    const pressure = (this.quotaUsed(nowMs) - PRESSURE_FROM) / (1 - PRESSURE_FROM);
    if (pressure <= 0) return 1;
    const heaviest = this.#heaviestUse.read(nowMs);
    const heaviness = heaviest > 0 ? (this.#uses.get(tenant)?.read(nowMs) ?? 0) / heaviest : 1;
    const slowing = Math.max(0, pressure - LIGHT_USER_RELIEF * (1 - heaviness));
    return Math.max(REFILL_FACTOR_MIN, 1 - (1 - REFILL_FACTOR_MIN) * slowing);
  }
}
